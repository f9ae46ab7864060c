#include "CpuCodegen.h"
#include "CpuStage.h"
#include "prof/Codegen/LowerToLLVM.h"
#include "prof/Codegen/ParallelLoops.h"
#include "prof/Codegen/StageWriter.h"
#include "prof/Dialect/IR/TensorBuilder.h"

#include "mlir/Conversion/MathToLibm/MathToLibm.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Transforms/DialectConversion.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "llvm/IR/Module.h"

namespace mlir::prof::codegen {

/// A reduction to few results gives threads nothing to share, so it first
/// reduces parts of its input.
static void splitReduction(ReduceOp op) {
  constexpr int64_t kWorthSplitting = 1 << 15, kMaxParts = 64,
                    kMinPartRows = 32;
  ArrayRef<int64_t> shape = getShape(op.getInputs().front()),
                    dims = op.getDimensions();
  if (op.getOrdered() || dims.empty() ||
      llvm::product_of(shape) < kWorthSplitting)
    return;
  int64_t first = *llvm::min_element(dims), last = first;
  while (llvm::is_contained(dims, last + 1))
    ++last;
  int64_t outer = llvm::product_of(shape.take_front(first));
  int64_t rows = llvm::product_of(shape.slice(first, last - first + 1));
  int64_t parts = std::min(kMaxParts, rows / kMinPartRows);
  while (parts > 1 && (rows % parts != 0 || (parts % 2 != 0 && rows % 2 == 0)))
    --parts;
  if (parts < 2 || outer >= 8 || getNumElements(op.getResult(0)) > 8192)
    return;

  Shape split(shape.take_front(first)), splitDims{first + 1};
  split.append({parts, rows / parts});
  llvm::append_range(split, shape.drop_front(last + 1));
  for (int64_t dim : dims)
    if (dim > last)
      splitDims.push_back(dim - last + first + 1);
  TensorBuilder b(op.getLoc(), op);
  Shape partialShape = pick(split, getOtherDims(splitDims, std::ssize(split)));
  TypedAttr identity = getCombinerIdentity(op.getBody());
  SmallVector<Value> operands;
  for (Value input : op.getInputs())
    operands.push_back(b.reshape(input, split));
  for (Value init : op.getInits())
    operands.push_back(
        identity ? b.splat(partialShape, identity)
                 : b.broadcast(init, partialShape,
                               getOtherDims(first, std::ssize(partialShape))));
  auto partial = ReduceOp::create(
      b, ValueRange(operands).take_back(op.getNumResults()).getTypes(),
      operands, splitDims, /*ordered=*/false);
  IRMapping unused;
  op.getBody().cloneInto(&partial.getBody(), unused);
  op->setOperands(0, op.getNumResults(), partial.getResults());
  op.setDimensions(first);
}

/// Adds `void name(void **table, i64 begin, i64 end)`, and returns its block.
static Block *addStageFunction(ModuleOp module, StringRef name) {
  auto b = ImplicitLocOpBuilder::atBlockEnd(module.getLoc(), module.getBody());
  Type pointer = LLVM::LLVMPointerType::get(b.getContext());
  Block *entry =
      func::FuncOp::create(
          b, name,
          b.getFunctionType({pointer, b.getI64Type(), b.getI64Type()}, {}))
          .addEntryBlock();
  b.setInsertionPointToEnd(entry);
  func::ReturnOp::create(b);
  return entry;
}

/// The common f32 functions become polynomials, which vectorise. The others,
/// and all in f64, call the C library.
static LogicalResult expandMath(ModuleOp module) {
  MLIRContext *context = module.getContext();
  RewritePatternSet expansions(context);
  populateMathPolynomialApproximationPatterns(expansions, [](StringRef name) {
    name.consume_front("math.");
    return llvm::is_contained(
        {"exp", "expm1", "log", "log2", "log1p", "tanh", "erf", "erfc"}, name);
  });
  arith::populateExpandBFloat16Patterns(expansions);
  (void)applyPatternsGreedily(
      module, std::move(expansions),
      GreedyRewriteConfig().setRegionSimplificationLevel(
          GreedySimplifyRegionLevel::Disabled));

  RewritePatternSet calls(context);
  populateMathToLibmConversionPatterns(calls);
  ConversionTarget target(*context);
  target.markUnknownOpDynamicallyLegal([](Operation *) { return true; });
  target.addIllegalOp<math::ErfOp, math::ErfcOp, math::ExpM1Op, math::Log1pOp,
                      math::CbrtOp, math::AsinhOp, math::AcoshOp,
                      math::AtanhOp>();
  return applyPartialConversion(module, target, std::move(calls));
}

namespace {
class CpuStageWriter : public StageWriter {
public:
  explicit CpuStageWriter(KernelDraft &draft) : draft(draft) {}

