// Tables of times, as people and spreadsheets save them.

#ifndef PROF_LIB_COST_CSVTABLE_H
#define PROF_LIB_COST_CSVTABLE_H

#include "prof/Cost/MatmulShape.h"

#include <functional>
#include <vector>

namespace mlir::prof {

/// Cells and the names of columns are in lower case. Methods throw `Error`.
class CsvRow {
public:
  using Cells = std::vector<std::string>;

  CsvRow(const Cells &header, const Cells &cells, char decimalMark)
      : header(header), cells(cells), decimalMark(decimalMark) {}

  bool has(std::string_view column) const;
  /// Without `otherwise`, the table must have the column.
  std::string getText(std::string_view column,
                      const std::string &otherwise = "") const;
  /// Above 0.
  double getNumber(std::string_view column) const;
  int64_t getSize(std::string_view column,
                  const std::string &otherwise = "") const;
  /// Also 0, which an empty cell and a missing column stand for.
  int64_t getCount(std::string_view column) const;
  bool getFlag(std::string_view column) const;
  /// By MLIR's name, or "tf32".
  std::string getType(std::string_view column,
                      const std::string &otherwise = "") const;
  /// From the columns of a table of matmuls.
  MatmulShape getMatmul() const;

private:
  const Cells &header, &cells;
  char decimalMark;
};

/// The first line for which `isHeader` holds is the header, and whatever stands
/// above it is a title. `visit` also gets the row's place, such as "a.csv:3".
/// Errors get that place in front.
void readCsvTable(
    const std::string &path,
    const std::function<bool(const CsvRow::Cells &)> &isHeader,
    const std::function<void(const CsvRow &, const std::string &)> &visit);

/// A column that is ignored could be the one that tells two rows apart, so this
/// throws `Error` for any but the `known` ones, which commas separate.
void checkColumns(const CsvRow::Cells &header, std::string_view known);

} // namespace mlir::prof

#endif // PROF_LIB_COST_CSVTABLE_H
