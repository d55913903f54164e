// Makes arrays as users save them into what a model takes, or says what is wrong with them.
#pragma once

#include <set>

#include "engine/profile.h"
#include "octavo/data.h"

namespace octavo {

// Marks the inputs that have samples along axis 0: those where it is free, or if there are none, those that
// agree there with the first.
std::vector<ExpectedInput> expected_inputs(const std::vector<TensorInfo>& inputs);

// The same of a model, with the shapes of its engine.
std::vector<ExpectedInput> expected_inputs(const Graph& model, const Profile& profile);

// Whether no input has two axes. A vector of any length is then a signal, not a list of scalar samples.
bool takes_only_vectors(const std::vector<ExpectedInput>& inputs);

// The first that has samples; null if there is none.
const TensorInfo* leading_input(const std::vector<ExpectedInput>& inputs);

// The names of them all.
std::set<std::string> names_with_samples(const std::vector<ExpectedInput>& inputs);

// Gives the arrays the inputs' names, types and ranks, and checks every fixed size but the number of samples.
Batch fit_batch(const Batch& batch, const std::vector<ExpectedInput>& inputs, const std::string& origin);

}  // namespace octavo