  void prepare(ReduceOp op) override { splitReduction(op); }
  void addMap(ArrayRef<StoredTensor> outputs) override {
    add([&](CpuStage &stage) { emitMapStage(stage, outputs); });
  }
  void addConcat(ConcatOp op, int output) override {
    Shape offset(getRank(op), 0);
    for (Value input : op.getInputs()) {
      add([&](CpuStage &stage) {
        emitMapStage(stage, {{input, output}}, op, offset);
      });
      offset[op.getDimension()] += getShape(input)[op.getDimension()];
    }
  }
  void addReduce(ReduceOp op, ArrayRef<int> outputs) override {
    add([&](CpuStage &stage) { emitReduceStage(stage, op, outputs); });
  }
  void addNorm(const RowProgram &program) override {
    add([&](CpuStage &stage) { emitNormStage(stage, program); });
  }
  void addScan(ScanOp op, int output) override {
    add([&](CpuStage &stage) { emitScanStage(stage, op, output); });
  }
  void addScatter(ScatterOp op, int output) override {
    add([&](CpuStage &stage) { emitScatterStage(stage, op, output); });
  }
  void addSort(SortOp op, ArrayRef<int> outputs) override {
    add([&](CpuStage &stage) { emitSortStage(stage, op, outputs); });
  }
  LogicalResult addLoopNest(LoopNestOp op) override;
  FailureOr<std::string> compile() override;

private:
  void add(function_ref<void(CpuStage &)> emit);

  KernelDraft &draft;
};
} // namespace

void CpuStageWriter::add(function_ref<void(CpuStage &)> emit) {
  std::string name = "stage" + std::to_string(draft.kernel.stages.size());
  CpuStage stage(addStageFunction(*draft.module, name), draft.buffers,
                 draft.options.fraction);
  emit(stage);
  // Waking the threads costs about as much as this many simple operations.
  constexpr int64_t kWorthThreading = 1 << 18;
  int64_t operations = 0;
  stage.entry->walk([&](Operation *op) {
    StringRef dialect = op->getName().getDialectNamespace();
    operations += dialect == "math" ? 8 : dialect == "llvm";
  });
  bool threaded =
      stage.items > 1 &&
      stage.iterations >= kWorthThreading / std::max<int64_t>(operations, 1);
  draft.kernel.stages.push_back(
      {worker::GeneratedCall{name, stage.items, threaded}, {}, stage.scale});
}

LogicalResult CpuStageWriter::addLoopNest(LoopNestOp op) {
  Block *entry = addStageFunction(*draft.module, "nest");
  SmallVector<Value> pointers;
  for (int buffer : llvm::seq(static_cast<int>(op.getNumOperands())))
    pointers.push_back(loadBufferPointer(entry, buffer));
  draft.kernel.vectorize = true;
  worker::GeneratedCall call{"nest"};
  // Each thread takes a range of the outermost dimension.
  auto distribute = [&] {
    auto loops = entry->getOps<scf::ParallelOp>();
    scf::ParallelOp loop =
        llvm::hasSingleElement(loops) ? *loops.begin() : scf::ParallelOp();
    std::optional<Shape> sizes = loop ? getParallelSizes(loop) : std::nullopt;
    if (!sizes)
      return;
    ImplicitLocOpBuilder b(loop.getLoc(), loop);
    Value low = loop.getLowerBound()[0], step = loop.getStep()[0];
    auto getBound = [&](Value item) -> Value {
      return arith::AddIOp::create(
          b, low,
          arith::MulIOp::create(
              b, arith::IndexCastOp::create(b, b.getIndexType(), item), step));
    };
    loop.getLowerBoundMutable()[0].set(getBound(entry->getArgument(1)));
    loop.getUpperBoundMutable()[0].set(getBound(entry->getArgument(2)));
    call = {"nest", sizes->front(), true};
  };
  LogicalResult emitted =
      getThreading(op) == NestThreading::Threaded
          ? emitLoopNest(*draft.module, entry, op, pointers, distribute)
          : emitLoopNest(*draft.module, entry, op, pointers);
  draft.kernel.stages.push_back({call});
  return emitted;
}

FailureOr<std::string> CpuStageWriter::compile() {
  if (failed(verify(*draft.module)) || failed(expandMath(*draft.module)))
    return failure();
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> lowered = lowerToLLVM(*draft.module, context);
  if (!lowered)
    return failure();
  std::string text;
  llvm::raw_string_ostream(text) << *lowered;
  return text;
}

std::unique_ptr<StageWriter> createCpuStageWriter(KernelDraft &draft) {
  return std::make_unique<CpuStageWriter>(draft);
}

} // namespace mlir::prof::codegen
