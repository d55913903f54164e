#include "plan/reference.h"

#include <cstring>

#include "plan/packed_call.h"
#include "plan/reference_node.h"
#include "plan/reference_rows.h"

namespace octavo {
namespace {

int load_code(DType dtype, const void* data, int64_t offset) {
  if (dtype == DType::kUInt8) return static_cast<const uint8_t*>(data)[offset];
  return static_cast<const int8_t*>(data)[offset];
}

// The input position that output position `at` reads through `tap`, or -1 for none.
int64_t source(const Window2D& window, int axis, int64_t at, int64_t tap, int64_t extent, bool transposed) {
  int64_t position = at * window.stride[axis] - window.pad_before[axis] + tap * window.dilation[axis];
  if (transposed) {
    position = at + window.pad_before[axis] - tap * window.dilation[axis];
    position = position % window.stride[axis] == 0 ? position / window.stride[axis] : -1;
  }
  return position >= 0 && position < extent ? position : -1;
}

class Evaluator {
 public:
  Evaluator(const Layer& layer, std::span<const View> inputs, std::span<const View> outputs, Fault* fault)
      : layer_(layer), inputs_(inputs), outputs_(outputs), fault_(fault), values_(layer.steps.size() + 1) {}

  void run() {
    const Extents& shape = outputs_[0].shape;
    if (element_count(shape) == 0) return;
    index_.assign(shape.size(), 0);
    if (const auto* product = layer_.as<Product>()) gather_operands(*product);
    if (layer_.as<Row>() != nullptr) results_ = row_results(layer_, inputs_[0]);
    if (layer_.as<Attention>() != nullptr) results_ = attention_results(layer_, inputs_);
    const bool copies =
        layer_.as<Packing>() != nullptr || (layer_.as<Map>() != nullptr && copies_bits(layer_));
    if (copies) {
      for (const View& output : outputs_) copy(inputs_[0], output);
      return;
    }
    do {
      std::visit([&](const auto& main) { compute(main); }, layer_.main);
    } while (next_index(index_, shape));
  }

 private:
  // Dense, channels last, and with the zero points taken off. Doubles hold every int32 sum exactly.
  void gather_operands(const Product& product) {
    const View& x = inputs_[0];
    const Operand& multiplied = multiplied_input(layer_);
    const int zero = product.zero_point_input == kNone
                         ? multiplied.zero_point
                         : load_code(multiplied.dtype, inputs_[product.zero_point_input].data, 0);
    View ordered = x;
    if (!product.matrix) {
      std::rotate(ordered.shape.begin() + 1, ordered.shape.begin() + 2, ordered.shape.end());
      std::rotate(ordered.strides.begin() + 1, ordered.strides.begin() + 2, ordered.strides.end());
    }
    Tensor dense = to_tensor(ordered);
    if (product.packed && product.packed->dtype != x.dtype) {
      const Tensor packed(multiplied.dtype, dense.shape());
      for (int64_t i = 0; i < dense.size(); ++i)
        store_element(multiplied, packed.data(), i, load_element(layer_.inputs[0], dense.data(), i));
      dense = packed;
    }
    x_ = to_floats(dense);
    if (is_8bit(multiplied.dtype))
      for (float& value : x_) value -= static_cast<float>(zero);
    const bool halves = layer_.precision == Precision::kFp16;
    w_ = to_floats(halves ? cast(product.weights, DType::kFloat16) : product.weights);
    for (size_t i = 0; !product.weight_zero.empty() && i < w_.size(); ++i)
      w_[i] -= static_cast<float>(product.weight_zero[i / (w_.size() / product.filters())]);
  }

