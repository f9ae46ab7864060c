#include "prof/Support/Gzip.h"

#include "prof/Support/Error.h"

#include <algorithm>
#include <memory>

#define ZLIB_CONST
#include <zlib.h>

namespace mlir::prof {

void checkInflation(int64_t compressed, int64_t inflated,
                    const std::string &path) {
  constexpr int64_t kMaxRatio = 200, kAlwaysInflated = 512 << 20;
  if (inflated > kAlwaysInflated && inflated / kMaxRatio > compressed)
    throw Error("'" + path + "' inflates to over 512 MiB and over " +
                std::to_string(kMaxRatio) +
                " times its size, which is the limit; if it is meant to, "
                "decompress it first");
}

std::string inflateGzip(std::string_view bytes, const std::string &path) {
  constexpr size_t kBlockBytes = 1 << 20;
  constexpr int kGzipOnly = 16;
  z_stream stream{};
  int status = inflateInit2(&stream, MAX_WBITS + kGzipOnly);
  std::unique_ptr<z_stream, decltype(&inflateEnd)> closing(&stream, inflateEnd);
  std::string text;
  for (std::string_view rest = bytes; status == Z_OK;) {
    size_t size = text.size(), offered = std::min(rest.size(), kBlockBytes);
    text.resize(size + kBlockBytes);
    stream.next_in = reinterpret_cast<const Bytef *>(rest.data());
    stream.avail_in = offered;
    stream.next_out = reinterpret_cast<Bytef *>(text.data() + size);
    stream.avail_out = kBlockBytes;
    status = inflate(&stream, Z_NO_FLUSH);
    text.resize(text.size() - stream.avail_out);
    rest.remove_prefix(offered - stream.avail_in);
    checkInflation(std::ssize(bytes) - std::ssize(rest), std::ssize(text),
                   path);
    // Parallel compressors write one stream after another.
    if (status == Z_STREAM_END && isGzip(rest))
      status = inflateReset(&stream);
  }
  if (status != Z_STREAM_END)
    throw Error(status == Z_BUF_ERROR ? "its gzip stream is incomplete"
                                      : "its gzip data is damaged");
  return text;
}

} // namespace mlir::prof
