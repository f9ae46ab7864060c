#include "KernelBuilder.h"
#include "prof/Codegen/TargetBackend.h"
#include "prof/Dialect/IR/Work.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

namespace mlir::prof::codegen {

KernelBuilder::KernelBuilder(Operation *source, const KernelOptions &options)
    : source(source), location(UnknownLoc::get(source->getContext())),
      draft{options, ModuleOp::create(location), KernelBuffers()},
      buffers(draft.buffers),
      writer(options.target.backend->createStageWriter(draft)),
      tensors(location, source->getContext()), libraries(tensors, options) {}

KernelBuilder::~KernelBuilder() {
  for (Part &part : parts)
    part.body.dropAllReferences();
}

KernelBuilder::Part &KernelBuilder::addPart(TypeRange operands) {
  Part &part = parts.emplace_back();
  for (Type type : operands)
    part.body.addArgument(type, location);
  tensors.setInsertionPointToEnd(&part.body);
  return part;
}

SmallVector<Value> KernelBuilder::expand(FusionOp fusion, ValueRange operands) {
  Block &body = fusion.getBody().front();
  IRMapping mapping;
  mapping.map(body.getArguments(), operands);
  for (Operation &op : body.without_terminator())
    tensors.clone(op, mapping);
  return llvm::map_to_vector(body.back().getOperands(), [&](Value result) {
    return mapping.lookup(result);
  });
}

KernelBuilder::Part &KernelBuilder::expandMatmul(Operation *matmul,
                                                 TypeRange operands) {
  Part &part = addPart(operands);
  Operation *op = tensors.clone(*matmul);
  op->setOperands(part.body.getArguments());
  shrinkMatmul(op, draft.options.fraction);
  if (getFlops(op) > 0)
    part.workScale = static_cast<double>(getFlops(matmul)) /
                     static_cast<double>(getFlops(op));
  for (auto [whole, kept] : llvm::zip(
           llvm::concat<Value>(matmul->getOperands(), matmul->getResults()),
           llvm::concat<Value>(op->getOperands(), op->getResults())))
    part.shrinkage.push_back(static_cast<double>(getNumElements(whole)) /
                             static_cast<double>(getNumElements(kept)));
  part.results.push_back(
      llvm::TypeSwitch<Operation *, Value>(op)
          .Case<ContractOp, ConvOp, GroupedMatmulOp>(
              [&](auto own) { return libraries.lower(own); }));
  op->erase();
  return part;
}

void KernelBuilder::addKernel(Operation *kernel, ArrayRef<int> operands,
                              ArrayRef<int> outputs) {
  auto fusion = dyn_cast<FusionOp>(kernel);
  if (!fusion)
    return emit(expandMatmul(kernel, kernel->getOperandTypes()), operands,
                outputs);
  Part &part = addPart(kernel->getOperandTypes());
  part.results = expand(fusion, part.body.getArguments());
  for (ReduceOp reduce : llvm::to_vector(part.body.getOps<ReduceOp>()))
    writer->prepare(reduce);
  emit(part, operands, outputs);
}

/// `made` is the tensor that the stages compute.
void KernelBuilder::addStages(Part &part, Value made,
                              function_ref<void()> add) {
  size_t first = draft.kernel.stages.size();
  add();
  if (part.shrinkage.empty())
    return;
  // Around a shrunk matmul, a stage scales with the tensor that it converts.
  bool multiplies = isa<ReduceOp, ContractOp>(made.getDefiningOp());
  while (
      made.getDefiningOp() && made.getDefiningOp()->getNumOperands() > 0 &&
      !isa<ContractOp, ConvOp, GroupedMatmulOp, ReduceOp>(made.getDefiningOp()))
    made = made.getDefiningOp()->getOperand(0);
  auto argument = dyn_cast<BlockArgument>(made);
  for (worker::Stage &stage : llvm::drop_begin(draft.kernel.stages, first))
    stage.scale = multiplies
                      ? part.workScale
                      : part.shrinkage[argument && !libraries.calls.empty()
                                           ? argument.getArgNumber()
                                           : part.shrinkage.size() - 1];
}

/// The buffer that holds `tensor`, which is stored first if need be.
int KernelBuilder::getBuffer(Part &part, Value tensor) {
  tensor = getStorage(tensor);
  if (auto found = buffers.positions.find(tensor);
      found != buffers.positions.end())
    return found->second;
  int buffer = buffers.add();
  addStages(part, tensor, [&] { writer->addMap({{tensor, buffer}}); });
  return buffers.positions[tensor] = buffer;
}

void KernelBuilder::emitRoot(Part &part, Operation *op, ArrayRef<int> targets) {
  Value result = op->getResult(0);
  if (auto reduce = dyn_cast<ReduceOp>(op)) {
    addStages(part, result, [&] { writer->addReduce(reduce, targets); });
  } else if (auto scan = dyn_cast<ScanOp>(op)) {
    writer->addScan(scan, targets[0]);
  } else if (auto sort = dyn_cast<SortOp>(op)) {
    writer->addSort(sort, targets);
  } else if (auto scatter = dyn_cast<ScatterOp>(op)) {
    Value input = scatter.getInput();
    if (buffers.positions.lookup_or(input, -1) != targets[0] &&
        !input.getDefiningOp<UndefinedOp>())
      writer->addMap({{input, targets[0]}});
    writer->addScatter(scatter, targets[0]);
  } else if (auto concat = dyn_cast<ConcatOp>(op)) {
    writer->addConcat(concat, targets[0]);
  } else if (!libraries.calls.contains(op)) {
    addStages(part, result,
              [&] { writer->addMatmul(cast<ContractOp>(op), targets[0]); });
  } else {
    LibraryCall call = libraries.calls.lookup(op);
    call.stage.scale = part.workScale;
    // Buffers that the stage has already go after those of its tensors.
    std::vector<int> extras = std::exchange(call.stage.buffers, {});
    for (Value tensor : call.tensors) {
      int buffer = tensor == result ? targets[0] : getBuffer(part, tensor);
      call.stage.buffers.push_back(buffer);
      int64_t &touched = buffers.touchedBytes[buffer];
      touched = std::max(touched, getByteSize(tensor.getType()));
    }
    llvm::append_range(call.stage.buffers, extras);
    draft.kernel.stages.push_back(std::move(call.stage));
  }
}

void KernelBuilder::emit(Part &part, ArrayRef<int> operands,
                         ArrayRef<int> targets) {
  // A matmul has been shrunk instead.
  llvm::SaveAndRestore fraction(draft.options.fraction,
                                part.shrinkage.empty() ? draft.options.fraction
                                                       : 1);
  for (auto [argument, buffer] : llvm::zip(part.body.getArguments(), operands))
    buffers.positions[argument] = buffer;
  llvm::MapVector<Value, int> outputs;
  for (auto [result, buffer] : llvm::zip(part.results, targets))
    outputs[getStorage(result)] = buffer;

  for (Operation &op : part.body) {
    if (!isa<ReduceOp, ScanOp, SortOp, ScatterOp, ConcatOp, ContractOp>(op) &&
        !libraries.calls.contains(&op))
      continue;
    SmallVector<int> own;
    for (Value result : op.getResults())
      own.push_back(outputs.contains(result) ? outputs.lookup(result)
                                             : buffers.add());
    emitRoot(part, &op, own);
    for (auto [result, buffer] : llvm::zip(op.getResults(), own)) {
      buffers.positions[result] = buffer;
      outputs.erase(result);
    }
  }

  // The other results are maps; those of one shape share their loops.
  llvm::MapVector<ArrayRef<int64_t>, SmallVector<std::pair<Value, int>>>
      byShape;
  for (auto output : outputs)
    byShape[getShape(output.first)].push_back(output);
  for (auto &group : llvm::make_second_range(byShape))
    addStages(part, group[0].first, [&] { writer->addMap(group); });
}

SmallVector<int> KernelBuilder::getSlots(ValueRange values) {
  return llvm::map_to_vector(values, [&](Value value) {
    auto [slot, isNew] = slots.try_emplace(skipReshapes(value));
    return isNew ? slot->second = buffers.add() : slot->second;
  });
}

KernelBuilder::Part &KernelBuilder::addCompoundPart(IRMapping &mapping) {
  Part &part = addPart(source->getOperandTypes());
  mapping.map(source->getRegion(0).getArguments(), part.body.getArguments());
  return part;
}

SmallVector<Value> KernelBuilder::lookUp(const IRMapping &mapping,
                                         ValueRange values) {
  return llvm::map_to_vector(values, [&](Value value) {
    return tensors.reshape(mapping.lookup(skipReshapes(value)),
                           getShape(value));
  });
}

void KernelBuilder::emitCompoundPart(Part &part, ArrayRef<int> outputs) {
  emit(part, getSlots(source->getRegion(0).getArguments()), outputs);
}

FailureOr<GeneratedKernel> KernelBuilder::build() {
  GeneratedKernel built;
  size_t count = source->getNumOperands();
  if (auto nest = dyn_cast<LoopNestOp>(source)) {
    buffers.touchedBytes =
        llvm::map_to_vector(source->getOperandTypes(), getByteSize);
    if (failed(writer->addLoopNest(nest)))
      return failure();
  } else {
    SmallVector<int> operands(source->getNumOperands()),
        outputs(source->getNumResults());
    for (int &buffer : llvm::concat<int>(
             operands, llvm::drop_begin(outputs, getInPlaceCount(source))))
      buffer = buffers.add();
    count = buffers.touchedBytes.size();
    if (isCompound(source)) {
      Block &body = source->getRegion(0).front();
      for (auto [value, buffer] :
           llvm::zip(llvm::concat<Value>(body.getArguments(),
                                         body.back().getOperands()),
                     llvm::concat<int>(operands, outputs)))
        slots[value] = buffer;
    }
    llvm::TypeSwitch<Operation *>(source)
        .Case([&](NormOp op) { addNorm(op); })
        .Case([&](FusedMatmulOp op) { addFusedMatmul(op); })
        .Default([&](Operation *op) { addKernel(op, operands, outputs); });
  }

  for (const worker::Stage &stage : draft.kernel.stages)
    built.fraction = std::min(built.fraction, 1 / stage.scale);
  const Target &target = draft.options.target;
  if (libraries.substitute)
    built.computeType = getTypeName(libraries.substitute);
  else if (libraries.calls.empty() && getFlops(source) > 0)
    source->walk([&](Operation *op) {
      if (op->getNumResults() > 0 &&
          target.backend->lacksType(target,
                                    getElementTypeOrSelf(op->getResult(0))))
        built.computeType = "f32";
    });
  if (!draft.module->getBody()->empty()) {
    FailureOr<std::string> code = writer->compile();
    if (failed(code))
      return failure();
    draft.kernel.code = std::move(*code);
  }
  ArrayRef<int64_t> touched = buffers.touchedBytes;
  built.bufferBytes.assign(touched.take_front(count));
  draft.kernel.scratchBytes = touched.drop_front(count).vec();
  built.kernel = std::move(draft.kernel);
  return built;
}

} // namespace mlir::prof::codegen
