#include "prof/Codegen/LibraryCalls.h"
#include "prof/Codegen/NumberFormats.h"
#include "prof/Codegen/TargetBackend.h"
#include "prof/Dialect/IR/Precision.h"

namespace mlir::prof::codegen {
namespace {

/// Labels that a tensor walks with one stride.
struct Run {
  int64_t size = 1, stride = 0;
};

struct Matrix {
  bool transposed;
  int64_t leading;
};

struct LabelledTensor {
  Value value;
  Shape labels, sizes;

  bool has(int64_t label) const { return llvm::is_contained(labels, label); }
  Run get(int64_t label) const {
    size_t dim = llvm::find(labels, label) - labels.begin();
    return {sizes[dim], getStrides(sizes)[dim]};
  }
  std::optional<Run> join(ArrayRef<int64_t> group) const {
    Run joined;
    for (int64_t label : group) {
      Run next = get(label);
      if (joined.size > 1 && joined.stride != next.size * next.stride)
        return std::nullopt;
      joined = {joined.size * next.size, next.stride};
    }
    return joined;
  }
  std::optional<Matrix> asMatrix(ArrayRef<int64_t> rowLabels,
                                 ArrayRef<int64_t> columnLabels) const {
    std::optional<Run> rows = join(rowLabels), columns = join(columnLabels);
    if (rows && columns && (columns->size == 1 || columns->stride == 1))
      return Matrix{false, rows->size == 1 ? columns->size : rows->stride};
    if (rows && columns && (rows->size == 1 || rows->stride == 1))
      return Matrix{true, columns->stride};
    return std::nullopt;
  }
  /// Its labels, in its order, that the two others have or lack as asked.
  Shape select(const LabelledTensor &with, const LabelledTensor &other,
               bool inOther) const {
    return llvm::filter_to_vector<6>(labels, [&](int64_t label) {
      return with.has(label) && other.has(label) == inOther;
    });
  }
  int64_t count(ArrayRef<int64_t> group) const {
    int64_t product = 1;
    for (int64_t label : group)
      product *= get(label).size;
    return product;
  }
  Shape getPositions(ArrayRef<int64_t> order) const {
    return llvm::map_to_vector<6>(order, [&](int64_t label) -> int64_t {
      return llvm::find(labels, label) - labels.begin();
    });
  }
};

} // namespace

/// Without its dimensions of size 1.
static LabelledTensor squeeze(ArrayRef<int64_t> labels,
                              ArrayRef<int64_t> shape) {
  LabelledTensor tensor;
  for (auto [label, size] : llvm::zip(labels, shape))
    if (size > 1) {
      tensor.labels.push_back(label);
      tensor.sizes.push_back(size);
    }
  return tensor;
}

static Shape join(const Shape &a, const Shape &b, const Shape &c = {}) {
  return llvm::to_vector<6>(llvm::concat<const int64_t>(a, b, c));
}

/// For matmuls that a library call would only slow down, or cannot do.
static Value multiplyAndSum(TensorBuilder &b, const LabelledTensor &lhs,
                            const LabelledTensor &rhs,
                            const LabelledTensor &result, const Shape &summed,
                            Type element) {
  LabelledTensor space{{}, join(result.labels, summed), result.sizes};
  for (int64_t label : summed)
    space.sizes.push_back(lhs.get(label).size);
  auto spreadOut = [&](const LabelledTensor &tensor) {
    return b.convert(b.broadcast(tensor.value, space.sizes,
                                 space.getPositions(tensor.labels)),
                     element);
  };
  Value products = b.multiply(spreadOut(lhs), spreadOut(rhs));
  return summed.empty() ? products
                        : b.sum(products, space.getPositions(summed));
}

/// As a batch of matrices, with the sum cut into `parts` that join the batch.
/// The side that is innermost in memory stays last.
static LabelledTensor arrangeForTiles(TensorBuilder &b,
                                      const LabelledTensor &tensor,
                                      const Shape &batch, const Shape &side,
                                      const Shape &summed, int64_t parts,
                                      int64_t sideLabel) {
  constexpr int64_t kBatchLabel = 0, kDepthLabel = 3;
  int64_t matrices = tensor.count(batch), count = tensor.count(side),
          depth = tensor.count(summed) / parts;
  if (!llvm::is_contained(summed, tensor.labels.back()))
    return {b.reshape(b.transpose(tensor.value, tensor.getPositions(
                                                    join(batch, summed, side))),
                      {matrices * parts, depth, count}),
            {kBatchLabel, kDepthLabel, sideLabel}};
  Value cut = b.reshape(
      b.transpose(tensor.value, tensor.getPositions(join(batch, side, summed))),
      {matrices, count, parts, depth});
  return {b.reshape(b.transpose(cut, {0, 2, 1, 3}),
                    {matrices * parts, count, depth}),
          {kBatchLabel, sideLabel, kDepthLabel}};
}

/// Leaves a matmul of the form that `StageWriter::addMatmul` takes.
static Value multiplyInTiles(TensorBuilder &b, const LabelledTensor &lhs,
                             const LabelledTensor &rhs,
                             const LabelledTensor &result, const Shape &summed,
                             int64_t parts, Type element) {
  Shape batch = result.select(lhs, rhs, true),
        m = result.select(lhs, rhs, false), n = result.select(rhs, lhs, false);
  // Threads store vectors along the columns.
  if (llvm::is_contained(m, result.labels.back()))
    return multiplyInTiles(b, rhs, lhs, result, summed, parts, element);
  LabelledTensor left = arrangeForTiles(b, lhs, batch, m, summed, parts, 1),
                 right = arrangeForTiles(b, rhs, batch, n, summed, parts, 2);
  Value product =
      b.contract(b.convert(left.value, element),
                 b.convert(right.value, element), left.labels, right.labels,
                 {0, 1, 2}, parts > 1 ? getComputeType(element) : element);
  if (parts > 1)
    product = b.convert(b.sum(b.reshape(product, {lhs.count(batch), parts,
                                                  lhs.count(m) * rhs.count(n)}),
                              {1}),
                        element);
  LabelledTensor made{{}, join(batch, m, n)};
  return b.transpose(
      b.reshape(product, pick(result.sizes, result.getPositions(made.labels))),
      made.getPositions(result.labels));
}

Value LibraryLowering::lower(ContractOp op) {
  LabelledTensor lhs = squeeze(op.getLhsLabels(), getShape(op.getLhs()));
  LabelledTensor rhs = squeeze(op.getRhsLabels(), getShape(op.getRhs()));
  LabelledTensor wanted = squeeze(op.getResultLabels(), getShape(op)),
                 result = wanted;
  lhs.value = b.reshape(op.getLhs(), lhs.sizes);
  rhs.value = b.reshape(op.getRhs(), rhs.sizes);
  Shape batch = result.select(lhs, rhs, true);
  Shape m = result.select(lhs, rhs, false), n = result.select(rhs, lhs, false);
  bool lhsIsLarger = getNumElements(lhs.value) >= getNumElements(rhs.value);
  Shape k = lhsIsLarger ? lhs.select(rhs, result, false)
                        : rhs.select(lhs, result, false);

  constexpr int64_t kTinyMatmul = 256;
  int64_t depth = lhs.count(k), area = lhs.count(m) * rhs.count(n);
  bool isDegenerate =
      depth == 1 || area == 1 || (!batch.empty() && area < kTinyMatmul / depth);
  // A row-major result cannot be transposed, but the product can.
  std::optional<Matrix> out = result.asMatrix(m, n);
  bool swaps = out && out->transposed;
  int64_t columns = swaps ? lhs.count(m) : rhs.count(n);
  std::optional<LibraryTypes> types =
      target.backend->chooseLibraryTypes(op, target, depth, columns);
  if (!isDegenerate && !useLibraries && !getElementType(op).isInteger(1))
    if (std::optional<int64_t> parts = target.backend->tileMatmul(
            target, lhs.count(batch), lhs.count(m), rhs.count(n), depth))
      return b.reshape(
          multiplyInTiles(b, lhs, rhs, result, k, *parts, getElementType(op)),
          getShape(op));
  if (isDegenerate || !useLibraries || !types)
    return b.reshape(multiplyAndSum(b, lhs, rhs, result, k, getElementType(op)),
                     getShape(op));

  if (types->substitute)
    substitute = types->substitute;

  if (swaps) {
    std::swap(types->lhs, types->rhs);
    std::swap(lhs, rhs);
    std::swap(m, n);
  }
  // A GPU's library has one batch stride per tensor.
  auto hasUsableBatch = [&](const LabelledTensor &tensor) {
    return !target.isGpu() || tensor.join(batch);
  };
  out = result.asMatrix(m, n);
  if (!out || out->transposed || !hasUsableBatch(result)) {
    m = lhs.select(result, rhs, false);
    n = rhs.select(result, lhs, false);
    result.labels = join(batch, m, n);
    result.sizes = pick(wanted.sizes, wanted.getPositions(result.labels));
  }
  // Tensor cores read 8-bit operands only along the summed dimension.
  bool needsDepthLast = target.isGpu() && getElementBytes(types->lhs) == 1;
  auto prepare = [&](LabelledTensor &tensor, const Shape &rows,
                     const Shape &columns, Type type, bool isRhs) {
    std::optional<Matrix> matrix = tensor.asMatrix(rows, columns);
    if (!matrix || !hasUsableBatch(tensor) ||
        (needsDepthLast && matrix->transposed != isRhs)) {
      Shape order = needsDepthLast && isRhs ? join(batch, columns, rows)
                                            : join(batch, rows, columns);
      tensor.value = b.transpose(tensor.value, tensor.getPositions(order));
      tensor = {tensor.value, order, Shape(getShape(tensor.value))};
    }
    tensor.value = b.convert(tensor.value, type);
    if (needsDepthLast && isRhs)
      return Matrix{true,
                    tensor.asMatrix(columns, rows).value_or(Matrix()).leading};
    return tensor.asMatrix(rows, columns).value_or(Matrix());
  };
  Matrix left = prepare(lhs, m, k, types->lhs, false),
         right = prepare(rhs, k, n, types->rhs, true);
  worker::GemmCall call{types->getName(types->lhs),
                        types->getName(types->rhs),
                        getTypeName(types->result),
                        lhs.count(m),
                        rhs.count(n),
                        depth,
                        left.transposed,
                        right.transposed,
                        left.leading,
                        right.leading,
                        result.asMatrix(m, n).value_or(Matrix()).leading};
  // As XLA does.
  call.fastAccumulation = target.isGpu() && call.typeA.starts_with("f8") &&
                          Precision::of(op).allowsFastAccumulation();
  for (int64_t label : batch) {
    int64_t size = lhs.get(label).size;
    if (target.isGpu() && !call.batch.empty()) {
      size *= call.batch.back().size;
      call.batch.pop_back();
    }
    call.batch.push_back({size, lhs.get(label).stride, rhs.get(label).stride,
                          result.get(label).stride});
  }
  Value product = b.contract(lhs.value, rhs.value, lhs.labels, rhs.labels,
                             result.labels, types->result);
  calls[product.getDefiningOp()] = {{call}, {lhs.value, rhs.value, product}};
  return b.reshape(
      b.convert(b.transpose(product, result.getPositions(wanted.labels)),
                getElementType(op)),
      getShape(op));
}

} // namespace mlir::prof::codegen
