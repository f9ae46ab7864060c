#include "prof/Support/Terminal.h"

#include <clocale>
#include <cwchar>
#include <iostream>

namespace mlir::prof {

static bool steers(wchar_t c) {
  bool isControl = c < 0x20 || (c >= 0x7f && c < 0xa0),
       // The separators of lines, and the overrides of direction.
      isLayout = (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
  return isControl || isLayout;
}

std::string makePrintable(std::string_view text, bool keepsLines) {
  static const locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  locale_t previous = uselocale(utf8);
  std::string printable;
  while (!text.empty()) {
    wchar_t c = 0;
    std::mbstate_t state{};
    size_t length = std::mbrtowc(&c, text.data(), text.size(), &state);
    bool isValid = length > 0 && length <= text.size();
    if (isValid && (!steers(c) || (keepsLines && (c == '\n' || c == '\t'))))
      printable += text.substr(0, length);
    else
      printable += ' ';
    text.remove_prefix(isValid ? length : 1);
  }
  uselocale(previous);
  return printable;
}

/// In one piece, since several ranks may share the stream.
static void printLine(const char *kind, const std::string &text) {
  std::cerr << kind + makePrintable(text) + "\n";
}

void printNote(const std::string &text) { printLine("note: ", text); }
void printWarning(const std::string &text) { printLine("warning: ", text); }
void printError(const std::string &text) { printLine("error: ", text); }

} // namespace mlir::prof
