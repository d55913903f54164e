// Runs any number of samples through an engine that takes only some at a time.
#pragma once

#include "engine/engine_file.h"
#include "octavo/data.h"
#include "runtime/runner.h"

namespace octavo {

// `inputs` describes the plan's. `receive` gets each piece's outputs, without those of any filling.
void run_pieces(Runner& runner, const EngineFile& file, const Plan& plan,
                const std::vector<TensorInfo>& inputs, DataSource& data,
                const std::function<void(const Batch&)>& receive, const Observer& observer);

}  // namespace octavo
