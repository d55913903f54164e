// The shapes and the arithmetic of dense products.
#include <gmock/gmock.h>

#include <cstring>
#include <random>

#include "backends/cpu/levels.h"
#include "support/formats.h"

namespace octavo::testing {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::Not;

using CpuProduct = AtEveryLevel;

constexpr Format kSums{DType::kInt32};
constexpr Format kInputs[] = {{}, {DType::kUInt8, 131}, kSigned, {DType::kInt8, -117}, kFloat};

// Exact sums where there are any: rounding to bytes would hide a small error.
ProductSpec unrounded(ProductSpec spec, const Format& input) {
  spec.input = input;
  spec.outputs = {is_8bit(input.dtype) ? kSums : kFloat};
  return spec;
}

Tensor filled(DType dtype, const Extents& shape, int byte) {
  Tensor tensor(dtype, shape);
  std::memset(tensor.data(), byte, tensor.bytes());
  return tensor;
}

TEST_P(CpuProduct, MatricesAtTileEdges) {
  for (const Format& input : {Format{}, kSigned, kFloat}) {
    const Trial trial{.batches = {1}, .fill = Fill::kSmall};
    for (const int rows : {1, 2, 3, 4, 5, 6, 7, 59, 60, 61, 125})
      for (const int filters : {7, 32, 45, 64})
        expect_right(unrounded({.height = rows, .channels = 32, .filters = filters, .matrix = true}, input),
                     trial);
    for (const int filters : {1, 8, 9, 15, 16, 17, 33, 49, 63, 65, 200})
      expect_right(unrounded({.height = 7, .channels = 20, .filters = filters, .matrix = true}, input),
                   trial);
    for (const int channels : {1, 2, 3, 5, 8, 31, 33, 65, 255, 256, 257, 530})
      expect_right(unrounded({.height = 7, .channels = channels, .filters = 70, .matrix = true}, input),
                   trial);
  }
}

TEST_P(CpuProduct, ConvolutionsOfAnyBatch) {
  for (const Format& input : kInputs)
    for (const Fill fill : {Fill::kRandom, Fill::kExtremes, Fill::kSmall})
      for (const Window2D& window :
           {square_window(1), square_window(1, 2), square_window(3), square_window(3, 2)})
        expect_right(
            unrounded(
                {.height = 7, .width = 9, .channels = 24, .filters = 20, .window = window, .weights = fill},
                input),
            {.batches = {1, 3}, .fill = fill});
}

// The guard's choice of run follows the data, so these reach every run, with and without spills.
TEST_P(CpuProduct, ActivationsOfAnyLoudnessBesideTheLargestWeights) {
  constexpr int kRows = 40, kChannels = 128;
  std::mt19937 random(5);
  std::normal_distribution<float> normal;
  for (const int zero : {0, 20, 128, 255}) {
    for (const float loudness : {3.0f, 12.0f, 20.0f, 30.0f, 45.0f, 70.0f, 110.0f}) {
      for (const int weight : {-128, 127}) {
        Layer layer = product(unrounded(
            {.height = kRows, .channels = kChannels, .filters = 136, .matrix = true}, {DType::kUInt8, zero}));
        std::memset(std::get<Product>(layer.main).weights.data(), weight, size_t{20} * kChannels);
        const Tensor x(DType::kUInt8, {kRows, kChannels});
        for (uint8_t& code : x.values<uint8_t>())
          code = quantize(normal(random), random() % 200 == 0 ? 300 : loudness, zero, 0, 255);
        expect_right(layer, {.batches = {1}, .given = {{0, x}}});
      }
    }
  }
}

// The guard's bound is tight where a row is a multiple of a filter, so some of these just fit and some just
// fail.
TEST_P(CpuProduct, RowsThatLineUpWithTheWeights) {
  constexpr int kRows = 256, kChannels = 64;
  std::mt19937 random(9);
  for (const int largest : {20, 45, 60, 90, 128}) {
    for (const int sign : {-1, 1}) {
      Layer layer =
          product(unrounded({.height = kRows, .channels = kChannels, .filters = 40, .matrix = true}, {}));
      const std::span weights = std::get<Product>(layer.main).weights.values<int8_t>();
      for (int8_t& w : weights) w /= 16;
      const std::span loudest = weights.subspan(random() % 40 * kChannels, kChannels);
      for (int8_t& w : loudest)
        w = std::min(127, sign * (largest - static_cast<int>(random() % (largest / 2))));
      // Quiet rows between them make every run worth choosing.
      const Tensor x(DType::kUInt8, {kRows, kChannels});
      for (const int spacing : {1, 29}) {
        std::memset(x.data(), 0, x.bytes());
        for (int row = 0; row < kRows; row += spacing)
          for (int i = 0; i < kChannels; ++i)
            x.values<uint8_t>()[row * kChannels + i] = std::abs(loudest[i]) * row / largest;
        expect_right(layer, {.batches = {1}, .given = {{0, x}}});
      }
    }
  }
}

// The same about a zero point in mid-range, where the signs line up too. Smaller weights allow longer runs.
TEST_P(CpuProduct, SignedRowsThatLineUpWithTheWeights) {
  constexpr int kRows = 128, kChannels = 256;
  std::mt19937 random(11);
  for (const int largest : {12, 20, 35, 60, 90, 128}) {
    Layer layer =
        product(unrounded({.height = kRows, .channels = kChannels, .filters = 70, .matrix = true}, kSigned));
    const std::span weights = std::get<Product>(layer.main).weights.values<int8_t>();
    for (int8_t& w : weights) w /= 32;
    const std::span loudest = weights.subspan(random() % 70 * kChannels, kChannels);
    for (int8_t& w : loudest) {
      const int size = largest - static_cast<int>(random() % (largest / 2));
      w = static_cast<int8_t>(random() % 2 == 0 ? -size : std::min(size, 127));
    }
    const Tensor x(DType::kInt8, {kRows, kChannels});
    for (const int spacing : {1, 9}) {
      std::memset(x.data(), 0, x.bytes());
      // The sampled rows stay quiet where there are few loud ones.
      for (int row = 0; row < kRows; row += spacing) {
        const int gain = (row % 2 == 0 ? row : -row) / 2;
        for (int i = 0; i < kChannels; ++i)
          x.values<int8_t>()[row * kChannels + i] = static_cast<int8_t>(loudest[i] * gain / largest);
      }
      expect_right(layer, {.batches = {1}, .given = {{0, x}}});
    }
  }
}

// A guard looks at only some rows before it chooses.
TEST_P(CpuProduct, LoudRowsAmongQuietOnes) {
  constexpr int kRows = 48, kChannels = 64;
  for (const int zero : {0, 128}) {
    const Tensor x = filled(DType::kUInt8, {kRows, kChannels}, zero);
    for (int row = 0; row < kRows; ++row)
      if (row % 7 != 3) std::memset(x.rows(row, row + 1).data(), 255, kChannels);
    for (int turn = 0; turn < 3; ++turn)
      expect_right(
          unrounded({.height = kRows, .channels = kChannels, .matrix = true, .weights = Fill::kExtremes},
                    {DType::kUInt8, zero}),
          {.batches = {1}, .given = {{0, x}}});
  }
}

TEST_P(CpuProduct, WinogradAtTileEdges) {
  if (GetParam() == cpu::Isa::kDotprod) GTEST_SKIP() << "sdot leaves Winograd nothing to gain";
  for (const int size : {1, 2, 3, 4, 5, 8, 13, 22}) {
    const ProductSpec spec{.height = size,
                           .width = size + 1,
                           .channels = 9 + size % 3 * 7,
                           .filters = size < 9 ? 130 / size : 19,
                           .window = square_window(3)};
    EXPECT_THAT(expect_right(unrounded(spec, kInputs[size % 4]), {.batches = {1, 2}}),
                Contains(HasSubstr("winograd4")));
  }
}

TEST_P(CpuProduct, WinogradIsOfferedJustWhileItIsExact) {
  if (GetParam() == cpu::Isa::kDotprod) GTEST_SKIP() << "sdot leaves Winograd nothing to gain";
  for (const int channels : {227, 228}) {
    Layer layer = product(unrounded(
        {.height = 4, .width = 4, .channels = channels, .filters = 2, .window = square_window(3)}, {}));
    Tensor& weights = std::get<Product>(layer.main).weights;
    weights = filled(DType::kInt8, weights.shape(), -128);
    const auto tactics =
        expect_right(layer, {.batches = {1}, .given = {{0, Tensor(DType::kUInt8, {1, channels, 4, 4})}}});
    if (channels == 227) {
      EXPECT_THAT(tactics, Contains(HasSubstr("winograd4")));
    } else {
      EXPECT_THAT(tactics, Not(Contains(HasSubstr("winograd4"))));
    }
  }
}

TEST_P(CpuProduct, PackedPictures) {
  for (const Format& input : kInputs) {
    for (int channels = 1; channels <= 4; ++channels) {
      const ProductSpec spec{.height = 9,
                             .width = 19,
                             .channels = channels,
                             .filters = 10,
                             .window = square_window(channels == 3 ? 7 : 3, 2),
                             .packed = true};
      Layer layer = product(unrounded(spec, input));
      ASSERT_TRUE(backend().packs_input(layer));
      expect_right(layer, {.fill = Fill::kExtremes});
      for (const auto& [dtype, order] : {std::pair{DType::kFloat32, std::vector{0, 2, 3, 1}},
                                         {DType::kFloat32, {0, 1, 3, 2}},
                                         {DType::kFloat16, {}}}) {
        layer.inputs[0] = make_operand(layer.inputs[0].shape, {dtype}, order);
        layer.inputs[0].external = true;
        expect_right(layer);
      }
    }
  }
}

TEST_P(CpuProduct, PackingRoundsTiesToEvenAndNanToTheZeroPoint) {
  Layer layer = product(unrounded({.width = 11, .channels = 1, .packed = true}, {DType::kInt8, 5}));
  std::get<Product>(layer.main).packed->inverse_scale = 1;
  const Tensor x =
      float_tensor({11}, {NAN, INFINITY, -INFINITY, 0.5f, 1.5f, -2.5f, 3e9f, -3e9f, 122.5f, NAN, -133.5f});
  expect_right(layer, {.batches = {1}, .given = {{0, x}}});
}

TEST_P(CpuProduct, RandomGeometries) {
  for (uint32_t seed = 0; seed < 400; ++seed) {
    std::mt19937 random(seed);
    const auto pick = [&](int low, int high) { return low + static_cast<int>(random() % (high - low + 1)); };
    ProductSpec spec{.groups = pick(0, 1) == 0 ? 1 : pick(2, 6), .transposed = pick(0, 2) == 0, .seed = seed};
    spec.channels = spec.groups * pick(1, spec.groups == 1 ? 40 : 9);
    spec.filters = spec.groups * (pick(0, 9) == 0 ? pick(60, 70) : pick(1, 18));
    for (int axis = 0; axis < 2; ++axis) {
      Window2D& window = spec.window;
      window.size[axis] = pick(1, 4), window.stride[axis] = pick(1, 3),
      window.dilation[axis] = pick(0, 2) == 0 ? pick(2, 4) : 1;
      const int span = (window.size[axis] - 1) * window.dilation[axis] + 1;
      // A transposed convolution's output padding is a negative pad_after.
      window.pad_before[axis] = spec.transposed ? pick(0, (span - 1) / 2) : pick(0, 3);
      window.pad_after[axis] = spec.transposed ? pick(-2, (span - 1) / 2) : pick(0, 3);
      (axis == 0 ? spec.height : spec.width) = spec.transposed ? pick(1, 5) : span + pick(0, 6);
    }
    spec = unrounded(spec, kInputs[pick(0, 4)]);
    spec.input.extra_pitch = pick(0, 1) * pick(1, 9), spec.outputs[0].extra_pitch = pick(0, 1) * pick(1, 9);
    spec.weight_zero = is_8bit(spec.input.dtype) && pick(0, 2) == 0;
    spec.runtime_zero_point = is_8bit(spec.input.dtype) && pick(0, 3) == 0;
    Layer layer = product(spec);
    layer.inputs[0].external = layer.outputs[0].external = pick(0, 3) == 0;
    expect_right(
        layer,
        {.batches = {pick(1, 2)}, .fill = pick(0, 1) == 0 ? Fill::kSmall : Fill::kRandom, .seed = seed});
  }
}

TEST_P(CpuProduct, TransposedWindowsThatDoNotOverlap) {
  for (const Format& input : {Format{}, kSigned, kFloat}) {
    for (const int filters : {1, 3, 7, 8}) {
      for (const std::array size : {std::array{2, 2}, {1, 3}, {4, 2}}) {
        ProductSpec spec{.height = 5,
                         .width = 14,
                         .channels = 13,
                         .filters = filters,
                         .window = {.size = size, .stride = size},
                         .transposed = true,
                         .input = input,
                         .outputs = {kFloat}};
        spec.weight_zero = spec.runtime_zero_point = filters == 3 && is_8bit(input.dtype);
        expect_right(spec);
        spec.outputs = {{DType::kUInt8, 40, 2}}, spec.residual = kSigned;
        expect_right(spec);
      }
    }
  }
}

TEST_P(CpuProduct, TheBestGuessIsListedAtAnyShape) {
  const auto real = make_cpu_backend(1, GetParam());
  const Layer layer =
      product({.height = 28, .width = 28, .channels = 128, .filters = 128, .window = square_window(3)});
  for (const int64_t batch : {0, 1, 64}) {
    const Bindings typical{{"batch", batch}};
    EXPECT_EQ(real->candidates(layer, typical).tactics.at(0),
              backend().candidates(layer, typical).tactics.at(0));
  }
}

TEST_P(CpuProduct, ZeroPointsOfWeightsAndAtRunTime) {
  for (const Format& input : {Format{}, kSigned})
    for (const bool at_run_time : {false, true})
      for (const int groups : {1, 2})
        expect_right(unrounded({.height = 9,
                                .width = 8,
                                .channels = 38,
                                .filters = 150,
                                .groups = groups,
                                .weight_zero = true,
                                .runtime_zero_point = at_run_time},
                               input),
                     {.fill = Fill::kSmall});
}

TEST_P(CpuProduct, ReadsNothingPastTheCallersMemory) {
  for (const Format& input : {Format{}, kSigned, kFloat}) {
    for (const int size : {1, 3}) {
      for (const int channels : {13, 16}) {
        Layer layer = product({.height = 5,
                               .width = 5,
                               .channels = channels,
                               .filters = channels,
                               .window = square_window(size),
                               .input = input,
                               .outputs = {input},
                               .residual = input});
        for (Operand& operand : layer.inputs) operand.external = true;
        layer.outputs[0].external = true;
        expect_right(layer);
      }
    }
  }
}

// Calibration relies on this to give the same ranges however the samples are grouped.
TEST_P(CpuProduct, FloatsDependOnNeitherBatchNorThreadsNorTactic) {
  const Layer layer = product(unrounded(
      {.height = 5, .width = 5, .channels = 70, .filters = 130, .window = square_window(3)}, kFloat));
  constexpr int64_t kBatch = 5, kImage = int64_t{25} * 70, kResult = int64_t{25} * 130;
  std::vector<float> x(kBatch * kImage + kSlackBytes);
  std::ranges::generate(x, [random = std::mt19937(), normal = std::normal_distribution<float>()]() mutable {
    return normal(random);
  });
  const auto last_result = [&](int threads, const std::string& tactic, int64_t batch) {
    std::vector<float> y(batch * kResult);
    const auto kernel = backend(threads).prepare(layer, tactic);
    Call call{kernel.get(),
              {view_of(layer.inputs[0], {{"batch", batch}})},
              {view_of(layer.outputs[0], {{"batch", batch}})}};
    call.inputs[0].data = &x[(kBatch - batch) * kImage];
    call.outputs[0].data = y.data();
    backend(threads).make_queue()->record({&call, 1})->launch();
    return std::vector(y.end() - kResult, y.end());
  };
  const auto tactics = backend().candidates(layer, {{"batch", 1}}).tactics;
  const std::vector<float> expected = last_result(1, tactics[0], 1);
  ASSERT_NE(expected[0], 0);
  for (const std::string& tactic : tactics)
    for (int threads = 1; threads <= 3; ++threads)
      for (const int64_t batch : {int64_t{1}, kBatch})
        EXPECT_EQ(last_result(threads, tactic, batch), expected);
}

TEST_P(CpuProduct, AnUnknownTacticIsAnError) {
  const Layer layer = product({});
  EXPECT_THROW(backend().prepare(layer, "portable_winograd4"), std::exception);
}

INSTANTIATE_TEST_SUITE_P(, CpuProduct, every_level(), level_name);

}  // namespace
}  // namespace octavo::testing
