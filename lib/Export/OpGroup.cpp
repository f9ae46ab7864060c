#include "prof/Export/OpGroup.h"

#include "prof/Analysis/StepEstimate.h"

namespace mlir::prof {

static StringRef getCallTarget(Operation *op) {
  auto target =
      dyn_cast_if_present<StringAttr>(getOpAttribute(op, "call_target_name"));
  return target ? target.getValue() : "";
}

/// `name` is such as "aten.addmm.default".
static bool multipliesInPyTorch(StringRef name) {
  return name.consume_front("aten.") &&
         (name.split('.').first.ends_with("mm") || name.contains("attention"));
}

OpGroup getGroup(const CostTable &table, CallSiteId id) {
  const CallSite &site = table.sites[id];
  Operation *op = site.op;
  StringRef name = op->getName().stripDialect();
  if (site.transfer != HostTransfer::None)
    return OpGroup::Transfer;
  if (isCollective(op))
    return OpGroup::Communication;
  // A call's name may not say what it runs, and an op with no cost has only
  // that.
  const OpCost &cost = table.costs[id];
  KernelKind kind = cost.timeUs > 0 ? table.kernelKinds.lookup(cost.kernel)
                                    : KernelKind::Elementwise;
  if (kind == KernelKind::Conv ||
      (name.contains("conv") && !name.contains("convert")))
    return OpGroup::Convolution;
  if (kind == KernelKind::Matmul || kind == KernelKind::GroupedMatmul ||
      kind == KernelKind::Attention || name.starts_with("dot") ||
      multipliesInPyTorch(name) || name.contains("matmul") ||
      name.contains("matvec") ||
      llvm::is_contained({"contract", "einsum", "attention", "vecmat"}, name) ||
      getCallTarget(op).contains("fmha"))
    return OpGroup::Contraction;
  return llvm::is_contained({"while", "if", "case", "call", "func"}, name)
             ? OpGroup::Control
             : OpGroup::LoopKernel;
}

StringRef getName(OpGroup group) {
  return std::array{
      "contraction",   "convolution", "loop kernel",
      "communication", "transfer",    "control"}[static_cast<size_t>(group)];
}

std::string getShownName(Operation *op) {
  StringRef target = getCallTarget(op);
  return target.empty() ? op->getName().getStringRef().str()
                        : "@" + target.str();
}

} // namespace mlir::prof
