#include "image/decode.h"

#include <libexif/exif-data.h>
#include <spng.h>
#include <turbojpeg.h>
#include <webp/decode.h>
#include <webp/demux.h>

#include <algorithm>
#include <memory>
#include <new>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/work_watch.h"

namespace octavo {
namespace {

constexpr int kDecodedChannels = 4;

struct Decoded {
  PictureSize size;
  // With alpha.
  std::vector<uint8_t> levels;
  int orientation = 1;
};

const unsigned char* unsigned_bytes(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

template <class Object, class Free>
auto owning(Object* object, Free free) {
  if (object == nullptr) throw std::bad_alloc();
  return std::unique_ptr<Object, Free>(object, free);
}

[[noreturn]] void refuse_damaged(std::string_view format, std::string_view reason) {
  throw_input_error("cannot be read as a {} file ({}). Save it again", format, reason);
}

Decoded make_room(int64_t width, int64_t height) {
  if (width * height > kMaxImagePixels || width * height <= 0) {
    throw_input_error("has {} by {} pixels, and the limit is {} in all. Scale it down", width,
                      height, kMaxImagePixels);
  }
  check_in(width * height * (kDecodedChannels + Picture::kChannels));
  return {{static_cast<int>(width), static_cast<int>(height)},
          std::vector<uint8_t>(width * height * kDecodedChannels)};
}

// `bytes` is a JPEG file, or another format's EXIF chunk.
int orientation_in(std::string_view bytes) {
  constexpr std::string_view kHeader("Exif\0\0", 6);
  const bool is_bare = bytes.starts_with("II") || bytes.starts_with("MM");
  const std::string headed = is_bare ? std::string(kHeader).append(bytes) : "";
  if (is_bare) bytes = headed;
  const auto exif =
      owning(exif_data_new_from_data(unsigned_bytes(bytes), bytes.size()), exif_data_unref);
  const ExifEntry* entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return 1;
  return exif_get_short(entry->data, exif_data_get_byte_order(exif.get()));
}

Decoded decode_png(std::string_view file) {
  const auto png = owning(spng_ctx_new(0), spng_ctx_free);
  const auto check = [](int error) {
    if (error != 0) refuse_damaged("PNG", spng_strerror(error));
  };
  check(spng_set_png_buffer(png.get(), file.data(), file.size()));
  check(spng_set_chunk_limits(png.get(), kMaxImageFileBytes, kMaxImageFileBytes));
  spng_ihdr header{};
  check(spng_get_ihdr(png.get(), &header));
  Decoded image = make_room(header.width, header.height);
  check(spng_decode_image(png.get(), image.levels.data(), image.levels.size(), SPNG_FMT_RGBA8,
                          SPNG_DECODE_TRNS));
  if (spng_exif exif{}; spng_get_exif(png.get(), &exif) == 0)
    image.orientation = orientation_in({exif.data, exif.length});
  return image;
}

// As Pillow does it, without a colour profile. The file has 255 for no ink.
void inks_to_light(std::vector<uint8_t>& levels) {
  for (size_t at = 0; at < levels.size(); at += kDecodedChannels) {
    const int black = std::exchange(levels[at + Picture::kChannels], 255);
    for (int channel = 0; channel < Picture::kChannels; ++channel)
      levels[at + channel] = (levels[at + channel] * black + 127) / 255;
  }
}

Decoded decode_jpeg(std::string_view file) {
  const auto jpeg = owning(tjInitDecompress(), tjDestroy);
  const auto check = [&](int status) {
    if (status == 0) return;
    // Cameras write files that draw a warning and are whole.
    const std::string_view reason = tjGetErrorStr2(jpeg.get());
    if (tjGetErrorCode(jpeg.get()) == TJERR_FATAL || reason.find("remature") != reason.npos)
      refuse_damaged("JPEG", reason);
  };
  int width = 0;
  int height = 0;
  int unused = 0;
  int colours = 0;
  check(tjDecompressHeader3(jpeg.get(), unsigned_bytes(file), file.size(), &width, &height, &unused,
                            &colours));
  if (width == 0) refuse_damaged("JPEG", "it has no pixels");
  Decoded image = make_room(width, height);
  const bool is_in_inks = colours == TJCS_CMYK || colours == TJCS_YCCK;
  check(tjDecompress2(jpeg.get(), unsigned_bytes(file), file.size(), image.levels.data(), width, 0,
                      height, is_in_inks ? TJPF_CMYK : TJPF_RGBA,
                      TJFLAG_ACCURATEDCT | TJFLAG_LIMITSCANS));
  if (is_in_inks) inks_to_light(image.levels);
  image.orientation = orientation_in(file);
  return image;
}

void decode_first_frame(const WebPData& data, std::vector<uint8_t>& levels) {
  // The decoder has two canvases of its own.
  check_in(3 * levels.size());
  const std::unique_ptr<WebPAnimDecoder, decltype(&WebPAnimDecoderDelete)> frames(
      WebPAnimDecoderNew(&data, nullptr), WebPAnimDecoderDelete);
  uint8_t* canvas = nullptr;
  int unused_time = 0;
  if (!frames || WebPAnimDecoderGetNext(frames.get(), &canvas, &unused_time) == 0)
    refuse_damaged("WebP", "its first frame is damaged");
  std::copy_n(canvas, levels.size(), levels.begin());
}

Decoded decode_webp(std::string_view file) {
  const WebPData data = {unsigned_bytes(file), file.size()};
  WebPBitstreamFeatures features{};
  if (WebPGetFeatures(data.bytes, data.size, &features) != VP8_STATUS_OK)
    refuse_damaged("WebP", "its header is damaged");
  Decoded image = make_room(features.width, features.height);
  if (features.has_animation != 0) {
    decode_first_frame(data, image.levels);
  } else if (WebPDecodeRGBAInto(data.bytes, data.size, image.levels.data(), image.levels.size(),
                                features.width * kDecodedChannels) == nullptr) {
    refuse_damaged("WebP", "it is damaged");
  }
  const std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> chunks(WebPDemux(&data),
                                                                        WebPDemuxDelete);
  if (WebPChunkIterator exif{}; chunks && WebPDemuxGetChunk(chunks.get(), "EXIF", 1, &exif) != 0) {
    image.orientation =
        orientation_in({reinterpret_cast<const char*>(exif.chunk.bytes), exif.chunk.size});
  }
  return image;
}

Picture upright_on_white(const Decoded& image) {
  const int turn = image.orientation;
  const bool transposed = turn >= 5 && turn <= 8;
  const bool from_right = turn == 2 || turn == 3 || turn == 7 || turn == 8;
  const bool from_below = turn == 3 || turn == 4 || turn == 6 || turn == 7;
  const auto [width, height] = image.size;
  Picture picture = {transposed ? PictureSize{height, width} : image.size,
                     std::vector<uint8_t>(image.size.pixels() * Picture::kChannels)};
  const uint8_t* pixel = image.levels.data();
  for (int row = 0; row < height; ++row) {
    for (int column = 0; column < width; ++column, pixel += kDecodedChannels) {
      const int x = from_right ? width - 1 - column : column;
      const int y = from_below ? height - 1 - row : row;
      uint8_t* out = &picture.levels[transposed ? picture.index_of(y, x) : picture.index_of(x, y)];
      const int alpha = pixel[Picture::kChannels];
      for (int channel = 0; channel < Picture::kChannels; ++channel)
        out[channel] = (pixel[channel] * alpha + 255 * (255 - alpha) + 127) / 255;
    }
  }
  return picture;
}

}  // namespace

Picture decode_image(std::string_view file) {
  if (file.size() > kMaxImageFileBytes) {
    throw_input_error("has {} bytes, and the limit is {}. Scale it down", file.size(),
                      kMaxImageFileBytes);
  }
  if (file.starts_with("\x89PNG")) return upright_on_white(decode_png(file));
  if (file.starts_with("\xFF\xD8")) return upright_on_white(decode_jpeg(file));
  if (file.starts_with("RIFF")) return upright_on_white(decode_webp(file));
  throw InputError("is not a PNG, JPEG or WebP file. Convert it to one of those");
}

}  // namespace octavo
