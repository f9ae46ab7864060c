// A fused matmul has the library do what it can of the work around it: slices
// on any device, and in cuBLASLt the scales of fp8 operands, a bias and a ReLU.
// The rest runs in stages before and after the call.

#include "KernelBuilder.h"
#include "prof/Dialect/IR/ConstantEvaluator.h"
#include "prof/Dialect/IR/Work.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/IRMapping.h"
#include "prof/Codegen/TargetBackend.h"

namespace mlir::prof::codegen {

using Extra = worker::FusedGemmCall::Extra;
using Kind = Prologue::Kind;

/// No library converts an operand as it reads it. With so few rows or columns,
/// a GPU's generated kernel can, and needs no cores for matmuls.
bool KernelBuilder::addNarrowMatmul(const MatmulParts &parts) {
  constexpr int64_t kMaxSide = 8;
  ContractOp matmul = parts.matmul;
  std::optional<MatmulShape> shape = describeKernel(matmul).matmul;
  if (!draft.options.target.isGpu() || !shape ||
      std::min(shape->m, shape->n) > kMaxSide)
    return false;
  const std::optional<Prologue> &larger = parts.prologues[shape->n >= shape->m];
  if (!larger || larger->kind == Kind::Slice)
    return false;

  IRMapping mapping;
  Part &part = addCompoundPart(mapping);
  for (std::optional<Prologue> prologue : parts.prologues)
    if (prologue)
      mapping.map(prologue->fusion.getResults(),
                  expand(prologue->fusion,
                         lookUp(mapping, prologue->fusion.getInputs())));
  SmallVector<Value> operands = lookUp(mapping, matmul->getOperands());
  auto copy = cast<ContractOp>(tensors.clone(*matmul));
  copy->setOperands(operands);
  part.results = {LibraryLowering(tensors, {.target = draft.options.target,
                                            .useLibraries = false})
                      .lower(copy)};
  copy.erase();
  emitCompoundPart(part, getSlots(matmul->getResults()));
  return true;
}

LibraryCall *KernelBuilder::findCall(Part &part) {
  for (Operation &op : part.body)
    if (auto found = libraries.calls.find(&op); found != libraries.calls.end())
      return &found->second;
  return nullptr;
}

static Value takeFirst(TensorBuilder &b, Value tensor) {
  return b.view(
      tensor, {},
      SmallVector<AffineExpr>(getRank(tensor), b.getAffineConstantExpr(0)));
}

/// A slice of the source's positions starts with its offset.
int KernelBuilder::addOffset(const Prologue &prologue) {
  FusionOp fusion = prologue.fusion;
  IRMapping mapping;
  Part &part = addCompoundPart(mapping);
  SmallVector<Value> operands = lookUp(mapping, fusion.getInputs());
  Value positions =
      tensors.reshape(tensors.iota(getNumElements(prologue.source), 0),
                      getShape(prologue.source));
  operands[prologue.source.getArgNumber()] = positions;
  Value sliced = expand(fusion, operands)[0];
  for (Value value = sliced; value != positions;
       value = value.getDefiningOp()->getOperand(0))
    value.setType(getTensorType(value).clone(tensors.getI64Type()));
  part.results = {takeFirst(tensors, sliced)};
  int buffer = buffers.add();
  emitCompoundPart(part, buffer);
  return buffer;
}

/// An operand of ones comes out as its scale.
int KernelBuilder::addScale(const MatmulParts &parts) {
  IRMapping mapping;
  Part &part = addCompoundPart(mapping);
  SmallVector<Value, 2> scales;
  for (std::optional<Prologue> prologue : parts.prologues) {
    SmallVector<Value> operands = lookUp(mapping, prologue->fusion.getInputs());
    Value &data = operands[prologue->source.getArgNumber()];
    data = tensors.splat(getShape(data), getElementType(data), 1);
    scales.push_back(tensors.convert(
        takeFirst(tensors, expand(prologue->fusion, operands)[0]),
        tensors.getF32Type()));
  }
  part.results = {tensors.multiply(scales[0], scales[1])};
  int buffer = buffers.add();
  emitCompoundPart(part, buffer);
  return buffer;
}

/// If `value` is one `OpT` on a tensor that `isOther`, the tensor beside that.
template <typename OpT>
static Value skipStep(Value value, function_ref<bool(Value)> isOther) {
  auto map = skipReshapes(value).getDefiningOp<MapOp>();
  if (!map || map.getNumOperands() != 2 ||
      map.getBody().front().getOperations().size() != 2 ||
      !isa<OpT>(map.getBody().front().front()) ||
      !getCombinerIdentity(map.getBody()))
    return {};
  for (unsigned side : {0, 1})
    if (isOther(map.getOperand(side)))
      return map.getOperand(1 - side);
  return {};
}

namespace {
/// An epilogue that cuBLASLt has.
struct LibraryEpilogue {
  /// In the compound's body; null for none.
  Value bias;
  bool relu = false;
};
} // namespace

static std::optional<LibraryEpilogue>
matchLibraryEpilogue(FusionOp fusion, Value product, int64_t columns) {
  if (fusion.getNumResults() != 1)
    return std::nullopt;
  LibraryEpilogue match;
  auto isBias = [&](Value tensor) {
    auto view = skipReshapes(tensor).getDefiningOp<ViewOp>();
    Value row = view ? view.getInput() : tensor, outer = getOuterValue(row);
    if (!outer || skipReshapes(outer) == product ||
        getNumElements(row) != columns)
      return false;
    if (view) {
      std::optional<LinearForm> form =
          getFlatForm(view.getMap(), getShape(row));
      if (!form || getRunLength(getShape(view), form->coefficients) != columns)
        return false;
    }
    match.bias = outer;
    return true;
  };
  Value value = fusion.getBody().front().back().getOperand(0);
  if (Value inner = skipStep<arith::MaximumFOp>(value, isZeroSplat)) {
    match.relu = true;
    value = inner;
  }
  if (Value inner = skipStep<arith::AddFOp>(value, isBias))
    value = inner;
  Value first = getOuterValue(value);
  return first && skipReshapes(first) == product ? std::optional(match)
                                                 : std::nullopt;
}

void KernelBuilder::addFusedMatmul(FusedMatmulOp op) {
  MatmulParts fused(op);
  ContractOp matmul = fused.matmul;
  if (addNarrowMatmul(fused)) {
    if (fused.epilogue)
      addWhole(fused.epilogue);
    return;
  }

  bool isGpu = draft.options.target.isGpu();
  bool hasEpilogues = draft.options.target.backend->hasMatmulEpilogues;
  bool isScaled =
      hasEpilogues && llvm::all_of(fused.prologues, [](const auto &each) {
        return each && each->kind == Kind::Scaled;
      });
  Part *part = nullptr;
  if (isScaled) {
    SmallVector<Type> stored;
    for (auto [operand, prologue] :
         llvm::zip(matmul->getOperands(), fused.prologues))
      stored.push_back(
          getTensorType(operand).clone(getElementType(prologue->source)));
    part = &expandMatmul(matmul, stored);
    LibraryCall *call = findCall(*part);
    isScaled =
        call &&
        std::get<worker::GemmCall>(call->stage.call).typeA.starts_with("f8");
    libraries.substitute =
        isScaled ? getElementType(fused.prologues[0]->source) : Type();
  }
  if (!isScaled)
    part = &expandMatmul(matmul, matmul->getOperandTypes());
  LibraryCall *call = findCall(*part);
  worker::FusedGemmCall gemm{call ? std::get<worker::GemmCall>(call->stage.call)
                                  : worker::GemmCall()};
  auto addExtra = [&](Extra extra, int buffer) {
    gemm.extras.push_back(extra);
    call->stage.buffers.push_back(buffer);
  };

  SmallVector<int> operands;
  for (auto [side, prologue] : llvm::enumerate(fused.prologues)) {
    Value argument = part->body.getArgument(side);
    bool isA = call && getStorage(call->tensors[0]) == argument,
         isB = call && getStorage(call->tensors[1]) == argument;
    bool isInPlace =
        prologue && prologue->kind == Kind::Slice && (isA || isB) &&
        (!isGpu ||
         prologue->alignment * getElementBytes(getElementType(argument)) % 16 ==
             0);
    if (!isScaled && !isInPlace) {
      if (prologue && !slots.contains(prologue->fusion.getResult(0)))
        addWhole(prologue->fusion);
      operands.append(getSlots(matmul->getOperand(side)));
      continue;
    }
    operands.append(getSlots(getOuterValue(prologue->source)));
    if (isInPlace && draft.options.inputs != KernelInputs::Isolated) {
      addExtra(isA ? Extra::OffsetA : Extra::OffsetB, addOffset(*prologue));
      buffers.touchedBytes[operands.back()] =
          getByteSize(prologue->source.getType());
    }
  }
  if (isScaled)
    addExtra(Extra::Scale, addScale(fused));

  std::optional<LibraryEpilogue> epilogue;
  bool isFp8 = gemm.gemm.typeA.starts_with("f8");
  if (hasEpilogues && fused.epilogue && call &&
      getStorage(part->results[0]) == call->tensors[2] &&
      gemm.gemm.batch.empty() &&
      (gemm.gemm.typeC.ends_with("f16") ||
       (gemm.gemm.typeC == "f32" && !isFp8))) {
    // A slice may have fewer columns than the bias has.
    for (int64_t columns = 1; int64_t size : llvm::reverse(getShape(matmul))) {
      columns *= size;
      if (columns >= gemm.gemm.n && !epilogue &&
          (columns == gemm.gemm.n || part->workScale > 1))
        epilogue = matchLibraryEpilogue(fused.epilogue, matmul, columns);
    }
  }
  if (epilogue && epilogue->bias) {
    int buffer = getSlots(epilogue->bias)[0];
    addExtra(Extra::Bias, buffer);
    buffers.touchedBytes[buffer] = getByteSize(epilogue->bias.getType());
  }
  gemm.relu = epilogue && epilogue->relu;
  if (gemm.relu || !gemm.extras.empty())
    call->stage.call = gemm;
  emit(
      *part, operands,
      getSlots(epilogue ? fused.epilogue->getResults() : matmul->getResults()));
  if (fused.epilogue && !epilogue)
    addWhole(fused.epilogue);
}

} // namespace mlir::prof::codegen
