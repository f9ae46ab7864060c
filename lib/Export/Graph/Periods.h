// Finds repeated layers in a model that has no names.

#ifndef PROF_LIB_EXPORT_GRAPH_PERIODS_H
#define PROF_LIB_EXPORT_GRAPH_PERIODS_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/ArrayRef.h"

#include <vector>

namespace mlir::prof {

/// From `first`, the same `length` items come `count` times in a row.
struct Period {
  size_t getEnd() const { return first + length * count; }

  size_t first, length, count;
};

/// Periods that do not overlap, in order. Those that fold most away are chosen
/// first: "xABABABy" has one, from 1, of length 2 and count 3.
std::vector<Period> findPeriods(ArrayRef<size_t> items);

} // namespace mlir::prof

#endif // PROF_LIB_EXPORT_GRAPH_PERIODS_H
