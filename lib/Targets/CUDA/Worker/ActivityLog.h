#ifndef PROF_LIB_TARGETS_CUDA_WORKER_ACTIVITYLOG_H
#define PROF_LIB_TARGETS_CUDA_WORKER_ACTIVITYLOG_H

#include "DeviceTimer.h"

#include <unordered_map>

namespace mlir::prof::worker {

/// Gathers CUPTI's activity records, which arrive in any order.
class ActivityLog {
public:
  void addBuffer(uint8_t *buffer, size_t validBytes);

  /// The spans of the external ids from `first`. None if a record is damaged,
  /// or an id has none.
  std::optional<std::vector<Span>> getSpans(uint64_t first, size_t count) const;

private:
  struct Activity {
    uint32_t correlation;
    uint64_t start, end;
    std::string name;
  };

  std::vector<Activity> activities;
  std::unordered_map<uint32_t, uint64_t> externalIds;
  bool isDamaged = false;
};

} // namespace mlir::prof::worker

#endif // PROF_LIB_TARGETS_CUDA_WORKER_ACTIVITYLOG_H
