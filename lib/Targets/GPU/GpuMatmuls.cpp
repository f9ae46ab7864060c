// Matmuls with no library. A block computes a tile of the result: it brings a
// slab of each operand into shared memory, and each thread adds the slabs'
// product to a few rows of one vector, which stay in its registers.

#include "GpuStage.h"
#include "prof/Codegen/NumberFormats.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::prof::codegen {
namespace {

using Carried = GpuStage::Carried;

constexpr int64_t kRowsPerThread = 4;

struct MatmulTiling {
  MatmulTiling(const GpuLimits &limits, int64_t elementBytes, int64_t m,
               int64_t n, int64_t k);

  int64_t getRows() const { return down * kRowsPerThread; }
  int64_t getColumns() const { return across * lanes; }

  /// A block's threads along each side, and the terms of a slab.
  int64_t lanes, down, across, depth;
};

/// One operand, as `count` rows or columns of `depth` terms.
struct Operand {
  Value tensor;
  /// Whether its terms lie side by side in memory.
  bool isDepthLast;
  int64_t count;
  /// The tile's rows or columns.
  int64_t side;
  /// It has a row of `getPitch` for each term.
  Array slab;

  /// The gap spreads a column over the banks.
  int64_t getPitch() const { return side + 4; }
};

class MatmulEmitter {
public:
  MatmulEmitter(GpuStage &stage, ContractOp op, int output);
  void emit();

private:
  void loadSlab(const Operand &operand, const Index &first, const Index &term);
  Carried multiplySlabs(const Index &row, const Index &column, Carried sums);
  void store(const Index &row, const Index &column, Value sum);

  GpuStage &stage;
  ImplicitLocOpBuilder &b;
  IndexContext &indices;
  ContractOp op;
  int output;
  Type type;
  int64_t m, n, k;
  MatmulTiling tiling;
  Operand lhs, rhs;
  Index thread, matrix;
};

} // namespace

MatmulTiling::MatmulTiling(const GpuLimits &limits, int64_t elementBytes,
                           int64_t m, int64_t n, int64_t k)
    : lanes(std::clamp<int64_t>(
          limits.vectorBytes / elementBytes, 4,
          std::clamp<int64_t>(ceilToPowerOfTwo(n), 4, kMaxLanes))) {
  constexpr int64_t kSide = 64;
  across = std::min(kSide, ceilToPowerOfTwo(std::max(n, lanes))) / lanes;
  down =
      std::min(std::min(kSide, ceilToPowerOfTwo(std::max(m, kRowsPerThread))) /
                   kRowsPerThread,
               limits.maxBlockThreads / across);
  // Where threads take turns, each barrier makes them save their registers.
  depth = std::min<int64_t>(limits.runsThreadsInTurn ? 64 : 16,
                            ceilToPowerOfTwo(k));
  while (depth > 1 && depth * (getRows() + getColumns() + 8) * elementBytes >
                          limits.sharedBytes)
    depth /= 2;
}

std::optional<int64_t> GpuTarget::tileMatmul(const Target &target,
                                             int64_t batch, int64_t m,
                                             int64_t n, int64_t k) const {
  // A narrower one reads little twice, so a reduction serves it better.
  constexpr int64_t kNarrow = 8, kMinTermsPerPart = 256;
  if (std::min(m, n) <= kNarrow)
    return std::nullopt;
  GpuLimits limits = getLimits(target);
  int64_t threads = batch * m * n / (kRowsPerThread * limits.vectorBytes / 4),
          parts = 1;
  while (4 * parts * threads < limits.threadsToFill && k % (2 * parts) == 0 &&
         k / (2 * parts) >= kMinTermsPerPart)
    parts *= 2;
  return parts;
}

MatmulEmitter::MatmulEmitter(GpuStage &stage, ContractOp op, int output)
    : stage(stage), b(stage.b), indices(stage.elements.indices), op(op),
      output(output), type(getComputeType(getElementType(op))),
      m(getShape(op)[1]), n(getShape(op)[2]),
      k(getNumElements(op.getLhs()) / getShape(op)[0] / m),
      tiling(stage.limits, getElementBytes(type), m, n, k),
      lhs{op.getLhs(), op.getLhsLabels()[1] == op.getResultLabels()[1], m,
          tiling.getRows()},
      rhs{op.getRhs(), op.getRhsLabels()[1] == op.getResultLabels()[2], n,
          tiling.getColumns()} {
  for (Operand *operand : {&lhs, &rhs})
    operand->slab =
        stage.allocateShared(type, tiling.depth * operand->getPitch());
}

