#include "prof/Support/Text.h"

#include "prof/Support/Terminal.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <ostream>

namespace mlir::prof {

double roundToDigits(double value, int digits) {
  std::array<char, 32> text{};
  char *end = std::to_chars(text.begin(), text.end(), value,
                            std::chars_format::scientific, digits - 1)
                  .ptr;
  std::from_chars(text.data(), end, value);
  return value;
}

std::string formatFixed(double value, int decimals) {
  std::array<char, 400> text{};
  return {text.data(), std::to_chars(text.begin(), text.end(), value,
                                     std::chars_format::fixed, decimals)
                           .ptr};
}

std::string quoteCsv(std::string_view text) {
  std::string cell = text.find_first_of("=+-@\t\r") == 0 ? "'" : "";
  for (char c : makePrintable(text, /*keepsLines=*/true))
    cell.append(c == '"' ? 2 : 1, c);
  return cell.find_first_of(",\"\r\n") == std::string::npos ? cell
                                                            : '"' + cell + '"';
}

std::string quoteForShell(const std::string &word) {
  std::string quoted = "'";
  for (char letter : word)
    quoted += letter == '\'' ? "'\\''" : std::string(1, letter);
  return quoted + "'";
}

void printTable(std::ostream &out, std::string_view alignments,
                const std::vector<std::vector<std::string>> &rows) {
  std::vector<size_t> widths(alignments.size());
  for (const std::vector<std::string> &row : rows)
    for (size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], row[column].size());
  for (const std::vector<std::string> &row : rows) {
    std::string line;
    for (size_t column = 0; column < row.size(); ++column) {
      std::string padding(widths[column] - row[column].size(), ' ');
      line += alignments[column] == 'r' ? padding + row[column]
                                        : row[column] + padding;
      line += "  ";
    }
    line = makePrintable(line);
    out << line.substr(0, line.find_last_not_of(' ') + 1) << "\n";
  }
}

} // namespace mlir::prof
