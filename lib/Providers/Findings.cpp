#include "Findings.h"
#include "prof/Dialect/IR/Fusions.h"
#include "prof/Support/Text.h"

#include <cmath>

namespace mlir::prof {

static std::string count(size_t number, const std::string &one,
                         const std::string &many) {
  return std::to_string(number) + " " + (number == 1 ? one : many);
}

std::vector<std::string> noteAssumptions(KernelTable &table,
                                         double routingSkew) {
  std::string routing =
      routingSkew == 0 ? "even routing"
                       : "a routing skew of " + formatFixed(routingSkew, 2);
  size_t routed = 0, padded = 0;
  for (KernelTable::Entry &entry : table.entries) {
    size_t assumed = llvm::count_if(entry.launches, [&](unsigned number) {
      return table.launches[number].op->hasAttr(kAssumedAttr);
    });
    bool isRouted = entry.key && entry.key->kind == KernelKind::GroupedMatmul;
    (isRouted ? routed : padded) += assumed;
    if (std::string &basis = entry.cost.basis;
        assumed > 0 && entry.cost.isKnown())
      basis += (basis.empty() ? "assuming " : ", assuming ") +
               (isRouted ? routing : "no padding");
  }
  std::vector<std::string> notes;
  if (routed > 0)
    notes.push_back(routing + " is assumed for " +
                    count(routed, "grouped matmul", "grouped matmuls") +
                    "; give another with routing-skew= or the attribute " +
                    kGroupSizesAttr.str());
  if (padded > 0)
    notes.push_back("sequences of full length are assumed for " +
                    count(padded, "attention call", "attention calls") +
                    "; give others with the attribute " +
                    kSequenceLengthsAttr.str());
  return notes;
}

/// The kernels that `start` is linked to by tensors of `elements`.
static SetVector<Operation *> findKernelsOnScores(Operation *start,
                                                  int64_t elements) {
  // Far more than attention has, with its gradients and dropout.
  constexpr size_t kMaxKernels = 64;
  SetVector<Operation *> found;
  found.insert(start);
  for (size_t i = 0; i < found.size() && found.size() <= kMaxKernels; ++i)
    for (Value tensor :
         llvm::concat<Value>(found[i]->getOperands(), found[i]->getResults())) {
      // A mask that all layers share is no link between them.
      Operation *producer = tensor.getDefiningOp();
      if (!producer || !isSupportedTensor(tensor.getType()) ||
          getNumElements(tensor) != elements ||
          !isa<FloatType>(getElementType(tensor)))
        continue;
      auto add = [&](Operation *op) {
        if (isKernel(op) || isa<ReshapeOp, BarrierOp>(op))
          found.insert(op);
      };
      add(producer);
      llvm::for_each(tensor.getUsers(), add);
    }
  return found.size() > kMaxKernels ? SetVector<Operation *>() : found;
}

/// None unless the matmuls around a softmax are those of attention.
static std::optional<KernelKey>
describeFused(ArrayRef<const KernelKey *> matmuls, const LoopShape &softmax) {
  // The first gives the scores, and the second sums over their keys.
  if (matmuls.size() < 2)
    return std::nullopt;
  const MatmulShape &first = *matmuls[0]->matmul, &second = *matmuls[1]->matmul;
  int64_t keys = softmax.length;
  if (first.batch * first.m * first.n != softmax.rows * keys ||
      (first.m != keys && first.n != keys) || second.k != keys ||
      first.batch != second.batch || first.batch == 1)
    return std::nullopt;
  int64_t rows = softmax.rows / first.batch,
          shared = rows % keys == 0 ? rows / keys : 1;
  AttentionShape shape{
      1,       first.batch * shared,      first.batch, rows / shared, keys,
      first.k, second.m * second.n / rows};
  shape.pairs =
      AttentionShape::countPairs(shape.queries, keys, /*causal=*/false, 0, 0);
  // Fused kernels take 16-bit types.
  int64_t bytes =
      2 * first.batch * (rows + keys) * (shape.headDim + shape.valueDim);
  return KernelKey{.kind = KernelKind::Attention,
                   .operandType = "bf16",
                   .flops = std::llround(shape.getFlops()),
                   .bytes = bytes,
                   .shape = {.traffic = {bytes / 4}, .attention = shape}};
}

std::string noteUnfusedAttention(const KernelTable &table,
                                 function_ref<const DeviceModel &()> getModel) {
  double spelledUs = 0, fusedUs = 0;
  size_t places = 0;
  DenseSet<Operation *> counted;
  for (const KernelTable::Launch &launch : table.launches) {
    const KernelTable::Entry &entry = table.entries[launch.entry];
    if (!isa<NormOp>(launch.op) ||
        !llvm::is_contained(entry.key->fusedOps, "exp") ||
        counted.contains(launch.op))
      continue;
    const LoopShape &softmax = entry.key->shape.loops;
    SmallVector<const KernelTable::Launch *> kernels;
    for (Operation *op :
         findKernelsOnScores(launch.op, softmax.rows * softmax.length))
      if (const KernelTable::Launch *own = table.find(op);
          own && counted.insert(op).second)
        kernels.push_back(own);
    llvm::sort(kernels,
               [](auto *a, auto *b) { return a->planned < b->planned; });
    double ownUs = 0;
    SmallVector<const KernelKey *> matmuls;
    for (const KernelTable::Launch *kernel : kernels) {
      const KernelTable::Entry &own = table.entries[kernel->entry];
      ownUs += own.cost.isKnown() ? table.getTiming(*kernel).medianUs : NAN;
      if (own.key->matmul)
        matmuls.push_back(&*own.key);
    }
    // Two matmuls, or with the gradients four more, of which the first may be
    // computed again.
    std::optional<KernelKey> key = matmuls.size() <= 8 && !std::isnan(ownUs)
                                       ? describeFused(matmuls, softmax)
                                       : std::nullopt;
    std::optional<DeviceModel::Estimate> forward =
        key ? getModel().estimate(*key) : std::nullopt;
    if (!forward)
      continue;
    double timeUs = forward->timeUs;
    if (matmuls.size() >= 5) {
      key->shape.attention->backward = true;
      key->flops = std::llround(key->shape.attention->getFlops());
      key->bytes *= 2;
      timeUs += getModel().estimate(*key).value_or(*forward).timeUs;
    }
    double runs = entry.executions / static_cast<double>(entry.launches.size());
    spelledUs += runs * ownUs;
    fusedUs += runs * timeUs;
    ++places;
  }
  if (spelledUs <= fusedUs)
    return "";
  return "attention is spelled out in " + count(places, "place", "places") +
         ", where it takes " + formatFixed(spelledUs / 1e3, 3) +
         " ms; fusing it in bf16 would save an estimated " +
         formatFixed((spelledUs - fusedUs) / 1e3, 3) +
         " ms, and more under a causal mask";
}

} // namespace mlir::prof
