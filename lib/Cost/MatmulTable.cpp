#include "prof/Cost/MatmulTable.h"
#include "CsvTable.h"
#include "prof/Cost/Peaks.h"
#include "prof/Support/Error.h"
#include "prof/Support/Statistics.h"

namespace mlir::prof {

static constexpr const char *kColumns =
    "lhs_type, rhs_type, result_type, batch, m, n, k, time_us";

std::vector<CostRecord> readMatmulTable(const std::string &path,
                                        const std::string &device) {
  Peaks peaks = Peaks::find(device);
  std::map<MatmulShape, std::vector<double>> times;
  std::map<std::string, int> impossibleRows;
  std::string firstImpossible;
  readCsvTable(
      path,
      [](const CsvRow::Cells &cells) {
        bool isHeader = std::ranges::count(cells, "time_us") > 0;
        if (isHeader)
          checkColumns(cells, kColumns);
        return isHeader;
      },
      [&](const CsvRow &row, const std::string &place) {
        MatmulShape shape = row.getMatmul();
        double timeUs = row.getNumber("time_us");
        if (std::string why =
                peaks.explainImpossible(KernelKey::ofMatmul(shape), timeUs);
            !why.empty() && impossibleRows[shape.type]++ == 0 &&
            firstImpossible.empty())
          firstImpossible = place + ": " + why;
        times[shape].push_back(timeUs);
      });
  if (!impossibleRows.empty()) {
    std::string counts;
    for (const auto &[type, count] : impossibleRows)
      counts +=
          (counts.empty() ? "" : ", ") + std::to_string(count) + " of " + type;
    throw Error(firstImpossible + ". Impossible rows: " + counts);
  }
  if (times.empty())
    throw Error("'" + path + "' has no rows under a header of " + kColumns);
  std::vector<CostRecord> records;
  records.reserve(times.size());
  for (const auto &[shape, own] : times)
    records.push_back(CostRecord::ofMatmul(shape, "table", getMedian(own),
                                           static_cast<int>(own.size())));
  return records;
}

} // namespace mlir::prof
