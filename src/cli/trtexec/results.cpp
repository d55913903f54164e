#include "cli/trtexec/results.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <numeric>
#include <set>

#include "base/arrays.h"
#include "base/files.h"
#include "base/text.h"
#include "cli/trtexec/log.h"
#include "report/json.h"

namespace octavo::cli::trtexec {
namespace {

double sum_of(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0);
}

double mean_of(const std::vector<double>& values) {
  return sum_of(values) / static_cast<double>(values.size());
}

std::string statistics(std::vector<double> times, const std::vector<double>& percentiles) {
  std::ranges::sort(times);
  std::string text = fmt::format("min = {:g} ms, max = {:g} ms, mean = {:g} ms, median = {:g} ms",
                                 times.front(), times.back(), mean_of(times), median_of(times));
  for (const double percentile : percentiles) {
    const auto above = static_cast<size_t>((100 - percentile) * static_cast<double>(times.size()) / 100);
    text += fmt::format(", percentile({:g}%) = {:g} ms", percentile,
                        times[times.size() - 1 - std::min(above, times.size() - 1)]);
  }
  return text;
}

std::string json_array(const std::vector<std::string>& items) { return "[\n" + join(items, ",\n") + "\n]\n"; }

struct ProfileRow {
  std::string name;
  double total, average, median, percentage;
};

// The last is the total.
std::vector<ProfileRow> profile_rows(const LayerProfile& profile) {
  std::vector<double> totals;
  for (const std::vector<double>& run : profile.runs) totals.push_back(sum_of(run));
  const double whole = sum_of(totals);
  std::vector<ProfileRow> rows;
  const auto add = [&](const std::string& name, const std::vector<double>& times) {
    rows.push_back(
        {name, sum_of(times), mean_of(times), median_of(times), whole > 0 ? 100 * sum_of(times) / whole : 0});
  };
  for (size_t layer = 0; layer < profile.names.size(); ++layer) {
    std::vector<double> times;
    for (const std::vector<double>& run : profile.runs) times.push_back(run[layer]);
    add(profile.names[layer], times);
  }
  add("Total", totals);
  return rows;
}

// In JSON a float keeps all its digits, and is null if it is not finite.
std::string values_text(const Tensor& tensor, bool json) {
  std::string text;
  const auto add = [&](const std::string& value) { text += (text.empty() ? "" : json ? ", " : " ") + value; };
  if (!is_float(tensor.dtype())) {
    for (const int64_t value : to_integers(tensor)) add(std::to_string(value));
    return text;
  }
  for (const float value : to_floats(tensor))
    add(!json ? fmt::format("{:g}", value) : std::isfinite(value) ? fmt::format("{}", value) : "null");
  return text;
}

}  // namespace

std::string_view type_name(DType dtype) {
  return dtype == DType::kFloat32 ? "fp32" : dtype == DType::kFloat16 ? "fp16" : name_of(dtype);
}

void log_trace(const std::vector<TimedRun>& runs, size_t group) {
  std::string text = fmt::format("=== Trace details ===\nTrace averages of {} runs:\n", group);
  for (size_t first = 0; first + group <= runs.size(); first += group) {
    const std::span some = std::span(runs).subspan(first, group);
    text +=
        fmt::format("Average on {} runs - GPU latency: {:g} ms - Host latency: {:g} ms (enqueue {:g} ms)\n",
                    group, mean_of(each_run(some, &TimedRun::compute)),
                    mean_of(each_run(some, &TimedRun::total)), mean_of(each_run(some, &TimedRun::enqueue)));
  }
  log_info(text);
}

void log_summary(const std::vector<TimedRun>& runs, const std::vector<double>& percentiles) {
  const auto of = [&](auto part) { return statistics(each_run(runs, part), percentiles); };
  const double seconds = seconds_spanned(runs);
  log_block(
      "Performance summary",
      {fmt::format("Throughput: {:g} qps", static_cast<double>(runs.size()) / seconds),
       "Latency: " + of(&TimedRun::total), "Enqueue Time: " + of(&TimedRun::enqueue),
       "H2D Latency: " + of(&TimedRun::upload), "GPU Compute Time: " + of(&TimedRun::compute),
       "D2H Latency: " + of(&TimedRun::download), fmt::format("Total Host Walltime: {:g} s", seconds),
       fmt::format("Total GPU Compute Time: {:g} s", sum_of(each_run(runs, &TimedRun::compute)) / 1000)});
}

