// Which devices a collective joins. Each dialect says so in its own way, and
// all become rows of device numbers.

#ifndef PROF_CONVERSION_DEVICEGROUPS_H
#define PROF_CONVERSION_DEVICEGROUPS_H

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/SymbolTable.h"

namespace mlir::prof {

/// How many devices a StableHLO module is for.
struct DeviceCounts {
  static DeviceCounts read(ModuleOp module);

  int64_t getTotal() const { return replicas * partitions; }

  int64_t replicas = 1, partitions = 1;
  /// Whether the module's attributes give either.
  bool isStated = false;
};

/// Which devices take part in the collectives of one module, however a dialect
/// spells that.
class DeviceGroups {
public:
  static bool isWellFormed(Operation *op);

  /// Whether the op is for more devices than `Mesh::kMaxDevices`.
  bool exceedsLimit(Operation *op);

  /// A row of device numbers for each group. Null if they cannot be told.
  DenseIntElementsAttr find(Operation *op);

private:
  /// Thousands of devices make this slow, and a module has few sets of groups.
  DenseMap<llvm::hash_code, DenseIntElementsAttr> known;
  SymbolTableCollection symbols;
};

} // namespace mlir::prof

#endif // PROF_CONVERSION_DEVICEGROUPS_H
