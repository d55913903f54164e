#include "base/arrays.h"

#include "data/sources.h"
#include "fuzz/targets.h"

namespace octavo::fuzz {

// Once as a file of labels is read, and once for a model. The batches are tiny, so that small files are cut.
void fuzz_arrays(std::string_view bytes) {
  constexpr size_t kBatchBytes = 64;
  constexpr int kMostBatches = 8;
  const std::filesystem::path path = scratch_file("arrays", bytes);
  for (const bool for_model : {false, true}) {
    accepts([&] {
      const std::shared_ptr<DataSource> data = open_arrays({path}, kBatchBytes);
      if (for_model) data->expect({{{.name = "x", .shape = {{-1, "batch"}, {3}}}}});
      std::optional<Batch> batch;
      for (int count = 0; count < kMostBatches && (batch = data->next()); ++count)
        for (const auto& [name, array] : *batch) to_tensor(view_of(cast(array, DType::kInt32)));
    });
  }
}

}  // namespace octavo::fuzz