std::string times_json(const std::vector<TimedRun>& runs) {
  std::vector<std::string> items;
  for (const TimedRun& run : runs) {
    const double uploaded = run.start + run.upload, computed = uploaded + run.compute;
    items.push_back(fmt::format(
        R"({{"startEnqMs": {}, "endEnqMs": {}, "startH2dMs": {}, "endH2dMs": {}, "startComputeMs": {}, )"
        R"("endComputeMs": {}, "startD2hMs": {}, "endD2hMs": {}, "h2dMs": {}, "computeMs": {}, "d2hMs": {}, )"
        R"("latencyMs": {}}})",
        run.enqueue_start, run.enqueue_start + run.enqueue, run.start, uploaded, uploaded, computed, computed,
        computed + run.download, run.upload, run.compute, run.download, run.total()));
  }
  return json_array(items);
}

void log_profile(const LayerProfile& profile) {
  std::vector<std::string> lines{
      fmt::format("{:>11}{:>13}{:>13}{:>10}   Layer", "Time(ms)", "Avg.(ms)", "Median(ms)", "Time(%)")};
  for (const ProfileRow& row : profile_rows(profile))
    lines.push_back(fmt::format("{:11.2f}{:13.4f}{:13.4f}{:10.1f}   {}", row.total, row.average, row.median,
                                row.percentage, row.name));
  log_block(fmt::format("Profile ({} iterations )", profile.runs.size()), lines);
}

std::string profile_json(const LayerProfile& profile) {
  std::vector<std::string> items{fmt::format(R"({{"count": {}}})", profile.runs.size())};
  // Engine Explorer skips a record that has any other key.
  for (const ProfileRow& row : profile_rows(profile))
    items.push_back(
        fmt::format(R"({{"name": {}, "timeMs": {}, "averageMs": {}, "medianMs": {}, "percentage": {}}})",
                    json_string(row.name), row.total, row.average, row.median, row.percentage));
  items.pop_back();
  return json_array(items);
}

void log_outputs(const std::vector<TensorInfo>& order, const Batch& outputs) {
  log_info("Output Tensors:");
  for (const TensorInfo& output : order) {
    const Tensor& tensor = outputs.at(output.name);
    log_info(fmt::format("{}: ({})\n{}", printable(output.name), shape_text(tensor.shape()),
                         values_text(tensor, /*json=*/false)));
  }
}

std::string outputs_json(const std::vector<TensorInfo>& order, const Batch& outputs) {
  std::vector<std::string> items;
  for (const TensorInfo& output : order) {
    const Tensor& tensor = outputs.at(output.name);
    items.push_back(fmt::format(R"({{"name": {}, "dimensions": "{}", "values": [{}]}})",
                                json_string(output.name), shape_text(tensor.shape()),
                                values_text(tensor, /*json=*/true)));
  }
  return json_array(items);
}

void write_raw_files(const Batch& tensors, std::string_view role) {
  constexpr size_t kLongestStem = 160;  // A file's whole name may have 255 bytes.
  std::set<std::string> taken;
  for (const auto& [name, tensor] : tensors) {
    // A name must not lead out of the folder, nor take another's file.
    std::string stem = name.substr(0, kLongestStem);
    for (char& c : stem)
      if (std::isalnum(static_cast<unsigned char>(c)) == 0 && c != '.' && c != '-' && c != ',') c = '_';
    while (!taken.insert(stem).second) stem += '_';
    std::string file = fmt::format("{}.{}", stem, role);
    for (const int64_t size : tensor.shape()) file += fmt::format(".{}", size);
    write_file(fmt::format("{}.{}.raw", file, type_name(tensor.dtype())),
               {static_cast<const char*>(tensor.data()), tensor.bytes()}, "raw tensor");
  }
}

}  // namespace octavo::cli::trtexec
