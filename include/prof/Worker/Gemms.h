// What workers share to run fused and grouped matmuls on a library of plain
// ones.

#ifndef PROF_WORKER_GEMMS_H
#define PROF_WORKER_GEMMS_H

#include "prof/Worker/Protocol.h"

#include <array>
#include <span>

namespace mlir::prof::worker {

/// Of a type that a call names.
int64_t getTypeBytes(const std::string &type);

/// The library calls that a grouped matmul amounts to.
struct GroupedPlan {
  struct Piece {
    GemmCall call;
    /// In bytes, into A, B and C.
    std::array<int64_t, 3> offsets;
  };

  /// Groups of one size in a row become one batch. Sizes are cut to the rows
  /// that there are.
  GroupedPlan(const GroupedGemmCall &call, std::span<const int64_t> sizes);

  std::vector<Piece> pieces;
  /// The offsets and lengths, in bytes, of what no piece writes of C.
  std::vector<std::pair<int64_t, int64_t>> zeroed;
};

} // namespace mlir::prof::worker

#endif // PROF_WORKER_GEMMS_H
