// Turns one kernel into stages: library calls, and generated functions for the
// tensors that must be in memory.

#include "prof/Codegen/Codegen.h"

#include "prof/Codegen/LibraryCalls.h"
#include "prof/Codegen/NumberFormats.h"
#include "prof/Codegen/StageWriter.h"
#include "prof/Codegen/TargetBackend.h"
#include "prof/Dialect/IR/Work.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/MapVector.h"

namespace mlir::prof {

using namespace codegen;

bool Target::isGpu() const { return backend->isGpu; }

int64_t GeneratedKernel::getTotalBytes() const {
  return llvm::sum_of(bufferBytes) + llvm::sum_of(kernel.scratchBytes);
}

namespace {

class KernelBuilder {
public:
  KernelBuilder(Operation *source, const KernelOptions &options)
      : source(source), location(UnknownLoc::get(source->getContext())),
        draft{options, ModuleOp::create(location), KernelBuffers()},
        buffers(draft.buffers),
        writer(options.target.backend->createStageWriter(draft)),
        tensors(location, source->getContext()), libraries(tensors, options) {}
  KernelBuilder(const KernelBuilder &) = delete;
  KernelBuilder &operator=(const KernelBuilder &) = delete;
  ~KernelBuilder() { body.dropAllReferences(); }

  FailureOr<GeneratedKernel> build();

private:
  void expandFusion(FusionOp fusion);
  void expandMatmul();
  void emitStages();
  void emitRoot(Operation *op, ArrayRef<int> targets);
  void addStages(Value made, function_ref<void()> add);
  int getBuffer(Value tensor);

