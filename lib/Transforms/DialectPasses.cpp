// The steps of lowering, each as a pass of its own.

#include "prof/Dialect/Transforms/Rewrites.h"

#include "prof/Transforms/Passes.h"

namespace mlir::prof {

#define GEN_PASS_DEF_PROFFUSE
#define GEN_PASS_DEF_PROFINPLACE
#define GEN_PASS_DEF_PROFMERGE
#define GEN_PASS_DEF_PROFSIMPLIFY
#include "prof/Transforms/Passes.h.inc"

/// The rewrites know the effects of `prof` ops alone.
static bool holdsOnlyProfOps(Block &block) {
  for (Operation &op : block.without_terminator()) {
    if (!isa_and_present<ProfDialect>(op.getDialect())) {
      op.emitOpError(
          "is not a prof op; run --convert-to-prof=optimize=false first");
      return false;
    }
    if (isa<WhileOp, CaseOp>(op))
      for (Region &region : op.getRegions())
        if (!holdsOnlyProfOps(region.front()))
          return false;
  }
  return true;
}

static LogicalResult rewriteBody(func::FuncOp function,
                                 function_ref<void(Block &)> rewrite) {
  if (function.isExternal())
    return success();
  if (!function.getBody().hasOneBlock())
    return function.emitOpError(
        "has several blocks, which no prof function has");
  if (!holdsOnlyProfOps(function.front()))
    return failure();
  if (!isEagerProgram(function.front()))
    rewrite(function.front());
  return success();
}

static FusionMode getMode(bool isEager) {
  return isEager ? FusionMode::None : FusionMode::Default;
}

namespace {

struct ProfSimplify : impl::ProfSimplifyBase<ProfSimplify> {
  using ProfSimplifyBase::ProfSimplifyBase;

  void runOnOperation() override {
    if (failed(rewriteBody(getOperation(), [&](Block &body) {
          simplify(body, getMode(eager));
        })))
      signalPassFailure();
  }
};

struct ProfFuse : impl::ProfFuseBase<ProfFuse> {
  using ProfFuseBase::ProfFuseBase;

  void runOnOperation() override {
    if (failed(rewriteBody(getOperation(), [&](Block &body) {
          // Fusion takes every op to be needed.
          eliminateDeadCode(body);
          expandOuterProducts(body, [&](Operation *) { return !eager; });
          fuse(body, getMode(eager));
          eliminateDeadCode(body);
        })))
      signalPassFailure();
  }
};

struct ProfMerge : impl::ProfMergeBase<ProfMerge> {
  using ProfMergeBase::ProfMergeBase;

  void runOnOperation() override {
    if (failed(rewriteBody(getOperation(), [&](Block &body) {
          eliminateDeadCode(body);
          dropIdentityKernels(body, [&](Operation *) { return !eager; });
          copyMovedValues(body, [&](Operation *) { return !eager; });
          mergeKernels(body, getMode(eager), [](Operation *) { return true; });
        })))
      signalPassFailure();
  }
};

struct ProfInPlace : impl::ProfInPlaceBase<ProfInPlace> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (failed(rewriteBody(function, [&](Block &body) {
          assignInPlaceUpdates(body, [&](unsigned position) {
            return isMarkedDonated(function, position);
          });
          eliminateDeadCode(body);
        })))
      signalPassFailure();
  }
};

} // namespace

} // namespace mlir::prof
