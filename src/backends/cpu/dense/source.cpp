#include "backends/cpu/dense/source.h"

#include <cstring>

#include "plan/reference.h"

namespace octavo::cpu::dense {

Source::Source(const Layer& layer, const InputRoutines& routines, bool overruns)
    : layer_(layer),
      product_(*layer.as<Product>()),
      multiplied_(multiplied_input(layer)),
      routines_(routines),
      element_bytes_(static_cast<ptrdiff_t>(size_of(multiplied_.dtype))),
      staged_(product_.packed || (overruns && layer.inputs[0].external)) {
  check(!product_.packed || !product_.matrix, "the CPU packs no matrix");
}

size_t Source::workspace_bytes(const View& input) const {
  return staged_ ? element_count(input.shape) * element_bytes_ + kSlackBytes : 0;
}

bool Source::stage(const Call& call, const Worker& worker) const {
  if (!staged_ || worker.phase != 0) return false;
  const View& input = call.inputs[0];
  auto* to = static_cast<uint8_t*>(call.workspace);
  if (!product_.packed) {
    copy_pixels(input, to, worker);
    return true;
  }
  const int64_t height = input.shape[2], line_bytes = input.shape[3] * input.shape[1] * element_bytes_;
  const Range lines = worker.share(input.shape[0] * height);
  for (int64_t line = lines.begin; line < lines.end; ++line)
    pack_line(input, line / height * input.strides[0] + line % height * input.strides[2],
              to + line * line_bytes);
  return true;
}

void Source::copy_pixels(const View& input, uint8_t* to, const Worker& worker) const {
  const Image image = image_of(layer_, input);
  const Range pixels = worker.share(image.pixels());
  const int64_t bytes = image.channels * element_bytes_;
  const int64_t run = image.pitch == image.channels ? pixels.size() : 1;
  const auto* from = static_cast<const uint8_t*>(input.data);
  for (int64_t pixel = pixels.begin; pixel < pixels.end; pixel += run)
    std::memcpy(to + pixel * bytes, from + pixel * image.pitch * element_bytes_, run * bytes);
}

void Source::pack_line(const View& input, int64_t offset, uint8_t* to) const {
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

Activations Source::activations(const Call& call) const {
  Image image = image_of(layer_, call.inputs[0]);
  if (staged_) image.pitch = image.channels;
  const uint8_t flip = flip_of(multiplied_);
  const uint8_t zero = product_.zero_point_input == kNone
                           ? flipped_zero(multiplied_)
                           : *static_cast<const uint8_t*>(call.inputs[product_.zero_point_input].data) ^ flip;
  return {static_cast<const uint8_t*>(staged_ ? call.workspace : call.inputs[0].data), image,
          image.pitch * element_bytes_, flip, zero};
}

}  // namespace octavo::cpu::dense
