#include "GpuStage.h"

#include "prof/Codegen/NumberFormats.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::prof::codegen {

using arith::CmpIPredicate;

static Block *addKernelFunction(ModuleOp module, StringRef kind,
                                int argumentCount) {
  auto b = ImplicitLocOpBuilder::atBlockEnd(module.getLoc(), module.getBody());
  auto number = llvm::range_size(module.getOps<func::FuncOp>());
  auto function = func::FuncOp::create(
      b, ("prof_" + kind + "_" + Twine(number)).str(),
      b.getFunctionType(SmallVector<Type>(argumentCount, b.getI64Type()), {}));
  b.setInsertionPointToEnd(function.addEntryBlock());
  return func::ReturnOp::create(b)->getBlock();
}

GpuStage::GpuStage(KernelDraft &draft, StringRef kind, int argumentCount)
    : LoopStage(
          addKernelFunction(*draft.module, kind, argumentCount), draft.buffers,
          draft.options.fraction,
          [this](int buffer) -> Value {
            parameters.push_back(buffer);
            Value pointer = entry->addArgument(
                LLVM::LLVMPointerType::get(b.getContext()), b.getLoc());
            cast<func::FuncOp>(entry->getParentOp())
                .setType(b.getFunctionType(entry->getArgumentTypes(), {}));
            return pointer;
          },
          /*forGpu=*/true),
      limits(getGpuLimits(draft)), draft(draft) {}

void GpuStage::addLaunch(std::vector<int64_t> arguments) {
  auto function = cast<func::FuncOp>(entry->getParentOp());
  draft.kernel.stages.push_back(
      {worker::GridCall{function.getName().str(), blocks,
                        static_cast<int>(threads), std::move(arguments)},
       parameters, scale});
}

Index GpuStage::useThreads(int64_t count) {
  threads = count;
  return elements.indices.getVariable(getGpuTarget(draft).emitThreadId(b),
                                      {0, count - 1});
}

void GpuStage::forBlocks(int64_t count,
                         function_ref<void(const Index &)> body) {
  Index block = elements.indices.getVariable(getGpuTarget(draft).emitBlockId(b),
                                             {0, INT32_MAX});
  // Unsigned, so earlier blocks fail the test too.
  Value own = emit(block + -blocks);
  blocks += count;
  when(arith::CmpIOp::create(b, CmpIPredicate::ult, own,
                             getIntegerLike(b, own.getType(), count)),
       [&] { body(elements.indices.getVariable(own, {0, count - 1})); });
}

void GpuStage::forThreads(int64_t count,
                          function_ref<void(const Index &)> body) {
  Index thread = useThreads(limits.blockThreads);
  forBlocks(llvm::divideCeilSigned(count, threads), [&](const Index &block) {
    whenBelow(block * threads + thread, count, body);
  });
}

void GpuStage::moveTo(ArrayRef<Loop *> nest, const Index &position) {
  Shape sizes =
      llvm::map_to_vector<6>(nest, [](Loop *loop) { return loop->size; });
  for (auto [loop, counter] :
       llvm::zip(nest, elements.indices.delinearize(position, sizes)))
    counters[loop] = counter;
}

SmallVector<Loop *> GpuStage::getLoops(bool sequential) {
  SmallVector<Loop *> chosen;
  for (Loop &loop : loops)
    if (loop.sequential == sequential)
      chosen.push_back(&loop);
  return chosen;
}

int64_t GpuStage::countIterations(ArrayRef<Loop *> nest) {
  return llvm::product_of(
      llvm::map_range(nest, [](Loop *loop) { return loop->size; }));
}

int64_t GpuStage::getVectorWidth() const {
  int64_t most = 0;
  for (const ElementEmitter::Access &access : accesses)
    if (access.tensor)
      most = std::max(most, getNumElements(access.tensor));
  int64_t narrowest = 8, widest = 1;
  for (const ElementEmitter::Access &access : accesses)
    if (access.tensor && 4 * getNumElements(access.tensor) >= most) {
      int64_t bytes = getElementBytes(getElementType(access.tensor));
      narrowest = std::min(narrowest, bytes);
      widest = std::max(widest, bytes);
    }
  // More than two accesses per thread would leave gaps in a warp's sectors.
  return std::min({limits.vectorBytes / narrowest,
                   2 * limits.vectorBytes / widest, kMaxLanes});
}

Value GpuStage::compare(CmpIPredicate predicate, const Index &index,
                        int64_t bound) {
  Value value = elements.indices.emit(index, /*narrow=*/bound <= INT32_MAX);
  return arith::CmpIOp::create(b, predicate, value,
                               getIntegerLike(b, value.getType(), bound));
}

Index GpuStage::clampBelow(const Index &index, int64_t count) {
  if (elements.indices.getRange(index).high < count)
    return index;
  Value value = emit(index);
  return elements.indices.getVariable(
      arith::MinSIOp::create(b, value,
                             getIntegerLike(b, value.getType(), count - 1)),
      {0, count - 1});
}

void GpuStage::when(Value condition, function_ref<void()> body) {
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(
      scf::IfOp::create(b, condition, /*withElseRegion=*/false).thenBlock());
  body();
}

