// All that is known of one engine: what the page of `inspect --html` and `compare --html` shows.
#pragma once

#include "octavo/compare.h"
#include "report/dataflow.h"
#include "report/timings.h"

namespace octavo {

struct ReportOptions {
  std::string title = "Engine";
  const Comparison* comparison = nullptr;  // Of this engine. It adds the layers' errors.
};

struct Report {
  Description engine;
  std::vector<Edge> edges;
  std::optional<Timings> timings;  // With a profile.
  std::string why_untimed;
  std::optional<Comparison> comparison;
  std::vector<int> compared;  // By layer: its place in the comparison's layers, or -1.
  // The comparison's if there is one, and else those from calibration.
  std::vector<TensorHistogram> histograms;
};

// One self-contained page. Times the engine if its device is here.
std::string report_html(const Engine& engine, const ReportOptions& options = {});

}  // namespace octavo
