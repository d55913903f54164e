// The loop nest for tile registers, with the tiles done in plain C++, so that any processor can check its
// geometry. Where there is AMX, the other tests run it with the real ones.
#ifdef __x86_64__

#include <random>

#include "backends/cpu/dense/tactic.h"
#include "backends/cpu/levels.h"

namespace octavo::testing {
namespace {

using namespace cpu::dense;  // NOLINT(google-build-using-namespace)

thread_local int tile_height = 0, tile_width = 0;

void multiply_tile(const TileProduct& p, const uint8_t* rows, int32_t* sums) {
  const ptrdiff_t depth = ptrdiff_t{p.chunks} * tile_width;
  for (ptrdiff_t row = 0; row < tile_height; ++row) {
    for (int column = 0; column < p.columns; ++column) {
      const uint8_t* weights =
          p.weights + column / kPanel * kPanel * depth + ptrdiff_t{4} * (column % kPanel);
      int32_t sum = 0;
      for (int k = 0; k < depth; ++k) {
        const uint8_t x = rows[row * p.pitch + p.chunk_offsets[k / tile_width] + k % tile_width];
        sum += (p.is_signed ? static_cast<int8_t>(x) : x) *
               static_cast<int8_t>(weights[k / 4 * kStepBytes + k % 4]);
      }
      sums[column / kPanel * kPanelSums + row * kPanel + column % kPanel] = sum;
    }
  }
}

void multiply(const TileProduct& product) {
  ASSERT_TRUE(tile_height >= 1 && tile_height <= kTileHeight) << tile_height;
  ASSERT_TRUE(tile_width == product.chunk_bytes && tile_width % 4 == 0 && tile_width <= kChunkBytes)
      << tile_width;
  multiply_tile(product, product.upper, product.upper_sums);
  if (product.lower != nullptr) multiply_tile(product, product.lower, product.lower_sums);
}

// Multiplying first shows whether that spoils the sums that wait.
template <FinishFunction Finishers::*Member>
void multiply_and_finish(const Finish& finish, const Sums& sums) {
  if (sums.meanwhile != nullptr) multiply(*sums.meanwhile);
  (kPortableFinishers.*Member)(finish, sums);
}

constexpr TileRoutines kPlainTiles{[](int height, int width) { tile_height = height, tile_width = width; },
                                   [] { tile_height = 0; }, multiply};
constexpr Finishers kPlainFinishers{multiply_and_finish<&Finishers::ints_to_bytes>,
                                    multiply_and_finish<&Finishers::ints_to_ints>,
                                    multiply_and_finish<&Finishers::ints_to_floats>};
constexpr Multiplier kBytes{WeightFormat::kInt8};

class TilingBackend : public ExhaustiveBackend {
 public:
  explicit TilingBackend(int threads) : ExhaustiveBackend(threads, cpu::Isa::kPortable) {}

  Candidates candidates(const Layer& layer, const Bindings& /*typical*/) const override {
    if (!suits_tiling(*layer.as<Product>(), Tiling::kByLines)) return {{"rows"}};
    return {{"rows", "lines"}};
  }

  std::unique_ptr<Kernel> prepare(const Layer& layer, const std::string& tactic) override {
    return make_tiling_kernel(
        layer, {tactic, cpu::Isa::kPortable, &kBytes, &kPortableInput, &kPlainFinishers, 0, &kPlainTiles,
                tactic == "rows" ? Tiling::kByRows : Tiling::kByLines});
  }
};

// With plain tiles, and with the processor's if it has them.
void expect_tiled_right(const ProductSpec& spec, int threads, bool external, const Trial& trial) {
  TilingBackend plain(threads);
  Layer layer = make_product(spec, plain);
  layer.inputs[0].external = layer.outputs[0].external = external;
  expect_matches_reference(plain, layer, trial);
  if (cpu::host_isa() != cpu::Isa::kAmx) return;
  ExhaustiveBackend real(threads, cpu::Isa::kAmx);
  expect_matches_reference(real, layer, trial);
}

TEST(CpuTiling, RandomGeometries) {
  constexpr Format kCodes[] = {{}, {DType::kUInt8, 131}, {DType::kInt8}, {DType::kInt8, -117}};
  for (uint32_t seed = 0; seed < 120; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const auto pick = [&](int low, int high) { return low + static_cast<int>(random() % (high - low + 1)); };
    ProductSpec spec{.channels = pick(0, 3) == 0 ? 64 : pick(1, 40),
                     .filters = pick(0, 5) == 0 ? pick(60, 135) : pick(1, 20),
                     .runtime_zero_point = pick(0, 3) == 0,
                     .input = kCodes[pick(0, 3)],
                     .outputs = {{DType::kInt32}},
                     .seed = seed};
    const bool one_tap = pick(0, 2) == 0;
    for (int axis = 0; axis < 2; ++axis) {
      Window2D& window = spec.window;
      window.stride[axis] = pick(0, 1) == 0 ? 1 : pick(2, 3);
      if (!one_tap) {
        window.size[axis] = pick(1, 3), window.dilation[axis] = pick(0, 2) == 0 ? pick(2, 4) : 1;
        window.pad_before[axis] = pick(0, 3), window.pad_after[axis] = pick(0, 3);
      }
      (axis == 0 ? spec.height : spec.width) =
          (window.size[axis] - 1) * window.dilation[axis] + pick(1, axis == 0 ? 7 : 36);
    }
    spec.input.extra_pitch = pick(0, 1) * pick(1, 9);
    expect_tiled_right(spec, pick(1, 3), pick(0, 2) == 0, {.batches = {pick(1, 2)}, .seed = seed});
  }
}

// Tiles overlap where they do not divide a line, and a residual that is overwritten must still be added once.
TEST(CpuTiling, EveryWayToFinish) {
  constexpr Format kFloat{DType::kFloat32}, kSigned{DType::kInt8, 3}, kSums{DType::kInt32};
  for (const int size : {1, 3}) {
    for (const std::vector<Format>& outputs :
         {std::vector{Format{}}, {kSigned}, {kFloat}, {kFloat, kSigned}, {kSums, kSums}}) {
      ProductSpec spec{.height = 5,
                       .width = 35,
                       .channels = 8,
                       .filters = 70,
                       .window = square_window(size),
                       .input = kSigned,
                       .outputs = outputs};
      if (outputs[0].dtype != DType::kInt32) spec.residual = outputs[0];
      expect_tiled_right(spec, 2, false, {.batches = {1}});
    }
  }
}

// Enough work for several tasks a thread, which cut the filters as well as the rows.
TEST(CpuTiling, SharesOfSeveralTasks) {
  for (const int size : {1, 3})
    expect_tiled_right(
        {.height = 9, .width = 21, .channels = 4, .filters = 200, .window = square_window(size)}, 2, false,
        {.batches = {2}});
}

}  // namespace
}  // namespace octavo::testing

#endif
