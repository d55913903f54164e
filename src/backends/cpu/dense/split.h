// How threads share a product: they form a grid over its rows and its columns.
#pragma once

#include "backends/cpu/dense/routines.h"
#include "backends/cpu/kernel.h"

namespace octavo::cpu::dense {

struct Share {
  Range rows, pieces;
};

struct Grid {
  int64_t rows, pieces;
  int64_t down, across;  // Threads.

  Share share(int index) const {
    return {Range{0, rows}.part(index / across, down), Range{0, pieces}.part(index % across, across)};
  }
};

// Of gathering a row and of fetching a column, each in the time of so many rows times columns.
struct Costs {
  int64_t gather = 16, fetch = 12;
};

// A *piece* is up to kMaxColumns of one group's filters. Threads that split the rows all fetch every weight,
// and those that split the pieces all gather every row. This takes the grid whose busiest thread has least to
// do.
inline Grid grid_of(const Worker& worker, int64_t rows, int64_t groups, int64_t group_filters,
                    Costs costs = {}) {
  const int64_t pieces = groups * divide_up(group_filters, kMaxColumns);
  int64_t across = 1, least = INT64_MAX;
  for (int threads = 1; threads <= worker.count && threads <= pieces; ++threads) {
    if (worker.count % threads != 0) continue;
    const int64_t my_rows = divide_up(rows, worker.count / threads),
                  my_columns =
                      std::min(groups * group_filters,
                               divide_up(pieces, threads) * std::min<int64_t>(group_filters, kMaxColumns));
    const int64_t cost = my_rows * (my_columns + costs.gather) + my_columns * costs.fetch;
    if (cost < least) least = cost, across = threads;
  }
  return {rows, pieces, worker.count / across, across};
}

// The next block of what is left, of at most `most` rows. The last two are about equal, and cut between
// tiles.
constexpr Range next_block(int64_t begin, int64_t end, int64_t most) {
  const int64_t left = end - begin;
  if (left <= most) return {begin, end};
  return {begin, begin + (left >= 2 * most ? most : (left + kTileRows) / (2 * kTileRows) * kTileRows)};
}

// From one row of a block to the next, with room for the overrun. Long rows take an odd number of cache
// lines, so that those of a tile fall into different sets.
constexpr ptrdiff_t row_pitch(int64_t bytes) {
  return bytes < 256 ? round_up(bytes + kOverrun, 32) : (divide_up(bytes + kOverrun, 64) | 1) * 64;
}

}  // namespace octavo::cpu::dense
