// Numbers and tables as text.

#ifndef PROF_SUPPORT_TEXT_H
#define PROF_SUPPORT_TEXT_H

#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

namespace mlir::prof {

/// Keeps that many significant digits.
double roundToDigits(double value, int digits);

std::string formatFixed(double value, int decimals);

/// A cell of text for CSV. One that a spreadsheet would take for a formula gets
/// an apostrophe in front.
std::string quoteCsv(std::string_view text);

/// One word of a shell's command, whatever it holds.
std::string quoteForShell(const std::string &word);

/// Lines up rows in columns. `alignments` has an `l` or an `r` for each.
void printTable(std::ostream &out, std::string_view alignments,
                const std::vector<std::vector<std::string>> &rows);

} // namespace mlir::prof

#endif // PROF_SUPPORT_TEXT_H