void GpuStage::whenBelow(const Index &index, int64_t count,
                         function_ref<void(const Index &)> body) {
  whenBelow(index, count, {}, [&](const Index &inside) {
    body(inside);
    return Carried();
  });
}

GpuStage::Carried
GpuStage::whenBelow(const Index &index, int64_t count, Carried otherwise,
                    function_ref<Carried(const Index &)> body) {
  Interval range = elements.indices.getRange(index);
  if (range.low >= count)
    return otherwise;
  if (range.high < count)
    return body(index);
  auto branch = scf::IfOp::create(b, ValueRange(otherwise).getTypes(),
                                  compare(CmpIPredicate::slt, index, count),
                                  /*addThenBlock=*/true, /*addElseBlock=*/true);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(b, otherwise);
  b.setInsertionPointToStart(branch.thenBlock());
  Carried values =
      body(elements.indices.getVariable(emit(index), {range.low, count - 1}));
  for (auto [value, other] : llvm::zip(values, otherwise))
    value = spread(b, value, getLaneCount(other));
  scf::YieldOp::create(b, values);
  return branch.getResults();
}

GpuStage::Carried
GpuStage::repeat(int64_t trips, int64_t unrolled, Carried carried,
                 function_ref<Carried(const Index &, Carried)> body) {
  if (trips == 0)
    return carried;
  // A core overlaps loads by itself.
  if (limits.runsThreadsInTurn)
    unrolled = 1;
  Value end = emit(trips);
  return emitFor(
      getIntegerLike(b, end.getType(), 0), end, {0, trips - 1},
      std::move(carried), [&](const Index &trip, Carried values) {
        MLIRContext *context = b.getContext();
        auto unroll = LLVM::LoopUnrollAttr::get(
            context, unrolled == 1 ? b.getBoolAttr(true) : BoolAttr(),
            b.getI32IntegerAttr(static_cast<int32_t>(unrolled)), {}, {}, {}, {},
            {});
        b.getBlock()->getParentOp()->setAttr(
            "loop_annotation",
            LLVM::LoopAnnotationAttr::get(context, {}, {}, {}, unroll, {}, {},
                                          {}, {}, {}, {}, {}, {}, {}, {}, {}));
        return body(trip, std::move(values));
      });
}

Array GpuStage::allocateShared(Type element, int64_t count) {
  ModuleOp module = *draft.module;
  auto atTop = ImplicitLocOpBuilder::atBlockBegin(b.getLoc(), module.getBody());
  std::string name =
      "shared" +
      std::to_string(llvm::range_size(module.getOps<LLVM::GlobalOp>()));
  auto global = LLVM::GlobalOp::create(
      atTop, LLVM::LLVMArrayType::get(getStorageType(element), count),
      /*isConstant=*/false, LLVM::Linkage::Internal, name, Attribute(),
      /*alignment=*/16, kSharedAddressSpace);
  return {LLVM::AddressOfOp::create(b, global), element};
}

Array GpuStage::getScratch(int buffer, Type element, int64_t count) {
  buffers.touchedBytes[buffer] = count * getElementBytes(element);
  return {elements.getPointer(buffer), element};
}

Value GpuStage::read(const Array &array, const Index &position) {
  return decode(
      b,
      elements.loadRaw(array.pointer, getStorageType(array.element), position),
      array.element);
}

void GpuStage::write(const Array &array, const Index &position, Value value) {
  elements.storeRaw(array.pointer, position, encode(b, value, array.element));
}

void GpuStage::barrier() { getGpuTarget(draft).emitBarrier(b); }

/// The instruction moves 32 bits, so other values travel in pieces.
Value GpuStage::shuffle(GpuTarget::Shuffle kind, Value value, int64_t operand) {
  if (int64_t lanes = getLaneCount(value); lanes > 1)
    return joinLanes(
        b, llvm::map_to_vector(llvm::seq(lanes), [&](int64_t lane) {
          return shuffle(kind, takeLanes(b, value, lane, 1), operand);
        }));
  Type type = value.getType();
  IntegerType i32 = b.getI32Type(),
              bits = b.getIntegerType(type.getIntOrFloatBitWidth());
  value = b.createOrFold<arith::BitcastOp>(bits, value);
  if (bits.getWidth() == 64) {
    Value halves = LLVM::BitcastOp::create(b, getLaneType(i32, 2), value);
    return LLVM::BitcastOp::create(b, type, shuffle(kind, halves, operand));
  }
  Value moved = getGpuTarget(draft).emitShuffle(
      b, kind, castInteger(b, value, i32), operand);
  return b.createOrFold<arith::BitcastOp>(type, castInteger(b, moved, bits));
}

Value GpuStage::shuffleXor(Value value, int64_t laneMask) {
  return shuffle(GpuTarget::Shuffle::Xor, value, laneMask);
}

Value GpuStage::shuffleUp(Value value, int64_t distance) {
  return shuffle(GpuTarget::Shuffle::Up, value, distance);
}

} // namespace mlir::prof::codegen
