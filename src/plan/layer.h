// A layer is what one kernel does: a main operation, a list of element-wise steps on its result, and its
// stores. It holds all that a back end needs. plan/reference.h defines its meaning.
#pragma once

#include <array>
#include <variant>

#include "base/arrays.h"
#include "base/numerics.h"
#include "graph/graph.h"

namespace octavo {

// A tensor as a layer sees it. Shapes keep the model's axis order; the layout is all in the strides.
struct Operand {
  std::string name;
  DType dtype = DType::kFloat32;
  Shape shape;
  Shape strides;  // In elements. 0 along an axis that broadcasts.
  // A load of an 8-bit type gives dequantize(code, scale, zero_point); other types convert to float as they
  // are. A store to an 8-bit type writes quantize(y, inverse_scale, zero_point).
  float scale = 1, inverse_scale = 1;
  int zero_point = 0;
  bool quantized = false;  // The codes stand for real values, and are not plain integers.
  // The caller's own memory, which may end where the tensor does. Other tensors are followed by at least
  // kSlackBytes that may be read, but hold anything.
  bool external = false;
  bool last_use = false;  // Of an input: no later layer reads it.
  bool constant = false;  // Of an input: no layer writes it, so a kernel may load it before its turn.
  // Where it lies. Back ends need neither.
  int storage = kNone;
  Dim offset;
};

constexpr size_t kSlackBytes = 256;

// Height, then width. Output position o reads o * stride - pad_before + tap * dilation.
struct Window2D {
  std::array<int, 2> size{1, 1}, stride{1, 1}, dilation{1, 1}, pad_before{}, pad_after{};

  bool operator==(const Window2D&) const = default;
};

// Products and pools work on *images*: the channel axis has stride 1, and the other axes collapse into
// pixels that are `pitch` elements apart, where pitch is a constant that may exceed the channels. Each
// pixel starts at a multiple of BackendTraits::alignment, and the bytes from its last channel up to the next
// such multiple belong to nothing: they may be written, and when read hold anything. That goes for inputs[0],
// the outputs, and each input of the steps that is not a scalar or a vector over the channels.
// Axes of size 1 have the strides that they would have if they were longer, and a matrix has rank 2 or more.
//
// y = rescale(sum((x - zx) * (w - zw)), scale[k], bias[k]), where padding counts as x = zx.
// In float: y = sum(x * w) + bias[k], summed in FP32, with inputs[0] of the layer's precision.
struct Product {
  // A matrix product has its channels on the last axis and a 1x1 window. Otherwise tensors are [N, C, H, W].
  bool matrix = false;
  // Input position i then adds to output position i * stride - pad_before + tap * dilation.
  bool transposed = false;
  Window2D window;
  int groups = 1;
  // [filters][height][width][channels / groups]: INT8, or else FP32, which an FP16 kernel rounds.
  Tensor weights;
  std::vector<int32_t> weight_zero;  // [filters], or empty if all are 0.
  std::vector<float> scale;          // [filters], INT8 only. Includes the input's scale.
  std::vector<float> bias;           // [filters]
  // An input with one element, of inputs[0]'s type, that stands for inputs[0].zero_point.
  int zero_point_input = kNone;
  // Set where the back end asked for it (Backend::packs_input). inputs[0] then has any strides and may be
  // any float type, which the kernel first converts to the type, scale and zero point of `packed`.
  std::optional<Operand> packed;
  // The user allows sparse kernels, and at most two of every four successive weights along the channels are
  // not zero.
  bool sparse = false;

  int filters() const { return static_cast<int>(weights.shape()[0]); }
  int group_channels() const { return static_cast<int>(weights.shape()[3]); }
  int channels() const { return group_channels() * groups; }
  bool depthwise() const { return groups > 1 && group_channels() == 1 && filters() == groups; }
};

// Tensors are [N, C, H, W], and there are no steps. Padding never wins a maximum. An 8-bit average is
// average(sum(x - zx), scale, count). A window may overhang pad_after; that part is never counted.
struct Pool {
  bool average = false;
  bool global = false;  // The window is the whole image, of whatever size.
  bool count_padding = false;
  Window2D window;
};

// Resize and Pad: along each listed axis, a table says which input positions an output position reads.
// Any strides, and no steps. With several taps, y sums weight * x by fmaf, later axes innermost.
struct Resample {
  struct Axis {
    int axis, taps;
    int positions;        // The input that holds INT32 [output size][taps]. A -1 in it makes y = fill.
    int weights = kNone;  // The input that holds FP32 [output size][taps], if taps > 1.
  };
  std::vector<Axis> axes;
  float fill = 0;
};

// Works on rows: a row is the elements that differ only along `axes`. Any strides, and all sums are in FP32.
// Gains and shifts are steps.
struct Row {
  enum class Kind {
    // The outputs have the shape of inputs[0].
    kLayerNorm,  // (x - mean) / sqrt(mean((x - mean)^2) + epsilon)
    kRmsNorm,    // x / sqrt(mean(x^2) + epsilon)
    kSoftmax,    // A row that is all -infinity gives NaN, as in ONNX.
    kLogSoftmax,
    kRunningSum,  // Along one axis, each element included.
    // The outputs have size 1 along `axes`. An empty row gives 0, NaN, -infinity and infinity.
    kSum,
    kMean,
    kMax,
    kMin,
  };
  Kind kind = Kind::kLayerNorm;
  std::vector<int> axes;  // Ascending.
  float epsilon = 0;
  // For each of up to three outputs, the value of the steps that it stores. Empty if all store the last. So a
  // LayerNorm gives the residual stream its float result, and a product the codes of a rescaled one.
  std::vector<int> stored;

