#include "report/timings_text.h"

#include "base/text.h"
#include "report/table.h"

namespace octavo {
namespace {

std::string percent(double part, double whole, int decimals) {
  return fmt::format("{:.{}f}%", whole > 0 ? 100 * part / whole : 0, decimals);
}

// Three figures, for a CPU's fractions and a GPU's thousands alike.
std::string rate(double value) {
  return value > 0 ? fmt::format("{:.{}f}", value,
                                 value >= 100  ? 0
                                 : value >= 10 ? 1
                                 : value >= 1  ? 2
                                               : 3)
                   : "";
}

std::string layers_text(const std::vector<LayerTime>& layers, const Roofline& roofline) {
  double total = 0, least = 0;
  for (const LayerTime& layer : layers) {
    total += layer.ms;
    least += layer.roofline_ms;
  }
  std::vector<TableRow> rows{{"ms", "share", "TOPS", "GB/s", "of roofline", "limit", "kind", "layer"}};
  for (const LayerTime& layer : layers) {
    const bool works = layer.roofline_ms > 0;
    rows.push_back({fmt::format("{:.4f}", layer.ms), percent(layer.ms, total, 1), rate(layer.tops),
                    rate(layer.gb_per_s), works ? percent(layer.roofline_ms, layer.ms, 0) : "",
                    !works                ? ""
                    : layer.compute_bound ? "compute"
                                          : "memory",
                    layer.kind, layer.name});
  }
  rows.push_back({fmt::format("{:.4f}", total), "", "", "", percent(least, total, 0), "", "", "in all"});
  return format_table(rows, "rrrrrlll") +
         fmt::format("\nRoofline    {} TOPS in int8, {} in fp16, {} in fp32, and {} GB/s, as {}\n",
                     rate(roofline.int8_tops), rate(roofline.fp16_tops), rate(roofline.fp32_tops),
                     rate(roofline.gb_per_s), roofline.measured ? "measured" : "rated");
}

}  // namespace

std::string timings_text(const Timings& timings) {
  std::vector<std::string> inputs;
  for (const auto& [name, shape] : timings.shapes)
    inputs.push_back(printable(name) + " " + shape_text(shape));
  std::string text = timings.layers ? layers_text(*timings.layers, timings.roofline) : "";
  text += fmt::format("Device      {}\nInputs      {}\n", timings.device, join(inputs, ", "));
  text += fmt::format("Latency     median {:.4f} ms, min {:.4f} ms, p99 {:.4f} ms, over {} runs\n",
                      timings.median_ms, timings.min_ms, timings.p99_ms, timings.runs);
  if (const std::optional<Latency>& parts = timings.parts)
    text += fmt::format("Copies      {:.4f} ms in, {:.4f} ms of compute, {:.4f} ms out\n", parts->upload,
                        parts->compute, parts->download);
  text += fmt::format("Throughput  {:.1f} samples/s{}\n", timings.samples_per_s,
                      timings.contexts > 1 ? fmt::format(", from {} contexts", timings.contexts) : "");
  text += fmt::format("Memory      {:.1f} MB for each context, beside the weights\n",
                      static_cast<double>(timings.context_bytes) / 1e6);
  return text + fmt::format("Load        {:.1f} ms\n", timings.load_ms);
}

}  // namespace octavo
