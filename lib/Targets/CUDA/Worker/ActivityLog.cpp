#include "ActivityLog.h"

#include <algorithm>
#include <cupti.h>

namespace mlir::prof::worker {

void ActivityLog::addBuffer(uint8_t *buffer, size_t validBytes) {
  // These versions of the records have the offsets of all later ones.
  auto add = [&](const auto *record, const char *name) {
    activities.push_back({record->correlationId, record->start, record->end,
                          name ? name : "unnamed"});
  };
  CUpti_Activity *record = nullptr;
  CUptiResult status = CUPTI_ERROR_MAX_LIMIT_REACHED;
  while (validBytes > 0 &&
         (status = cuptiActivityGetNextRecord(buffer, validBytes, &record)) ==
             CUPTI_SUCCESS) {
    if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
      const auto *kernel = reinterpret_cast<CUpti_ActivityKernel9 *>(record);
      add(kernel, kernel->name);
    } else if (record->kind == CUPTI_ACTIVITY_KIND_MEMCPY) {
      add(reinterpret_cast<CUpti_ActivityMemcpy5 *>(record), "memcpy");
    } else if (record->kind == CUPTI_ACTIVITY_KIND_MEMSET) {
      add(reinterpret_cast<CUpti_ActivityMemset4 *>(record), "memset");
    } else if (record->kind == CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION) {
      const auto *link =
          reinterpret_cast<CUpti_ActivityExternalCorrelation *>(record);
      if (link->externalKind == CUPTI_EXTERNAL_CORRELATION_KIND_CUSTOM0)
        externalIds[uint32_t{link->correlationId}] = link->externalId;
    }
  }
  isDamaged |= status != CUPTI_ERROR_MAX_LIMIT_REACHED;
}

std::optional<std::vector<Span>> ActivityLog::getSpans(uint64_t first,
                                                       size_t count) const {
  std::vector<std::vector<const Activity *>> groups(count);
  for (const Activity &activity : activities)
    if (auto id = externalIds.find(activity.correlation);
        id != externalIds.end() && id->second - first < count)
      groups[id->second - first].push_back(&activity);

  std::vector<Span> spans;
  for (std::vector<const Activity *> &group : groups) {
    std::ranges::sort(group, {}, &Activity::start);
    Span &span = spans.emplace_back();
    for (const Activity *activity : group) {
      // CUPTI leaves the times at zero when it has no device memory for them.
      if (activity->start == 0 || activity->end < activity->start)
        return std::nullopt;
      span.spanUs =
          std::max(span.spanUs,
                   static_cast<double>(activity->end - group[0]->start) / 1e3);
      span.busyUs += static_cast<double>(activity->end - activity->start) / 1e3;
      span.names.push_back(activity->name);
    }
    if (group.empty())
      return std::nullopt;
  }
  return isDamaged ? std::nullopt : std::optional(spans);
}

} // namespace mlir::prof::worker
