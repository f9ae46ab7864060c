// Compares one model across devices, types and libraries.

#ifndef PROF_EXPORT_BACKENDS_H
#define PROF_EXPORT_BACKENDS_H

#include "prof/Export/OpCosts.h"
#include "prof/Providers/Measure.h"

namespace mlir::prof {

/// Measures a copy of the module for each device and element type, with vendor
/// libraries and without, and tabulates the phases. What cannot start is listed
/// with the reason. Reports an error if nothing could.
FailureOr<std::string> compareBackends(ModuleOp module,
                                       ArrayRef<std::string> devices,
                                       ArrayRef<FloatType> types,
                                       MeasureOptions options,
                                       TableFormat format);

} // namespace mlir::prof

#endif // PROF_EXPORT_BACKENDS_H
