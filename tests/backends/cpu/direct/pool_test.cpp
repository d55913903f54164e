#include "backends/cpu/direct/dice.h"
#include "backends/cpu/levels.h"

namespace octavo::testing {
namespace {

class CpuPool : public AtEveryLevel {
 protected:
  Layer random_pool(Dice& dice, const Pool& pool, int height, int width, int channels) {
    const Format input = dice.stored();
    std::vector<Format> outputs = {dice.one_in(2) ? input : dice.stored()};
    if (dice.one_in(5)) outputs.push_back(dice.stored());
    Layer layer = make_pool(pool, height, width, channels, input, outputs, backend());
    layer.inputs[0].external = layer.outputs[0].external = true;
    return layer;
  }
};
INSTANTIATE_TEST_SUITE_P(, CpuPool, every_level(), level_name);

TEST_P(CpuPool, WindowsOfAnyShape) {
  for (uint32_t seed = 0; seed < 160; ++seed) {
    Dice dice(seed);
    const Pool pool{.average = dice.one_in(2), .count_padding = dice.one_in(2), .window = dice.window(4)};
    const int height = dice.extent(pool.window, 0, 5), width = dice.extent(pool.window, 1, 20);
    Layer layer = random_pool(dice, pool, height, width, dice.channels());
    // As with ceil_mode, the last window may overhang the padding.
    if (dice.one_in(3)) std::get<Pool>(layer.main).window.pad_after = {0, 0};
    expect_right(layer, {.fill = dice.among({Fill::kRandom, Fill::kExtremes}), .seed = seed});
  }
}

TEST_P(CpuPool, WholeImages) {
  for (uint32_t seed = 0; seed < 60; ++seed) {
    Dice dice(seed);
    const Pool pool{.average = !dice.one_in(3), .global = true};
    const int side = dice.among({1, 7, 17}), channels = side < 17 && dice.one_in(3) ? 300 : dice.channels();
    expect_right(random_pool(dice, pool, side, side, channels),
                 {.batches = {1, 3}, .fill = dice.among({Fill::kRandom, Fill::kExtremes}), .seed = seed});
  }
}

TEST_P(CpuPool, ReadsHalfPrecisionInputs) {
  expect_right(
      make_pool({.window = square_window(3, 2)}, 5, 6, 7, {DType::kFloat16}, {{DType::kFloat32}}, backend()));
}

}  // namespace
}  // namespace octavo::testing
