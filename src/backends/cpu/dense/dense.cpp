// The one list of tactics, which the tuner and the tests both read.
#include "backends/cpu/dense/dense.h"

#include "backends/cpu/dense/source.h"
#include "backends/cpu/dense/tactic.h"
#include "base/text.h"

namespace octavo::cpu {
namespace {

using namespace dense;  // NOLINT(google-build-using-namespace): this file is that namespace's front.

// All that `isa` runs, for FP32 or for INT8. Where two do one job, the wider comes first.
std::vector<Tactic> all_tactics(Isa isa, bool floats) {
  std::vector<Tactic> tactics;
  const InputRoutines* input = &kPortableInput;
  const Finishers* finishers = &kPortableFinishers;
  const auto add = [&](const char* name, const Multiplier& multiplier, int winograd = 0) {
    if (floats == (multiplier.format == WeightFormat::kFloat))
      tactics.push_back({name, isa, &multiplier, input, finishers, winograd});
  };
#ifdef __x86_64__
  if (isa >= Isa::kAvx2) {
    input = &kAvx2Input;
    finishers = isa >= Isa::kAvx512 ? &kAvx512Finishers : &kAvx2Finishers;
    if (isa >= Isa::kAvx512) add("avx512_fp32", kAvx512Floats);
    add("avx2_fp32", kAvx2Floats);
    if (isa >= Isa::kVnni) {
      add("vnni", kVnniBytes);
      add("vnni_winograd4", kVnniWords, 4);
    } else {
      add("avx2_guarded", kAvx2Guarded);
      add("avx2_centred", kAvx2Centred);
      add("avx2_words", kAvx2Words);
      add("avx2_winograd4", kAvx2Words, 4);
      add("avx2_winograd2", kAvx2Words, 2);
    }
    return tactics;
  }
#endif
  add("portable_fp32", kPortableFloats);
  add("portable_words", kPortableWords);
  add("portable_winograd4", kPortableWords, 4);
  add("portable_winograd2", kPortableWords, 2);
  return tactics;
}

bool is_valid(const Tactic& tactic, const Product& product) {
  return tactic.winograd == 0 || suits_winograd(product, tactic.winograd);
}

// Rough nanoseconds for one filter, from rates measured on Zen 3 and Emerald Rapids. It only orders the list.
double estimated_cost(const Tactic& tactic, const Layer& layer, const Image& output) {
  const Product& product = *layer.as<Product>();
  const Multiplier& multiplier = *tactic.multiplier;
  const bool wide = multiplier.columns == kMaxColumns;
  const double filters = product.filters(), channels = product.group_channels();
  const double per_word = wide ? 1.0 / 140 : 1.0 / 72;
  if (tactic.winograd != 0) {
    const int64_t tiles =
        output.batch * divide_up(output.height, tactic.winograd) * divide_up(output.width, tactic.winograd);
    const double points = (tactic.winograd + 2) * (tactic.winograd + 2);
    const double per_point = channels * (per_word + 0.08 / filters) + 0.15, fetching = 0.12 * channels;
    return points * (static_cast<double>(tiles) * per_point + fetching);
  }
  const double values =
      static_cast<double>(output.pixels()) * channels * product.window.size[0] * product.window.size[1];
  if (!multiplier.guard) return values * (multiplier.format == WeightFormat::kInt8 ? per_word / 2 : per_word);
  // Pictures fill their range, and a short row leaves little to gain.
  if (channels <= 4 || product.weights.size() / product.filters() < 24) return values * 2 * per_word;
  const bool centred = multiplier.format == WeightFormat::kInt8Plus128;
  const bool suits = centred == (flipped_zero(multiplied_input(layer)) > 24);
  return values * ((suits ? centred ? 1.0 / 105 : 1.0 / 120 : 1.0 / 60) + 0.05 / filters);
}

}  // namespace

// A picture has too few channels for a separate layer to transpose well.
bool dense_packs_input(const Layer& layer) {
  const auto* product = layer.as<Product>();
  return product != nullptr && !product->matrix && product->channels() <= kMaxPlanes;
}

Candidates dense_candidates(const Layer& layer, const Bindings& typical, Isa isa) {
  if (layer.precision == Precision::kFp16) return {.why_none = "the CPU computes floats in FP32"};
  const Product& product = *layer.as<Product>();
  const Image output = image_of(layer, view_of(layer.outputs[0], typical));
  std::vector<std::pair<double, std::string>> ranked;
  for (const Tactic& tactic : all_tactics(isa, product.weights.dtype() != DType::kInt8)) {
    // With a zero point of 0, the centred kernel is the guarded one with half the room.
    const bool pointless = tactic.multiplier->format == WeightFormat::kInt8Plus128 &&
                           flipped_zero(multiplied_input(layer)) == 0 && product.zero_point_input == kNone;
    if (!pointless && is_valid(tactic, product))
      ranked.emplace_back(estimated_cost(tactic, layer, output), tactic.name);
  }
  std::ranges::stable_sort(ranked, {}, &std::pair<double, std::string>::first);
  Candidates candidates;
  for (const auto& [cost, name] : ranked) candidates.tactics.push_back(name);
  return candidates;
}

std::unique_ptr<CpuKernel> prepare_dense(const Layer& layer, const std::string& tactic, Isa isa) {
  const Product& product = *layer.as<Product>();
  for (const Tactic& known : all_tactics(isa, product.weights.dtype() != DType::kInt8)) {
    if (known.name != tactic || !is_valid(known, product)) continue;
    return known.winograd != 0 ? make_winograd_kernel(layer, known) : make_gathering_kernel(layer, known);
  }
  internal_error(fmt::format("layer {} has no tactic {}", quote(layer.name), quote(tactic)));
}

}  // namespace octavo::cpu
