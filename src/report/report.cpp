#include "report/report.h"

#include <map>

#include "base/text.h"
#include "engine/state.h"
#include "report/html/page.h"
#include "report/json.h"

namespace octavo {
namespace {

void add_timings(const Engine& engine, Report& report) {
  constexpr double kSeconds = 0.25;
  if (!engine.state().backend->traits().runnable) {
    report.why_untimed = "this machine has no " + report.engine.device;
    return;
  }
  try {
    Context context(engine);
    const Shapes shapes = context.stage();
    report.timings = measure(engine, {&context, 1}, shapes, {.seconds = kSeconds, .profile = true});
  } catch (const InputError& error) {  // The rest of the report is still worth having.
    const std::string_view message = error.what();
    report.why_untimed =
        fmt::format("it does not run on random inputs: {}", message.substr(0, message.find('\n')));
  }
}

std::vector<int> places_in(const Comparison& comparison, const Description& engine) {
  std::multimap<std::pair<std::string, std::string>, int> unplaced;
  for (int i = 0; i < std::ssize(comparison.layers); ++i)
    unplaced.insert({{comparison.layers[i].name, comparison.layers[i].kind}, i});
  std::vector<int> places;
  for (const LayerInfo& layer : engine.layers) {
    const auto [first, end] = unplaced.equal_range({layer.name, layer.kind});
    places.push_back(first == end ? -1 : unplaced.extract(first).mapped());
  }
  return places;
}

Report make_report(const Engine& engine, const ReportOptions& options) {
  Report report{.engine = engine.describe(), .edges = dataflow(engine)};
  add_timings(engine, report);
  if (options.comparison != nullptr) {
    report.comparison = *options.comparison;
    report.compared = places_in(*options.comparison, report.engine);
  }
  report.histograms =
      report.comparison ? report.comparison->histograms : engine.state().file.manifest.histograms;
  return report;
}

}  // namespace

std::string report_html(const Engine& engine, const ReportOptions& options) {
  return page_html(
      {.title = options.title,
       .assets = {"report/report.css", "report/graph.css", "report/model.js", "report/layout.js",
                  "report/viewport.js", "report/graph.js", "report/search.js", "report/chart.js",
                  "report/time.js", "report/error.js", "report/histograms.js", "report/layers.js",
                  "report/details.js", "report/summary.js", "report/main.js"},
       .json = report_json(make_report(engine, options))});
}

}  // namespace octavo
