#include "report/comparison_text.h"

#include "base/text.h"
#include "quantize/sqnr.h"
#include "report/table.h"

namespace octavo {
namespace {

std::string decibels(double db) {
  if (db >= kExactDb) return "exact";
  return db <= -kExactDb ? "lost" : fmt::format("{:.1f}", db);
}

std::string share_text(double share) {
  if (share == 0) return "0";
  return share < 1e-5 ? "<0.001%" : fmt::format("{:.3f}%", 100 * share);
}

std::string outputs_text(const Comparison& comparison) {
  const bool saved = !comparison.outputs.empty() && comparison.outputs[0].reference_db;
  std::vector<TableRow> rows{{"output", "engine against FP32"}};
  if (saved) rows[0].insert(rows[0].end(), {"engine against reference", "reference against FP32"});
  std::string resized;
  for (const OutputComparison& output : comparison.outputs) {
    if (output.resized_runs > 0)
      resized += fmt::format(
          "\nRuns in which {} has another size than in FP32: {}. What only one has counts as noise.",
          quote(output.name), output.resized_runs);
    TableRow& row = rows.emplace_back(TableRow{output.name, decibels(output.sqnr_db)});
    for (const std::optional<double>& db : {output.against_reference_db, output.reference_db})
      if (db) row.push_back(decibels(*db));
  }
  return fmt::format("Signal to noise in dB, on {}. Samples: {}\n\n{}{}", comparison.device,
                     comparison.samples, format_table(rows, saved ? "lrrr" : "lr"),
                     resized.empty() ? "" : resized + "\n");
}

std::string top1_text(const TopOne& top1) {
  return fmt::format(
      "\nTop-1 of {}: FP32 {:.2f}%, engine {:.2f}%{}. The engine agrees with FP32 on {:.2f}%.\n",
      quote(top1.output), 100 * top1.fp32, 100 * top1.engine,
      top1.reference ? fmt::format(", reference {:.2f}%", 100 * *top1.reference) : "", 100 * top1.agreement);
}

std::string blame_text(const Blame& blame) {
  const std::string part = blame.part == Blame::Part::kWeights ? "weights" : "activations";
  if (blame.cause == Blame::Cause::kClipping) return part + ", clipped";
  return blame.cause == Blame::Cause::kWideRange ? part + ", range too wide" : part;
}

std::string layers_text(const Comparison& comparison) {
  if (comparison.alone_samples == 0) {
    std::vector<TableRow> rows{{"built up", "precision", "layer"}};
    for (const LayerComparison& layer : comparison.layers)
      rows.push_back({decibels(layer.sqnr_db), std::string(name_of(layer.precision)), layer.name});
    return fmt::format("\nbuilt up: the error in the layer's result. Samples: {}\n\n{}",
                       comparison.probed_samples, format_table(rows, "rll"));
  }
  std::vector<TableRow> rows{{"alone", "weights", "activations", "built up", "clipped", "at fault", "layer"}};
  for (const LayerComparison& layer : comparison.layers) {
    const std::optional<Blame>& blame = layer.blame;
    const auto measured = [](double db) { return db < kExactDb ? decibels(db) : "-"; };
    rows.push_back({measured(layer.alone_db), measured(blame ? blame->weights_db : kExactDb),
                    measured(blame ? blame->activations_db : kExactDb), decibels(layer.sqnr_db),
                    share_text(layer.clipped_share), blame ? blame_text(*blame) : "-", layer.name});
  }
  return fmt::format(
      "\nalone: the worst output when only this layer, or only its weights or activations, are INT8. "
      "Samples: {}\nbuilt up: the error in the layer's result. clipped: of the values that it reads. "
      "Samples: {}\n\n{}",
      comparison.alone_samples, comparison.probed_samples, format_table(rows, "rrrrrll"));
}

// What is wrong with the worst layer's range, if it can be mended at no cost.
std::string range_text(const LayerComparison& worst) {
  constexpr double kFarOff = 4;
  if (!worst.blame || worst.blame->range_used == 0 || worst.blame->tensor.empty()) return "";
  const double used = worst.blame->range_used;
  if (used * kFarOff > 1 && (used < kFarOff / 2 || worst.blame->cause != Blame::Cause::kClipping))
    return fmt::format("The worst layer suffers most from the rounding of {}.\n", quote(worst.blame->tensor));
  return fmt::format(
      "The range of {} is {:.1f} times too {} for this data. A better one would cost no speed.\n",
      quote(worst.blame->tensor), used < 1 ? 1 / used : used, used < 1 ? "wide" : "narrow");
}

std::string overflow_text(const std::vector<Overflow>& overflows) {
  const Overflow& first = overflows[0];
  return fmt::format(
      "Values first overflow FP16 in the layer {}: {} reaches {:.6g}.{}\n", quote(first.layer),
      quote(first.tensor), first.peak,
      overflows.size() > 1 ? fmt::format(" Tensors that overflow: {}.", overflows.size()) : "");
}

std::string shell_word(const std::string& text) {
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? "'\\''" : std::string(1, c);
  return word + "'";
}

}  // namespace

std::string advice_flags(const Advice& advice) {
  std::vector<std::string> flags;
  const auto add = [&](std::string_view flag, const std::vector<PrecisionRule>& rules) {
    for (const auto& [pattern, precision] : rules)
      flags.push_back(
          fmt::format("{} {}", flag, shell_word(fmt::format("{}:{}", pattern, name_of(precision)))));
  };
  add("--layer-precision", advice.layer_precision);
  add("--output-precision", advice.output_precision);
  return join(flags, " ");
}

std::string comparison_text(const Comparison& comparison) {
  std::string text = outputs_text(comparison);
  if (comparison.top1) text += top1_text(*comparison.top1);
  if (!comparison.layers.empty()) text += layers_text(comparison);
  text += "\n";
  const std::string flags = advice_flags(comparison.advice);
  if (!comparison.overflows.empty()) {
    text += overflow_text(comparison.overflows);
  } else if (!flags.empty()) {
    text += range_text(comparison.layers[0]);
  }
  text += comparison.advice.text + "\n";
  return flags.empty() ? text : text + "Add to the build command:\n\n  " + flags + "\n";
}

}  // namespace octavo
