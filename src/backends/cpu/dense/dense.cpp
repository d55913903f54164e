// The one list of tactics, which the tuner and the tests both read.
#include "backends/cpu/dense/dense.h"

#include "backends/cpu/dense/source.h"
#include "backends/cpu/dense/tactic.h"
#include "base/text.h"

namespace octavo::cpu {
namespace dense {
namespace {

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
    if (isa >= Isa::kAmx && !floats) {
      for (const auto& [name, tiling] :
           {std::pair{"amx_rows", Tiling::kByRows}, {"amx_lines", Tiling::kByLines}})
        tactics.push_back({name, isa, &kVnniBytes, input, &kAmxFinishers, 0, &kAmxTiles, tiling});
    }
    if (isa >= Isa::kVnni) {
      add("vnni", kVnniBytes);
      add("vnni_winograd4", kVnniWords, 4);
    } else if (isa == Isa::kAvxVnni) {
      add("avxvnni", kAvxVnniBytes);
      add("avxvnni_winograd4", kAvxVnniWords, 4);
    } else {
      add("avx2_guarded", kAvx2Guarded);
      add("avx2_centred", kAvx2Centred);
      add("avx2_words", kAvx2Words);
      add("avx2_winograd4", kAvx2Words, 4);
      add("avx2_winograd2", kAvx2Words, 2);
    }
    return tactics;
  }
#elif defined(__aarch64__)
  if (isa >= Isa::kNeon) {
    input = &kNeonInput;
    finishers = &kNeonFinishers;
    add("neon_fp32", kNeonFloats);
    if (isa >= Isa::kDotprod) {
      // Winograd saves at most as much as its int16 products lose.
      add("dotprod", kDotprodBytes);
    } else {
      add("neon_words", kNeonWords);
      add("neon_winograd4", kNeonWords, 4);
      add("neon_winograd2", kNeonWords, 2);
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
  if (tactic.tiles != nullptr) return suits_tiling(product, tactic.tiling);
  return tactic.winograd == 0 || suits_winograd(product, tactic.winograd);
}

// Multiplications in a nanosecond. The further the zero point is from 0, the louder the raw codes are, and
// the more evenly the centred ones fall on both sides. What a wide matrix reads after a norm or a GELU keeps
// close to its zero point, wherever that is, and allows long centred runs.
double guarded_rate(const Multiplier& multiplier, const Layer& layer) {
  const Product& product = *layer.as<Product>();
  const bool known = product.zero_point_input == kNone;
  const double zero = known ? std::min<int>(flipped_zero(multiplied_input(layer)), 128) : 64;
  if (multiplier.format != WeightFormat::kInt8Plus128) return 120 - 0.5 * zero;
  const bool long_runs =
      product.matrix && zero > 0 && product.channels() % 32 == 0 && product.filters() >= 256;
  return long_runs ? 122 : 65 + 0.3 * zero;
}

// Rough nanoseconds for one filter in tile registers. A short tile is little faster than a full one.
double tiled_cost(const Product& product, Tiling tiling, const Image& output) {
  const bool by_lines = tiling == Tiling::kByLines;
  const double rows = by_lines ? output.batch * output.height * round_up(output.width, kTileHeight)
                               : round_up(output.pixels(), kTileHeight);
  const auto [height, width] = product.window.size;
  const double bytes = by_lines             ? product.channels()
                       : height * width > 1 ? height * (width * product.channels() + 32)
                                            : 0;
  return rows * count_chunks(product, tiling) / 22 +
         output.pixels() * (0.01 + 0.04 * bytes / product.filters());
}

// Rough nanoseconds for one filter, from rates measured on Zen 3 and Emerald Rapids.
double estimated_cost(const Tactic& tactic, const Layer& layer, const Image& output) {
  const Product& product = *layer.as<Product>();
  const Multiplier& multiplier = *tactic.multiplier;
  if (tactic.tiles != nullptr) return tiled_cost(product, tactic.tiling, output);
  const double per_word = multiplier.columns == kMaxColumns ? 1.0 / 140 : 1.0 / 72;
  const double filters = round_up(product.filters() / product.groups, 8), channels = product.group_channels();
  if (tactic.winograd != 0) {
    const double tiles =
        output.batch * divide_up(output.height, tactic.winograd) * divide_up(output.width, tactic.winograd);
    const double points = (tactic.winograd + 2) * (tactic.winograd + 2);
    const double per_point = channels * (per_word + 0.08 / filters) + 0.15, fetching = 0.12 * channels;
    return points * (tiles * per_point + fetching);
  }
  const int64_t depth = product.weights.size() / product.filters();
  double per_pixel = depth * (multiplier.format == WeightFormat::kInt8 ? per_word / 2 : per_word);
  if (multiplier.guard) {
    // Pictures fill their range, which leaves the guard nothing to gain.
    const double rate = product.channels() <= kMaxPlanes ? 45 : guarded_rate(multiplier, layer);
    per_pixel = round_up(depth, 8) / rate + (0.05 * round_up(depth, 32) + 2) / filters + 0.03;
  }
  return output.pixels() * per_pixel;
}

}  // namespace
}  // namespace dense

// A picture has too few channels for a separate layer to transpose well.
bool dense_packs_input(const Layer& layer) {
  const auto* product = layer.as<Product>();
  return product != nullptr && !product->matrix && product->channels() <= dense::kMaxPlanes;
}

Candidates dense_candidates(const Layer& layer, const Bindings& typical, Isa isa, double margin) {
  if (layer.precision == Precision::kFp16) return {.why_none = "the CPU computes floats in FP32"};
  const Product& product = *layer.as<Product>();
  if (product.weights.size() == 0) return {.why_none = "it has no weights"};
  const Image output = image_of(layer, view_of(layer.outputs[0], typical));
  std::multimap<double, std::string> ranked;
  for (const dense::Tactic& tactic : dense::all_tactics(isa, product.weights.dtype() != DType::kInt8))
    if (dense::is_valid(tactic, product))
      ranked.emplace(dense::estimated_cost(tactic, layer, output), tactic.name);
  Candidates candidates;
  for (const auto& [cost, name] : ranked)
    if (cost / margin <= ranked.begin()->first) candidates.tactics.push_back(name);
  return candidates;
}

std::unique_ptr<CpuKernel> prepare_dense(const Layer& layer, const std::string& tactic, Isa isa) {
  const Product& product = *layer.as<Product>();
  for (const dense::Tactic& known : dense::all_tactics(isa, product.weights.dtype() != DType::kInt8)) {
    if (known.name != tactic || !dense::is_valid(known, product)) continue;
    if (known.tiles != nullptr) return dense::make_tiling_kernel(layer, known);
    return known.winograd != 0 ? dense::make_winograd_kernel(layer, known)
                               : dense::make_gathering_kernel(layer, known);
  }
  internal_error(fmt::format("layer {} has no tactic {}", quote(layer.name), quote(tactic)));
}

}  // namespace octavo::cpu
