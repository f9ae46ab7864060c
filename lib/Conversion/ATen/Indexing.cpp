// Ops that read or write where their indices say.

#include "Rules.h"
#include "prof/Dialect/IR/Work.h"

namespace mlir::prof::aten {

static int64_t countIndices(const Call &call) {
  int64_t most = 1;
  for (const char *name : {"indices", "index"})
    for (const Tensor *indices : call.getList(name))
      most = std::max(most, indices->getBytes() / indices->elementBytes);
  return most;
}

/// `elements` move, in as many runs as there are indices.
static void setRuns(KernelKey &key, const Call &call, int64_t elements,
                    int64_t elementBytes) {
  LoopShape &loops = key.shape.loops;
  loops.rows = std::clamp<int64_t>(elements, 1, countIndices(call));
  loops.length = std::max<int64_t>(elements / loops.rows, 1);
  loops.operations = elements;
  loops.elementBytes = elementBytes;
}

static void addGather(Planner &p, const char *table, StringRef kernels) {
  const Tensor &source = p.call.get(table), &result = p.call.getOutput();
  KernelKey &key = p.add(KernelKind::Gather, kernels);
  key.bytes += result.getBytes() - source.getBytes();
  setRuns(key, p.call, result.getElements(), source.elementBytes);
}

static void addScatter(Planner &p) {
  const Tensor &target = p.call.get("self"), *updates = nullptr;
  for (const char *name : {"src", "source", "values"})
    updates = updates ? updates : p.call.find(name);
  int64_t elements =
      std::max(updates ? updates->getElements() : 0, countIndices(p.call));
  // Summing at indices that may repeat sorts them first.
  bool sorts = p.call.getNumber("accumulate") != 0;
  bool isAtomic = p.name.contains("add") || p.name.contains("reduce");
  KernelKey &key = p.add(KernelKind::Scatter, sorts      ? "sorted"
                                              : isAtomic ? "atomic"
                                                         : "");
  if (target.isWritten) {
    int64_t touched =
        std::min(elements * target.elementBytes, target.getBytes());
    key.bytes += touched - 2 * target.getBytes();
    key.shape.traffic.writtenBytes = touched;
  }
  setRuns(key, p.call, elements, target.elementBytes);
  // A thread moves one element, and works out its three addresses as a strided
  // map of two indices does.
  constexpr int64_t kAddressOps = 26;
  if (!sorts)
    key.shape.loops.operations = multiplySaturating(elements, kAddressOps);
  key.shape.loops.isAtomic = isAtomic || sorts;
  key.shape.loops.moreLaunches = sorts ? 10 : 0;
}

static void addBags(Planner &p) {
  const Tensor &table = p.call.get("weight");
  int64_t elements =
      multiplySaturating(countIndices(p.call), table.getSize(-1));
  KernelKey &key = p.add(KernelKind::Gather, "rows");
  key.bytes = addSaturating(key.bytes - table.getBytes(),
                            multiplySaturating(elements, table.elementBytes));
  setRuns(key, p.call, elements, table.elementBytes);
}

static void addEmbeddingGradient(Planner &p) {
  // Up to here one kernel compares the indices. Beyond, they are sorted.
  constexpr int64_t kMostUnsorted = 3072;
  const Tensor &gradient =
      p.call.get(p.call.find("grad") ? "grad" : "grad_output");
  bool sorts = countIndices(p.call) > kMostUnsorted;
  KernelKey &key = p.add(KernelKind::Scatter,
                         sorts ? "sorted-embedding" : "embedding-backward");
  setRuns(key, p.call,
          multiplySaturating(countIndices(p.call), gradient.getSize(-1)),
          gradient.elementBytes);
  key.shape.loops.isAtomic = true;
  key.shape.loops.moreLaunches = sorts ? 10 : 0;
}

bool planIndexing(Planner &p) {
  StringRef name = p.name.ltrim('_');
  name.consume_front("unsafe_");
  if (name == "embedding" || name == "index_select") {
    addGather(p, name == "embedding" ? "weight" : "self", "rows");
  } else if (llvm::is_contained({"index", "gather", "take"}, name)) {
    addGather(p, "self", "");
  } else if (name.starts_with("scatter") || name.starts_with("index_") ||
             name == "put" || name == "masked_scatter") {
    addScatter(p);
  } else if (name == "embedding_bag" || name == "embedding_bag_forward_only") {
    addBags(p);
  } else if (llvm::is_contained({"embedding_dense_backward",
                                 "embedding_bag_backward",
                                 "embedding_bag_dense_backward"},
                                name)) {
    addEmbeddingGradient(p);
  } else if (name.starts_with("nll_loss")) {
    // It touches one element of each row. The gradient is zeroed first.
    p.call.setUnread("self");
    bool isBackward = name.ends_with("backward");
    int64_t rows = p.call.get("target").getElements();
    LoopShape &loops =
        p.add(KernelKind::Elementwise, isBackward ? "nll-backward" : "nll")
            .shape.loops;
    loops.operations = loops.rows = rows;
    loops.length = 1;
    loops.moreLaunches = isBackward;
  } else if (name == "histc" || name == "bincount") {
    const Tensor &input = p.call.get("self");
    LoopShape &loops = p.add(KernelKind::Scatter, "atomic").shape.loops;
    loops = {.rows = input.getElements(),
             .length = 1,
             .elementBytes = input.elementBytes,
             .isAtomic = true,
             .moreLaunches = 2};
    // The host needs the largest value.
    p.plan.blocks = name == "bincount" ||
                    p.call.getNumber("min") == p.call.getNumber("max");
  } else {
    return false;
  }
  return true;
}

} // namespace mlir::prof::aten