  Operation *source;
  Location location;
  KernelDraft draft;
  KernelBuffers &buffers;
  std::unique_ptr<StageWriter> writer;
  /// The kernel's ops on tensors, and its results among them.
  Block body;
  SmallVector<Value> results;
  TensorBuilder tensors;
  LibraryLowering libraries;
  /// For a matmul that was shrunk: how many times larger each operand and the
  /// result really are, and the whole's multiple of its work.
  SmallVector<double> shrinkage;
  double workScale = 1;
  GeneratedKernel built;
};

} // namespace

void KernelBuilder::expandFusion(FusionOp fusion) {
  IRMapping mapping;
  mapping.map(fusion.getBody().getArguments(), body.getArguments());
  for (Operation &op : fusion.getBody().front().without_terminator())
    if (auto reduce = dyn_cast<ReduceOp>(tensors.clone(op, mapping)))
      writer->prepare(reduce);
  for (Value result : fusion.getBody().front().back().getOperands())
    results.push_back(mapping.lookup(result));
}

void KernelBuilder::expandMatmul() {
  Operation *op = tensors.clone(*source);
  op->setOperands(body.getArguments());
  shrinkMatmul(op, std::exchange(draft.options.fraction, 1));
  workScale =
      static_cast<double>(getFlops(source)) / static_cast<double>(getFlops(op));
  for (auto [whole, part] : llvm::zip(
           llvm::concat<Value>(source->getOperands(), source->getResults()),
           llvm::concat<Value>(op->getOperands(), op->getResults())))
    shrinkage.push_back(static_cast<double>(getNumElements(whole)) /
                        static_cast<double>(getNumElements(part)));
  results.push_back(isa<ConvOp>(op) ? libraries.lower(cast<ConvOp>(op))
                                    : libraries.lower(cast<ContractOp>(op)));
  op->erase();
}

/// `made` is the tensor that the stages compute.
void KernelBuilder::addStages(Value made, function_ref<void()> add) {
  size_t first = draft.kernel.stages.size();
  add();
  if (shrinkage.empty())
    return;
  // Around a shrunk matmul, a stage scales with the tensor that it converts.
  bool multiplies = isa<ReduceOp>(made.getDefiningOp());
  while (made.getDefiningOp() && made.getDefiningOp()->getNumOperands() > 0 &&
         !isa<ContractOp, ConvOp, ReduceOp>(made.getDefiningOp()))
    made = made.getDefiningOp()->getOperand(0);
  auto argument = dyn_cast<BlockArgument>(made);
  for (worker::Stage &stage : llvm::drop_begin(draft.kernel.stages, first))
    stage.scale = multiplies ? workScale
                             : shrinkage[argument && !libraries.calls.empty()
                                             ? argument.getArgNumber()
                                             : 2];
}

/// The buffer that holds `tensor`, which is stored first if need be.
int KernelBuilder::getBuffer(Value tensor) {
  tensor = getStorage(tensor);
  if (auto found = buffers.positions.find(tensor);
      found != buffers.positions.end())
    return found->second;
  int buffer = buffers.add();
  addStages(tensor, [&] { writer->addMap({{tensor, buffer}}); });
  return buffers.positions[tensor] = buffer;
}

void KernelBuilder::emitRoot(Operation *op, ArrayRef<int> targets) {
  Value result = op->getResult(0);
  if (auto reduce = dyn_cast<ReduceOp>(op)) {
    addStages(result, [&] { writer->addReduce(reduce, targets); });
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
  } else {
    LibraryCall call = libraries.calls.lookup(op);
    call.stage.scale = workScale;
    for (Value tensor : call.tensors) {
      int buffer = tensor == result ? targets[0] : getBuffer(tensor);
      call.stage.buffers.push_back(buffer);
      buffers.touchedBytes[buffer] = getByteSize(tensor.getType());
    }
    draft.kernel.stages.push_back(std::move(call.stage));
  }
}

void KernelBuilder::emitStages() {
  for (Value argument : body.getArguments())
    buffers.positions[argument] = buffers.add();
  llvm::MapVector<Value, int> outputs;
  for (auto [position, result] : llvm::enumerate(results))
    outputs[getStorage(result)] =
        position < getInPlaceCount(source) ? 0 : buffers.add();
  built.bufferBytes.resize(buffers.touchedBytes.size());

  for (Operation &op : body) {
    if (!isa<ReduceOp, ScanOp, SortOp, ScatterOp, ConcatOp, ContractOp, ConvOp>(
            op))
      continue;
    SmallVector<int> targets;
    for (Value result : op.getResults())
      targets.push_back(outputs.contains(result) ? outputs.lookup(result)
                                                 : buffers.add());
    emitRoot(&op, targets);
    for (auto [result, target] : llvm::zip(op.getResults(), targets)) {
      buffers.positions[result] = target;
      outputs.erase(result);
    }
  }
  // The other results are maps; those of one shape share their loops.
  llvm::MapVector<ArrayRef<int64_t>, SmallVector<std::pair<Value, int>>>
      byShape;
  for (auto output : outputs)
    byShape[getShape(output.first)].push_back(output);
  for (auto &group : llvm::make_second_range(byShape))
    addStages(group[0].first, [&] { writer->addMap(group); });
}

FailureOr<GeneratedKernel> KernelBuilder::build() {
  if (auto nest = dyn_cast<LoopNestOp>(source)) {
    if (failed(writer->addLoopNest(nest)))
      return failure();
    built.bufferBytes =
        llvm::map_to_vector(source->getOperandTypes(), getByteSize);
  } else {
    for (Type type : source->getOperandTypes())
      body.addArgument(type, location);
    tensors.setInsertionPointToEnd(&body);
    if (auto fusion = dyn_cast<FusionOp>(source))
      expandFusion(fusion);
    else
      expandMatmul();
    emitStages();
    ArrayRef<int64_t> touched = buffers.touchedBytes;
    built.bufferBytes.assign(touched.take_front(built.bufferBytes.size()));
    draft.kernel.scratchBytes =
        touched.drop_front(built.bufferBytes.size()).vec();
  }

  for (const worker::Stage &stage : draft.kernel.stages)
    built.fraction = std::min(built.fraction, 1 / stage.scale);
  if (libraries.substitute)
    built.computeType = getTypeName(libraries.substitute);
  else if (!draft.options.target.isGpu() && libraries.calls.empty() &&
           getFlops(source) > 0)
    source->walk([&](Operation *op) {
      if (op->getNumResults() > 0 &&
          isNarrowFloat(getElementTypeOrSelf(op->getResult(0))))
        built.computeType = "f32";
    });
  if (!draft.module->getBody()->empty()) {
    FailureOr<std::string> code = writer->compile();
    if (failed(code))
      return failure();
    draft.kernel.code = std::move(*code);
  }
  built.kernel = std::move(draft.kernel);
  return built;
}

llvm::Expected<GeneratedKernel> generateKernel(Operation *kernel,
                                               const KernelOptions &options) {
  if (auto op = dyn_cast<ExchangeOp>(kernel)) {
    worker::ExchangeCall call{op.getKindAttr().str(),
                              op.getReductionAttr().str(),
                              op.getElement().str(),
                              {op.getGroup().begin(), op.getGroup().end()},
                              getByteSize(op.getInput().getType()),
                              getByteSize(op.getType())};
    return GeneratedKernel{{.stages = {{call, {0, 1}}}},
                           {call.sentBytes, call.receivedBytes}};
  }
  const TargetBackend &backend = *options.target.backend;
  if (const auto *call = backend.findLibraryKernel(kernel);
      call && options.useLibraries)
    return (*call)(kernel, options);
  if (!isa<FusionOp, ContractOp, ConvOp, LoopNestOp>(kernel))
    return llvm::createStringError(
        kernel->getName().stripDialect() +
        " runs only in a library, and none has it on this " +
        (backend.isGpu ? "GPU" : "CPU"));

  // A kernel that cannot be compiled costs only itself.
  std::string problem;
  ScopedDiagnosticHandler capture(kernel->getContext(),
                                  [&](Diagnostic &diagnostic) {
                                    if (problem.empty())
                                      problem = diagnostic.str().substr(0, 300);
                                    return success();
                                  });
  FailureOr<GeneratedKernel> built = KernelBuilder(kernel, options).build();
  if (failed(built))
    return llvm::createStringError("code generation failed: " + problem);
  return std::move(*built);
}

} // namespace mlir::prof
