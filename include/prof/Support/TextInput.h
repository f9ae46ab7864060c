// The one place where a file's bytes become text.

#ifndef PROF_SUPPORT_TEXTINPUT_H
#define PROF_SUPPORT_TEXTINPUT_H

#include <string>
#include <string_view>

namespace mlir::prof {

/// Turns a text file's bytes into UTF-8 without colour codes, a block at a
/// time. A byte-order mark names the encoding, and without one it is UTF-8.
class TextDecoder {
public:
  /// Whether the bytes start with a byte-order mark or a colour code.
  static bool isMarked(std::string_view start);

  explicit TextDecoder(std::string path) : path(std::move(path)) {}
  TextDecoder(const TextDecoder &) = delete;
  TextDecoder &operator=(const TextDecoder &) = delete;
  ~TextDecoder();

  /// Throws `Error` for bytes that are not of the encoding.
  std::string decode(std::string block, bool isLast);

private:
  std::string path;
  bool isAtStart = true;
  /// iconv's, for UTF-16.
  void *converter = nullptr;
  /// The starts of a character and of a colour code that the next block ends.
  std::string cutCharacter, cutCode;
};

/// The text of a whole file. Throws `Error` if it is not text.
std::string decodeText(std::string bytes, const std::string &path);

/// Reads and decodes a file, and protects it as an input. Throws `Error`.
std::string readTextFile(const std::string &path, size_t maxBytes);

} // namespace mlir::prof

#endif // PROF_SUPPORT_TEXTINPUT_H
