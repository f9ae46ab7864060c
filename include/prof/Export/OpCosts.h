// A module's costs as tables, by op or by layer.

#ifndef PROF_EXPORT_OPCOSTS_H
#define PROF_EXPORT_OPCOSTS_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::prof {

struct StoredCosts;

enum class TableFormat : uint8_t { Text, Json, Csv };

/// Writes the costs in an annotated module. The text form leads with the step,
/// and shows the `top` costliest kernels, or all if that is 0.
LogicalResult exportOpCosts(ModuleOp module, TableFormat format, unsigned top,
                            raw_ostream &os);

/// The same, summed by layer. A `depth` above 0 keeps only that many of
/// the outer names.
LogicalResult exportLayerCosts(ModuleOp module, TableFormat format,
                               unsigned depth, bool mergesRepeats, unsigned top,
                               raw_ostream &os);

/// Warns if the module was never measured. Null after an error.
std::unique_ptr<StoredCosts> readCostsOrWarn(ModuleOp module);

} // namespace mlir::prof

#endif // PROF_EXPORT_OPCOSTS_H
