#include "prof/Support/Files.h"

#include "prof/Support/Error.h"

#include <array>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iconv.h>
#include <iostream>
#include <unistd.h>

namespace fs = std::filesystem;

namespace mlir::prof {

static constexpr std::string_view kUtf8Mark = "\xef\xbb\xbf",
                                  kColourStart = "\x1b[";

Utf16Decoder::Utf16Decoder() : converter(iconv_open("UTF-8", "UTF-16")) {
  if (reinterpret_cast<intptr_t>(converter) == -1)
    throw Error("this system cannot read UTF-16; save the file as UTF-8");
}

Utf16Decoder::~Utf16Decoder() { iconv_close(converter); }

std::string Utf16Decoder::decode(std::string_view block) {
  pending += block;
  std::string text(2 * pending.size(), '\0');
  char *in = pending.data(), *out = text.data();
  size_t unread = pending.size(), room = text.size();
  while (iconv(converter, &in, &unread, &out, &room) == SIZE_MAX &&
         errno == EILSEQ && unread >= 2) {
    in += 2;
    unread -= 2;
  }
  pending.erase(0, pending.size() - unread);
  text.resize(text.size() - room);
  return text;
}

void dropColourCodes(std::string &text) {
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

void makePlainText(std::string &text) {
  if (Utf16Decoder::hasMark(text))
    text = Utf16Decoder().decode(text);
  else if (text.starts_with(kUtf8Mark))
    text.erase(0, kUtf8Mark.size());
  // PowerShell's `>>` appends UTF-16 to any file, with no mark.
  std::erase(text, '\0');
  dropColourCodes(text);
}

bool isPlainText(std::string_view text) {
  return !Utf16Decoder::hasMark(text) && !text.starts_with(kUtf8Mark) &&
         text.find('\0') == std::string::npos &&
         text.find(kColourStart) == std::string::npos;
}

std::string readTextFile(const std::string &path, size_t maxBytes) {
  std::ifstream in(path, std::ios::binary);
  if (!in || fs::is_directory(path))
    throw Error("cannot read '" + path +
                "': " + (in ? "it is a folder" : std::strerror(errno)));
  // A pipe's size shows only when it is read.
  bool isTooLarge = fs::is_regular_file(path) && fs::file_size(path) > maxBytes;
  std::string text;
  for (std::array<char, 1 << 16> block{}; in && !isTooLarge;) {
    text.append(block.data(), in.read(block.data(), block.size()).gcount());
    isTooLarge = text.size() > maxBytes;
  }
  if (isTooLarge)
    throw Error("'" + path + "' exceeds the limit of " +
                std::to_string(maxBytes >> 20) + " MiB");
  if (in.bad())
    throw Error("cannot read '" + path + "': " + std::strerror(errno));
  if (text.starts_with("\x1f\x8b"))
    throw Error("'" + path + "' is compressed; unpack it first");
  makePlainText(text);
  return text;
}

void writeOutput(const std::string &path, std::string_view content) {
  if (path.empty() || path == "-" || path == "/dev/stdout") {
    if (!(std::cout << content << std::flush))
      throw Error(std::string("cannot write to standard output: ") +
                  std::strerror(errno));
    return;
  }
  std::error_code error;
  fs::file_status status = fs::status(path, error);
  // A device or a pipe cannot be renamed over.
  bool isSpecial = fs::exists(status) && !fs::is_regular_file(status);
  fs::path target =
      fs::is_regular_file(status) ? fs::canonical(path) : fs::path(path);
  std::string draft =
      isSpecial ? path : target.string() + ".tmp" + std::to_string(getpid());
  std::ofstream out(draft, std::ios::binary);
  out << content;
  out.close();
  error.assign(out ? 0 : errno, std::generic_category());
  if (!error && fs::is_regular_file(status))
    fs::permissions(draft, status.permissions(), error);
  if (!error && !isSpecial)
    fs::rename(draft, target, error);
  if (!error)
    return;
  if (std::error_code ignored; !isSpecial)
    fs::remove(draft, ignored);
  throw Error("cannot write '" + path + "': " + error.message());
}

std::ofstream startLog(const std::string &path) {
  std::error_code ignored, error;
  // /dev/stdout can lead to a file too, which the shell has already emptied.
  if (!path.starts_with("/dev/std") && fs::is_regular_file(path, ignored) &&
      !fs::is_empty(path, ignored)) {
    std::string target = fs::canonical(path), backup;
    for (int number = 1; backup.empty() || fs::exists(backup, ignored);)
      backup = target + ".~" + std::to_string(number++) + "~";
    if (fs::rename(target, backup, error); error)
      throw Error("cannot set the earlier '" + path +
                  "' aside: " + error.message());
    std::cerr << "note: the earlier '" << path << "' is now '" << backup
              << "'\n";
  }
  std::ofstream out(path, std::ios::binary);
  if (!out)
    throw Error("cannot write '" + path + "': " + std::strerror(errno));
  return out;
}

} // namespace mlir::prof
