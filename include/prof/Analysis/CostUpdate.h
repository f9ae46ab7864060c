// How a pass changes a costed module: it lowers the module as it was lowered
// for its costs, reads them, edits the table, and writes it back. Passes in a
// row share one lowering.

#ifndef PROF_ANALYSIS_COSTUPDATE_H
#define PROF_ANALYSIS_COSTUPDATE_H

#include "prof/Analysis/CallSiteContexts.h"
#include "prof/Analysis/CostTable.h"
#include "prof/Analysis/KernelTable.h"
#include "prof/Conversion/Lowering.h"

namespace mlir::prof {

/// An analysis that hands the lowered program from one of prof's passes to the
/// next. They only write costs, so they preserve it.
class LoweringCache {
public:
  explicit LoweringCache(Operation *) {}
  LoweringCache(const LoweringCache &) = delete;
  LoweringCache &operator=(const LoweringCache &) = delete;
  ~LoweringCache();

  /// For a tool that exits after one module: freeing a lowered program op by op
  /// takes a twentieth of the run.
  static void leakPrograms();

  struct Lowered {
    LoweredProgram program;
    LoweringOptions options;
    /// Null unless a pass has needed it. Its costs mean nothing.
    std::unique_ptr<KernelTable> kernels;
    /// The source module's fingerprint, which its costs are no part of.
    std::string hash;
  };

  /// The kept program if it was lowered with these options, else a new one.
  /// `cache` may be null.
  static FailureOr<Lowered> take(LoweringCache *cache, ModuleOp module,
                                 const LoweringOptions &options);
  void keep(Lowered lowered) { kept = std::move(lowered); }

private:
  std::optional<Lowered> kept;
};

/// Changes some of a module's costs, and keeps the rest.
class CostUpdate {
public:
  /// Lowers the module as it was when it got its costs, where `options` do not
  /// say otherwise. Costs that an edit has made stale are found again in the
  /// module's kernel table, or become unknown. Null after an error.
  static std::unique_ptr<CostUpdate> begin(ModuleOp module,
                                           LoweringOptions options,
                                           LoweringCache *cache = nullptr);
  CostUpdate(const CostUpdate &) = delete;
  CostUpdate &operator=(const CostUpdate &) = delete;
  ~CostUpdate();

  /// The program's kernel table, with no costs in it.
  KernelTable &getEmptyKernels();

  /// Sets each leaf's executions, which depend on the costliest branches.
  void recount();

  /// Writes the table and the totals.
  void commit();

  ModuleOp module;
  LoweringOptions options;
  LoweredProgram program;
  CostTable table{program.sites};
  /// Whether the module's attributes no longer say what the table does.
  bool isOutOfDate = false;

private:
  CostUpdate(ModuleOp module, LoweringCache::Lowered lowered)
      : module(module), options(std::move(lowered.options)),
        program(std::move(lowered.program)),
        kernels(std::move(lowered.kernels)), hash(std::move(lowered.hash)) {}

  void checkCosts();
  void refillFromStoredKernels();

  std::unique_ptr<KernelTable> kernels;
  std::string hash;
  std::vector<bool> wasAnalysed;
  LoweringCache *cache = nullptr;
};

/// Whether the options give the tensors the shapes and types that the module's
/// costs are for.
bool hasSameShapes(ModuleOp module, const LoweredProgram &program,
                   const LoweringOptions &options);

/// Writes `prof.measurement`, which says what program the costs are for.
/// `hash` is from `Fingerprinter::getForModule`.
void describeLowering(ModuleOp module, StringRef hash,
                      const LoweredProgram &program,
                      const LoweringOptions &options);

} // namespace mlir::prof

#endif // PROF_ANALYSIS_COSTUPDATE_H
