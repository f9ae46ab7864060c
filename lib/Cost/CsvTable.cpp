#include "CsvTable.h"
#include "prof/Support/Error.h"
#include "prof/Support/TextInput.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <sstream>

namespace mlir::prof {

using Cells = CsvRow::Cells;

/// In lower case, and without quotes or the spaces around them.
static Cells splitCells(const std::string &line, char separator) {
  Cells cells(1);
  bool isQuoted = false;
  for (char c : line)
    if (c == '"')
      isQuoted = !isQuoted;
    else if (c == separator && !isQuoted)
      cells.emplace_back();
    else
      cells.back() +=
          static_cast<char>(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
  for (std::string &cell : cells) {
    cell.erase(cell.find_last_not_of(" \t\r") + 1);
    cell.erase(0, cell.find_first_not_of(" \t\r"));
  }
  return cells;
}

static std::string readType(const std::string &cell) {
  static const std::map<std::string, std::string> kSpellings{
      {"bfloat16", "bf16"},
      {"float16", "f16"},
      {"fp16", "f16"},
      {"float32", "f32"},
      {"fp32", "f32"},
      {"float64", "f64"},
      {"fp64", "f64"},
      {"s8", "i8"},
      {"int8", "i8"},
      {"s32", "i32"},
      {"int32", "i32"},
      {"f8e4m3fn", "f8E4M3FN"},
      {"f8e5m2", "f8E5M2"},
      {"f8e4m3fnuz", "f8E4M3FNUZ"},
      {"f8e5m2fnuz", "f8E5M2FNUZ"}};
  for (const auto &[lower, spelled] : kSpellings)
    if (cell == spelled)
      return cell;
  std::string type = kSpellings.contains(cell) ? kSpellings.at(cell) : cell;
  if (MatmulShape{type}.getElementBytes() == 0)
    throw Error("'" + cell + "' is not a type such as bf16 or f32");
  return type;
}

/// Returns the mark of a number such as 1.234 or 12,345, or else 0.
static char findAmbiguousMark(const std::string &cell) {
  size_t at = cell.find_first_of(".,");
  return at <= 3 && cell.size() - at == 4 && cell[0] != '0' ? cell[at] : 0;
}

static double readNumber(const std::string &column, const std::string &cell,
                         char decimalMark, bool isSize) {
  if (char mark = findAmbiguousMark(cell); mark && mark != decimalMark)
    throw Error(column + " is '" + cell + "', where '" + mark +
                "' may be a decimal mark or group digits; drop it, or add a "
                "fourth decimal");
  std::string digits = cell;
  std::ranges::replace(digits, ',', '.');
  double value = 0;
  const char *end =
      std::from_chars(digits.data(), digits.data() + digits.size(), value).ptr;
  if (*end != '\0' || !(value > 0 && value < 1e12) ||
      (isSize && cell.find_first_not_of("0123456789") != std::string::npos &&
       !digits.ends_with(".0")))
    throw Error(column + " is '" + cell + "', and must be a " +
                (isSize ? "whole " : "") + "number above 0");
  return value;
}

bool CsvRow::has(std::string_view column) const {
  return std::ranges::count(header, column) > 0;
}

std::string CsvRow::getText(std::string_view column,
                            const std::string &otherwise) const {
  auto found = std::ranges::find(header, column);
  if (found == header.end() && otherwise.empty())
    throw Error("the table has no column '" + std::string(column) + "'");
  return found == header.end() ? otherwise : cells[found - header.begin()];
}

double CsvRow::getNumber(std::string_view column) const {
  return readNumber(std::string(column), getText(column), decimalMark,
                    /*isSize=*/false);
}

int64_t CsvRow::getSize(std::string_view column,
                        const std::string &otherwise) const {
  return static_cast<int64_t>(readNumber(std::string(column),
                                         getText(column, otherwise),
                                         decimalMark, /*isSize=*/true));
}

int64_t CsvRow::getCount(std::string_view column) const {
  std::string cell = getText(column, "0");
  return cell.empty() || cell == "0" || cell == "0.0" ? 0 : getSize(column);
}

bool CsvRow::getFlag(std::string_view column) const {
  std::string cell = getText(column);
  // pandas writes a column that has a gap as floats.
  bool isTrue = cell == "1" || cell == "1.0" || cell == "true";
  if (!isTrue && cell != "0" && cell != "0.0" && cell != "false")
    throw Error(std::string(column) + " is '" + cell +
                "', and must be 1, 0, true or false");
  return isTrue;
}

std::string CsvRow::getType(std::string_view column,
                            const std::string &otherwise) const {
  return readType(getText(column, otherwise));
}

MatmulShape CsvRow::getMatmul() const {
  std::string lhs = getType("lhs_type"), rhs = getType("rhs_type", lhs),
              result =
                  getType("result_type", MatmulShape::getUsualResultType(lhs));
  // TF32 is a way to multiply; its sums are f32.
  MatmulShape shape{
      MatmulShape::nameType(lhs, rhs, result == "tf32" ? "f32" : result),
      getSize("batch", "1"), getSize("m"), getSize("n"), getSize("k")};
  if (!shape.isValid())
    throw Error("the matmul is too large");
  return shape;
}

void checkColumns(const Cells &header, std::string_view known) {
  Cells columns = splitCells(std::string(known), ',');
  for (const std::string &name : header) {
    if (!name.empty() && std::ranges::count(columns, name) == 0)
      throw Error("the column '" + name +
                  "' is unknown; rename or remove it. The columns are " +
                  std::string(known));
    if (!name.empty() && std::ranges::count(header, name) > 1)
      throw Error("the column '" + name + "' is there twice");
  }
}

/// `rowIndex` counts the rows before it.
static void checkCells(const Cells &header, const Cells &cells, int rowIndex) {
  if (cells.size() != header.size())
    throw Error("it has " + std::to_string(cells.size()) +
                " cells, and the header " + std::to_string(header.size()));
  for (size_t column = 0; column < header.size(); ++column) {
    // pandas numbers the rows from 0 in a first column, and R from 1.
    bool isRowNumber =
        column == 0 && (cells[0] == std::to_string(rowIndex) ||
                        cells[0] == std::to_string(rowIndex + 1));
    if (header[column].empty() && !cells[column].empty() && !isRowNumber)
      throw Error("column " + std::to_string(column + 1) + " holds '" +
                  cells[column] + "', and has no name; name or remove it");
  }
}

void readCsvTable(
    const std::string &path, const std::function<bool(const Cells &)> &isHeader,
    const std::function<void(const CsvRow &, const std::string &)> &visit) {
  std::string text = readTextFile(path, /*maxBytes=*/64 << 20);
  if (text.find('\n') == std::string::npos)
    std::ranges::replace(text, '\r', '\n');
  std::istringstream lines(text);
  Cells header;
  char separator = ',';
  int number = 0, rowIndex = 0;
  for (std::string line; std::getline(lines, line);) {
    std::string place = path + ":" + std::to_string(++number);
    try {
      if (header.empty()) {
        for (char candidate : {',', ';', '\t'})
          if (Cells cells = splitCells(line, candidate);
              cells.size() > 1 && isHeader(cells))
            std::tie(header, separator) = std::pair(cells, candidate);
        continue;
      }
      if (line.starts_with('#') ||
          line.find_first_not_of(" \t\r,;\"") == std::string::npos)
        continue;
      // A quoted cell may hold line breaks.
      bool isOpen = std::ranges::count(line, '"') % 2 == 1;
      for (std::string more; isOpen && std::getline(lines, more); ++number) {
        line += "\n" + more;
        isOpen = std::ranges::count(more, '"') % 2 == 0;
      }
      Cells cells = splitCells(line, separator);
      if (cells == header)
        continue;
      checkCells(header, cells, rowIndex++);
      visit(CsvRow(header, cells, separator == ';' ? ',' : '.'), place);
    } catch (const Error &error) {
      throw Error(place + ": " + error.what());
    }
  }
}

} // namespace mlir::prof
