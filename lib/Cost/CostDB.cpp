#include "prof/Cost/CostDB.h"

#include "Connection.h"
#include "Serialization.h"
#include "prof/Cost/MatmulShape.h"
#include "prof/Support/Error.h"
#include "prof/Support/Files.h"
#include "prof/Support/Json.h"
#include "prof/Support/TextInput.h"

#include <ctime>
#include <filesystem>
#include <fstream>
#include <sstream>

using nlohmann::json;
namespace fs = std::filesystem;

namespace mlir::prof {

/// "prof" in ASCII; tells this project's SQLite files from others.
static constexpr int64_t kApplicationId = 0x70726f66;

static constexpr std::array kSchema{
    "CREATE TABLE environments (id INTEGER PRIMARY KEY,"
    " description TEXT NOT NULL UNIQUE)",
    "CREATE TABLE workers (identity TEXT PRIMARY KEY,"
    " description TEXT NOT NULL)"};

static constexpr const char *kEnvironmentId =
    "(SELECT id FROM environments WHERE description = ?1)";

static std::string describe(const Environment &environment) {
  return json(environment).dump();
}

static int64_t getNow() { return std::time(nullptr); }

void checkFormatVersion(int64_t version, const std::string &path) {
  if (version < 1 || version > CostDB::kFormatVersion)
    throw Error("the cost database '" + path + "' has format version " +
                std::to_string(version) +
                ", and this release reads versions 1 to " +
                std::to_string(CostDB::kFormatVersion) +
                "; upgrade prof, or choose another with db=");
}

std::string CostDB::findDefaultPath() {
  if (const char *chosen = std::getenv("PROF_DB"); chosen && *chosen)
    return chosen;
  std::string cache = getCacheFolder();
  return cache.empty() ? "" : cache + "/costs.db";
}

std::string CostDB::getDefaultPath() {
  std::string path = findDefaultPath();
  if (path.empty())
    throw Error("there is no cache folder, as HOME is not set; give db=FILE");
  return path;
}

CostDB::CostDB(const std::string &path, Access access) : path(path) {
  std::error_code error;
  if (fs::is_directory(path, error))
    throw Error("the cost database '" + path + "' is a folder; name a file");
  if (!fs::exists(path, error)) {
    if (access == Access::Existing)
      throw Error("the cost database '" + path + "' does not exist");
    fs::create_directories(fs::absolute(path).parent_path(), error);
  }
  if (access == Access::Existing && fs::is_regular_file(path, error) &&
      fs::is_empty(path, error))
    throw Error("'" + path + "' is empty, so it holds no costs");
  protectInput(path);
  // Closed before SQLite opens it: closing later would drop SQLite's locks.
  {
    std::ifstream file(path, std::ios::binary);
    constexpr std::string_view kMagic = "SQLite format 3";
    std::string start(kMagic.size(), '\0');
    file.read(start.data(), kMagic.size());
    text = file.gcount() > 0 && start != kMagic;
  }
  connection = std::make_unique<Connection>(text ? ":memory:" : path, path);
  createOrCheckSchema();
  if (text) {
    std::istringstream lines(readTextFile(path, /*maxBytes=*/1 << 30));
    connection->transact([&] { importText(lines); });
  }
}

CostDB::~CostDB() = default;

void CostDB::createCostTable(const std::string &table) {
  connection->execute(
      "CREATE TABLE " + table +
      " (environment INTEGER NOT NULL REFERENCES environments,"
      " kernel TEXT NOT NULL, settings TEXT NOT NULL, summary TEXT NOT NULL,"
      " time_us REAL NOT NULL, spread REAL NOT NULL, samples INTEGER NOT NULL,"
      " noisy INTEGER NOT NULL, fraction REAL NOT NULL,"
      " compute_type TEXT NOT NULL, flops INTEGER NOT NULL,"
      " bytes INTEGER NOT NULL, timer TEXT NOT NULL, busy_us REAL NOT NULL,"
      " launch_us REAL NOT NULL, throttled INTEGER NOT NULL,"
      " kernel_names TEXT NOT NULL, product TEXT NOT NULL,"
      " last_used INTEGER NOT NULL, kind TEXT NOT NULL,"
      " fused_ops TEXT NOT NULL, operand_type TEXT NOT NULL,"
      " generated INTEGER NOT NULL, refused INTEGER NOT NULL,"
      " shape TEXT NOT NULL,"
      " PRIMARY KEY (environment, kernel, generated, settings)) WITHOUT ROWID");
}

void CostDB::createOrCheckSchema() {
  auto isEmpty = [&] {
    return connection->queryInteger("SELECT count(*) FROM sqlite_master") == 0;
  };
  if (isEmpty())
    connection->transact([&] {
      // Another process may have won the race for the lock.
      if (!isEmpty())
        return;
      for (const char *statement : kSchema)
        connection->execute(statement);
      createCostTable("main.costs");
      connection->execute("PRAGMA application_id = " +
                          std::to_string(kApplicationId));
      connection->execute("PRAGMA user_version = " +
                          std::to_string(kFormatVersion));
    });
  if (connection->queryInteger("PRAGMA application_id") != kApplicationId)
    throw Error("'" + path + "' is another program's SQLite database");
  int64_t version = connection->queryInteger("PRAGMA user_version");
  checkFormatVersion(version, path);
  if (version < kFormatVersion)
    openOlderVersion();
  // The rollback journal is kept, since a write-ahead log fails on the network
  // file systems that hold clusters' home folders.
  connection->execute("PRAGMA synchronous = NORMAL");
}

std::vector<Environment> CostDB::getEnvironments() {
  std::vector<Environment> environments;
  connection->execute("SELECT description FROM environments WHERE id IN"
                      " (SELECT environment FROM costs)",
                      {}, [&](const Connection::Row &row) {
                        environments.push_back(
                            parseStored<Environment>(row.getText(0), path));
                      });
  std::ranges::sort(environments);
  return environments;
}

std::vector<CostRecord> CostDB::getRecords(const Environment &environment) {
  return getRecordsWithPrefix(environment, "");
}

std::vector<CostRecord> CostDB::getRecords(const Environment &environment,
                                           const KernelKey &key) {
  std::vector<CostRecord> records = getRange(environment, key.id, key.id);
  std::erase_if(records, [&](const CostRecord &record) {
    return !record.key.isSameKernel(key);
  });
  return records;
}

std::vector<CostRecord>
CostDB::getRecordsWithPrefix(const Environment &environment,
                             const std::string &prefix) {
  // No UTF-8 text has this byte.
  return getRange(environment, prefix, prefix + "\xff");
}

CostRecord CostDB::Connection::Row::getRecord(const std::string &path,
                                              int64_t version) const {
  CostRecord record{
      .key = {.id = getText(1),
              .matmul = MatmulShape::fromKey(getText(17)),
              .flops = getInteger(10),
              .bytes = getInteger(11)},
      .settings = getText(2),
      .summary = getText(3),
      .timing = {getReal(4), getReal(5), static_cast<int>(getInteger(6)),
                 getInteger(7) != 0, getText(12), getReal(13), getReal(14),
                 getInteger(15) != 0,
                 parseStored<std::vector<std::string>>(getText(16), path)},
      .fraction = getReal(8),
      .computeType = getText(9)};
  if (version == 1) {
    migrateFromVersion1(record);
    return record;
  }
  record.key.kind = findKernelKind(getText(19));
  record.key.fusedOps =
      parseStored<std::vector<std::string>>(getText(20), path);
  record.key.operandType = getText(21);
  record.key.isGenerated = getInteger(22) != 0;
  record.isRefused = getInteger(23) != 0;
  if (version > 2)
    record.key.shape = parseStored<KernelShape>(getText(24), path);
  return record;
}

std::vector<CostRecord> CostDB::getRange(const Environment &environment,
                                         const std::string &first,
                                         const std::string &last) {
  std::vector<CostRecord> records;
  connection->execute(
      std::string("SELECT * FROM costs WHERE environment = ") + kEnvironmentId +
          " AND kernel BETWEEN ?2 AND ?3 ORDER BY kernel, generated, settings",
      {describe(environment), first, last}, [&](const Connection::Row &row) {
        records.push_back(row.getRecord(path, kFormatVersion));
      });
  return records;
}

void CostDB::insert(const std::string &table, int64_t environment,
                    const CostRecord &record, int64_t lastUsed) {
  const KernelKey &key = record.key;
  const Timing &timing = record.timing;
  connection->execute("INSERT OR REPLACE INTO " + table +
                          " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?,"
                          " ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                      {environment,
                       key.id,
                       record.settings,
                       record.summary,
                       timing.medianUs,
                       timing.spread,
                       int64_t{timing.samples},
                       int64_t{timing.noisy},
                       record.fraction,
                       record.computeType,
                       key.flops,
                       key.bytes,
                       timing.timer,
                       timing.busyUs,
                       timing.launchUs,
                       int64_t{timing.throttled},
                       formatJsonLine(json(timing.kernelNames)),
                       key.matmul ? key.matmul->getKey() : "",
                       lastUsed,
                       std::string(getInfo(key.kind).name),
                       formatJsonLine(json(key.fusedOps)),
                       key.operandType,
                       int64_t{key.isGenerated},
                       int64_t{record.isRefused},
                       formatJsonLine(writeShape(key.shape))});
}

