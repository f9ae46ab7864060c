// Reads what older releases stored.
//
// An older file stays as it is until a time is stored in it, so that a
// database that is checked in, or shared with an older release, can be read.
// Until then a temporary table of migrated records hides the file's own.

#include "Connection.h"

#include "Serialization.h"

#include <algorithm>
#include <sstream>

namespace mlir::prof {

static constexpr std::string_view kGeneratedSuffix = "-generated";

static bool removeSuffix(std::string &text, std::string_view suffix) {
  if (!text.ends_with(suffix))
    return false;
  text.resize(text.size() - suffix.size());
  return true;
}

/// A summary is such as "fusion(mulf,reduce) 8x4xf32, 8x4xf32 -> 8xf32".
void migrateFromVersion1(CostRecord &record) {
  KernelKey &key = record.key;
  key.isGenerated = removeSuffix(key.id, kGeneratedSuffix);
  record.isRefused = removeSuffix(record.summary, " (refused by the library)");
  if (key.id.starts_with("ceiling:")) {
    key.kind = KernelKind::Ceiling;
    return;
  }
  if (key.matmul && key.id == key.matmul->getKey()) {
    key.kind = KernelKind::Matmul;
    key.operandType = key.matmul->getOperandType();
    return;
  }

  std::string name, operand;
  std::istringstream(record.summary) >> name >> operand;
  removeSuffix(operand, ",");
  if (operand != "->")
    key.operandType = operand.substr(operand.rfind('x') + 1);

  constexpr std::string_view kFusion = "fusion(";
  if (!name.starts_with(kFusion) || !removeSuffix(name, ")")) {
    key.kind = name == "contract" ? KernelKind::Matmul : findKernelKind(name);
    return;
  }
  key.kind = KernelKind::Elementwise;
  std::istringstream parts(name.substr(kFusion.size()));
  for (std::string part; std::getline(parts, part, ',');) {
    key.fusedOps.push_back(part);
    if (KernelKind kind = findKernelKind(part); kind <= KernelKind::Sort)
      key.kind = std::max(key.kind, kind);
  }
}

/// Makes `table` anew from the file's own, which it may replace.
void CostDB::migrateCosts(const std::string &table) {
  struct Stored {
    int64_t environment;
    CostRecord record;
    int64_t lastUsed;
  };
  std::vector<Stored> rows;
  int64_t version = connection->queryInteger("PRAGMA main.user_version");
  connection->execute(
      "SELECT * FROM main.costs", {}, [&](const Connection::Row &row) {
        rows.push_back({row.getInteger(0), row.getRecord(path, version),
                        row.getInteger(18)});
      });
  connection->execute("DROP TABLE IF EXISTS " + table);
  createCostTable(table);
  for (auto &[environment, record, lastUsed] : rows)
    insert(table, environment, record, lastUsed);
}

void CostDB::openOlderVersion() {
  connection->execute("PRAGMA temp_store = MEMORY");
  connection->read([&] {
    // Another process may have upgraded the file since it was opened.
    if (connection->queryInteger("PRAGMA main.user_version") < kFormatVersion)
      migrateCosts("temp.costs");
  });
}

bool CostDB::isOlderVersion() {
  return connection->queryInteger("SELECT count(*) FROM sqlite_temp_master") >
         0;
}

/// What the file itself may hold a kernel's records under.
std::vector<std::string> CostDB::getStoredIds(const std::string &id) {
  if (isOlderVersion())
    return {id, id + std::string(kGeneratedSuffix)};
  return {id};
}

/// Needs the write lock.
void CostDB::upgrade() {
  if (!isOlderVersion())
    return;
  connection->execute("DROP TABLE temp.costs");
  if (connection->queryInteger("PRAGMA main.user_version") >= kFormatVersion)
    return;
  migrateCosts("main.costs");
  connection->execute("PRAGMA main.user_version = " +
                      std::to_string(kFormatVersion));
}

} // namespace mlir::prof
