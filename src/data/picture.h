// Pictures as 8-bit RGB.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>
#include <vector>

namespace octavo {

struct Picture {
  Picture() = default;
  // Black. Refuses a size that only a damaged file would claim.
  Picture(int64_t rows, int64_t columns);

  uint8_t* pixel(int64_t y, int64_t x) { return rgb.data() + (y * width + x) * 3; }
  const uint8_t* pixel(int64_t y, int64_t x) const { return rgb.data() + (y * width + x) * 3; }

  int64_t height = 0, width = 0;
  std::vector<uint8_t> rgb;
};

// A JPEG or PNG file, whatever its name says, turned as its EXIF data asks. Transparency is dropped.
Picture read_picture(const std::filesystem::path& path);

// Scales the picture until it just covers that size, with a triangle filter as wide as the reduction, and
// keeps the middle. That is what torchvision's Resize and CenterCrop do.
Picture scale_and_crop(const Picture& picture, int64_t height, int64_t width);

// The decoders. `exif` is in TIFF's format, and may be empty.
struct DecodedPicture {
  Picture picture;
  std::string exif;
};
DecodedPicture decode_jpeg(std::string_view bytes);
DecodedPicture decode_png(std::string_view bytes);
[[noreturn]] void reject_picture(std::string_view fault);

}  // namespace octavo
