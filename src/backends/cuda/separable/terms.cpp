#include "backends/cuda/separable/terms.h"

#include <bit>

namespace octavo::cuda::separable {
namespace {

struct Range {
  int64_t low = 0, high = 0;
};

// Less the zero point.
Range codes_of(const Operand& operand) {
  const int lowest = (operand.dtype == DType::kInt8 ? -128 : 0) - operand.zero_point;
  return {lowest, lowest + 255};
}

struct Channel {
  float scale, bias;
  int correction = 0;  // For the input's zero point.
  Range sums;
};

std::vector<Channel> channels_of(const Layer& link) {
  const Product& product = *link.as<Product>();
  const Operand& input = multiplied_input(link);
  const Range codes = codes_of(input);
  const std::span<int8_t> weights = product.weights.values<int8_t>();
  const size_t depth = weights.size() / product.filters();
  std::vector<Channel> channels;
  for (int filter = 0; filter < product.filters(); ++filter) {
    int positive = 0, negative = 0;
    for (const int8_t weight : weights.subspan(filter * depth, depth))
      (weight > 0 ? positive : negative) += weight;
    channels.push_back(
        {product.scale[filter],
         product.bias.empty() ? 0 : product.bias[filter],
         -input.zero_point * (positive + negative),
         {positive * codes.low + negative * codes.high, positive * codes.high + negative * codes.low}});
  }
  return channels;
}

// A sum can round the other way only if its exact result is near a half, so only those sums are tried.
bool keeps_codes(const Channel& channel, Range codes, int64_t base, float bias, double error) {
  constexpr double kRounding = 0x1p-15, kMostTried = 4096;  // Two units in the last place of 255.
  if (channel.scale == 0) return true;
  const double inverse = 1.0 / channel.scale, reach = (error + kRounding) * std::abs(inverse);
  for (int64_t code = codes.low; code < codes.high; ++code) {
    const double half = (static_cast<double>(code) + 0.5 - channel.bias) * inverse;
    const double first = std::max(half - reach, static_cast<double>(channel.sums.low));
    const double last = std::min(half + reach, static_cast<double>(channel.sums.high));
    if (first > last) continue;
    if (last - first > kMostTried) return false;
    for (auto sum = static_cast<int>(std::ceil(first)); sum <= last; ++sum)
      if (rintf(rescale(sum, channel.scale, channel.bias)) !=
          rintf(rescale(static_cast<int>(base + sum), channel.scale, bias)))
        return false;
  }
  return true;
}

// Moves the float's bits into `correction`. About one M in 400 moves the bias little enough to be worth a
// check.
bool start_from_float(Channel& channel, Range codes) {
  constexpr int kMostBases = 1 << 15, kMostChecks = 64;
  // A few are checked whatever their error, since a tiny or a round scale tolerates a large one.
  constexpr int kBlindEvery = 1024;
  const int64_t first = (1 << 23) - channel.sums.low, count = (1 << 24) - channel.sums.high - first;
  uint32_t random = 0;
  for (int tried = 0, checks = 0; count > 0 && tried < kMostBases && checks < kMostChecks; ++tried) {
    // Neighbours would all fail alike where the scale is near a simple fraction.
    random = random * 1664525 + 1013904223;
    const int64_t base = first + (random * count >> 32);
    const double exact = channel.bias - static_cast<double>(base) * channel.scale;
    if (!(std::abs(exact) < 1e30)) return false;
    const auto bias = static_cast<float>(exact);
    const double error = std::abs(bias - exact);
    if (tried % kBlindEvery != 0 && 512 * error > std::abs(channel.scale)) continue;
    ++checks;
    if (!keeps_codes(channel, codes, base, bias, error)) continue;
    channel.bias = bias;
    channel.correction += std::bit_cast<int>(static_cast<float>(base));
    return true;
  }
  return false;
}

}  // namespace

LinkTerms terms_of(const Layer& link) {
  const Operand& output = link.outputs[0];
  const std::vector<Channel> plain = channels_of(link);
  std::vector<Channel> moved = plain;
  // Only then does a code depend on nothing but the rounded result.
  const std::optional<LinearSteps> steps = linear_steps(link);
  const bool floats = steps && steps->residual == kNone && steps->low <= steps->high &&
                      output.inverse_scale == 1 && std::ranges::all_of(moved, [&](Channel& channel) {
                        return start_from_float(channel, codes_of(output));
                      });
  LinkTerms terms{std::vector<PairTerms>(round_up(std::ssize(plain), 16) / 2), floats};
  for (size_t i = 0; i < plain.size(); ++i) {
    const Channel& channel = floats ? moved[i] : plain[i];
    PairTerms& pair = terms.pairs[i / 2];
    pair.scale[i % 2] = channel.scale, pair.bias[i % 2] = channel.bias;
    pair.offsets[i % 2 * 2] = pair.offsets[i % 2 * 2 + 1] = channel.correction;
  }
  return terms;
}

}  // namespace octavo::cuda::separable
