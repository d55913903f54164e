// The shapes at which an engine runs, and those at which it is tuned.
#pragma once

#include "onnx/reader.h"

namespace octavo {

using Profile = std::map<std::string, ShapeRange>;
using ModelReader = std::function<Model(const ReadOptions&)>;

// Reads the model with the profile applied to its inputs: a dimension whose minimum is its maximum becomes
// fixed, in every input that shares it, and any other becomes free.
Model read_with_profile(const ModelReader& read, const Profile& profile);

// Adds an optimum without bounds for each input that has free dimensions and no entry: the shape that it
// has in `sample`, or else a guess.
Profile completed_profile(Profile profile, const Graph& graph, const Batch& sample, const Observer& observer);

}  // namespace octavo