/// Adjacent threads read adjacent memory. Past the last row or column they
/// repeat it, and past the last term they put zeros.
void MatmulEmitter::loadSlab(const Operand &operand, const Index &first,
                             const Index &term) {
  int64_t threads = tiling.down * tiling.across,
          fastSide = operand.isDepthLast ? tiling.depth : operand.side,
          fastCount = operand.isDepthLast ? k : operand.count,
          lanes =
              Index(fastCount).getAlignment(std::min(fastSide, tiling.lanes)),
          vectors = operand.side * tiling.depth / lanes;
  auto loadVector = [&](const Index &slot) {
    auto [slow, vector] = indices.divide(slot, fastSide / lanes);
    Index lane = indices.getLane(lanes), fast = vector * lanes + lane,
          start =
              indices.divide(operand.isDepthLast ? term : first, lanes).first,
          along = stage.clampBelow(start + vector, fastCount / lanes) * lanes +
                  lane,
          other = operand.isDepthLast
                      ? stage.clampBelow(first + slow, operand.count)
                      : stage.clampBelow(term + slow, k);
    Value value = spread(
        b, stage.elements.get(operand.tensor, {matrix, other, along}), lanes);
    if (k % tiling.depth != 0)
      value = arith::SelectOp::create(
          b,
          stage.compare(arith::CmpIPredicate::slt,
                        term + (operand.isDepthLast ? vector * lanes : slow),
                        k),
          value, arith::ConstantOp::create(b, b.getZeroAttr(value.getType())));
    stage.write(operand.slab,
                operand.isDepthLast ? fast * operand.getPitch() + slow
                                    : slow * operand.getPitch() + fast,
                value);
  };
  for (int64_t done = 0; done < vectors; done += threads)
    stage.whenBelow(thread + done, vectors, loadVector);
}

Carried MatmulEmitter::multiplySlabs(const Index &row, const Index &column,
                                     Carried sums) {
  for (int64_t term = 0; term < tiling.depth; ++term) {
    Value right = stage.read(rhs.slab, column + indices.getLane(tiling.lanes) +
                                           term * rhs.getPitch());
    for (auto [i, sum] : llvm::enumerate(sums)) {
      Value left = spread(b,
                          stage.read(lhs.slab, row + (term * lhs.getPitch() +
                                                      static_cast<int64_t>(i))),
                          tiling.lanes);
      if (type.isInteger())
        sum = arith::AddIOp::create(b, sum,
                                    arith::MulIOp::create(b, left, right));
      else
        sum = LLVM::FMulAddOp::create(b, left, right, sum);
    }
  }
  return sums;
}

/// In the widest pieces that lie wholly inside a row, or wholly past it.
void MatmulEmitter::store(const Index &row, const Index &column, Value sum) {
  int64_t width = Index(n).getAlignment(tiling.lanes);
  for (int64_t lane = 0; lane < tiling.lanes; lane += width)
    stage.whenBelow(indices.divide(column + lane, width).first, n / width,
                    [&](const Index &piece) {
                      stage.elements.store(
                          output, op,
                          {matrix, row, piece * width + indices.getLane(width)},
                          takeLanes(b, sum, lane, width));
                    });
}

void MatmulEmitter::emit() {
  thread = stage.useThreads(tiling.down * tiling.across);
  Shape counts{getShape(op)[0], llvm::divideCeilSigned(m, lhs.side),
               llvm::divideCeilSigned(n, rhs.side)};
  stage.forBlocks(llvm::product_of(counts), [&](const Index &block) {
    Indices tile = indices.delinearize(block, counts);
    matrix = tile[0];
    auto [y, x] = indices.divide(thread, tiling.across);
    Index row = y * kRowsPerThread, column = x * tiling.lanes;
    Value zero = arith::ConstantOp::create(
        b, b.getZeroAttr(getLaneType(type, tiling.lanes)));
    Carried sums = stage.repeat(
        llvm::divideCeilSigned(k, tiling.depth), 1,
        Carried(kRowsPerThread, zero), [&](const Index &slab, Carried before) {
          loadSlab(lhs, tile[1] * lhs.side, slab * tiling.depth);
          loadSlab(rhs, tile[2] * rhs.side, slab * tiling.depth);
          stage.barrier();
          Carried after = multiplySlabs(row, column, std::move(before));
          stage.barrier();
          return after;
        });
    for (auto [i, sum] : llvm::enumerate(sums))
      stage.whenBelow(tile[1] * lhs.side + row + static_cast<int64_t>(i), m,
                      [&](const Index &inside) {
                        store(inside, tile[2] * rhs.side + column, sum);
                      });
  });
}

void emitGpuMatmul(KernelDraft &draft, ContractOp op, int output) {
  GpuStage stage(draft, "matmul");
  MatmulEmitter(stage, op, output).emit();
  stage.addLaunch();
}

} // namespace mlir::prof::codegen
