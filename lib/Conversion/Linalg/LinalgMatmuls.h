#ifndef PROF_LIB_CONVERSION_LINALG_LINALGMATMULS_H
#define PROF_LIB_CONVERSION_LINALG_LINALGMATMULS_H

#include "prof/Conversion/Converter.h"

#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"

namespace mlir::prof {

/// If the op, named or generic, is a contraction or a convolution: its result,
/// as a library call. Otherwise null. `loops` are its loops' sizes.
Value convertLinalgMatmul(Converter &c, linalg::LinalgOp op,
                          ArrayRef<int64_t> loops);

} // namespace mlir::prof

#endif // PROF_LIB_CONVERSION_LINALG_LINALGMATMULS_H