  bool reduces() const { return kind >= Kind::kSum; }
};

// softmax(scale * Q * transposed(K) + mask) * V, with scores and sums in FP32, and no steps.
//
// inputs[0] is Q [batch, heads, queries, depth], inputs[1] is K [batch, groups, keys, depth], inputs[2] is
// V [batch, groups, keys, width], and the outputs are [batch, heads, queries, width]. Head h reads group
// h / (heads / groups). Heads, groups, depth and width are constants. The three inputs have the layer's
// precision, FP16 or FP32. In them and in the outputs the last axis has stride 1, and each row starts at a
// multiple of BackendTraits::alignment; other strides are free, and what lies between rows is not the
// layer's.
struct Attention {
  // Which keys query i cannot see at all, as if their mask were -infinity.
  enum class Causal {
    kNo,
    kFromStart,  // those after i
    kFromEnd,    // those after i + keys - queries
  };
  float scale = 1;
  // An FP32 input [batch, heads, queries, keys] with any strides: 0 for heads and queries in a padding mask.
  // It holds finite values or -infinity. The sum with it is rounded to FP32, so a row of -3.4e38 gives the
  // plain mean of V.
  int mask = kNone;
  Causal causal = Causal::kNo;
  // A row whose scores are all -infinity gives 0 if this is set, and otherwise NaN. With no keys it gives 0.
  bool zero_empty_rows = false;
  // The model rounds the probabilities to the 8-bit codes of this operand, which has no shape and no place.
  std::optional<Operand> probabilities;
};

// A product of two computed tensors: inputs[0] [..., rows, depth] by inputs[1] [..., depth, columns]. Both
// have the outputs' rank, and any strides. In an INT8 layer both are codes, and y = float(sum((a - za) * (b -
// zb))) * (a.scale * b.scale). Otherwise their loads are multiplied in FP32.
struct MatMul {};

// Gather and its kin: y is the load of one element of inputs[0], the table, which has any shape and strides.
struct Lookup {
  // Where the position along one axis of the table comes from. One of the two is set.
  struct Source {
    int axis = kNone;  // The outputs' position along this axis.
    // This INT32 or INT64 input, which has the outputs' shape and broadcasts by its strides. A negative index
    // counts from the end. For one that is out of bounds, the kernel touches no memory of the table, stores
    // anything, and reports it in Call::fault.
    int indices = kNone;
  };
  std::vector<Source> sources;
};

// No main operation: the result is the load of inputs[0]. All inputs have the outputs' shape, and any
// strides.
struct Map {
  bool rearranges =
      false;  // For reports: it does a node's work, such as a Concat's, and is no mere reformat.
};

// Lets a transformer leave out the padding at the ends of its sequences. In a *packed* tensor the tokens that
// count follow each other without gaps: token i of sequence b lies where token starts[b] + i of sequence 0
// would. Its shape and strides stay as they were, and the rows from starts[batch] on hold anything.
struct Packing {
  enum class Kind {
    // From an FP32 mask [batch, tokens] to INT32 starts [batch + 1]. A sequence ends after its last token
    // whose mask is above `hidden`, and is whole if it has none.
    kStarts,
    // These copy the bits of inputs[0], which is [batch, tokens, ...]. Unpacked padding stands for 0.
    kPack,
    kUnpack,
  };
  Kind kind = Kind::kStarts;
  float hidden = 0;
};

struct Layer;

// Layers that one kernel runs in turn, so that what they pass on need not reach memory. Each link rounds its
// results as it would alone, so the bits are the same. The chain's own layer has no steps, and the precision
// of its first link. An output lies on an input only if one link does that and no other reads the input.
struct Chain {
  // Where an input of a link comes from: one of the chain's inputs, or else an output of an earlier link.
  struct Feed {
    int input = kNone;
    int link = kNone, output = 0;
    int64_t offset = 0;  // In elements from that output's first, since the input may view a part of it.
  };
  std::vector<Layer> links;
  std::vector<std::vector<Feed>> feeds;  // By link and its input.
  // By link and its output: which of the chain's outputs that is, or kNone if only later links read it.
  std::vector<std::vector<int>> stores;
};

// Moves no data: the outputs are other views of the inputs' memory. Back ends never see one.
struct Alias {};

struct Plan;

// Runs one node whole, with no steps. Its meaning is the node's reference arithmetic on the loads of its
// inputs, which have any strides. The host runs just that, unless the back end has a kernel for the node.
struct NodeCall {
  Node node;
  std::vector<int> inputs;  // For each of the node's inputs, which of the layer's it is, or kNone.
  std::vector<DType> input_types, output_types;  // As the node has them.
  Dim depth;  // For reports: the multiply-adds that one element of the output takes.
  bool has_kernel = false;
  // Of an If or a Loop: the plans of its graphs, which run on the device while the host steers them.
  std::vector<std::shared_ptr<const Plan>> bodies;
};

// Steps work on FP32 values. Value 0 is the main operation's result, step i writes value i + 1, and the
// last value is stored. The inputs that steps read have the outputs' shape, and broadcast by their strides.
struct Step {
  enum class Kind {
    kApply,     // apply(fn, values[arguments]..., alpha, beta)
    kConstant,  // alpha
    kLoad,      // the load of inputs[input]
    kAddInput,  // fmaf(float(code - zero_point), alpha, values[arguments[0]]) for inputs[input]; for a float
                // input, fmaf(x, alpha, ...). This is the residual, and alpha stands for its scale.
  };
  Kind kind = Kind::kApply;
  Fn fn = Fn::kAdd;
  std::array<int, 3> arguments{};  // 0 where the function takes fewer.
  float alpha = 0, beta = 0;
  int input = kNone;

