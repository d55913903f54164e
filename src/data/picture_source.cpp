#include <cmath>

#include "base/arrays.h"
#include "base/numerics.h"
#include "base/text.h"
#include "data/picture.h"
#include "data/sources.h"

namespace octavo {
namespace {

// How the model wants a picture. With no model: RGB planes in FP32, at the picture's own size.
struct Target {
  std::string name;
  bool channels_last = false;
  int64_t channels = 3;
  int64_t height = -1, width = -1;  // -1 to keep the picture's.
  DType dtype = DType::kFloat32;
  std::optional<Quantization> quantization;
};

Target target_for(const std::vector<ExpectedInput>& inputs) {
  constexpr const char* kUseArrays = "preprocess the data yourself, and save it as an .npz file";
  if (inputs.size() != 1)
    refuse(fmt::format("pictures can feed only one input, and the model has {}", inputs.size()), kUseArrays);
  const TensorInfo& input = inputs[0].tensor;
  const auto holds_colours = [&](size_t axis) {
    return input.shape.size() == 4 && (input.shape[axis].size == 3 || input.shape[axis].size == 1);
  };
  if (!(holds_colours(1) || holds_colours(3)) ||
      !(is_float(input.dtype) || input.dtype == DType::kUInt8 || input.quantization))
    refuse(fmt::format("input {} is {} {}, not a batch of pictures with 1 or 3 channels", quote(input.name),
                       name_of(input.dtype), printable(shape_text(input))),
           kUseArrays);
  // A free size that has bounds may not fit a given picture, but its optimum always does.
  const auto size = [&](size_t axis) {
    return input.range && !input.range->max.empty() ? input.range->opt[axis] : input.shape[axis].size;
  };
  const bool last = !holds_colours(1) || (input.layout == "nhwc" && holds_colours(3));
  return {.name = input.name,
          .channels_last = last,
          .channels = input.shape[last ? 3 : 1].size,
          .height = size(last ? 1 : 2),
          .width = size(last ? 2 : 3),
          .dtype = input.dtype,
          .quantization = input.quantization};
}

void check_preprocessing(const Preprocessing& how, const Target& target) {
  for (const std::vector<float>* numbers : {&how.mean, &how.deviation})
    if (numbers->size() != 1 && std::ssize(*numbers) != target.channels)
      refuse(fmt::format("the pictures' preprocessing is for {} channels, but input {} has {}",
                         numbers->size(), quote(target.name), target.channels),
             "give --mean and --std one number each, or one for each channel");
  const auto finite = [](float x) { return std::isfinite(x); };
  if (!std::ranges::all_of(how.mean, finite) ||
      !std::ranges::all_of(how.deviation, [](float x) { return std::isnormal(x); }))
    refuse("the pictures' mean or deviation is not a usable number", "make both finite, and --std not 0");
}

// ITU-R 601 in 16-bit fixed point, as Pillow has it.
int luma(const uint8_t* rgb) { return (rgb[0] * 19595 + rgb[1] * 38470 + rgb[2] * 7471 + 32768) >> 16; }

Tensor normalized(const Picture& picture, const Target& target, const Preprocessing& how) {
  const int64_t pixels = picture.height * picture.width, channels = target.channels;
  Tensor result(DType::kFloat32, target.channels_last ? Extents{1, picture.height, picture.width, channels}
                                                      : Extents{1, channels, picture.height, picture.width});
  const std::span<float> values = result.values<float>();
  for (int64_t channel = 0; channel < channels; ++channel) {
    std::array<float, 256> table{};
    for (size_t level = 0; level < table.size(); ++level)
      table[level] = (static_cast<float>(level) / (255 / how.white) - how.mean[channel % how.mean.size()]) /
                     how.deviation[channel % how.deviation.size()];
    for (int64_t i = 0; i < pixels; ++i) {
      const uint8_t* rgb = picture.pixel(0, i);
      const int level = channels == 1 ? luma(rgb) : rgb[how.bgr ? 2 - channel : channel];
      values[target.channels_last ? i * channels + channel : channel * pixels + i] = table[level];
    }
  }
  return result;
}

Tensor stored(const Tensor& floats, const Target& target) {
  if (is_8bit(target.dtype)) {
    const auto [scale, zero_point] = target.quantization.value_or(Quantization{});
    const int lowest = target.dtype == DType::kInt8 ? -128 : 0;
    for (float& x : floats.values<float>())
      x = static_cast<float>(quantize(x, 1 / scale, zero_point, lowest, lowest + 255));
  }
  return cast(floats, target.dtype);
}

class PictureSource : public DataSource {
 public:
  PictureSource(Paths files, std::optional<Preprocessing> how, Paths skipped)
      : files_(std::move(files)), skipped_(std::move(skipped)), how_(std::move(how)) {}

  const Paths& skipped() const { return skipped_; }

  void expect(const std::vector<ExpectedInput>& inputs) override { target_ = target_for(inputs); }

  std::optional<Batch> next() override {
    if (read_ == files_.size()) return {};
    const Preprocessing how = preprocessing();
    Picture picture = read_picture(files_[read_++]);
    picture = scale_and_crop(picture, target_.height < 0 ? picture.height : target_.height,
                             target_.width < 0 ? picture.width : target_.width);
    return Batch{{target_.name, stored(normalized(picture, target_, how), target_)}};
  }

  int64_t samples() const override { return std::ssize(files_); }
  std::string origin() const override { return quote(files_[read_ > 0 ? read_ - 1 : 0].string()); }

 private:
  // A wrong guess would cost accuracy without a sign, so there is none, unless the model takes plain bytes.
  Preprocessing preprocessing() const {
    if (!how_ && target_.dtype == DType::kUInt8 && !target_.quantization) return {.white = 255};
    if (!how_)
      refuse("pictures need the preprocessing that the model was trained with",
             "pass --preprocess imagenet, unit or raw, or --mean and --std");
    check_preprocessing(*how_, target_);
    return *how_;
  }

  Paths files_, skipped_;
  std::optional<Preprocessing> how_;
  Target target_;
  size_t read_ = 0;
};

}  // namespace

Preprocessing Preprocessing::imagenet() {
  return {.mean = {0.485f, 0.456f, 0.406f}, .deviation = {0.229f, 0.224f, 0.225f}};
}

std::shared_ptr<DataSource> open_pictures(Paths files, const std::optional<Preprocessing>& preprocessing,
                                          Paths skipped) {
  return std::make_shared<PictureSource>(std::move(files), preprocessing, std::move(skipped));
}

void warn_of_skipped_pictures(const DataSource& data, const Observer& observer) {
  const auto* pictures = dynamic_cast<const PictureSource*>(&data);
  if (pictures == nullptr || pictures->skipped().empty()) return;
  const Paths& skipped = pictures->skipped();
  warn(observer,
       fmt::format("only .jpg and .png pictures are read, so {} of {} are left out, such as {}",
                   skipped.size(), std::ssize(skipped) + data.samples(), quote(skipped[0].string())));
}

}  // namespace octavo
