// Scatters: a thread per update, with atomics where updates may collide.

#include "GpuStage.h"
#include "prof/Codegen/NumberFormats.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::prof::codegen {

using LLVM::AtomicBinOp;

static constexpr auto kRelaxed = LLVM::AtomicOrdering::monotonic;
static constexpr StringLiteral kThisDevice = "device";

/// The atomic instruction that does what the scatter's body does, if any.
static std::optional<AtomicBinOp> matchAtomic(ScatterOp op) {
  Type element = getElementType(op);
  if (!getCombinerIdentity(op.getBody()) ||
      getElementType(op.getUpdates()) != element || element.isInteger(1) ||
      (isa<FloatType>(element) && getElementBytes(element) == 1))
    return std::nullopt;
  return TypeSwitch<Operation *, std::optional<AtomicBinOp>>(
             op.getBody().front().back().getOperand(0).getDefiningOp())
      .Case([](arith::AddFOp) { return AtomicBinOp::fadd; })
      .Case([](arith::AddIOp) { return AtomicBinOp::add; })
      .Case([](arith::AndIOp) { return AtomicBinOp::_and; })
      .Case([](arith::OrIOp) { return AtomicBinOp::_or; })
      .Case([](arith::XOrIOp) { return AtomicBinOp::_xor; })
      .Case([](arith::MaxSIOp) { return AtomicBinOp::max; })
      .Case([](arith::MinSIOp) { return AtomicBinOp::min; })
      .Case([](arith::MaxUIOp) { return AtomicBinOp::umax; })
      .Case([](arith::MinUIOp) { return AtomicBinOp::umin; })
      .Default(std::nullopt);
}

static void combineAtomically(ImplicitLocOpBuilder &b, const GpuTarget &target,
                              ScatterOp op, Value address, Value update) {
  Type element = getElementType(op), stored = getStorageType(element);
  if (std::optional<AtomicBinOp> kind = matchAtomic(op);
      kind && target.hasAtomics(element)) {
    LLVM::AtomicRMWOp::create(
        b, *kind, address,
        b.createOrFold<arith::BitcastOp>(element, encode(b, update, element)),
        kRelaxed, kThisDevice);
    return;
  }
  // Tries again until no other thread has come between the read and the write.
  // The first guess is zero, which spares a read that would race.
  Type bits = b.getIntegerType(stored.getIntOrFloatBitWidth());
  auto loop = scf::WhileOp::create(b, bits, getIntegerLike(b, bits, 0));
  OpBuilder::InsertionGuard guard(b);
  Value seen =
      b.createBlock(&loop.getBefore(), {}, bits, b.getLoc())->getArgument(0);
  Value old =
      decode(b, b.createOrFold<arith::BitcastOp>(stored, seen), element);
  Value next = encode(b, emitBody(b, op.getBody(), {old, update})[0], element);
  Value outcome = LLVM::AtomicCmpXchgOp::create(
      b, address, seen, b.createOrFold<arith::BitcastOp>(bits, next), kRelaxed,
      kRelaxed, kThisDevice);
  Value found = LLVM::ExtractValueOp::create(b, outcome, ArrayRef<int64_t>{0});
  scf::ConditionOp::create(
      b, arith::CmpIOp::create(b, arith::CmpIPredicate::ne, found, seen),
      found);
  scf::YieldOp::create(
      b, b.createBlock(&loop.getAfter(), {}, bits, b.getLoc())->getArgument(0));
}

void emitGpuScatter(KernelDraft &draft, ScatterOp op, int output) {
  ArrayRef<int64_t> shape = getShape(op.getUpdates());
  // Updates can collide only along dimensions that the map ignores. If they
  // only overwrite, any one may win.
  bool needsAtomics =
      !op.getBody().getArgument(0).use_empty() &&
      llvm::any_of(llvm::seq(shape.size()), [&](size_t dim) {
        return shape[dim] > 1 && !op.getMap().isFunctionOfDim(dim);
      });
  GpuStage stage(draft, "scatter");
  ElementEmitter &elements = stage.elements;
  auto update = [&](const Indices &index) {
    auto [target, inRange] = elements.applyStarts(
        op.getInput(), op.getMap(), op.getStarts(), op.getStartDims(), index);
    Value value = elements.get(op.getUpdates(), index);
    if (op.getClamp())
      inRange = {};
    if (!needsAtomics)
      return elements.store(
          output, op, target,
          emitBody(stage.b, op.getBody(),
                   {elements.load(output, op, target), value})[0],
          inRange);
    stage.when(
        inRange ? inRange : getIntegerLike(stage.b, stage.b.getI1Type(), 1),
        [&] {
          combineAtomically(stage.b, getGpuTarget(draft), op,
                            elements.getAddress(output, op, target), value);
        });
  };
  stage.plan(shape, {});

  const Loop &inner = stage.loops.back();
  int64_t lanes = 1;
  if (!needsAtomics && stage.iterations >= stage.limits.threadsToFill &&
      op.getMap().isFunctionOfDim(inner.dims[0]))
    lanes = Index(inner.size)
                .getAlignment(std::min(stage.limits.vectorBytes /
                                           getElementBytes(getElementType(op)),
                                       kMaxLanes));
  stage.forThreads(stage.iterations / lanes, [&](const Index &vector) {
    stage.moveTo(stage.getLoops(/*sequential=*/false),
                 vector * lanes + elements.indices.getLane(lanes));
    update(stage.getIndex());
  });
  stage.addLaunch();
}

} // namespace mlir::prof::codegen
