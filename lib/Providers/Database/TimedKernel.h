// Between a kernel table's entry and the database's records: how the kernel is
// to be timed, which stored record will do for that, and what cost a record
// makes.

#ifndef PROF_LIB_PROVIDERS_DATABASE_TIMEDKERNEL_H
#define PROF_LIB_PROVIDERS_DATABASE_TIMEDKERNEL_H

#include "prof/Analysis/KernelTable.h"
#include "prof/Cost/CostRecord.h"
#include "prof/Providers/Measure.h"
#include "prof/Support/Diagnostics.h"

namespace mlir::prof {

inline constexpr const char *kInGraphSettings = "in-graph";

struct TimedKernel {
  TimedKernel(KernelTable::Entry &entry, const MeasureOptions &options,
              bool isOnGpu);

  /// What an isolated record for it is stored under, when `sliced` or not.
  std::string getSettings(bool sliced) const;
  /// With no timing yet.
  CostRecord makeRecord(std::string settings, std::string computeType) const;

  /// The best of its stored records that will do. When nothing may run, any
  /// will.
  std::optional<CostRecord> chooseRecord(ArrayRef<CostRecord> stored,
                                         const Environment &environment) const;

  /// Gives the entry the record's time.
  void answer(const CostRecord &record, Diagnostics &diagnostics) const;
  void fail(std::string reason) const {
    entry.cost = {.reason = std::move(reason)};
  }

  KernelTable::Entry &entry;
  const MeasureOptions &options;
  /// The entry's, unless the options choose others.
  std::vector<worker::CacheState> cache;
  /// What else its time depends on, such as " keys=random". It is part of the
  /// settings, so that a time taken another way is not reused.
  std::string method;
};

/// The kernels among `entries`.
std::vector<TimedKernel> getTimedKernels(ArrayRef<KernelTable::Entry *> entries,
                                         const MeasureOptions &options,
                                         bool isOnGpu);

/// A nest that runs on one thread here is only a stand-in for the user's.
void markIfSerialized(Operation *kernel, KernelCost &cost);

} // namespace mlir::prof

#endif // PROF_LIB_PROVIDERS_DATABASE_TIMEDKERNEL_H
