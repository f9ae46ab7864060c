#ifndef PROF_SUPPORT_FILES_H
#define PROF_SUPPORT_FILES_H

#include <iosfwd>
#include <string>
#include <string_view>

namespace mlir::prof {

/// Turns UTF-16 into UTF-8, a block at a time. Invalid characters are left out.
class Utf16Decoder {
public:
  static bool hasMark(std::string_view start) {
    return start.starts_with("\xff\xfe") || start.starts_with("\xfe\xff");
  }

  /// Throws `Error`.
  Utf16Decoder();
  Utf16Decoder(const Utf16Decoder &) = delete;
  Utf16Decoder &operator=(const Utf16Decoder &) = delete;
  ~Utf16Decoder();

  /// The first block must start with the byte-order mark.
  std::string decode(std::string_view block);

private:
  void *converter;
  /// The start of a character that the next block ends.
  std::string pending;
};

void dropColourCodes(std::string &text);

/// Undoes what editors, PowerShell and terminals add to text: UTF-16, a
/// byte-order mark, and colour codes.
void makePlainText(std::string &text);
bool isPlainText(std::string_view text);

/// A file's text, made plain. Throws `Error`.
std::string readTextFile(const std::string &path, size_t maxBytes);

/// Replaces the file whole, or throws `Error` and leaves it as it was. An empty
/// path or "-" is standard output.
void writeOutput(const std::string &path, std::string_view content);

/// Opens a file that fills as a long run goes on. An earlier run's is renamed
/// to PATH.~N~, with a note. Throws `Error`.
std::ofstream startLog(const std::string &path);

} // namespace mlir::prof

#endif // PROF_SUPPORT_FILES_H
