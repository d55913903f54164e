// How far an engine is from its model in FP32, which layers cause that, and what to do about it.
#pragma once

#include "octavo/build.h"
#include "octavo/histogram.h"

namespace octavo {

// docs/commands.md explains these under the names of their flags.
struct CompareOptions {
  std::optional<std::vector<int64_t>> labels;  // A class number for each sample.
  std::shared_ptr<DataSource> reference;       // Outputs that were saved from another runtime.
  double target_db = 20;                       // What the advice aims at.
  int64_t layer_samples = 0;                   // For the figures of layers. 0 leaves it to a budget of work.
  Observer observer;
};

// All ratios are signal to noise, in dB. 200 stands for no error at all, and -200 for a NaN or an infinity.
struct OutputComparison {
  std::string name;
  double sqnr_db = 0;  // Of the engine against FP32.
  // With saved outputs: of the engine against those, and of those against FP32.
  std::optional<double> against_reference_db, reference_db;
  // The runs in which the data gave it another size in the engine than in FP32. What only one has is noise.
  int64_t resized_runs = 0;
};

// What costs a layer the most.
struct Blame {
  enum class Part { kWeights, kActivations };
  enum class Cause { kRounding, kClipping, kWideRange };

  double weights_db = 0, activations_db = 0;  // As alone_db, with only that part rounded.
  Part part = Part::kActivations;
  Cause cause = Cause::kRounding;
  std::string tensor;     // Of activations: the one that rounding harms the most.
  double range_used = 1;  // The largest value over the end of the range.
};

// A float tensor that leaves the range of FP16, in which a GPU holds it.
struct Overflow {
  std::string layer, tensor;
  double peak = 0;
};

struct LayerComparison {
  std::string name, kind;  // As in Description::layers.
  std::vector<std::string> nodes;
  Precision precision = Precision::kFp32;
  double sqnr_db = 0;          // The error that has built up in its result.
  double alone_db = 0;         // The worst output's, when only this layer is quantized.
  double clipped_share = 0;    // Of the values that it reads rounded.
  std::optional<Blame> blame;  // For the worst layers, and as many others as the budget allows.
};

// Shares of the samples, from 0 to 1.
struct TopOne {
  std::string output;
  double fp32 = 0, engine = 0;
  double agreement = 0;  // The two pick the same class.
  std::optional<double> reference;
};

struct Advice {
  std::string text;  // For people.
  // To append to the options that the engine was built with. Both are empty if nothing is needed or helps.
  std::vector<PrecisionRule> layer_precision, output_precision;
  std::optional<double> expected_db;  // Of the worst output then, on the samples of alone_db.
};

struct Comparison {
  std::string device;
  // How many samples stand behind the outputs' figures, the layers' alone_db, and their other figures.
  int64_t samples = 0, alone_samples = 0, probed_samples = 0;
  std::vector<OutputComparison> outputs;
  std::optional<TopOne> top1;
  std::vector<LayerComparison> layers;  // Worst alone_db first.
  std::vector<Overflow> overflows;      // In the order in which they happen.
  Advice advice;
  std::vector<TensorHistogram>
      histograms;  // Of each rounded tensor in the float model, on the probed samples.
};

// `data` is as the model takes it, whatever the engine's formats. Refuses an engine of another model.
Comparison compare(const std::filesystem::path& model, const Engine& engine, DataSource& data,
                   const CompareOptions& options = {});
Comparison compare_from_bytes(std::string_view model, const Engine& engine, DataSource& data,
                              const CompareOptions& options = {});

// From an .npy file of integers, or a text file of them.
std::vector<int64_t> read_labels(const std::filesystem::path& path);

}  // namespace octavo
