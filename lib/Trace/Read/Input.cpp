#include "Input.h"

#include "prof/Support/Error.h"
#include "prof/Support/Files.h"
#include "prof/Support/Gzip.h"

#include <cstring>
#include <utility>
#include <zlib.h>

namespace mlir::prof::trace {

static constexpr unsigned kBlockBytes = 1 << 20;

Input::Input(const std::string &path)
    : path(path), file(gzopen(path.c_str(), "rbe")) {
  if (!file)
    throw Error("cannot read '" + path + "': " + std::strerror(errno));
  protectInput(path);
  gzbuffer(file, kBlockBytes / 8);
  reading = std::async(std::launch::async, &Input::readBlock, this);
}

Input::~Input() {
  if (reading.valid())
    reading.wait();
  gzclose(file);
}

void Input::readBlock() {
  block.resize(kBlockBytes);
  int count = gzread(file, block.data(), kBlockBytes), code = Z_OK;
  block.resize(std::max(count, 0));
  if (position == 0 && TextDecoder::isMarked(block))
    decoder.emplace(path);
  if (decoder)
    block = decoder->decode(std::move(block), /*isLast=*/count != kBlockBytes);
  gzerror(file, &code);
  if (code == Z_ERRNO)
    throw Error("cannot read '" + path + "': " + std::strerror(errno));
  if (code != Z_OK && code != Z_BUF_ERROR)
    throw Error("the gzip data of '" + path + "' is damaged after byte " +
                std::to_string(position) + " of its content");
  if (code == Z_BUF_ERROR)
    damage = "its gzip stream is incomplete";
  if (!gzdirect(file) && gzoffset(file) > 0)
    checkInflation(gzoffset(file), position, path);
}

bool Input::append(std::string &text) {
  if (!reading.valid())
    return false;
  reading.get();
  if (block.empty())
    return false;
  text += block;
  position += std::ssize(block);
  reading = std::async(std::launch::async, &Input::readBlock, this);
  return true;
}

} // namespace mlir::prof::trace
