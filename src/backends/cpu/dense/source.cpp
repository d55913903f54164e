#include "backends/cpu/dense/source.h"

#include <cstring>

#include "backends/cpu/tasks.h"
#include "plan/reference.h"

namespace octavo::cpu::dense {

SourcedKernel::SourcedKernel(const Layer& layer, const InputRoutines& routines, bool overruns)
    : layer_(layer),
      routines_(routines),
      multiplied_(multiplied_input(layer)),
      element_bytes_(static_cast<ptrdiff_t>(size_of(multiplied_.dtype))),
      packed_(layer.as<Product>()->packed.has_value()),
      staged_(packed_ || (overruns && layer.inputs[0].external)) {
  check(!packed_ || !layer.as<Product>()->matrix, "the CPU packs no matrix");
}

size_t SourcedKernel::workspace_bytes(std::span<const View> inputs, std::span<const View> /*outputs*/) const {
  return staged_ ? element_count(inputs[0].shape) * element_bytes_ + kSlackBytes : 0;
}

void SourcedKernel::run(const Call& call, Worker& worker) const {
  if (!staged_ || worker.phase > 0) return compute(call, activations(call), worker);
  auto* to = static_cast<uint8_t*>(call.workspace);
  packed_ ? pack_lines(call.inputs[0], to, worker) : copy_pixels(call.inputs[0], to, worker);
}

void SourcedKernel::pack_lines(const View& input, uint8_t* to, const Worker& worker) const {
  const int64_t height = input.shape[2], line_bytes = input.shape[3] * input.shape[1] * element_bytes_;
  share_out(worker, input.shape[0] * height, 0.3 * static_cast<double>(line_bytes), [&](Range lines) {
    for (int64_t line = lines.begin; line < lines.end; ++line)
      pack_line(input, line / height * input.strides[0] + line % height * input.strides[2],
                to + line * line_bytes);
  });
}

void SourcedKernel::copy_pixels(const View& input, uint8_t* to, const Worker& worker) const {
  const Image image = image_of(layer_, input);
  const Range pixels = worker.share(image.pixels());
  const int64_t bytes = image.channels * element_bytes_;
  const int64_t run = image.pitch == image.channels ? pixels.size() : 1;
  const auto* from = static_cast<const uint8_t*>(input.data);
  for (int64_t pixel = pixels.begin; pixel < pixels.end; pixel += run)
    std::memcpy(to + pixel * bytes, from + pixel * image.pitch * element_bytes_, run * bytes);
}

void SourcedKernel::pack_line(const View& input, int64_t offset, uint8_t* to) const {
  const int64_t channels = input.shape[1], width = input.shape[3], plane = input.strides[1],
                step = input.strides[3];
  const auto each_element = [&](auto convert) {
    for (int64_t channel = 0; channel < channels; ++channel)
      for (int64_t x = 0; x < width; ++x)
        convert(offset + channel * plane + x * step, x * channels + channel);
  };
  if (input.dtype == multiplied_.dtype) {
    const auto* from = static_cast<const uint8_t*>(input.data);
    if (element_bytes_ == 1)
      return each_element([&](int64_t source, int64_t target) { to[target] = from[source]; });
    return each_element(
        [&](int64_t source, int64_t target) { std::memcpy(to + 4 * target, from + 4 * source, 4); });
  }
  if (input.dtype == DType::kFloat32 && is_8bit(multiplied_.dtype)) {
    const float* from = static_cast<const float*>(input.data) + offset;
    const auto zero = static_cast<float>(flipped_zero(multiplied_));
    const Quantization quantization{multiplied_.inverse_scale, -zero, 255 - zero, multiplied_.zero_point};
    if (step == 1 && channels <= kMaxPlanes)
      return routines_.quantize(from, plane, static_cast<int>(channels), width, quantization, to);
    if (plane == 1 && step == channels)
      return routines_.quantize(from, 0, 1, width * channels, quantization, to);
  }
  each_element([&](int64_t source, int64_t target) {
    store_element(multiplied_, to, target, load_element(layer_.inputs[0], input.data, source));
  });
}

Activations SourcedKernel::activations(const Call& call) const {
  Image image = image_of(layer_, call.inputs[0]);
  if (staged_) image.pitch = image.channels;
  const int zero_input = layer_.as<Product>()->zero_point_input;
  const uint8_t flip = flip_of(multiplied_);
  const uint8_t zero = zero_input == kNone
                           ? flipped_zero(multiplied_)
                           : *static_cast<const uint8_t*>(call.inputs[zero_input].data) ^ flip;
  return {static_cast<const uint8_t*>(staged_ ? call.workspace : call.inputs[0].data), image,
          image.pitch * element_bytes_, flip, zero};
}

}  // namespace octavo::cpu::dense
