#include "backends/cpu/direct/dice.h"
#include "backends/cpu/levels.h"

namespace octavo::testing {
namespace {

int add_table(Layer& layer, Trial& trial, const Tensor& table) {
  const int input = static_cast<int>(layer.inputs.size());
  layer.inputs.push_back(make_operand(to_shape(table.shape()), {table.dtype()}));
  trial.given[input] = table;
  return input;
}

// Reads near the scaled position, as Resize does, and now and then gives the fill value, as Pad does.
Resample::Axis random_axis(Dice& dice, Layer& layer, Trial& trial, int axis, int taps, int64_t from,
                           int64_t to) {
  std::vector<int64_t> positions;
  std::vector<float> weights;
  const bool fills = dice.one_in(3);
  for (int64_t i = 0; i < to * taps; ++i) {
    positions.push_back(fills && dice.one_in(5 * taps) ? -1
                                                       : std::min(from - 1, i / taps * from / to + i % taps));
    weights.push_back(0.01f * static_cast<float>(dice.between(-20, 90)));
  }
  const int table = add_table(layer, trial, integer_tensor({to, taps}, positions, DType::kInt32));
  return {axis, taps, table, taps > 1 ? add_table(layer, trial, float_tensor({to, taps}, weights)) : kNone};
}

class CpuResample : public AtEveryLevel {
 protected:
  void expect_random_resample(uint32_t seed, const Format& input, const std::vector<Format>& outputs,
                              int most_taps) {
    Dice dice(seed);
    const Shape from = {Dim::symbol("batch"), std::min(dice.channels(), 33), dice.between(1, 5),
                        dice.between(1, 9)};
    Shape to = from;
    const std::vector<int> order = dice.one_in(3) ? dice.order(4) : std::vector{0, 2, 3, 1};
    Layer layer{.name = "resample",
                .inputs = {make_operand(from, input, dice.one_in(4) ? dice.order(4) : order)}};
    layer.inputs[0].external = true;
    Trial trial{.seed = seed};
    Resample resample{.fill = 1};
    for (int axis = 1; axis < 4; ++axis) {
      if (dice.one_in(4) == (axis > 1)) continue;
      to[axis] = dice.between(1, 2 * static_cast<int>(from[axis].value()) + 1);
      const int taps = std::min(most_taps, dice.among({1, 2, 2, 4}));
      resample.axes.push_back(
          random_axis(dice, layer, trial, axis, taps, from[axis].value(), to[axis].value()));
    }
    layer.main = resample;
    for (const Format& format : outputs) {
      layer.outputs.push_back(make_operand(to, format, layer.outputs.empty() ? order : dice.order(4)));
      layer.outputs.back().external = true;
    }
    expect_right(layer, trial);
  }
};
INSTANTIATE_TEST_SUITE_P(, CpuResample, every_level(), level_name);

TEST_P(CpuResample, SelectsElementsAsTheyAre) {
  for (uint32_t seed = 0; seed < 80; ++seed) {
    Dice dice(~seed);
    const Format format = dice.one_in(5) ? Format{DType::kFloat16} : dice.stored();
    expect_random_resample(seed, format, std::vector(dice.between(1, 2), format), 1);
  }
}

TEST_P(CpuResample, SelectsAndConverts) {
  for (uint32_t seed = 0; seed < 50; ++seed) {
    Dice dice(~seed);
    expect_random_resample(seed, dice.stored(), {dice.codes()}, 1);
  }
}

TEST_P(CpuResample, InterpolatesInTheReferencesOrder) {
  for (uint32_t seed = 0; seed < 120; ++seed) {
    Dice dice(~seed);
    expect_random_resample(seed, dice.stored(), {dice.stored(), {DType::kFloat32}}, 4);
  }
}

TEST_P(CpuResample, LinesLongerThanAPiece) {
  Dice dice(1);
  for (const int taps : {1, 2}) {
    Layer layer{.inputs = {make_operand({3, 70, 40}, {DType::kUInt8, 9, 8})},
                .outputs = {make_operand({5, 90, 40}, {DType::kInt8})}};
    Trial trial;
    layer.main = Resample{
        {random_axis(dice, layer, trial, 0, taps, 3, 5), random_axis(dice, layer, trial, 1, taps, 70, 90)}};
    expect_right(layer, trial);
  }
}

}  // namespace
}  // namespace octavo::testing
