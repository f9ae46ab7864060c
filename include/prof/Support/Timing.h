// A summary of one launch's samples. A worker takes it, and the database stores
// it.

#ifndef PROF_SUPPORT_TIMING_H
#define PROF_SUPPORT_TIMING_H

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

namespace mlir::prof {

struct Timing {
  double medianUs = 0;
  /// Interquartile range over the median.
  double spread = 0;
  /// Zero for a launch that never ran.
  int samples = 0;
  bool noisy = false;
  /// "host", "cupti" or "events"; "graph" is the host's clock around a CUDA
  /// graph.
  std::string timer = "host";
  /// On a GPU, the sum of the kernels' own times, without gaps.
  double busyUs = 0;
  /// What the host spends on queueing it. For PyTorch's call on a CPU, what
  /// page faults add if all the memory that it allocates is new.
  double launchUs = 0;
  /// Whether power or heat held the clocks down.
  bool throttled = false;
  std::vector<std::string> kernelNames;
};

// NOLINTBEGIN(readability-identifier-naming): nlohmann/json's names.
void to_json(nlohmann::json &json, const Timing &value);
void from_json(const nlohmann::json &json, Timing &value);
// NOLINTEND(readability-identifier-naming)

} // namespace mlir::prof

#endif // PROF_SUPPORT_TIMING_H
