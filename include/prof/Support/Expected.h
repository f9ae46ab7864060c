#ifndef PROF_SUPPORT_EXPECTED_H
#define PROF_SUPPORT_EXPECTED_H

#include "prof/Support/Error.h"

#include "llvm/Support/Error.h"

namespace mlir::prof {

/// The value, for code that reports failures by throwing `Error`.
template <typename T>
T require(llvm::Expected<T> value) {
  if (!value)
    throw Error(toString(value.takeError()));
  return std::move(*value);
}

} // namespace mlir::prof

#endif // PROF_SUPPORT_EXPECTED_H
