// Names come from files, and must not steer the terminal that shows them.

#ifndef PROF_SUPPORT_TERMINAL_H
#define PROF_SUPPORT_TERMINAL_H

#include <string>
#include <string_view>

namespace mlir::prof {

/// The text with a space for each character that could steer a terminal or
/// reorder a line, and for each byte that is not UTF-8. `keepsLines` spares
/// line feeds and tabs.
std::string makePrintable(std::string_view text, bool keepsLines = false);

/// Each writes one printable line to standard error.
void printNote(const std::string &text);
void printWarning(const std::string &text);
void printError(const std::string &text);

} // namespace mlir::prof

#endif // PROF_SUPPORT_TERMINAL_H