void CostDB::store(const Environment &environment, const CostRecord &record) {
  std::string description = describe(environment);
  connection->transact([&] {
    upgrade();
    connection->execute(
        "INSERT OR IGNORE INTO environments (description) VALUES (?)",
        {description});
    int64_t id = 0;
    connection->execute(
        std::string("SELECT ") + kEnvironmentId, {description},
        [&](const Connection::Row &row) { id = row.getInteger(0); });
    insert("main.costs", id, record, getNow());
  });
}

void CostDB::store(const Environment &environment,
                   const std::vector<CostRecord> &records) {
  connection->transact([&] {
    for (const CostRecord &record : records)
      store(environment, record);
  });
}

void CostDB::markUsed(const Environment &environment,
                      const std::vector<std::string> &kernels) {
  if (text || connection->isReadOnly())
    return;
  // Pruning counts days, so most runs need not write at all.
  constexpr int64_t kResolutionSeconds = 3600;
  std::string description = describe(environment);
  int64_t now = getNow();
  connection->transact([&] {
    for (const std::string &kernel : kernels)
      for (const std::string &stored : getStoredIds(kernel))
        connection->execute(
            std::string(
                "UPDATE main.costs SET last_used = ?3 WHERE environment = ") +
                kEnvironmentId + " AND kernel = ?2 AND last_used < ?4",
            {description, stored, now, now - kResolutionSeconds});
  });
}

