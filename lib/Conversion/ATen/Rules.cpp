#include "Rules.h"
#include "prof/Dialect/IR/OpAttributes.h"
#include "prof/Dialect/IR/Work.h"
#include "prof/Support/Error.h"

namespace mlir::prof::aten {

KernelKey &Planner::add(Call own, KernelKind kind, StringRef kernels) {
  KernelKey key{.kind = kind, .allowsTf32 = own.allowsTf32};
  key.shape.kernels = kernels.empty() ? "pytorch" : "pytorch." + kernels.str();
  int64_t largest = -1;
  for (const Tensor *tensor : own.getDeviceTensors()) {
    int64_t bytes = tensor->getBytes();
    key.bytes =
        addSaturating(key.bytes, bytes * (tensor->isRead + tensor->isWritten));
    if (int64_t &written = key.shape.traffic.writtenBytes; tensor->isWritten)
      written = addSaturating(written, bytes);
    if (bytes > largest) {
      largest = bytes;
      key.operandType = tensor->type;
      key.shape.loops.elementBytes = tensor->elementBytes;
    }
  }
  return plan.kernels.emplace_back(std::move(own), std::move(key)).key;
}

static int64_t readCount(Operation *op, StringRef name) {
  Shape count = readIntegers(op, name);
  if (count.size() > 1 || (count.size() == 1 && count[0] < 0))
    throw Error("its '" + name.str() + "' must be a count");
  return count.empty() ? 0 : count[0];
}

/// An op that says what it does, as its user has registered.
static void addCountedOp(Planner &p, Operation *op) {
  int64_t flops = readCount(op, "flops");
  KernelKey &key = p.add(flops > 0 ? KernelKind::Matmul : KernelKind::Custom);
  key.flops = flops;
  if (op->hasAttr("bytes"))
    key.bytes = readCount(op, "bytes");
  const auto isFloat = [](const Tensor &tensor) {
    return StringRef(tensor.type).contains('f');
  };
  if (auto first = llvm::find_if(p.call.operands, isFloat);
      first != p.call.operands.end())
    key.operandType = first->type;
  p.plan.host["custom_op"] = 1;
}

/// One of Inductor's, which says what kind of loops it has.
static void addCompiledKernel(Planner &p, Operation *op) {
  int64_t rows = readCount(op, "rows"), length = readCount(op, "length");
  KernelKey &key = p.add(
      length > 1 ? KernelKind::Norm : KernelKind::Elementwise, "inductor");
  if (op->hasAttr("bytes"))
    key.bytes = readCount(op, "bytes");
  LoopShape &loops = key.shape.loops;
  key.shape.traffic.writtenBytes =
      std::min(key.shape.traffic.writtenBytes, key.bytes);
  key.flops = multiplySaturating(rows, std::max<int64_t>(length, 1));
  loops.operations = multiplySaturating(key.flops, readCount(op, "operations"));
  loops.slowOperations =
      multiplySaturating(key.flops, readCount(op, "slow_operations"));
  if (length > 1) {
    loops.rows = rows;
    loops.length = length;
    loops.rowSums = readCount(op, "sums");
  }
  p.plan.host["compiled_kernel"] = 1;
}

static bool hasTag(Operation *op, StringRef tag) {
  auto tags = op->getAttrOfType<ArrayAttr>("tags");
  return tags &&
         llvm::is_contained(tags, StringAttr::get(op->getContext(), tag));
}

static void markUnread(Call &call, StringRef name) {
  for (const char *output : {"out", "grad_input", "values"})
    if (const Tensor *tensor = call.find(output); tensor && tensor->isWritten)
      call.setUnread(output);
  if (name.ends_with("_like") || name.starts_with("new_") ||
      llvm::is_contained({"copy", "_foreach_copy", "fill", "zero",
                          "_foreach_zero", "uniform", "normal", "random",
                          "bernoulli", "exponential"},
                         name))
    if (call.name.back() == '_' || name.contains("_like") ||
        name.starts_with("new_"))
      call.setUnread("self");
}

static void planKernels(Planner &p, Operation *op) {
  bool isAten = StringRef(p.call.name).starts_with("aten.");
  if (StringRef(p.call.name).starts_with("inductor.")) {
    if (op->hasAttr("rows"))
      return addCompiledKernel(p, op);
    if (planAttention(p))
      return;
  }
  if (op->hasAttr("flops"))
    return addCountedOp(p, op);
  if (isAten)
    for (auto rule : {planMatmul, planConvolution, planAttention, planNorm,
                      planReduction, planIndexing, planCopy, planList, planMap})
      if (rule(p))
        return;
  if (isAten && hasTag(op, "reduction") && p.call.find("self"))
    return addReduction(p, p.call);
  if (isAten && (hasTag(op, "pointwise") || hasTag(op, "view_copy")))
    return addMap(p, p.call);
  // Its author says that it only streams its tensors through the device.
  if (hasTag(op, "pointwise") || hasTag(op, "reduction")) {
    p.add(KernelKind::Custom);
    return;
  }
  p.add(KernelKind::Unknown);
  p.plan.kernels.back().reason =
      "prof has no rule for it, and its bytes may not bound its time; give its "
      "cost with mlir_prof.register_op_cost";
}

/// What the host spends on launching a kernel of this kind.
static const char *getLaunchName(const KernelKey &key) {
  switch (key.kind) {
  case KernelKind::Matmul:
  case KernelKind::GroupedMatmul:
    return "matmul";
  case KernelKind::Conv:
    return "convolution";
  case KernelKind::Attention:
    return "attention";
  default:
    return "kernel";
  }
}

Plan planOp(Operation *op, const Recording &recording) {
  Planner p{Call::read(op), op->getName().stripDialect().split('.').second,
            recording};
  p.name.consume_back("_");
  p.call.allowsTf32 &= recording.computeCapability >= 80;
  markUnread(p.call, p.name);
  auto all = llvm::concat<const Tensor>(p.call.operands, p.call.results);
  auto isOnHost = [](const Tensor &tensor) { return !tensor.place.empty(); };
  if (llvm::all_of(all, isOnHost) && all.begin() != all.end()) {
    p.plan.host["host_op"] = 1;
    if (p.name.starts_with("_foreach"))
      p.plan.host["list_entry"] = static_cast<double>(p.call.operands.size());
    for (const Tensor &tensor : all)
      p.plan.hostBytes = addSaturating(p.plan.hostBytes, tensor.getBytes());
    return p.plan;
  }
  planKernels(p, op);
  // PyTorch launches nothing for empty tensors.
  std::erase_if(p.plan.kernels, [](const Kernel &kernel) {
    return kernel.key.bytes == 0 && kernel.key.flops == 0 &&
           kernel.reason.empty();
  });
  // On a CPU, an op's own time holds all that the host does for it.
  if (!p.isOnGpu())
    p.plan.host.clear();
  else if (!p.plan.host.contains("compiled_kernel"))
    for (const Kernel &kernel : p.plan.kernels) {
      ++p.plan.host[getLaunchName(kernel.key)];
      p.plan.host["launch"] +=
          static_cast<double>(kernel.key.shape.loops.moreLaunches);
    }
  return p.plan;
}

} // namespace mlir::prof::aten
