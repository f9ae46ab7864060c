// The kernel table as a module stores it, in `prof.kernels`. It is keyed by
// what a kernel computes and by where its buffers are, not by its place in the
// program, so after an edit it still answers for the kernels that have not
// changed.

#ifndef PROF_ANALYSIS_STOREDKERNELS_H
#define PROF_ANALYSIS_STOREDKERNELS_H

#include "prof/Analysis/KernelTable.h"

namespace mlir::prof {

class StoredKernels {
public:
  /// Empty for a module that has no table. A malformed entry is left out.
  explicit StoredKernels(ModuleOp module);

  static void write(ModuleOp module, const KernelTable &table);

  bool isEmpty() const { return kernels.empty(); }
  bool hasInGraphTimes() const;

  /// Gives the entry its stored cost, if it has one.
  void answer(KernelTable &table, KernelTable::Entry &entry) const;
  /// What each of the entry's launches would then take; empty if nothing.
  std::vector<double> getTimesUs(const KernelTable::Entry &entry) const;

private:
  struct Kernel {
    KernelCost cost;
    std::string cache;
    /// One per launch, if they were timed in place.
    std::vector<double> inGraphUs;
  };
  const Kernel *find(const KernelTable::Entry &entry) const;

  llvm::StringMap<Kernel> kernels;
};

/// A letter for each buffer, such as "hcw".
std::string formatCacheStates(ArrayRef<worker::CacheState> states);

} // namespace mlir::prof

#endif // PROF_ANALYSIS_STOREDKERNELS_H
