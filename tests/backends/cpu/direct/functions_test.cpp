// The vector functions against base/numerics.h, over the whole range of FP32.
#include <bit>
#include <cfloat>

#include "backends/cpu/direct/loops.h"
#include "backends/cpu/levels.h"

namespace octavo::testing {
namespace {

// Every pair of special values, then a sweep of the usual range, then one of all bit patterns.
std::array<std::vector<float>, 2> arguments() {
  const std::vector<float> special = {0.0f,  -0.0f,  0.49999997f, 0.5f,     -0.5f,     1.0f,       -1.5f,
                                      2.0f,  2.5f,   88.7f,       -88.7f,   -103.0f,   8388609.0f, 3e9f,
                                      -3e9f, 1e-42f, FLT_MAX,     INFINITY, -INFINITY, NAN};
  std::vector<float> a, b;
  for (const float first : special) {
    a.insert(a.end(), special.size(), first);
    b.insert(b.end(), special.begin(), special.end());
  }
  for (int i = -4000; i < 4000; ++i) a.push_back(static_cast<float>(i) * 0.00313f);
  for (uint32_t i = 0; i < 4000; ++i) a.push_back(std::bit_cast<float>(i * 1073741u));
  b.resize(a.size(), 2.0f);
  return {a, b};
}

// In units of 2^-23 of the result. GELU's own formula cancels for negative x, so there it is of x.
float allowed_error(Fn fn, float x, float expected) {
  if (fn <= Fn::kWhere) return 0;
  const float size = fn == Fn::kGelu || fn == Fn::kGeluTanh ? fabsf(x) : fabsf(expected);
  return 5 * FLT_EPSILON * size + FLT_MIN;
}

using CpuFunctions = AtEveryLevel;
INSTANTIATE_TEST_SUITE_P(, CpuFunctions, every_level(), level_name);

TEST_P(CpuFunctions, AreExactOrWithinAFewUnitsInTheLastPlace) {
  const auto both = arguments();
  const std::vector<float>&a = both[0], &b = both[1];
  ASSERT_EQ(a.size() % cpu::kMaxLanes, 0);
  std::vector<float> results(a.size());
  const cpu::Loops& loops = cpu::loops_for(GetParam());
  for (int index = 0; index <= static_cast<int>(Fn::kCos); ++index) {
    const auto fn = static_cast<Fn>(index);
    const cpu::Argument given[] = {{a.data()}, {b.data()}, {a.data()}};
    loops.apply(fn, given, 0.2f, 0.6f, results.data(), std::ssize(a));
    for (size_t i = 0; i < a.size(); ++i) {
      const float expected = apply(fn, a[i], b[i], a[i], 0.2f, 0.6f), got = results[i];
      const float allowed = std::isfinite(expected) ? allowed_error(fn, a[i], expected) : 0;
      if (std::isnan(expected) ? std::isnan(got)
          : allowed > 0        ? fabsf(got - expected) <= allowed
                               : std::bit_cast<uint32_t>(got) == std::bit_cast<uint32_t>(expected))
        continue;
      ADD_FAILURE() << "function " << index << " of " << a[i] << ", " << b[i] << " is " << expected
                    << ", not " << got;
      break;
    }
  }
}

TEST_P(CpuFunctions, StoresRoundAndSaturateAnyValue) {
  const std::vector<float> values = arguments()[0];
  const Shape shape = {std::ssize(values)};
  for (const Format& format : {Format{DType::kUInt8, 0}, Format{DType::kUInt8, 131}, Format{DType::kInt8, -7},
                               Format{DType::kFloat16}, Format{DType::kBool}}) {
    for (const float inverse_scale : {1.0f, 37.3f}) {
      Layer layer{.inputs = {make_operand(shape, {DType::kFloat32})},
                  .outputs = {make_operand(shape, format)}};
      layer.outputs[0].inverse_scale = inverse_scale;
      const Trial trial{.given = {{0, float_tensor({std::ssize(values)}, values)}}};
      expect_right(layer, trial);
      add_apply(layer, Fn::kClip, {0}, 0.7f, 3.0f);
      expect_right(layer, trial);
    }
  }
}

}  // namespace
}  // namespace octavo::testing
