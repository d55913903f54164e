// What an engine must remember that ONNX has no place for.
#pragma once

#include "engine/assumptions.h"
#include "octavo/description.h"
#include "octavo/histogram.h"
#include "plan/plan.h"
#include "quantize/rescaling.h"

namespace octavo {

struct Manifest {
  std::string built_for;  // A back end's name.
  Precision precision = Precision::kFp32;
  PlanOptions options;
  std::vector<std::string> user_nodes;
  std::map<std::string, Notes> notes;                       // By the name of the graph's node.
  std::map<std::string, std::vector<std::string>> aliases;  // By the name of the graph's value.
  Assumptions assumptions;                                  // Of the nodes that are gone.
  Rescalings rescalings;
  std::vector<TensorHistogram> histograms;  // From calibration. Stored shares are right to within 5%.
  std::optional<Accuracy> accuracy;
  std::optional<PrecisionSearch> search;
  std::string timing_only;                           // As in Description.
  std::map<std::string, std::string> weight_hashes;  // As hash_weights() gave them for the user's model.
};

// As JSON.
std::string encode_manifest(const Manifest& manifest);
Manifest decode_manifest(std::string_view text);

}  // namespace octavo
