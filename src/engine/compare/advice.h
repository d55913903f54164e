// Which layers to keep in float. Errors that are measured alone only roughly add up, so each choice is tried.
#pragma once

#include "engine/compare/layer_trials.h"

namespace octavo {

// The most trials that advise() makes.
constexpr int kAdviceTrials = 8;

// `layers` come worst first. `trials` is null if none of them is quantized. `worst_db` is the engine's.
Advice advise(const Engine::State& engine, const std::vector<ComparedLayer>& layers,
              const LayerTrials* trials, double worst_db, double target_db);

}  // namespace octavo
