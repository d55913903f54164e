#include "backends/cpu/direct/depthwise_kernel.h"

#include <cstring>

#include "backends/cpu/direct/steps.h"
#include "backends/cpu/memory.h"
#include "backends/cpu/tasks.h"

namespace octavo::cpu {
namespace {

// By what factor the results could grow, and in steps of the output still be numbers that fit INT32.
float headroom(const Product& product, float inverse_scale) {
  const double largest_sum = 255.0 * 255 * product.window.size[0] * product.window.size[1];
  double most = 1;
  for (int k = 0; k < product.filters(); ++k) {
    const double largest =
        (largest_sum * std::abs(product.scale[k]) + std::abs(product.bias[k])) * inverse_scale;
    if (!(largest < 1e9)) return 0;
    most = std::max(most, largest);
  }
  return inverse_scale > 0 ? static_cast<float>(1e9 / most) : 0;
}

}  // namespace

int fusable_gains(const Layer& layer) {
  const std::optional<GainedStep> found = densely_gained_step(layer);
  return found && found->step->fn == Fn::kHardSwish && is_8bit(layer.outputs[0].dtype) ? found->gains : kNone;
}

std::optional<PanelOutput> fused_finish(const Layer& layer, bool codes) {
  const Operand& output = layer.outputs[0];
  if (output.dtype == DType::kInt32) return PanelOutput{.finish = Finish::kSums};
  if (layer.outputs.size() > 1) return {};
  const Program program = translate_steps(layer);
  PanelOutput result{.finish = Finish::kFloats, .encoding = program.encodings[0]};
  result.hard_swish = fusable_gains(layer) != kNone;
  if (!result.hard_swish && !program.operations.empty()) {
    const Operation& operation = program.operations[0];
    result.hard_swish = operation.kind == Operation::Kind::kApply && operation.fn == Fn::kHardSwish &&
                        operation.arguments[0].kind == Source::Kind::kMain &&
                        program.operations.size() == 1 && program.results[0].kind == Source::Kind::kSlot;
    if (!result.hard_swish) return {};
  }
  if (output.dtype == DType::kFloat32) return result;
  if (!codes || !is_8bit(output.dtype) || headroom(*layer.as<Product>(), output.inverse_scale) < 1) return {};
  const auto offset = static_cast<float>(output.zero_point + (output.dtype == DType::kInt8 ? 128 : 0));
  result.finish = Finish::kCodes;
  result.encoding.low = rintf(result.encoding.low) + offset;
  result.encoding.high = rintf(result.encoding.high) + offset;
  return result;
}

DepthwiseKernel::DepthwiseKernel(const Layer& layer, const DepthwiseTactic& tactic)
    : layer_(layer),
      product_(*layer.as<Product>()),
      window_(product_.window),
      loops_(depthwise_loops_for(tactic.isa)),
      codes_(product_.weights.dtype() == DType::kInt8),
      quads_(tactic.quads),
      panel_((quads_ ? 4 : 2) * int64_t{loops_.lanes}),
      entry_bytes_(4 * panel_),
      divides_channels_(tactic.divides_channels) {
  check(codes_ || layer.inputs[0].dtype == DType::kFloat32, "a float product reads another type");
  const int64_t run = codes_ ? loops_.run : loops_.lanes, vectors = panel_ / loops_.lanes;
  for (int64_t c = 0; c < panel_; ++c)
    lanes_[c] = c / run % vectors * loops_.lanes + c / (vectors * run) * run + c % run;
  fused_ = fused_finish(layer, codes_);
  gains_ = fused_ ? fusable_gains(layer) : kNone;
  if (gains_ != kNone) largest_gain_ = headroom(product_, layer.outputs[0].inverse_scale);
  if (!fused_ || gains_ != kNone) evaluator_.emplace(layer, tactic.isa);
}

void DepthwiseKernel::run(const Call& call, Worker& worker) const {
  Job job{call, image_of(layer_, call.inputs[0]), image_of(layer_, call.outputs[0]), zero_of(call)};
  const Image& out = job.out;
  // Threads that divide channels take whole cache lines of them.
  const int64_t lines = out.batch * out.height, groups = divide_up(out.channels, 64);
  int64_t across = divides_channels_ || lines < worker.count ? std::min<int64_t>(worker.count, groups) : 1;
  while (worker.count % across != 0) --across;
  const int64_t down = worker.count / across, most_lines = divide_up(lines, down);
  const double outputs = static_cast<double>(out.pixels() * out.channels) / worker.count;
  const int64_t count = std::min(Tasks::count_for(worker, 0.2 * outputs), divide_up(most_lines, 4));

  job.block = block_size({std::min(divide_up(most_lines, count), out.height), out.width});
  job.by_steps =
      !fused_ || (gains_ != kNone && !gains_within(call.inputs[gains_], product_.filters(), largest_gain_));
  const int64_t area = job.by_steps ? job.block.rows * job.block.columns : 0;
  const int64_t own_bytes = round_up(area * (entry_bytes_ + int64_t{sizeof(int32_t)}), 256);
  job.results = reinterpret_cast<char*>(worker.scratch(own_bytes + scratch_bytes(job)));
  job.pixels = reinterpret_cast<int32_t*>(job.results + area * entry_bytes_);
  job.scratch = job.results + own_bytes;
  fill_scratch(job);
  Tasks tasks(worker, count);
  while (const std::optional<Task> task = tasks.take()) {
    const Range channels = Range{0, out.channels}.part(task->share % across, across, 64);
    if (!channels.empty())
      run_lines(job, Range{0, lines}.part(task->share / across, down).part(task->index, count), channels);
  }
}

void DepthwiseKernel::pack_constants(int64_t entries, const std::vector<Seat>& seats) {
  constant_bytes_ = (kFirstWeightEntry + entries) * entry_bytes_;
  const int64_t bytes = divide_up(product_.channels(), panel_) * constant_bytes_;
  constants_ = allocate_memory(bytes);
  std::memset(constants_.get(), 0, bytes);
  for (int64_t k = 0, tap = 0; k < product_.channels(); ++k) {
    char* first =
        static_cast<char*>(constants_.get()) + k / panel_ * constant_bytes_ + 4 * lanes_[k % panel_];
    const auto put = [&](int64_t entry, auto value, int64_t half = 0) {
      const int64_t words =
          loops_.pairs_apart && sizeof(value) == 2 ? half * loops_.lanes - k % loops_.lanes : half;
      std::memcpy(first + entry * entry_bytes_ + 2 * words, &value, sizeof(value));
    };
    const int zero = product_.weight_zero.empty() ? 0 : product_.weight_zero[k];
    int32_t sum = 0;
    for (const auto [entry, half] : seats) {
      if (codes_) {
        const auto weight = static_cast<int16_t>(product_.weights.values<int8_t>()[tap++] - zero);
        if (quads_) {
          first[(kFirstWeightEntry + entry) * entry_bytes_ + half] = static_cast<char>(weight);
        } else {
          put(kFirstWeightEntry + entry, weight, half);
        }
        sum += weight;
      } else {
        put(kFirstWeightEntry + entry, product_.weights.values<float>()[tap++]);
      }
    }
    put(kWeightSumEntry, sum);
    if (fused_ && fused_->finish == Finish::kSums) continue;
    put(kScaleEntry, codes_ ? product_.scale[k] : 1.0f);
    put(kBiasEntry, product_.bias[k]);
  }
}

int DepthwiseKernel::zero_of(const Call& call) const {
  if (product_.zero_point_input == kNone) return codes_ ? layer_.inputs[0].zero_point : 0;
  const void* zero = call.inputs[product_.zero_point_input].data;
  return call.inputs[0].dtype == DType::kInt8 ? *static_cast<const int8_t*>(zero)
                                              : *static_cast<const uint8_t*>(zero);
}

void DepthwiseKernel::run_lines(const Job& job, Range share, Range channels) const {
  const Image& out = job.out;
  for (int64_t line = share.begin; line < share.end;) {
    const int64_t image = line / out.height, y = line % out.height;
    const int64_t rows = std::min({job.block.rows, out.height - y, share.end - line});
    for (int64_t x = 0; x < out.width; x += job.block.columns) {
      run_block(job, image, {y, x, {rows, std::min(job.block.columns, out.width - x)}}, channels);
    }
    line += rows;
  }
}

void DepthwiseKernel::run_block(const Job& job, int64_t image, const Piece& block, Range channels) const {
  const Image &in = job.in, &out = job.out;
  const View& view = job.call.inputs[0];
  PanelInput input{
      .dtype = view.dtype,
      .height = in.height,
      .width = in.width,
      .pixel_bytes = in.pitch * element_bytes(view.dtype),
      .top = block.row * window_.stride[0] - window_.pad_before[0],
      .left = block.column * window_.stride[1] - window_.pad_before[1],
      .row_stride = window_.stride[0],
      .stride = window_.stride[1],
      .row_dilation = window_.dilation[0],
      .dilation = window_.dilation[1],
      .zero = job.zero,
      .constants = static_cast<char*>(constants_.get()) + channels.begin / panel_ * constant_bytes_};
  constexpr PanelOutput kToFloats{.finish = Finish::kFloats,
                                  .encoding = {DType::kFloat32, 1, 0, -INFINITY, INFINITY}};
  PanelOutput output = job.by_steps ? kToFloats : *fused_;
  alignas(64) float gains[2 * kMaxLanes] = {};
  output.extent = block.extent;
  const auto convolve_into = [&](char* data, int64_t pixel_bytes, int64_t width) {
    output.data = data;
    output.pixel_bytes = pixel_bytes;
    output.row_bytes = width * pixel_bytes;
    convolve(job, input, output);
  };
  const int64_t first_pixel = (image * out.height + block.row) * out.width + block.column;
  const int32_t* pixels = job.by_steps ? list_pixels(job, block.extent) : nullptr;

  for (int64_t c = channels.begin; c < channels.end; c += panel_, input.constants += constant_bytes_) {
    input.image = address_of(view, image * in.height * in.width * in.pitch + c);
    output.channels = std::min(panel_, channels.end - c);
    if (job.by_steps) {
      convolve_into(job.results, output.channels * int64_t{sizeof(float)}, block.extent.columns);
      evaluator_->run(job.call, ImageBlock(1, {block.size(), output.channels}, first_pixel, c, pixels), {},
                      dense_plane(job.results, output.channels));
      continue;
    }
    if (gains_ != kNone) {
      const float* from = static_cast<const float*>(job.call.inputs[gains_].data) + c;
      for (int64_t i = 0; i < output.channels; ++i) gains[lanes_[i]] = from[i];
      output.gains = reinterpret_cast<const char*>(gains);
    }
    for (const View& to : job.call.outputs) {
      const int64_t pitch = image_of(layer_, to).pitch;
      convolve_into(address_of(to, first_pixel * pitch + c), pitch * element_bytes(to.dtype), out.width);
    }
  }
}

const int32_t* DepthwiseKernel::list_pixels(const Job& job, Extent extent) {
  if (extent.columns == job.out.width) return nullptr;
  int32_t* pixel = job.pixels;
  for (int64_t y = 0; y < extent.rows; ++y) {
    for (int64_t x = 0; x < extent.columns; ++x) *pixel++ = static_cast<int32_t>(y * job.out.width + x);
  }
  return job.pixels;
}

}  // namespace octavo::cpu
