// What an engine does on one device, as plain data.
#pragma once

#include "octavo/options.h"

namespace octavo {

struct Dimension {
  int64_t size = 0;        // -1 if it depends on the inputs' shapes.
  std::string expression;  // Then its name or formula, such as "batch".
  // It also depends on the inputs' values, as the number of boxes that a detector keeps does.
  bool from_data = false;

  bool is_free() const { return size < 0; }
  bool operator==(const Dimension&) const = default;
};

// real = (code - zero_point) * scale
struct Quantization {
  float scale = 1;
  int zero_point = 0;
};

struct TensorInfo {
  std::string name;
  DType dtype = DType::kFloat32;
  // Of an input or output, as the caller holds it. Of a layer's tensor, in the model's axis order.
  std::vector<Dimension> shape;
  // The axes from outermost to innermost in memory: letters such as "nchw" or "nhwc" for four of them,
  // otherwise "row_major" or a list such as "0,2,1". "broadcast" if it is repeated along an axis.
  std::string layout;
  std::optional<Quantization> quantization;
  // Of an input with free dimensions. `min` and `max` are empty if it has no bounds.
  std::optional<ShapeRange> range;
  Extents sizes;  // Of a layer's tensor: `shape`, at the input shapes for which the layer's work is counted.
};

// "[batch, 3, 224, 224]"
std::string shape_text(const TensorInfo& tensor);

// Whether a product makes use of 2:4 sparse weights.
struct Sparsity {
  bool eligible = false, chosen = false;
  std::string why;
};

// The most that a device can do, in 10^12 operations a second, where a multiply-add is two, and in 10^9
// bytes.
struct Roofline {
  double int8_tops = 0, fp16_tops = 0, fp32_tops = 0, gb_per_s = 0;
  bool measured = false;  // If not, these are the chip's ratings.
};

// What a convolution or a pool slides over its input. Each list has the height, then the width.
struct WindowInfo {
  Extents size, stride, dilation, pad_before, pad_after;
  int groups = 1;
  bool average = false;  // Of a pool.
};

struct LayerInfo {
  std::string name;
  std::string kind;
  Precision precision = Precision::kFp32;
  std::string why;                 // The reason for its precision.
  std::vector<std::string> nodes;  // The model's nodes whose work it does.
  std::string tactic;
  std::vector<TensorInfo> inputs, outputs;
  int64_t multiply_adds = 0;         // At the shapes that the engine is tuned for.
  int64_t bytes = 0;                 // That it must read and write at those shapes, its weights included.
  std::optional<Sparsity> sparsity;  // Of a product, in an engine that was built with `sparsity`.
  // If its kernel keeps several layers' tensors on chip: those layers, in order.
  std::vector<LayerInfo> links;
  int lane = 0;  // Layers in different lanes may run at the same time.
  std::optional<WindowInfo> window;
  int64_t weight_count = 0;  // Of a convolution or a matrix product, without its bias.
  // Of an If or a Loop: the layers of each branch, or of one turn.
  std::vector<std::vector<LayerInfo>> bodies;
};

// How close the outputs came to the FP32 model's on the first calibration samples.
struct Accuracy {
  int64_t samples = 0;
  std::map<std::string, double> sqnr_db;  // By output, from -200 (not finite) to 200 (no error).
};

struct MovedLayer {
  std::string name;
  std::vector<std::string> nodes;
  double alone_db = 0;             // The worst output's SQNR with only this layer in INT8.
  std::optional<double> added_ms;  // Its time in float, less its time in INT8.
};

// What a search for mixed precision did. Times are empty if the device was absent.
struct PrecisionSearch {
  bool own_metric = false;  // If not, the scores are the worst output's SQNR in dB.
  double target = 0, score_before = 0, score_after = 0;
  int64_t samples = 0;  // Those that were kept out of calibration, and scored.
  double int8_mac_share_before = 0;
  std::optional<double> ms_before, ms_after;  // Of one inference, before kernels were tuned.
  std::vector<MovedLayer> moved;              // To float. The most harmful comes first.
};

struct Description {
  std::string device;     // "cpu" or "cuda:sm_90"
  std::string built_for;  // The same, of the device that the engine was built for.
  Precision precision = Precision::kFp32;
  double int8_mac_share = 0;  // From 0 to 1.
  size_t file_bytes = 0;
  std::vector<TensorInfo> inputs, outputs;
  std::vector<LayerInfo> layers;
  std::vector<std::string> folded;  // The model's nodes that are in no layer.
  // As measured when the engine was built, if they were.
  std::optional<Accuracy> accuracy;
  std::optional<PrecisionSearch> search;
  std::string timing_only;  // Why its outputs mean nothing. Empty for an engine that computes its model.
};

}  // namespace octavo