  bool operator==(const Step&) const = default;
};

struct Layer {
  std::string name;
  std::vector<std::string> nodes;  // The user's.
  Precision precision = Precision::kFp32;
  std::string why;
  std::variant<Map, Product, Pool, Resample, Row, Attention, MatMul, Lookup, Packing, Chain, Alias, NodeCall>
      main;
  std::vector<Step> steps;
  // Outputs are one or two stores of the same result: FP32, FP16, INT8, UINT8 or bool. A Product with no
  // steps may instead store its exact sums as INT32. A layer for which copies_bits() holds may have any type.
  // A Map, a Row or a Lookup may also store INT32 or INT64; the planner has proved that those values are
  // whole and at most 2^24 in size. An output may lie exactly on an input of the steps whose last_use is set,
  // and a norm's first output on its inputs[0]. It overlaps nothing else.
  std::vector<Operand> inputs, outputs;
  std::string tactic;
  bool keep_apart = false;  // The user asked that it merge with no other.
  // If set, its tensors of tokens are packed, and this input holds their starts; see Packing. A layer that
  // works token by token may leave out the rows that do not count.
  int starts = kNone;
  int lane = 0;  // Layers in different lanes may run at the same time; see plan/lanes.h.
  // Its sizes are bound only once the layers of all earlier stages have run; see Node::found.
  int stage = 0;

  template <class T>
  const T* as() const {
    return std::get_if<T>(&main);
  }
};

// Where a Lookup or a NodeCall reports an index that is out of bounds. If there are several, any one of them
// is kept.
struct Fault {
  int64_t raised = 0;  // Set to 1.
  int64_t index = 0;
};

// True for a NodeCall that has no kernel.
bool runs_on_host(const Layer& layer);

// The steps of most INT8 products: an optional residual, then an optional clip.
struct LinearSteps {
  int residual = kNone;  // An input that is a whole image.
  float residual_scale = 0;
  float low = -INFINITY, high = INFINITY;
};
std::optional<LinearSteps> linear_steps(const Layer& layer);

// True if every store writes the very bits that were selected from inputs[0]: a Map without steps, a Lookup
// without steps, a maximum pool or a Resample with single taps, between operands of one type and scale.
bool copies_bits(const Layer& layer);

// What a Product multiplies: `packed` if it is set, else inputs[0].
const Operand& multiplied_input(const Layer& layer);

// Of a Product or Pool, the axis of its images that holds the channels.
int channel_axis(const Layer& layer);

// How an input of a Product's steps varies over the result.
enum class Spread { kScalar, kChannels, kImage };
Spread spread_of(const Layer& layer, const Operand& input);

// A matrix is one column of `height` pixels.
struct Image {
  int64_t batch, height, width, channels, pitch;
  int64_t pixels() const { return batch * height * width; }
};
Image image_of(const Layer& layer, const View& view);

// The operand's sizes at these bindings, with null data.
View view_of(const Operand& operand, const Bindings& bindings);

// Which value of the steps that output stores.
int value_stored_by(const Layer& layer, size_t output);

// "conv", "depthwise", "deconv", "gemm", "matmul", "attention", "norm", "softmax", "reduce", "gather",
// "pool", "resample", "map", "reformat", "packing", "view" or "host". A chain has the kind of its first link,
// and a node with a kernel or bodies of its own has its operator's name in lower case.
std::string kind_of(const Layer& layer);
int64_t multiply_adds(const Layer& layer, const Bindings& bindings);

}  // namespace octavo