  void compute(const Product& product) {
    const Extents& shape = inputs_[0].shape;
    const int64_t filter = index_[channel_axis(layer_)], depth = product.group_channels();
    const int64_t first = filter / (product.filters() / product.groups) * depth;
    const auto [height, width] = product.window.size;
    double sum = 0;
    for (int tap = 0; tap < height * width; ++tap) {
      int64_t pixel = 0;
      if (product.matrix) {
        for (size_t axis = 0; axis + 1 < shape.size(); ++axis) pixel = pixel * shape[axis] + index_[axis];
      } else {
        const int64_t y = source(product.window, 0, index_[2], tap / width, shape[2], product.transposed);
        const int64_t x = source(product.window, 1, index_[3], tap % width, shape[3], product.transposed);
        if (y < 0 || x < 0) continue;
        pixel = (index_[0] * shape[2] + y) * shape[3] + x;
      }
      const float* x = x_.data() + pixel * product.channels() + first;
      const float* w = w_.data() + (filter * height * width + tap) * depth;
      for (int64_t c = 0; c < depth; ++c) sum += static_cast<double>(x[c]) * w[c];
    }
    if (product.weights.dtype() != DType::kInt8)
      return finish(static_cast<float>(sum + product.bias[filter]));
    const auto exact = static_cast<int32_t>(static_cast<int64_t>(sum));
    if (outputs_[0].dtype != DType::kInt32)
      return finish(rescale(exact, product.scale[filter], product.bias[filter]));
    for (const View& output : outputs_)
      static_cast<int32_t*>(output.data)[offset_of(index_, output.strides)] = exact;
  }

  void compute(const Pool& pool) {
    const View& x = inputs_[0];
    const Operand& operand = layer_.inputs[0];
    Window2D window = pool.window;
    if (pool.global) window = {.size = {static_cast<int>(x.shape[2]), static_cast<int>(x.shape[3])}};
    const auto counted = [&](int axis, int64_t tap) {
      const int64_t extent = x.shape[2 + axis];
      const int64_t at =
          index_[2 + axis] * window.stride[axis] - window.pad_before[axis] + tap * window.dilation[axis];
      return pool.count_padding ? at < extent + window.pad_after[axis] : at >= 0 && at < extent;
    };
    const bool codes = is_8bit(x.dtype);
    float most = -INFINITY;
    double sum = 0;
    int count = 0;
    for (int tap = 0; tap < window.size[0] * window.size[1]; ++tap) {
      const int row = tap / window.size[1], column = tap % window.size[1];
      count += counted(0, row) && counted(1, column) ? 1 : 0;
      const int64_t at_y = source(window, 0, index_[2], row, x.shape[2], false);
      const int64_t at_x = source(window, 1, index_[3], column, x.shape[3], false);
      if (at_y < 0 || at_x < 0) continue;
      const int64_t offset = offset_of({index_[0], index_[1], at_y, at_x}, x.strides);
      const float value = load_element(operand, x.data, offset);
      most = fmaxf(most, value);
      sum += codes ? static_cast<float>(load_code(x.dtype, x.data, offset) - operand.zero_point) : value;
    }
    if (!pool.average) return finish(most);
    finish(codes ? average(static_cast<int>(sum), operand.scale, count) : static_cast<float>(sum / count));
  }

  // Empty for the fill value.
  std::optional<float> interpolate(const Resample& resample, size_t level, Extents& at) {
    if (level == resample.axes.size())
      return load_element(layer_.inputs[0], inputs_[0].data, offset_of(at, inputs_[0].strides));
    const Resample::Axis& axis = resample.axes[level];
    float sum = 0;
    for (int tap = 0; tap < axis.taps; ++tap) {
      const int64_t entry = index_[axis.axis] * axis.taps + tap;
      at[axis.axis] = static_cast<const int32_t*>(inputs_[axis.positions].data)[entry];
      const std::optional<float> x = at[axis.axis] < 0 ? std::nullopt : interpolate(resample, level + 1, at);
      if (!x || axis.taps == 1) return x;
      sum = fmaf(static_cast<const float*>(inputs_[axis.weights].data)[entry], *x, sum);
    }
    return sum;
  }

  void compute(const Resample& resample) {
    Extents at = index_;
    finish(interpolate(resample, 0, at).value_or(resample.fill));
  }

