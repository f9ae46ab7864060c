#include "prof/Support/TextInput.h"

#include "prof/Support/Error.h"
#include "prof/Support/Files.h"

#include <array>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iconv.h>
#include <utility>

namespace mlir::prof {

static constexpr std::string_view kUtf8Mark = "\xef\xbb\xbf",
                                  kColourStart = "\x1b[";

static bool hasUtf16Mark(std::string_view start) {
  return start.starts_with("\xff\xfe") || start.starts_with("\xfe\xff");
}

bool TextDecoder::isMarked(std::string_view start) {
  return hasUtf16Mark(start) || start.starts_with(kUtf8Mark) ||
         start.starts_with(kColourStart);
}

TextDecoder::~TextDecoder() {
  if (converter)
    iconv_close(converter);
}

static void dropColourCodes(std::string &text) {
  size_t kept = text.find(kColourStart);
  if (kept == std::string::npos)
    return;
  for (size_t next = kept; next < text.size(); ++next) {
    if (text.compare(next, 2, kColourStart) == 0)
      next = std::min(text.find_first_not_of("0123456789;?", next + 2),
                      text.size());
    else
      text[kept++] = text[next];
  }
  text.resize(kept);
}

std::string TextDecoder::decode(std::string block, bool isLast) {
  if (std::exchange(isAtStart, false)) {
    if (block.starts_with(kUtf8Mark)) {
      block.erase(0, kUtf8Mark.size());
    } else if (hasUtf16Mark(block)) {
      iconv_t opened = iconv_open("UTF-8", "UTF-16");
      if (reinterpret_cast<intptr_t>(opened) == -1)
        throw Error("this system cannot read UTF-16; save '" + path +
                    "' as UTF-8");
      converter = opened;
    }
  }
  if (converter) {
    std::string bytes = cutCharacter + block;
    block.assign(2 * bytes.size(), '\0');
    char *in = bytes.data(), *out = block.data();
    size_t unread = bytes.size(), room = block.size();
    if (iconv(converter, &in, &unread, &out, &room) == SIZE_MAX &&
        errno == EILSEQ)
      throw Error("'" + path + "' is not valid UTF-16; save it as UTF-8");
    cutCharacter.assign(in, unread);
    block.resize(block.size() - room);
  }
  block.insert(0, std::exchange(cutCode, ""));
  constexpr size_t kLongestCode = 32;
  if (size_t last = isLast ? std::string::npos : block.rfind('\x1b');
      last != std::string::npos && last > 0 &&
      last + kLongestCode > block.size()) {
    cutCode = block.substr(last);
    block.resize(last);
  }
  dropColourCodes(block);
  return block;
}

std::string decodeText(std::string bytes, const std::string &path) {
  if (bytes.starts_with("\x1f\x8b"))
    throw Error("'" + path + "' is compressed; unpack it first");
  std::string text =
      TextDecoder(path).decode(std::move(bytes), /*isLast=*/true);
  // A killed job can leave zeros at the end, which its reader takes for a cut.
  if (size_t zero = text.find('\0');
      text.find_first_not_of('\0', zero) != std::string::npos)
    throw Error("'" + path + "' is not text: byte " + std::to_string(zero) +
                " is NUL. If UTF-16 was added to it, as by PowerShell's `>>`, "
                "save all of it as UTF-8");
  return text;
}

std::string readTextFile(const std::string &path, size_t maxBytes) {
  namespace fs = std::filesystem;
  protectInput(path);
  std::ifstream in(path, std::ios::binary);
  if (!in || fs::is_directory(path))
    throw Error("cannot read '" + path +
                "': " + (in ? "it is a folder" : std::strerror(errno)));
  // A pipe's size shows only when it is read.
  bool isTooLarge = fs::is_regular_file(path) && fs::file_size(path) > maxBytes;
  std::string bytes;
  for (std::array<char, 1 << 16> block{}; in && !isTooLarge;) {
    bytes.append(block.data(), in.read(block.data(), block.size()).gcount());
    isTooLarge = bytes.size() > maxBytes;
  }
  if (isTooLarge)
    throw Error("'" + path + "' exceeds the limit of " +
                std::to_string(maxBytes >> 20) + " MiB");
  if (in.bad())
    throw Error("cannot read '" + path + "': " + std::strerror(errno));
  return decodeText(std::move(bytes), path);
}

} // namespace mlir::prof
