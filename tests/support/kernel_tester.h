// Runs every candidate that a back end lists for a layer, and compares each with plan/reference.h.
//
// Bytes around and between the outputs' elements must stay as they were. Bytes between the inputs' elements
// hold noise. In host memory an external operand ends at an unmapped page. Where an output may lie on an
// input, each candidate also runs that way.
#pragma once

#include "support/layers.h"

namespace octavo::testing {

struct Trial {
  std::vector<int64_t> batches = {2};  // One prepared kernel serves them all.
  Bindings typical = {{"batch", 2}};   // Decides which candidates are listed, and binds other dimensions.
  Fill fill = Fill::kRandom;
  std::map<int, Tensor> given;  // Inputs that are not to be random, such as a Resample's tables.
  uint32_t seed = 1;
  std::vector<std::string> tactics;  // To run in place of the candidates, if there are any.
  std::optional<int64_t> bad_index;  // What a node's kernel must report where its reference refuses.
  // Output 1 is a count, and beyond so many along this axis output 0 must stay as it was; see ops/padded.h.
  std::optional<int> counted_axis;
};

// Returns the tactics that it ran. It is a failure if there are none.
std::vector<std::string> expect_matches_reference(Backend& backend, const Layer& layer,
                                                  const Trial& trial = {});

// Every candidate of these layers, for compiling them all at once.
std::vector<Choice> all_choices(const Backend& backend, std::span<const Layer> layers,
                                const Bindings& typical);

}  // namespace octavo::testing
