#include "prof/Cost/MatmulTable.h"

#include "prof/Cost/Datasheets.h"
#include "prof/Support/Error.h"
#include "prof/Support/Statistics.h"
#include "prof/Support/Text.h"
#include "prof/Support/TextInput.h"

#include <array>
#include <charconv>
#include <cmath>
#include <sstream>

namespace mlir::prof {

using Cells = std::vector<std::string>;

static constexpr std::array<std::string_view, 8> kColumns{
    "lhs_type", "rhs_type", "result_type", "batch", "m", "n", "k", "time_us"};
static constexpr const char *kColumnList =
    "lhs_type, rhs_type, result_type, batch, m, n, k and time_us";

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
                         char decimalMark) {
  if (char mark = findAmbiguousMark(cell); mark && mark != decimalMark)
    throw Error(column + " is '" + cell + "', where '" + mark +
                "' may be a decimal mark or group digits; drop it, or add a "
                "fourth decimal");
  std::string digits = cell;
  std::ranges::replace(digits, ',', '.');
  double value = 0;
  const char *end =
      std::from_chars(digits.data(), digits.data() + digits.size(), value).ptr;
  bool isSize = column != "time_us";
  if (*end != '\0' || !(value > 0 && value < 1e12) ||
      (isSize && cell.find_first_not_of("0123456789") != std::string::npos &&
       !digits.ends_with(".0")))
    throw Error(column + " is '" + cell + "', and must be a " +
                (isSize ? "whole " : "") + "number above 0");
  return value;
}

/// A column that is ignored could be the one that tells two rows apart.
static void checkHeader(const Cells &header) {
  for (const std::string &name : header) {
    if (!name.empty() && std::ranges::count(kColumns, name) == 0)
      throw Error("the column '" + name +
                  "' is unknown; rename or remove it. "
                  "The columns are " +
                  kColumnList);
    if (!name.empty() && std::ranges::count(header, name) > 1)
      throw Error("the column '" + name + "' is there twice");
  }
}

/// `rowIndex` counts the rows before it.
static std::pair<MatmulShape, double> readRow(const Cells &header,
                                              const Cells &cells,
                                              char decimalMark, int rowIndex) {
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
  auto get = [&](const std::string &column, const std::string &otherwise) {
    auto found = std::ranges::find(header, column);
    if (found == header.end() && otherwise.empty())
      throw Error("the table has no column '" + column + "'");
    return found == header.end() ? otherwise : cells[found - header.begin()];
  };
  auto getSize = [&](const std::string &column,
                     const std::string &otherwise = "") {
    return static_cast<int64_t>(
        readNumber(column, get(column, otherwise), decimalMark));
  };
  std::string lhs = readType(get("lhs_type", "")),
              rhs = readType(get("rhs_type", lhs)),
              result = readType(
                  get("result_type", MatmulShape::getUsualResultType(lhs)));
  // TF32 is a way to multiply; its sums are f32.
  MatmulShape shape{
      MatmulShape::nameType(lhs, rhs, result == "tf32" ? "f32" : result),
      getSize("batch", "1"), getSize("m"), getSize("n"), getSize("k")};
  if (!shape.isValid())
    throw Error("the matmul is too large");
  return {shape, readNumber("time_us", get("time_us", ""), decimalMark)};
}

/// Empty if the time is possible.
static std::string explainImpossible(const MatmulShape &shape, double timeUs,
                                     const Peaks &peaks) {
  auto explain = [&](double leastUs, const std::string &limit,
                     const std::string &hint) {
    return formatFixed(timeUs, 3) + " us is impossible: at " + peaks.name +
           " " + limit + ", this " + shape.type + " matmul takes at least " +
           formatFixed(leastUs, 1) + " us. " + hint;
  };
  const std::string usualHint = "Check the unit and the decimal mark, and that "
                                "the timer waited for the device";
  // Clocks boost a little beyond those that a datasheet assumes.
  double allowedUs = 1.05 * timeUs;
  std::string type = shape.getOperandType();
  if (double leastUs = peaks.getArithmeticUs(type, shape.getFlops());
      leastUs > allowedUs)
    return explain(leastUs, "arithmetic peak",
                   type == "f32" && peaks.getArithmeticUs(
                                        "tf32", shape.getFlops()) <= allowedUs
                       ? "If it ran in TF32, write its operands' type as tf32"
                       : usualHint);
  if (double leastUs = peaks.getMemoryUs(shape.getBytes()); leastUs > allowedUs)
    return explain(leastUs, "memory bandwidth", usualHint);
  return "";
}

std::vector<CostRecord> readMatmulTable(const std::string &path,
                                        const std::string &device) {
  std::string text = readTextFile(path, /*maxBytes=*/64 << 20);
  if (text.find('\n') == std::string::npos)
    std::ranges::replace(text, '\r', '\n');
  std::istringstream lines(text);
  Peaks peaks = Peaks::find(device);
  std::map<MatmulShape, std::vector<double>> times;
  std::map<std::string, int> impossibleRows;
  std::string firstImpossible;
  Cells header;
  char separator = ',';
  int number = 0, rowIndex = 0;
  for (std::string line; std::getline(lines, line);) {
    ++number;
    try {
      if (header.empty()) {
        // Whatever stands above the header is a title.
        for (char candidate : {',', ';', '\t'})
          if (Cells cells = splitCells(line, candidate);
              std::ranges::count(cells, "time_us") > 0)
            std::tie(header, separator) = std::pair(cells, candidate);
        checkHeader(header);
        continue;
      }
      Cells cells = splitCells(line, separator);
      if (line.starts_with('#') || cells == header ||
          line.find_first_not_of(" \t\r,;\"") == std::string::npos)
        continue;
      auto [shape, timeUs] =
          readRow(header, cells, separator == ';' ? ',' : '.', rowIndex++);
      if (std::string why = explainImpossible(shape, timeUs, peaks);
          !why.empty() && impossibleRows[shape.type]++ == 0 &&
          firstImpossible.empty())
        firstImpossible =
            (path + ":" + std::to_string(number) + ": ").append(why);
      times[shape].push_back(timeUs);
    } catch (const Error &error) {
      throw Error(path + ":" + std::to_string(number) + ": " + error.what());
    }
  }
  if (!impossibleRows.empty()) {
    std::string counts;
    for (const auto &[type, count] : impossibleRows)
      counts +=
          (counts.empty() ? "" : ", ") + std::to_string(count) + " of " + type;
    throw Error(firstImpossible + ". Impossible rows: " + counts);
  }
  if (times.empty())
    throw Error("'" + path + "' has no rows under a header of " + kColumnList);
  std::vector<CostRecord> records;
  records.reserve(times.size());
  for (const auto &[shape, own] : times)
    records.push_back(CostRecord::ofMatmul(shape, "table", getMedian(own),
                                           static_cast<int>(own.size())));
  return records;
}

} // namespace mlir::prof
