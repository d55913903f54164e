// The two kinds of data on disk. Each reads its files in the order given.
#pragma once

#include "octavo/data.h"

namespace octavo {

using Paths = std::vector<std::filesystem::path>;

// .npy and .npz files, told apart by their contents. A large one comes in batches of about `batch_bytes`.
std::shared_ptr<DataSource> open_arrays(Paths files, size_t batch_bytes = size_t{16} << 20);

// For a reader that takes one sample at a time, and so gains nothing from large batches. Only arrays heed it.
void read_in_small_batches(DataSource& data);

// One picture a batch. `skipped` are the folder's pictures in formats that are not read.
std::shared_ptr<DataSource> open_pictures(Paths files, const std::optional<Preprocessing>& preprocessing,
                                          Paths skipped = {});

// Nothing, unless it is a folder that had such pictures.
void warn_of_skipped_pictures(const DataSource& data, const Observer& observer);

}  // namespace octavo
