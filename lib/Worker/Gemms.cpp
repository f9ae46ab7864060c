#include "prof/Worker/Gemms.h"

namespace mlir::prof::worker {

int64_t getTypeBytes(const std::string &type) {
  if (type == "i8" || type.starts_with("f8"))
    return 1;
  return type.ends_with("16") ? 2 : type.ends_with("64") ? 8 : 4;
}

GroupedPlan::GroupedPlan(const GroupedGemmCall &grouped,
                         std::span<const int64_t> sizes) {
  const GemmCall &all = grouped.gemm;
  int64_t GemmCall::*rows = grouped.sumsRows ? &GemmCall::k : &GemmCall::m;
  const GemmCall::BatchDim &matrices = all.batch.front();
  int64_t ofResult = getTypeBytes(all.typeC), row = 0, previous = 0;
  for (int64_t group = 0; group < std::ssize(sizes); ++group) {
    int64_t size = std::clamp<int64_t>(sizes[group], 0, all.*rows - row);
    if (size == 0 && grouped.sumsRows) {
      zeroed.emplace_back(group * matrices.strideC * ofResult,
                          matrices.strideC * ofResult);
    } else if (size > 0 && size == previous) {
      ++pieces.back().call.batch.front().size;
    } else if (size > 0) {
      Piece &piece = pieces.emplace_back(Piece{all});
      piece.call.*rows = size;
      piece.call.batch = {
          {1, size * all.lda,
           grouped.sumsRows ? size * all.ldb : matrices.strideB,
           grouped.sumsRows ? matrices.strideC : size * all.ldc}};
      piece.offsets = {
          row * all.lda * getTypeBytes(all.typeA),
          (grouped.sumsRows ? row * all.ldb : group * matrices.strideB) *
              getTypeBytes(all.typeB),
          (grouped.sumsRows ? group * matrices.strideC : row * all.ldc) *
              ofResult};
    }
    row += size;
    previous = size;
  }
  if (!grouped.sumsRows && row < all.m)
    zeroed.emplace_back(row * all.ldc * ofResult,
                        (all.m - row) * all.ldc * ofResult);
}

} // namespace mlir::prof::worker
