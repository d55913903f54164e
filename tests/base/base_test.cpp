#include <gtest/gtest.h>

#include <atomic>
#include <cmath>

#include "base/arrays.h"
#include "base/files.h"
#include "base/numerics.h"
#include "base/parallel.h"
#include "base/text.h"
#include "data/scratch_folder.h"

namespace octavo {
namespace {

TEST(Quantize, RoundsHalfToEvenAndSaturates) {
  const auto code = [](float y) { return quantize(y, 2, 3, -128, 127); };
  EXPECT_EQ(code(0.25f), 3);
  EXPECT_EQ(code(0.75f), 5);
  EXPECT_EQ(code(-0.75f), 1);
  EXPECT_EQ(code(1e30f), 127);
  EXPECT_EQ(code(-INFINITY), -128);
  EXPECT_EQ(code(NAN), 3);
}

TEST(Half, EveryValueSurvivesAndMidpointsGoToEven) {
  for (uint16_t bits = 0; bits < 0x7bff; ++bits) {
    const float value = half_bits_to_float(bits), next = half_bits_to_float(bits + 1);
    ASSERT_LT(value, next);
    ASSERT_EQ(float_to_half_bits(value), bits);
    ASSERT_EQ(float_to_half_bits(-value), bits | 0x8000);
    ASSERT_EQ(float_to_half_bits((value + next) / 2), bits + bits % 2);
  }
  EXPECT_EQ(half_bits_to_float(0x3c00), 1);
  EXPECT_EQ(half_bits_to_float(1), 0x1p-24f);
  EXPECT_EQ(float{Half(65519)}, 65504);
  EXPECT_EQ(float{Half(65520)}, INFINITY);
  EXPECT_TRUE(std::isnan(float{Half(NAN)}));
}

TEST(Arrays, TransposeAndCast) {
  const Tensor matrix = float_tensor({2, 3}, {1, 2, 3, -4.7f, 500, NAN});
  EXPECT_EQ(to_integers(cast(transposed(matrix, {1, 0}), DType::kInt8)), (Extents{1, -4, 2, 127, 3, 0}));
  EXPECT_EQ(to_floats(matrix.rows(0, 1)), (std::vector<float>{1, 2, 3}));
}

TEST(Arrays, BytesTransposeInWholeSquaresAndOtherwise) {
  for (const auto& [rows, columns] : {std::pair<int64_t, int64_t>{32, 80}, {17, 48}}) {
    const Tensor bytes(DType::kUInt8, {2, rows, columns});
    for (int64_t i = 0; i < bytes.size(); ++i) bytes.values<uint8_t>()[i] = i % 251;
    const Tensor floats = transposed(cast(bytes, DType::kFloat32), {0, 2, 1});
    EXPECT_EQ(to_floats(transposed(bytes, {0, 2, 1})), to_floats(floats));
  }
}

TEST(Arrays, RefuseImpossibleShapes) {
  EXPECT_THROW(Tensor(DType::kInt8, {-1}), InputError);
  EXPECT_THROW(Tensor(DType::kInt8, {int64_t{1} << 40, int64_t{1} << 40}), InputError);
  EXPECT_THROW(Tensor(DType::kInt8, {4}).reshaped({5}), InputError);
  EXPECT_THROW(Tensor(DType::kInt8, {4}).values<float>(), Error);
}

TEST(Text, NamesCannotDriveATerminal) {
  EXPECT_EQ(quote("a\x1b[2J\n"), "'a\\x1b[2J\\x0a'");
  EXPECT_EQ(printable("слой/层"), "слой/层");
  EXPECT_EQ(printable("\xc2\x9b\xff"), "\\xc2\\x9b\\xff");
}

TEST(Files, AnAbandonedWriteLeavesTheOldFileAndNoOther) {
  const ScratchFolder folder;
  write_file(folder / "a", "old", "file");
  FileWriter(folder / "a", "file").write("new");
  EXPECT_EQ(read_file(folder / "a", "file").bytes, "old");
  EXPECT_EQ(folder.entries(), 1);
  EXPECT_THROW(read_file(folder / "b", "file"), InputError);
  EXPECT_THROW(write_file(folder / ".", "", "file"), InputError);
}

TEST(Parallel, RunsEachJobOnceAndPassesOnFailures) {
  std::atomic<size_t> sum = 0;
  parallel_for(100, 3, [&](size_t i) { sum += i; });
  EXPECT_EQ(sum, 4950U);
  EXPECT_THROW(parallel_for(100, 3, [](size_t i) { check(i != 50, "fifty"); }), Error);
}

}  // namespace
}  // namespace octavo
