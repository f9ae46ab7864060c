#include "Rules.h"
#include "prof/Dialect/IR/Work.h"
#include "prof/Support/Error.h"

#include <numeric>

namespace mlir::prof::aten {

/// The step between a matrix's rows, or between its columns if it is
/// transposed. None if BLAS cannot take it as it lies.
static std::optional<int64_t> findLeadingDimension(const Tensor &matrix) {
  if (matrix.getRank() < 2)
    return 0;
  int64_t last = matrix.getRank() - 1;
  for (auto [inner, outer] : {std::pair(last, last - 1), {last - 1, last}})
    if ((matrix.strides[inner] == 1 || matrix.shape[inner] == 1) &&
        (matrix.strides[outer] >= matrix.shape[inner] ||
         matrix.shape[outer] == 1))
      return matrix.shape[outer] == 1 ? 0 : matrix.strides[outer];
  return std::nullopt;
}

/// Otherwise PyTorch multiplies a copy.
static void makeUsable(Planner &p, const char *argument) {
  const Tensor &matrix = p.call.get(argument);
  if (findLeadingDimension(matrix))
    return;
  Call copy{.name = "aten.clone",
            .arguments = {{"memory_format", "torch.contiguous_format"}},
            .results = {matrix.makeDense()}};
  copy.arguments["self"] = copy.addOperand(matrix);
  copy.results[0].isRead = false;
  copy.results[0].isWritten = true;
  addMap(p, std::move(copy));
  p.call.operands[&matrix - p.call.operands.data()] = matrix.makeDense();
}

/// The widest load, in bytes, that every row of the three matrices can start
/// with. Below 16, cuBLAS falls back on kernels for older GPUs.
static int64_t findAlignment(ArrayRef<const Tensor *> matrices) {
  int64_t bytes = 16;
  for (const Tensor *matrix : matrices) {
    int64_t step =
        std::gcd(findLeadingDimension(*matrix).value_or(0), matrix->offset);
    bytes = std::gcd(bytes, step * matrix->elementBytes);
  }
  return bytes;
}

static void addMatmul(Planner &p, const char *left, const char *right) {
  makeUsable(p, left);
  makeUsable(p, right);
  if (p.call.getNumber("beta", 1) == 0)
    p.call.setUnread("self");
  const Tensor &lhs = p.call.get(left), &rhs = p.call.get(right),
               &result = p.call.getOutput();
  MatmulShape shape{MatmulShape::nameType(lhs.type, rhs.type, result.type),
                    lhs.getSize(-3), lhs.getSize(-2),
                    rhs.getRank() > 1 ? rhs.getSize(-1) : 1, lhs.getSize(-1)};
  int64_t alignment = findAlignment({&lhs, &rhs, &result});
  bool onTensorCores = lhs.elementBytes == 2 || p.call.allowsTf32;
  std::string kernels;
  if (onTensorCores && alignment < 16 && std::min(shape.m, shape.n) > 1)
    kernels = alignment == lhs.elementBytes ? "sm80-unaligned" : "sm80-aligned";
  else if (onTensorCores && shape.batch > 1)
    kernels = "batched";
  KernelKey &key = p.add(KernelKind::Matmul, kernels);
  key.operandType = lhs.type;
  key.flops = 2;
  for (int64_t size : {shape.batch, shape.m, shape.n, shape.k})
    key.flops = multiplySaturating(key.flops, size);
  if (StringRef(lhs.type).starts_with("complex")) {
    key.flops = multiplySaturating(key.flops, 4);
    key.operandType = StringRef(lhs.type).slice(8, lhs.type.size() - 1).str();
  } else if (shape.isValid()) {
    key.matmul = shape;
  }
  key.shape.conversions.isRhsTransposed =
      rhs.getRank() > 1 && rhs.strides.back() != 1;
}

static void addGroupedMatmul(Planner &p) {
  const Tensor &lhs = p.call.get("self"), &rhs = p.call.get("mat2"),
               *ends = p.call.find("offs");
  if (!ends)
    return addMatmul(p, "self", "mat2");
  // What the groups cut: the rows, the columns, or what is summed.
  bool sumsRows = lhs.getRank() == 2 && rhs.getRank() == 2;
  int64_t rows = lhs.getSize(-2), n = rhs.getSize(-1), k = lhs.getSize(-1);
  if (sumsRows)
    std::swap(rows, k);
  else if (lhs.getRank() == 3)
    std::swap(rows, n);
  int64_t groups = ends->getElements(), before = 0;
  if (groups > 1 << 20)
    throw Error("it has more groups than the limit of 2^20");
  Shape &groupEnds = p.call.known["offs"];
  if (std::ssize(groupEnds) != groups) {
    groupEnds.clear();
    for (int64_t group = 1; group <= groups; ++group)
      groupEnds.push_back(rows / groups * group +
                          std::min(group, rows % groups));
  }
  Shape sizes;
  for (int64_t end : groupEnds) {
    end = std::clamp(end, before, rows);
    sizes.push_back(end - std::exchange(before, end));
  }
  GroupedShape shape = GroupedShape::of(rows, n, k, sizes);
  shape.sumsRows = sumsRows;
  KernelKey &key = p.add(KernelKind::GroupedMatmul,
                         sumsRows ? "grouped-weights" : "grouped");
  key.operandType = lhs.type;
  key.flops = std::llround(std::min(shape.getFlops(), 9e18));
  key.bytes = addSaturating(std::llround(shape.getReadElements() *
                                         static_cast<double>(lhs.elementBytes)),
                            p.call.getOutput().getBytes());
  key.shape.groups = shape;
}

bool planMatmul(Planner &p) {
  if (p.name.ends_with("grouped_mm")) {
    addGroupedMatmul(p);
    return true;
  }
  using Rule = std::tuple<StringRef, const char *, const char *>;
  for (auto [name, left, right] : {Rule{"mm", "self", "mat2"},
                                   {"bmm", "self", "mat2"},
                                   {"_int_mm", "self", "mat2"},
                                   {"_scaled_mm", "self", "mat2"},
                                   {"_scaled_mm_v2", "self", "mat2"},
                                   {"addmm", "mat1", "mat2"},
                                   {"_addmm_activation", "mat1", "mat2"},
                                   {"baddbmm", "batch1", "batch2"},
                                   {"addbmm", "batch1", "batch2"},
                                   {"mv", "self", "vec"},
                                   {"addmv", "mat", "vec"},
                                   {"dot", "self", "tensor"},
                                   {"vdot", "self", "other"}})
    if (p.name == name) {
      addMatmul(p, left, right);
      return true;
    }
  return false;
}

} // namespace mlir::prof::aten
