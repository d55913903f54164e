#include "data/picture.h"

#include <algorithm>
#include <cmath>

#include "base/check.h"
#include "base/files.h"
#include "base/limits.h"
#include "base/text.h"

namespace octavo {
namespace {

// 1 to 8, as EXIF counts; 1, which is upright, where the data does not say.
int exif_orientation(std::string_view tiff) {
  constexpr uint32_t kOrientationTag = 0x112;
  constexpr size_t kEntryBytes = 12;
  const auto number = [&](size_t offset, size_t bytes) {
    uint32_t value = 0;
    for (size_t i = 0; i < bytes && offset + bytes <= tiff.size(); ++i)
      value = value << 8 | static_cast<uint8_t>(tiff[offset + (tiff[0] == 'I' ? bytes - 1 - i : i)]);
    return value;
  };
  const size_t directory = number(4, 4);
  for (size_t i = 0; i < number(directory, 2); ++i) {
    const size_t entry = directory + 2 + i * kEntryBytes;
    const uint32_t value = number(entry + 8, 2);
    if (number(entry, 2) == kOrientationTag && value >= 1 && value <= 8) return static_cast<int>(value);
  }
  return 1;
}

Picture upright(Picture stored, int orientation) {
  if (orientation == 1) return stored;
  const bool swaps = orientation >= 5;
  const bool from_right = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool from_bottom = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Picture turned = swaps ? Picture(stored.width, stored.height) : Picture(stored.height, stored.width);
  for (int64_t y = 0; y < stored.height; ++y)
    for (int64_t x = 0; x < stored.width; ++x)
      std::copy_n(
          stored.pixel(from_bottom ? stored.height - 1 - y : y, from_right ? stored.width - 1 - x : x), 3,
          swaps ? turned.pixel(x, y) : turned.pixel(y, x));
  return turned;
}

struct Taps {
  int64_t first;
  std::vector<float> weights;
};

// For the middle `kept` positions of an axis whose `size` has been multiplied by about `zoom`.
std::vector<Taps> triangle_filter(int64_t size, double zoom, int64_t kept) {
  const auto real = [](int64_t number) { return static_cast<double>(number); };
  const int64_t scaled = std::max(kept, static_cast<int64_t>(real(size) * zoom + 1e-9));
  const double step = real(size) / real(scaled), radius = std::max(step, 1.0);
  const double skipped = std::nearbyint(real(scaled - kept) / 2);
  std::vector<Taps> filter;
  for (int64_t position = 0; position < kept; ++position) {
    const double centre = (skipped + real(position) + 0.5) * step;
    Taps taps{std::max<int64_t>(0, std::llround(centre - radius))};
    float sum = 0;
    for (int64_t at = taps.first; at < std::min<int64_t>(size, std::llround(centre + radius)); ++at)
      sum += taps.weights.emplace_back(std::max(0.0, 1 - std::abs(real(at) + 0.5 - centre) / radius));
    for (float& weight : taps.weights) weight /= sum;
    filter.push_back(std::move(taps));
  }
  return filter;
}

}  // namespace

Picture::Picture(int64_t rows, int64_t columns) : height(rows), width(columns) {
  if (rows < 1 || columns < 1 || rows > limits::kPixels / columns)
    refuse(fmt::format("{}x{} pixels is not a size that Octavo takes", rows, columns),
           fmt::format("use pictures of at most {} pixels", limits::kPixels));
  rgb.resize(rows * columns * 3);
}

void reject_picture(std::string_view fault) {
  refuse(printable(fault), "replace the picture, or take it out of the folder");
}

Picture read_picture(const std::filesystem::path& path) {
  const Blob file = read_file(path, "picture");
  try {
    const bool jpeg = file.bytes.starts_with("\xff\xd8");
    if (!jpeg && !file.bytes.starts_with("\x89PNG")) reject_picture("it is neither a JPEG nor a PNG file");
    DecodedPicture decoded = jpeg ? decode_jpeg(file.bytes) : decode_png(file.bytes);
    return upright(std::move(decoded.picture), exif_orientation(decoded.exif));
  } catch (const InputError& error) {
    refuse(fmt::format("cannot read picture {}: {}", quote(path.string()), error.cause()), error.remedy());
  }
}

Picture scale_and_crop(const Picture& picture, int64_t height, int64_t width) {
  if (picture.height == height && picture.width == width) return picture;
  Picture result(height, width);
  const double zoom = std::max(static_cast<double>(height) / static_cast<double>(picture.height),
                               static_cast<double>(width) / static_cast<double>(picture.width));
  const std::vector<Taps> down = triangle_filter(picture.height, zoom, height);
  const std::vector<Taps> across = triangle_filter(picture.width, zoom, width);
  std::vector<float> row(picture.width * 3);
  for (int64_t y = 0; y < height; ++y) {
    std::ranges::fill(row, 0.0f);
    for (int64_t tap = 0; tap < std::ssize(down[y].weights); ++tap) {
      const uint8_t* source = picture.pixel(down[y].first + tap, 0);
      for (size_t i = 0; i < row.size(); ++i) row[i] += down[y].weights[tap] * static_cast<float>(source[i]);
    }
    for (int64_t x = 0; x < width; ++x)
      for (int channel = 0; channel < 3; ++channel) {
        float sum = 0;
        for (int64_t tap = 0; tap < std::ssize(across[x].weights); ++tap)
          sum += across[x].weights[tap] * row[(across[x].first + tap) * 3 + channel];
        result.pixel(y, x)[channel] = static_cast<uint8_t>(std::min(std::lrint(sum), 255L));
      }
  }
  return result;
}

}  // namespace octavo
