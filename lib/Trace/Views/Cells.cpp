#include "Cells.h"

#include <cmath>

#include "prof/Support/Json.h"

namespace mlir::prof::trace {

Format chooseFormat(const std::string &name, const std::string &file,
                    bool allowsChart, Format otherwise) {
  if (name.empty())
    return file.ends_with(".json")  ? Format::Json
           : file.ends_with(".csv") ? Format::Csv
                                    : otherwise;
  constexpr std::array<std::string_view, 4> kNames{"text", "json", "csv",
                                                   "gviz"};
  auto position = std::ranges::find(kNames, name) - kNames.begin();
  if (position >= 3 + allowsChart)
    throw Error("the format '" + name + "' is not one of text, json, csv" +
                (allowsChart ? ", gviz" : ""));
  return static_cast<Format>(position);
}

std::string toJsonText(const Json &value) { return formatJsonDocument(value); }

std::string toCsv(const Json &rows, const std::string &columns) {
  if (rows.empty())
    return columns + "\n";
  std::string text;
  for (const auto &column : rows[0].items())
    text += quoteCsv(column.key()) + ",";
  text.back() = '\n';
  for (const Json &row : rows) {
    for (const Json &cell : row)
      text += (cell.is_string() ? quoteCsv(cell.get<std::string>())
               : cell.is_null() ? ""
                                : cell.dump()) +
              ",";
    text.back() = '\n';
  }
  return text;
}

double roundMs(double timeMs) { return std::round(timeMs * 1e6) / 1e6; }

std::string formatPercent(double part, double whole) {
  return whole > 0 ? formatFixed(100 * part / whole, 1) + "%" : "-";
}

std::string shorten(const std::string &name, size_t length) {
  std::string line = name;
  if (line.size() > length) {
    // Not inside a character.
    while (length > 0 && (line[length] & 0xc0) == 0x80)
      --length;
    line.replace(length, std::string::npos, "...");
  }
  std::ranges::replace_if(line, [](unsigned char c) { return c < ' '; }, ' ');
  return line;
}

void printOmitted(std::ostream &out, size_t rows, size_t top) {
  if (top > 0 && rows > top)
    out << "... and " << rows - top << " more (--top 0 shows all)\n";
}

std::string toJsonText(const std::vector<Run> &runs,
                       const std::function<Json(const Run &)> &describe) {
  if (runs.size() == 1)
    return toJsonText(describe(runs[0]));
  Json all = Json::array();
  for (const Run &run : runs)
    all.push_back(describe(run));
  return toJsonText({{"runs", all}});
}

} // namespace mlir::prof::trace