void CostDB::markMatmulsUsed(const Environment &environment,
                             const std::string &type) {
  std::vector<std::string> kernels;
  for (const CostRecord &record : getRecords(environment))
    if (record.key.matmul && record.key.matmul->type == type)
      kernels.push_back(record.key.id);
  markUsed(environment, kernels);
}

void CostDB::noteStayedNoisy(const Environment &environment,
                             const CostRecord &record) {
  // Made on demand, so that it needs no new version of the format.
  connection->execute(
      "CREATE TABLE IF NOT EXISTS stayed_noisy (environment INTEGER NOT NULL,"
      " kernel TEXT NOT NULL, time_us REAL NOT NULL, at INTEGER NOT NULL,"
      " PRIMARY KEY (environment, kernel)) WITHOUT ROWID");
  connection->execute(
      std::string("INSERT OR REPLACE INTO stayed_noisy VALUES (") +
          kEnvironmentId + ", ?, ?, ?)",
      {describe(environment), record.key.id, record.timing.medianUs, getNow()});
}

bool CostDB::isResting(const Environment &environment,
                       const CostRecord &record) {
  constexpr int64_t kRestSeconds = 3600;
  // A new time could not be stored.
  if (connection->isReadOnly())
    return true;
  bool rests = false;
  if (connection->queryInteger(
          "SELECT count(*) FROM sqlite_master WHERE name = 'stayed_noisy'") > 0)
    connection->execute(
        std::string("SELECT 1 FROM stayed_noisy WHERE environment = ") +
            kEnvironmentId + " AND kernel = ? AND time_us = ? AND at > ?",
        {describe(environment), record.key.id, record.timing.medianUs,
         getNow() - kRestSeconds},
        [&](const Connection::Row &) { rests = true; });
  return rests;
}

std::optional<KnownWorker> CostDB::findWorker(const std::string &identity) {
  std::optional<KnownWorker> worker;
  connection->execute("SELECT description FROM workers WHERE identity = ?",
                      {identity}, [&](const Connection::Row &row) {
                        worker = parseStored<KnownWorker>(row.getText(0), path);
                      });
  return worker;
}

void CostDB::storeWorker(const std::string &identity,
                         const KnownWorker &worker) {
  if (!connection->isReadOnly())
    connection->execute("INSERT OR REPLACE INTO workers VALUES (?, ?)",
                        {identity, json(worker).dump()});
}

int64_t CostDB::merge(CostDB &other) {
  auto quality = [](const CostRecord &record) {
    return std::tuple(record.fraction, !record.timing.noisy,
                      record.timing.samples);
  };
  // Read before taking the write lock, in case both are one file.
  std::map<Environment, std::vector<CostRecord>> incoming;
  for (const Environment &environment : other.getEnvironments())
    incoming[environment] = other.getRecords(environment);
  int64_t taken = 0;
  connection->transact([&] {
    for (const auto &[environment, records] : incoming)
      for (const CostRecord &record : records) {
        auto isAsGood = [&](const CostRecord &own) {
          return own.settings == record.settings &&
                 quality(own) >= quality(record);
        };
        if (!other.replacements.contains(
                {record.key.id, record.key.isGenerated, record.settings}) &&
            std::ranges::any_of(getRecords(environment, record.key), isAsGood))
          continue;
        store(environment, record);
        ++taken;
      }
  });
  return taken;
}

int64_t CostDB::prune(int64_t unusedSince) {
  int64_t removed = 0;
  connection->transact([&] {
    upgrade();
    removed = connection->execute("DELETE FROM costs WHERE last_used <= ?",
                                  {unusedSince});
  });
  if (removed > 0)
    connection->execute("VACUUM");
  return removed;
}

} // namespace mlir::prof
