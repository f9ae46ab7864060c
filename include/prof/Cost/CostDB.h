#ifndef PROF_COST_COSTDB_H
#define PROF_COST_COSTDB_H

#include "prof/Worker/Protocol.h"

#include <cstdint>
#include <iosfwd>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace mlir::prof {

/// A device with the software that ran on it. Times from different
/// environments never stand in for each other.
struct Environment {
  std::string device;
  std::string kind;
  std::string model;
  int threads = 0;
  std::map<std::string, std::string> libraries;

  static Environment of(const worker::DeviceInfo &device) {
    return {device.name, device.kind, device.model, device.threads,
            device.libraries};
  }

  /// Whether its times come from a table or a trace, and not from a worker.
  bool isImported() const { return libraries.contains("source"); }

  auto operator<=>(const Environment &) const = default;
};

/// One kernel's time under one setting.
struct CostRecord {
  std::string kernel;
  /// How it was timed, such as "isolated cache=hcw" or "in-graph".
  std::string settings;
  /// The kernel in a few words, for people.
  std::string summary;
  double timeUs = 0;
  double spread = 0;
  int samples = 0;
  bool noisy = false;
  /// The share of the kernel that ran; below 1, the time is scaled up.
  double fraction = 1;
  /// The type that stood in for one that the device lacks, if any.
  std::string computeType;
  int64_t flops = 0;
  int64_t bytes = 0;
  /// As in `worker::Timing`.
  std::string timer = "host";
  double busyUs = 0, launchUs = 0;
  bool throttled = false;
  std::vector<std::string> kernelNames;
  /// For a matmul, its `MatmulShape`'s key.
  std::string matmul;
  /// Whether it was timed to replace a stored one, whatever that one's quality.
  /// Only job files and their results hold this.
  bool replacesStored = false;

  /// Drops the digits that are noise, which would clutter exports.
  void setTiming(const worker::Timing &timing);
  worker::Timing getTiming() const;
  /// All but the timing, for a job file, whose results a database can read.
  nlohmann::json getLabel() const;
};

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
  static constexpr int kFormatVersion = 1;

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

  std::vector<Environment> getEnvironments();

  /// Sorted by kernel and settings.
  std::vector<CostRecord> getRecords(const Environment &environment);
  std::vector<CostRecord> getRecords(const Environment &environment,
                                     const std::string &kernel);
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

  std::string path;
  bool text = false;
  /// The kernels and settings of loaded results that have `replacesStored`.
  std::set<std::pair<std::string, std::string>> replacements;
  std::unique_ptr<Connection> connection;
};

} // namespace mlir::prof

#endif // PROF_COST_COSTDB_H
