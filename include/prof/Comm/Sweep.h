// A sweep is one collective timed over a range of sizes. This reads sweeps from
// prof's own files and from the logs of nccl-tests.

#ifndef PROF_COMM_SWEEP_H
#define PROF_COMM_SWEEP_H

#include "prof/Comm/Collective.h"

#include <functional>
#include <vector>

namespace mlir::prof::comm {

struct Point {
  int64_t bytes = 0;
  double timeUs = 0;

  auto operator<=>(const Point &) const = default;
};

/// The times of one collective in one group. A size may repeat.
struct Sweep {
  Collective collective = Collective::AllReduce;
  GroupShape shape;
  int64_t ranks = 0;
  /// Empty if they are not known.
  std::vector<std::string> hostNames;
  /// "gpu" or "cpu", and the model.
  std::string kind = "gpu", device;
  /// "pipelined" for nccl-tests' averages, or "single" for one call at a time.
  std::string method = "pipelined";
  /// "file:line".
  std::string origin;
  std::vector<Point> points;
  /// Whether other groups ran at the same time, as on a mesh.
  bool isConcurrent = false;
  /// The data type and the reduction, as nccl-tests names them; the latter is
  /// empty for a sum, and where there is none.
  std::string type = "float", reduction;
};

using Warn = std::function<void(const std::string &)>;

/// For what a log does not say.
struct LogOptions {
  std::optional<Collective> collective;
  std::optional<GroupShape> shape;
};

/// Reads `prof-comm sweep`'s file, or the text or JSON of nccl-tests or
/// rccl-tests. `argument` is its path, which may start with a collective and
/// `=`. Rows that cannot be used get a warning. Throws `Error` if there are no
/// others.
std::vector<Sweep> readSweeps(const std::string &argument, LogOptions options,
                              const Warn &warn);

inline constexpr int kSweepFileVersion = 1;

} // namespace mlir::prof::comm

#endif // PROF_COMM_SWEEP_H
