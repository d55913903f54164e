// Both libraries report an error through a function that must not return. Ours throw, and unwind through
// them.
#include <array>
#include <cstdio>
#include <cstring>
#include <memory>

// clang-format off: jpeglib.h needs <cstdio>, and jerror.h needs jpeglib.h.
#include <jerror.h>
#include <jpeglib.h>
#include <png.h>
// clang-format on

#include "data/picture.h"

namespace octavo {
namespace {

[[noreturn]] void jpeg_failed(j_common_ptr decoder) {
  std::array<char, JMSG_LENGTH_MAX> message{};
  decoder->err->format_message(decoder, message.data());
  reject_picture(message.data());
}

// libjpeg only warns of missing data, and paints the rest grey.
void jpeg_warned(j_common_ptr decoder, int /*level*/) {
  if (decoder->err->msg_code == JWRN_JPEG_EOF || decoder->err->msg_code == JWRN_HIT_MARKER)
    jpeg_failed(decoder);
}

std::string exif_of(const jpeg_decompress_struct& decoder) {
  constexpr std::string_view kPrefix("Exif\0\0", 6);
  for (jpeg_saved_marker_ptr marker = decoder.marker_list; marker; marker = marker->next) {
    const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (data.starts_with(kPrefix)) return std::string(data.substr(kPrefix.size()));
  }
  return {};
}

// Adobe's files store each ink as its absence.
void cmyk_to_rgb(const std::vector<uint8_t>& inks, bool inverted, uint8_t* rgb) {
  const auto light = [&](size_t at) { return inverted ? inks[at] : 255 - inks[at]; };
  for (size_t x = 0; x < inks.size() / 4; ++x)
    for (size_t channel = 0; channel < 3; ++channel)
      rgb[x * 3 + channel] = (light(x * 4 + channel) * light(x * 4 + 3) + 127) / 255;
}

void read_png_bytes(png_structp png, png_bytep destination, size_t bytes) {
  auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
  if (bytes > rest.size()) reject_picture("it is cut short");
  std::memcpy(destination, rest.data(), bytes);
  rest.remove_prefix(bytes);
}

struct PngDecoder {
  PngDecoder() = default;
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&png, &info, nullptr); }

  png_structp png = png_create_read_struct(
      PNG_LIBPNG_VER_STRING, nullptr, [](png_structp, png_const_charp message) { reject_picture(message); },
      [](png_structp, png_const_charp) {});
  png_infop info = png_create_info_struct(png);
};

}  // namespace

DecodedPicture decode_jpeg(std::string_view bytes) {
  jpeg_error_mgr errors{};
  jpeg_decompress_struct decoder{.err = jpeg_std_error(&errors)};
  errors.error_exit = jpeg_failed;
  errors.emit_message = jpeg_warned;
  jpeg_create_decompress(&decoder);
  const std::unique_ptr<jpeg_decompress_struct, void (*)(j_decompress_ptr)> guard(&decoder,
                                                                                  jpeg_destroy_decompress);
  jpeg_mem_src(&decoder, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  jpeg_save_markers(&decoder, JPEG_APP0 + 1, 0xffff);
  jpeg_read_header(&decoder, TRUE);
  const bool inked = decoder.jpeg_color_space == JCS_CMYK || decoder.jpeg_color_space == JCS_YCCK;
  decoder.out_color_space = inked ? JCS_CMYK : JCS_RGB;

  DecodedPicture decoded{Picture(decoder.image_height, decoder.image_width), exif_of(decoder)};
  jpeg_start_decompress(&decoder);
  std::vector<uint8_t> inks(inked ? decoded.picture.width * 4 : 0);
  for (int64_t y = 0; y < decoded.picture.height; ++y) {
    uint8_t* row = inked ? inks.data() : decoded.picture.pixel(y, 0);
    jpeg_read_scanlines(&decoder, &row, 1);
    if (inked) cmyk_to_rgb(inks, decoder.saw_Adobe_marker != 0, decoded.picture.pixel(y, 0));
  }
  return decoded;
}

DecodedPicture decode_png(std::string_view bytes) {
  const PngDecoder decoder;
  if (!decoder.info) throw std::bad_alloc();
  png_structp png = decoder.png;
  png_set_read_fn(png, &bytes, read_png_bytes);
  png_read_info(png, decoder.info);
  DecodedPicture decoded{
      Picture(png_get_image_height(png, decoder.info), png_get_image_width(png, decoder.info))};

  png_set_expand(png);
  png_set_scale_16(png);
  png_set_gray_to_rgb(png);
  png_set_strip_alpha(png);
  const int passes = png_set_interlace_handling(png);
  png_read_update_info(png, decoder.info);
  if (png_get_rowbytes(png, decoder.info) != static_cast<size_t>(decoded.picture.width) * 3)
    reject_picture("its colours cannot be turned into RGB");
  for (int pass = 0; pass < passes; ++pass)
    for (int64_t y = 0; y < decoded.picture.height; ++y)
      png_read_row(png, decoded.picture.pixel(y, 0), nullptr);
  png_read_end(png, decoder.info);

  png_bytep exif = nullptr;
  png_uint_32 exif_bytes = 0;
  if (png_get_eXIf_1(png, decoder.info, &exif_bytes, &exif) != 0)
    decoded.exif.assign(reinterpret_cast<const char*>(exif), exif_bytes);
  return decoded;
}

}  // namespace octavo
