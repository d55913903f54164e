// The chain kernel's arguments, and the layout of shared memory on which it agrees with the host.
#pragma once

#include "backends/cuda/hopper/kernels/params.h"

namespace octavo::cuda::bottleneck {

// All work is cut into *blocks* of 64 pixels, 64 channels and 64 filters.
constexpr int kBlock = 64, kBlockBytes = kBlock * kBlock;
constexpr int kMaxTeams = 4, kMaxStages = 48;

// Shared memory begins with the barriers and a pixel of padding. The constants of the columns follow.
constexpr int kPaddingAt = 896, kColumnsAt = 1024;
constexpr int kBlockColumnBytes = kBlock / 16 * static_cast<int>(sizeof(hopper::ColumnGroup));

// What a link does in a chain; see chain.cuh.
enum Role : unsigned char { kHead, kShortcut, kExpand, kReduce, kRoles };

// An image of codes, as a row for each pixel.
struct Rows {
  char* data;
  int pitch;  // In units of 16 bytes, in which 32 bits reach any pixel.
  int channels;
  bool last_use;
};

struct LinkParams {
  Rows input, output;  // Those that are in global memory.
  int zero_point;      // Of the input.
  Quantizer quantizer;
  StepConstants constants;
};

struct ChainParams {
  hopper::TensorMap patches;  // The head's input.
  LinkParams links[kRoles];
  Rows residual;
  float residual_zero;  // Also of a shortcut's result.
  Divisor width, height;
  int pixels;
  // A tile is 64 successive pixels, counted through all images, and goes by the first. These steps lead to
  // the tile of the next block and of the next team. They are negative where the walk begins at the end.
  int first_tile, block_step, team_step;
  int source_width, source_height;  // Of the shortcut's input.
  const char *columns, *weights;    // As in shared memory.
};

}  // namespace octavo::cuda::bottleneck
