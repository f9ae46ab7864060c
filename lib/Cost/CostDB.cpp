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
    "CREATE TABLE costs (environment INTEGER NOT NULL REFERENCES environments,"
    " kernel TEXT NOT NULL, settings TEXT NOT NULL, summary TEXT NOT NULL,"
    " time_us REAL NOT NULL, spread REAL NOT NULL, samples INTEGER NOT NULL,"
    " noisy INTEGER NOT NULL, fraction REAL NOT NULL,"
    " compute_type TEXT NOT NULL, flops INTEGER NOT NULL,"
    " bytes INTEGER NOT NULL, timer TEXT NOT NULL, busy_us REAL NOT NULL,"
    " launch_us REAL NOT NULL, throttled INTEGER NOT NULL,"
    " kernel_names TEXT NOT NULL, matmul TEXT NOT NULL, last_used INTEGER NOT "
    "NULL,"
    " PRIMARY KEY (environment, kernel, settings)) WITHOUT ROWID",
    "CREATE TABLE workers (identity TEXT PRIMARY KEY,"
    " description TEXT NOT NULL)"};

static constexpr const char *kEnvironmentId =
    "(SELECT id FROM environments WHERE description = ?1)";

static std::string describe(const Environment &environment) {
  return json(environment).dump();
}

static int64_t getNow() { return std::time(nullptr); }

template <typename T>
static T parseStored(const std::string &text, const std::string &path) {
  try {
    return parseJson(text).get<T>();
  } catch (const std::exception &) {
    throw Error("the cost database '" + path +
                "' is damaged; move it aside to start a new one");
  }
}

void checkFormatVersion(int64_t version, const std::string &path) {
  if (version != CostDB::kFormatVersion)
    throw Error("the cost database '" + path + "' has format version " +
                std::to_string(version) + ", and this release reads version " +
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
      connection->execute("PRAGMA application_id = " +
                          std::to_string(kApplicationId));
      connection->execute("PRAGMA user_version = " +
                          std::to_string(kFormatVersion));
    });
  if (connection->queryInteger("PRAGMA application_id") != kApplicationId)
    throw Error("'" + path + "' is another program's SQLite database");
  checkFormatVersion(connection->queryInteger("PRAGMA user_version"), path);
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
                                           const std::string &kernel) {
  return getRange(environment, kernel, kernel);
}

std::vector<CostRecord>
CostDB::getRecordsWithPrefix(const Environment &environment,
                             const std::string &prefix) {
  // No UTF-8 text has this byte.
  return getRange(environment, prefix, prefix + "\xff");
}

std::vector<CostRecord> CostDB::getRange(const Environment &environment,
                                         const std::string &first,
                                         const std::string &last) {
  std::vector<CostRecord> records;
  connection->execute(
      std::string(
          "SELECT kernel, settings, summary, time_us, spread, samples,"
          " noisy, fraction, compute_type, flops, bytes, timer,"
          " busy_us, launch_us, throttled, kernel_names, matmul FROM costs"
          " WHERE environment = ") +
          kEnvironmentId +
          " AND kernel BETWEEN ?2 AND ?3 ORDER BY kernel, settings",
      {describe(environment), first, last}, [&](const Connection::Row &row) {
        records.push_back(
            {row.getText(0), row.getText(1), row.getText(2), row.getReal(3),
             row.getReal(4), static_cast<int>(row.getInteger(5)),
             row.getInteger(6) != 0, row.getReal(7), row.getText(8),
             row.getInteger(9), row.getInteger(10), row.getText(11),
             row.getReal(12), row.getReal(13), row.getInteger(14) != 0,
             parseStored<std::vector<std::string>>(row.getText(15), path),
             row.getText(16)});
      });
  return records;
}

void CostDB::store(const Environment &environment, const CostRecord &record) {
  connection->transact([&] {
    connection->execute(
        "INSERT OR IGNORE INTO environments (description) VALUES (?)",
        {describe(environment)});
    connection->execute(
        std::string("INSERT OR REPLACE INTO costs VALUES (") + kEnvironmentId +
            ", ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        {describe(environment), record.kernel, record.settings, record.summary,
         record.timeUs, record.spread, int64_t{record.samples},
         int64_t{record.noisy}, record.fraction, record.computeType,
         record.flops, record.bytes, record.timer, record.busyUs,
         record.launchUs, int64_t{record.throttled},
         json(record.kernelNames).dump(), record.matmul, getNow()});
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
      connection->execute(
          std::string("UPDATE costs SET last_used = ?3 WHERE environment = ") +
              kEnvironmentId + " AND kernel = ?2 AND last_used < ?4",
          {description, kernel, now, now - kResolutionSeconds});
  });
}

void CostDB::markMatmulsUsed(const Environment &environment,
                             const std::string &type) {
  std::vector<std::string> kernels;
  for (const CostRecord &record : getRecords(environment))
    if (record.matmul.starts_with(MatmulShape::kPrefix + type + ":"))
      kernels.push_back(record.kernel);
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
      {describe(environment), record.kernel, record.timeUs, getNow()});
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
        {describe(environment), record.kernel, record.timeUs,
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
    return std::tuple(record.fraction, !record.noisy, record.samples);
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
        if (!other.replacements.contains({record.kernel, record.settings}) &&
            std::ranges::any_of(getRecords(environment, record.kernel),
                                isAsGood))
          continue;
        store(environment, record);
        ++taken;
      }
  });
  return taken;
}

int64_t CostDB::prune(int64_t unusedSince) {
  int64_t removed = connection->execute(
      "DELETE FROM costs WHERE last_used <= ?", {unusedSince});
  if (removed > 0)
    connection->execute("VACUUM");
  return removed;
}

} // namespace mlir::prof
