// Timing a kernel takes far longer than looking it up, and models share
// kernels, so every time is stored. The database is a SQLite file, or its
// export as text.

#ifndef PROF_COST_COSTDB_H
#define PROF_COST_COSTDB_H

#include "prof/Cost/CostRecord.h"
#include "prof/Support/Diagnostics.h"

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace mlir::prof {

/// What a worker command turned out to be when it last ran.
struct KnownWorker {
  Environment environment;
  /// Its libraries' files, each with its size and modification time.
  std::map<std::string, std::string> fileStamps;
};

/// Measured kernel times. Any number of processes may share one file. Methods
/// throw `Error`. See docs/database.md.
class CostDB {
public:
  static constexpr int kFormatVersion = 3;
  /// That of the job results which it reads.
  static constexpr int kResultsVersion = 1;

  enum class Access : uint8_t { Create, Existing };

  /// Opens a SQLite database, or loads exported text or a job file's results
  /// into memory.
  CostDB(const std::string &path, Access access);
  ~CostDB();

  /// `$PROF_DB`, or `costs.db` in the cache folder. The first is empty if there
  /// is neither.
  static std::string findDefaultPath();
  static std::string getDefaultPath();

  /// Whether this was loaded from text, so that changes will not last.
  bool isText() const { return text; }

  /// What was left out as text was loaded.
  const Diagnostics &getDiagnostics() const { return diagnostics; }

  std::vector<Environment> getEnvironments();

  /// Sorted by kernel and settings.
  std::vector<CostRecord> getRecords(const Environment &environment);
  std::vector<CostRecord> getRecords(const Environment &environment,
                                     const KernelKey &key);
  std::vector<CostRecord> getRecordsWithPrefix(const Environment &environment,
                                               const std::string &prefix);

  /// Replaces any record of that kernel and settings, and commits.
  void store(const Environment &environment, const CostRecord &record);

  void store(const Environment &environment,
             const std::vector<CostRecord> &records);

  /// Saves these kernels from pruning. Does nothing on a read-only file.
  void markUsed(const Environment &environment,
                const std::vector<std::string> &kernels);

  void markMatmulsUsed(const Environment &environment, const std::string &type);

  /// A kernel that is noisy by nature would start a worker in every run, so a
  /// record that stayed noisy when it was timed again rests for an hour.
  void noteStayedNoisy(const Environment &environment,
                       const CostRecord &record);
  bool isResting(const Environment &environment, const CostRecord &record);

  std::optional<KnownWorker> findWorker(const std::string &identity);
  void storeWorker(const std::string &identity, const KnownWorker &worker);

  /// Adds the records of `other`. Where both have one, the better stays: whole
  /// before sliced, quiet before noisy, then more samples. The results of a
  /// refresh always replace. Returns how many were taken.
  int64_t merge(CostDB &other);

  /// Removes records not used since that Unix time, and returns how many.
  int64_t prune(int64_t unusedSince);

  /// Writes text that depends only on the records.
  void exportText(std::ostream &out);

private:
  class Connection;
  void createOrCheckSchema();
  std::vector<CostRecord> getRange(const Environment &environment,
                                   const std::string &first,
                                   const std::string &last);
  void importText(std::istream &in);
  void createCostTable(const std::string &table);
  void insert(const std::string &table, int64_t environment,
              const CostRecord &record, int64_t lastUsed);

  // Migrations.cpp
  void openOlderVersion();
  bool isOlderVersion();
  std::vector<std::string> getStoredIds(const std::string &id);
  void upgrade();
  void migrateCosts(const std::string &table);

  std::string path;
  bool text = false;
  /// The kernels and settings of loaded results that have `replacesStored`.
  std::set<std::tuple<std::string, bool, std::string>> replacements;
  Diagnostics diagnostics;
  std::unique_ptr<Connection> connection;
};

} // namespace mlir::prof

#endif // PROF_COST_COSTDB_H
