#ifndef PROF_LIB_CONVERSION_ATEN_ATENTOPROF_H
#define PROF_LIB_CONVERSION_ATEN_ATENTOPROF_H

#include "prof/Conversion/Lowering.h"

namespace mlir::prof {

/// Whether the function's ops are those that `mlir_prof` records of PyTorch.
bool isRecordedFunction(FunctionOpInterface function);

/// Makes the program's function an eager program. Reports an error for an op
/// that is malformed.
LogicalResult convertRecording(LoweredProgram &program,
                               const LoweringOptions &options);

/// Which way a recorded op copies between the host and the device, if it does.
HostTransfer getRecordedTransfer(Operation *op);

} // namespace mlir::prof

#endif // PROF_LIB_CONVERSION_ATEN_ATENTOPROF_H