  void compute(const MatMul& /*product*/) {
    const size_t last = index_.size() - 1;
    const bool codes = layer_.precision == Precision::kInt8;
    Extents left = index_, right = index_;
    const auto factor = [&](int input, const Extents& at) -> double {
      const View& view = inputs_[input];
      const int64_t offset = offset_of(at, view.strides);
      if (!codes) return load_element(layer_.inputs[input], view.data, offset);
      return load_code(view.dtype, view.data, offset) - layer_.inputs[input].zero_point;
    };
    double sum = 0;
    for (int64_t k = 0; k < inputs_[0].shape[last]; ++k) {
      left[last] = right[last - 1] = k;
      sum += factor(0, left) * factor(1, right);
    }
    finish(static_cast<float>(sum) * (codes ? layer_.inputs[0].scale * layer_.inputs[1].scale : 1.0f));
  }

  void compute(const Lookup& lookup) {
    const View& table = inputs_[0];
    int64_t offset = 0;
    for (size_t axis = 0; axis < lookup.sources.size(); ++axis) {
      const Lookup::Source& source = lookup.sources[axis];
      const int64_t size = table.shape[axis];
      const int64_t at = source.axis != kNone ? index_[source.axis] : load_index(inputs_[source.indices]);
      if (at < -size || at >= size) {
        check(fault_ != nullptr, "an index is out of bounds, and there is nowhere to say so");
        *fault_ = {1, at};
        return;
      }
      offset += (at < 0 ? at + size : at) * table.strides[axis];
    }
    if (!copies_bits(layer_)) return finish(load_element(layer_.inputs[0], table.data, offset));
    const auto size = static_cast<int64_t>(size_of(table.dtype));
    for (const View& output : outputs_)
      std::memcpy(static_cast<char*>(output.data) + offset_of(index_, output.strides) * size,
                  static_cast<const char*>(table.data) + offset * size, size);
  }

  int64_t load_index(const View& indices) const {
    const int64_t offset = offset_of(index_, indices.strides);
    return indices.dtype == DType::kInt64 ? static_cast<const int64_t*>(indices.data)[offset]
                                          : static_cast<const int32_t*>(indices.data)[offset];
  }

  void compute(const Row& /*row*/) { finish(results_[next_result_++]); }
  void compute(const Attention& /*attention*/) { finish(results_[next_result_++]); }
  void compute(const Map& /*map*/) { finish(load(0)); }
  void compute(const Packing& /*packing*/) { internal_error("packing has no arithmetic"); }
  void compute(const Chain& /*chain*/) { internal_error("a chain has no arithmetic of its own"); }
  void compute(const Alias& /*alias*/) { internal_error("a view has no arithmetic"); }
  void compute(const NodeCall& /*call*/) { internal_error("a node has no steps"); }

  float load(int input) const {
    return load_element(layer_.inputs[input], inputs_[input].data, offset_of(index_, inputs_[input].strides));
  }

  float apply_step(const Step& step) const {
    const auto [a, b, c] = step.arguments;
    if (step.kind == Step::Kind::kApply)
      return apply(step.fn, values_[a], values_[b], values_[c], step.alpha, step.beta);
    if (step.kind == Step::Kind::kConstant) return step.alpha;
    if (step.kind == Step::Kind::kLoad) return load(step.input);
    const View& view = inputs_[step.input];
    if (!is_8bit(view.dtype)) return fmaf(load(step.input), step.alpha, values_[a]);
    const int code = load_code(view.dtype, view.data, offset_of(index_, view.strides));
    return fmaf(static_cast<float>(code - layer_.inputs[step.input].zero_point), step.alpha, values_[a]);
  }

  void finish(float result) {
    values_[0] = result;
    for (size_t i = 0; i < layer_.steps.size(); ++i) values_[i + 1] = apply_step(layer_.steps[i]);
    for (size_t i = 0; i < outputs_.size(); ++i)
      store_element(layer_.outputs[i], outputs_[i].data, offset_of(index_, outputs_[i].strides),
                    values_[value_stored_by(layer_, i)]);
  }

