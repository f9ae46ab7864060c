// The providers that answer from the module itself.
//
// Some times belong to the user's ops and not to prof's kernels: those that
// were given, those of collectives, and those from a trace or from XLA, whose
// kernels are not prof's. So do any in a module that has no kernel table, or
// that were changed by hand.

#ifndef PROF_PROVIDERS_MODULEPROVIDERS_H
#define PROF_PROVIDERS_MODULEPROVIDERS_H

#include "prof/Analysis/CostTable.h"
#include "prof/Analysis/StoredKernels.h"
#include "prof/Providers/CostProvider.h"

namespace mlir::prof {

/// Answers with the times that ops carry. An op's time replaces those of the
/// launches that it roots, but leaves their kernels open: other ops may share
/// them, and the time that a trace replaced is shown beside it.
class OpTimeProvider : public CostProvider {
public:
  /// Of `sites`, it takes the given ones if its precedence is `Given`, and
  /// otherwise the rest. An op with no time gives its launches none.
  OpTimeProvider(Precedence precedence, const LoweredProgram &program,
                 const CostTable &ops, ArrayRef<CallSiteId> sites);

  void provide(KernelTable &table, ArrayRef<KernelTable::Entry *> open,
               Diagnostics &diagnostics) override;

private:
  void addToHosts(KernelTable &table, ArrayRef<CallSiteId> guests) const;

  const LoweredProgram &program;
  const CostTable &ops;
  std::vector<CallSiteId> sites;
};

/// Answers from the module's kernel table.
class StoredKernelProvider : public CostProvider {
public:
  explicit StoredKernelProvider(ModuleOp module)
      : CostProvider(Precedence::Stored), stored(module) {}

  void provide(KernelTable &table, ArrayRef<KernelTable::Entry *> open,
               Diagnostics &diagnostics) override;

  /// Whether it has times that were taken in place, in another program.
  bool isForAnotherRun(const CostTable &ops) const {
    return ops.program != CostTable::Program::Same && stored.hasInGraphTimes();
  }

  /// The ops whose times in `ops`, or whose lack of one, it does not explain.
  std::vector<CallSiteId> findOpTimes(const KernelTable &table,
                                      const CostTable &ops) const;

private:
  StoredKernels stored;
};

/// Asks the ops that implement `CostOpInterface`. One that gives its work and
/// no time is left to a model.
class OpInterfaceProvider : public CostProvider {
public:
  OpInterfaceProvider(const LoweredProgram &program, std::string device)
      : CostProvider(Precedence::Given), program(program),
        device(std::move(device)) {}

  void provide(KernelTable &table, ArrayRef<KernelTable::Entry *> open,
               Diagnostics &diagnostics) override;

private:
  const LoweredProgram &program;
  std::string device;
};

} // namespace mlir::prof

#endif // PROF_PROVIDERS_MODULEPROVIDERS_H
