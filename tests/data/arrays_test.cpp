// Reading in pieces. tests/e2e/test_data_arrays.py checks the formats against NumPy itself.
#include "base/arrays.h"

#include <gtest/gtest.h>

#include <numeric>

#include "base/files.h"
#include "data/npy.h"
#include "data/scratch_folder.h"
#include "data/sources.h"

namespace octavo {
namespace {

Tensor counting(const Extents& shape) {
  Tensor tensor(DType::kInt32, shape);
  std::iota(tensor.values<int32_t>().begin(), tensor.values<int32_t>().end(), 0);
  return tensor;
}

std::string bytes_of(const Tensor& tensor) {
  return {static_cast<const char*>(tensor.data()), tensor.bytes()};
}

void expect_pieces_of(DataSource& source, const std::string& name, const Tensor& whole) {
  int64_t row = 0, pieces = 0;
  while (const std::optional<Batch> batch = source.next()) {
    const int64_t rows = batch->at(name).shape()[0];
    EXPECT_TRUE(identical(batch->at(name), whole.rows(row, row + rows))) << "from row " << row;
    row += rows;
    ++pieces;
  }
  EXPECT_EQ(row, whole.shape()[0]);
  EXPECT_GT(pieces, 2);
}

TEST(Arrays, PiecesThatAreWrittenComeBackInOtherPieces) {
  const ScratchFolder folder;
  const Tensor x = counting({11, 2, 3});
  NpzWriter writer(folder / "a.npz");
  writer.append({{"x", x.rows(0, 4)}});
  writer.append({{"x", x.rows(4, 11)}});
  writer.commit();
  expect_pieces_of(*open_arrays({folder / "a.npz"}, 60), "x", x);
}

TEST(Arrays, FortranOrderIsReadInPiecesToo) {
  const ScratchFolder folder;
  const Tensor x = counting({11, 2, 3});
  std::string header = npy_header(x.dtype(), x.shape());
  header.replace(header.find("False"), 5, "True ");
  write_file(folder / "f.npy", header + bytes_of(transposed(x, {2, 1, 0})), "data");
  expect_pieces_of(*open_arrays({folder / "f.npy"}, 60), "", x);
}

TEST(Arrays, WhatHasNoSamplesIsNeverCut) {
  const ScratchFolder folder;
  const Tensor x = counting({11, 6}), table = counting({11, 2});
  NpzWriter writer(folder / "a.npz");
  writer.append({{"x", x}, {"table", table}});
  writer.commit();
  const auto source = open_arrays({folder / "a.npz"}, 60);
  source->expect(
      {{{"x", DType::kInt32, {{-1, "n"}, {6}}}, true}, {{"table", DType::kInt32, {{11}, {2}}}, false}});
  EXPECT_EQ(source->samples(), 11);
  for (int piece = 0; piece < 2; ++piece) EXPECT_TRUE(identical(source->next().value().at("table"), table));
}

TEST(Arrays, EveryCutFileIsRefused) {
  const ScratchFolder folder;
  const Tensor x = counting({3, 2});
  const std::string whole = npy_header(x.dtype(), x.shape()) + bytes_of(x);
  for (size_t size = 0; size < whole.size(); size += 3) {
    write_file(folder / "cut.npy", whole.substr(0, size), "data");
    EXPECT_THROW(open_data(folder / "cut.npy")->next(), InputError) << size;
  }
}

TEST(NpzWriter, LeavesNothingBehindWithoutACommit) {
  const ScratchFolder folder;
  {
    NpzWriter writer(folder / "a.npz");
    writer.append({{"x", counting({2, 3})}});
    EXPECT_THROW(writer.append({{"x", counting({2, 4})}}), InputError);
  }
  EXPECT_EQ(folder.entries(), 0);
}

}  // namespace
}  // namespace octavo