  const Layer& layer_;
  std::span<const View> inputs_, outputs_;
  Fault* fault_;
  Extents index_;
  std::vector<float> values_, x_, w_, results_;
  size_t next_result_ = 0;
};

void run_chain(const Chain& chain, std::span<const View> inputs, std::span<const View> outputs,
               const Bindings& bindings) {
  std::vector<std::vector<View>> results;
  std::vector<Tensor> inner;
  for (size_t link = 0; link < chain.links.size(); ++link) {
    const Layer& layer = chain.links[link];
    std::vector<View> from;
    for (size_t i = 0; i < layer.inputs.size(); ++i) {
      const Chain::Feed& feed = chain.feeds[link][i];
      View& view = from.emplace_back(view_of(layer.inputs[i], bindings));
      view.data = feed.link == kNone ? inputs[feed.input].data
                                     : static_cast<char*>(results[feed.link][feed.output].data) +
                                           feed.offset * static_cast<int64_t>(size_of(view.dtype));
    }
    std::vector<View>& to = results.emplace_back();
    for (size_t i = 0; i < layer.outputs.size(); ++i) {
      const int stored = chain.stores[link][i];
      View& view = to.emplace_back(stored == kNone ? view_of(layer.outputs[i], bindings) : outputs[stored]);
      if (stored != kNone) continue;
      int64_t span = 1;
      for (size_t axis = 0; axis < view.shape.size(); ++axis)
        span += (view.shape[axis] - 1) * view.strides[axis];
      view.data = inner.emplace_back(view.dtype, Extents{element_count(view.shape) > 0 ? span : 0}).data();
    }
    run_reference(layer, from, to);
  }
}

}  // namespace

float load_element(const Operand& operand, const void* data, int64_t offset) {
  if (is_8bit(operand.dtype))
    return dequantize(load_code(operand.dtype, data, offset), operand.scale, operand.zero_point);
  return visit_dtype(operand.dtype,
                     [&]<class T>(T) { return static_cast<float>(static_cast<const T*>(data)[offset]); });
}

void store_element(const Operand& operand, void* data, int64_t offset, float y) {
  if (is_8bit(operand.dtype)) {
    const int lowest = operand.dtype == DType::kInt8 ? -128 : 0;
    static_cast<uint8_t*>(data)[offset] =
        quantize(y, operand.inverse_scale, operand.zero_point, lowest, lowest + 255);
  } else if (operand.dtype == DType::kFloat16) {
    static_cast<Half*>(data)[offset] = Half(y);
  } else if (operand.dtype == DType::kBool) {
    static_cast<bool*>(data)[offset] = y != 0;
  } else if (operand.dtype == DType::kInt32) {
    static_cast<int32_t*>(data)[offset] = static_cast<int32_t>(y);
  } else if (operand.dtype == DType::kInt64) {
    static_cast<int64_t*>(data)[offset] = static_cast<int64_t>(y);
  } else {
    check(operand.dtype == DType::kFloat32, "a layer stores a type that it cannot");
    static_cast<float*>(data)[offset] = y;
  }
}

void run_reference(const Layer& layer, std::span<const View> inputs, std::span<const View> outputs,
                   Fault* fault, const Bindings* bindings) {
  if (const auto* chain = layer.as<Chain>()) {
    check(bindings != nullptr, "a chain's inner tensors have no sizes");
    return run_chain(*chain, inputs, outputs, *bindings);
  }
  if (layer.as<NodeCall>() != nullptr) return run_node_reference(layer, inputs, outputs);
  if (layer.starts != kNone) {
    return for_each_packed_part(layer, inputs, outputs,
                                [&](std::span<const View> from, std::span<const View> to) {
                                  Evaluator(layer, from, to, fault).run();
                                });
  }
  if (const auto* packing = layer.as<Packing>()) return find_starts(inputs[0], packing->hidden, outputs[0]);
  Evaluator(layer, inputs, outputs, fault).run();
}

}  // namespace octavo
