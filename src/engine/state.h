// What an Engine holds. Building and loading both end here, with a plan made from the file's lasting part.
#pragma once

#include <mutex>

#include "engine/engine_file.h"
#include "engine/model_file.h"
#include "octavo/engine.h"
#include "runtime/executable.h"

namespace octavo {

struct Engine::State {
  State(EngineFile contents, std::shared_ptr<Backend> device, Plan tuned);

  // Made on first use: describing and exporting an engine need neither kernels nor the hardware.
  std::shared_ptr<const Executable> executable() const;

  EngineFile file;
  std::shared_ptr<Backend> backend;
  std::shared_ptr<const Plan> plan;
  std::vector<TensorInfo> inputs, outputs;
  Paths sources;  // Of the model, if the engine was built from a file and not loaded.

 private:
  mutable std::mutex mutex_;
  mutable std::shared_ptr<const Executable> executable_;
};

}  // namespace octavo
