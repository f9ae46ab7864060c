#ifndef PROF_LIB_COSTMODEL_STATE_H
#define PROF_LIB_COSTMODEL_STATE_H

#include "prof/Analysis/CostModel.h"
#include "prof/Analysis/CostUpdate.h"
#include "prof/Analysis/ErrorCatcher.h"
#include "prof/Providers/CommCosts.h"
#include "prof/Providers/StoredDevice.h"

#include "llvm/ADT/StringSet.h"

#include <atomic>
#include <mutex>
#include <shared_mutex>
#include <unordered_map>

namespace mlir::prof {

/// Changes with all that an op's cost depends on, within one context.
size_t getSignature(Operation *op);

/// A module of one function that holds a copy of each candidate, at its local
/// shapes, with arguments of its own.
class CandidateModule {
public:
  explicit CandidateModule(ModuleOp source);

  /// Returns the copy, or why the candidate is impossible.
  llvm::Expected<Operation *> add(const Candidate &candidate);
  llvm::Expected<LoweredProgram> lower();

private:
  Value copyOrMakeArgument(Value value, Type type);

  ModuleOp source;
  OwningOpRef<ModuleOp> module;
  Block *body;
  SmallVector<Value> results;
};

/// Why the shardings break the op's rule, though their shapes fit it; empty if
/// they do not.
std::string findMismatch(const Candidate &candidate);

struct CostModel::State {
  State(ModuleOp module, CostModelOptions options);

  std::string getClusterProblem() const {
    return clusterProblem.empty()
               ? "there is no cluster; give one, or run --fit-comm-cost"
               : clusterProblem;
  }

  /// These four need `building` held.
  Cost toAnswer(const OpCost &cost);
  CostTable costOps(const LoweredProgram &lowered, KernelTable &table,
                    const CostTable &earlier, ArrayRef<CallSiteId> opTimes,
                    CostProvider *stored);
  Cost costAlone(const Candidate &candidate);
  void costProgram();

  ModuleOp module;
  CostModelOptions options;
  /// Each is null with a problem.
  std::unique_ptr<StoredDevice> device;
  std::unique_ptr<ClusterProvider> collectives;
  std::string deviceProblem, clusterProblem;

  /// Held for all that lowers ops or fills the fields below.
  std::mutex building;
  llvm::StringSet<> texts;
  Diagnostics diagnostics;

  std::atomic<bool> hasProgram = false;
  std::unique_ptr<CostUpdate> program;
  /// The program's own table, with its costs.
  const KernelTable *kernels = nullptr;
  std::string programProblem;
  /// Whether the module's own attributes are for another device.
  bool ignoresAttributes = false;
  /// With each op's signature.
  DenseMap<Operation *, std::pair<size_t, Cost>> inProgram;

  struct KnownRoute {
    comm::Route route;
    /// For each basis.
    std::array<std::string, comm::Estimate::kNumBases> explanations;
    std::string problem;
  };
  /// Guards these two, whose entries stay where they are.
  std::shared_mutex caches;
  std::unordered_map<size_t, Cost> alone;
  std::unordered_map<uint64_t, KnownRoute> routes;
};

} // namespace mlir::prof

#endif // PROF_LIB_COSTMODEL_STATE_H
