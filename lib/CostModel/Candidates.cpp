// A candidate becomes a copy of its op with one device's types, which lowering
// then checks as it checks any op.

#include "State.h"

#include "prof/Dialect/CostOpInterface.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"
#include "mlir/Transforms/RegionUtils.h"
#include "prof/Sharding/ShardingRule.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::prof {

using llvm::createStringError;
using llvm::formatv;

/// Whether lowering needs to see what made the value: a shape, a scalar, or an
/// output that is only filled.
static bool isCopiedAlong(Value value) {
  Operation *producer = value.getDefiningOp();
  StringRef name = producer ? producer->getName().stripDialect() : "";
  if (name == "fill")
    return llvm::all_of(producer->getOperands(), isCopiedAlong);
  if ((name != "constant" && name != "const" && name != "const_shape" &&
       name != "empty") ||
      producer->getNumOperands() > 0)
    return false;
  auto data =
      dyn_cast_if_present<ElementsAttr>(getOpAttribute(producer, "value"));
  return !data || isa<SplatElementsAttr>(data) || data.getNumElements() <= 64;
}

size_t getSignature(Operation *op) {
  llvm::hash_code hash = llvm::hash_combine(
      op->getName(), op->getRawDictionaryAttrs(), op->hashProperties(),
      llvm::hash_combine_range(op->getResultTypes()));
  for (Value operand : op->getOperands())
    hash = llvm::hash_combine(
        hash, operand.getType(),
        isCopiedAlong(operand) ? getSignature(operand.getDefiningOp()) : 0);
  for (Region &region : op->getRegions())
    for (Operation &inner : region.getOps())
      hash = llvm::hash_combine(hash, getSignature(&inner));
  return hash;
}

CandidateModule::CandidateModule(ModuleOp source)
    : source(source), module(ModuleOp::create(source.getLoc())) {
  OpBuilder b(module->getBodyRegion());
  body = func::FuncOp::create(b, source.getLoc(), "main",
                              b.getFunctionType({}, {}))
             .addEntryBlock();
  for (StringRef name : {"mhlo.num_partitions", "mhlo.num_replicas"})
    if (Attribute count = source->getAttr(name))
      module.get()->setAttr(name, count);
  // Collectives name their meshes.
  for (Operation &op : source.getOps())
    if (llvm::is_contained({"mesh", "grid"}, op.getName().stripDialect()))
      b.clone(op);
}

static void dropCosts(Operation *op, bool keepsGiven) {
  op->walk([&](Operation *inner) {
    for (StringRef name :
         {kCostAttr, kRunTimeAttr, keepsGiven ? kCostAttr : kGivenAttr})
      inner->removeDiscardableAttr(name);
  });
}

Value CandidateModule::copyOrMakeArgument(Value value, Type type) {
  Operation *producer = value.getDefiningOp();
  bool isResized = type != value.getType();
  if (!isCopiedAlong(value))
    return body->addArgument(type, value.getLoc());
  auto splat =
      dyn_cast_if_present<SplatElementsAttr>(getOpAttribute(producer, "value"));
  if (isResized && producer->getName().stripDialect().starts_with("const") &&
      (!splat || !producer->isRegistered()))
    return body->addArgument(type, value.getLoc());
  IRMapping mapping;
  for (Value operand : producer->getOperands())
    mapping.map(operand,
                copyOrMakeArgument(operand, operand.getType() == value.getType()
                                                ? type
                                                : operand.getType()));
  Operation *copy = OpBuilder::atBlockEnd(body).clone(*producer, mapping);
  dropCosts(copy, /*keepsGiven=*/false);
  copy->getResult(0).setType(type);
  if (splat && isResized)
    copy->setAttr("value", splat.resizeSplat(cast<ShapedType>(type)));
  return copy->getResult(0);
}

static llvm::Expected<Type> getLocalType(Value value,
                                         ArrayRef<Sharding> shardings,
                                         size_t position, StringRef role) {
  if (position >= shardings.size() ||
      (shardings[position].dims.empty() && shardings[position].partial.empty()))
    return value.getType();
  auto type = dyn_cast<ShapedType>(value.getType());
  llvm::Expected<Shape> local =
      type && type.hasRank()
          ? shardings[position].getLocalShape(type.getShape())
          : createStringError("it is not a ranked tensor");
  if (!local)
    return createStringError(formatv("impossible sharding of {0} {1}, {2}: {3}",
                                     role, position, value.getType(),
                                     toString(local.takeError())));
  return type.clone(*local);
}

/// A result's type where the candidate gives no sharding for it.
static Type getInferredType(Operation *copy, OpResult result) {
  if (auto tied = dyn_cast<DestinationStyleOpInterface>(copy))
    return tied.getTiedOpOperand(result)->get().getType();
  auto tensor = dyn_cast<RankedTensorType>(result.getType());
  return tensor ? tensor.clone(Shape(tensor.getRank(), ShapedType::kDynamic))
                : result.getType();
}

llvm::Expected<Operation *> CandidateModule::add(const Candidate &candidate) {
  Operation *op = candidate.op;
  if (op->hasTrait<OpTrait::IsTerminator>() || isa<SymbolOpInterface>(op))
    return createStringError("a terminator or a symbol has no cost alone");
  if (candidate.operands.size() > op->getNumOperands() ||
      candidate.results.size() > op->getNumResults())
    return createStringError(
        formatv("there are shardings for {0} operands and {1} results, and the "
                "op has {2} and {3}",
                candidate.operands.size(), candidate.results.size(),
                op->getNumOperands(), op->getNumResults()));
  SmallVector<Value> operands;
  auto tied = dyn_cast<DestinationStyleOpInterface>(op);
  for (OpOperand &operand : op->getOpOperands()) {
    size_t position = operand.getOperandNumber();
    // An init operand takes its result's sharding.
    bool isOutput = tied && tied.isDpsInit(&operand) &&
                    tied.hasPureTensorSemantics() &&
                    position >= candidate.operands.size();
    llvm::Expected<Type> type =
        isOutput
            ? getLocalType(operand.get(), candidate.results,
                           tied.getTiedOpResult(&operand).getResultNumber(),
                           "result")
            : getLocalType(operand.get(), candidate.operands, position,
                           "operand");
    if (!type)
      return type.takeError();
    operands.push_back(copyOrMakeArgument(operand.get(), *type));
  }
  // Mapped, so that the source's values get no new uses.
  IRMapping mapping;
  mapping.map(op->getOperands(), operands);
  SetVector<Value> captured;
  getUsedValuesDefinedAbove(op->getRegions(), captured);
  for (Value value : captured)
    if (!mapping.contains(value))
      mapping.map(value, copyOrMakeArgument(value, value.getType()));
  Operation *copy = OpBuilder::atBlockEnd(body).clone(*op, mapping);
  copy->setOperands(operands);
  bool isResized = !llvm::equal(copy->getOperandTypes(), op->getOperandTypes());
  for (OpResult result : copy->getResults()) {
    llvm::Expected<Type> type = getLocalType(
        result, candidate.results, result.getResultNumber(), "result");
    if (!type)
      return type.takeError();
    result.setType(isResized && candidate.results.empty() &&
                           !isa<CostOpInterface>(op)
                       ? getInferredType(copy, result)
                       : *type);
    results.push_back(result);
  }
  dropCosts(copy,
            /*keepsGiven=*/!isResized &&
                llvm::equal(copy->getResultTypes(), op->getResultTypes()));
  adaptToLocalTypes(copy, op);
  ErrorCatcher errors(op->getContext());
  if (!isa<CallOpInterface>(op) && failed(verify(copy)))
    return createStringError("impossible sharding: " + errors.message);
  return copy;
}

llvm::Expected<LoweredProgram> CandidateModule::lower() {
  auto function = cast<func::FuncOp>(body->getParentOp());
  auto b = OpBuilder::atBlockEnd(body);
  func::ReturnOp::create(b, source.getLoc(), results);
  function.setType(b.getFunctionType(body->getArgumentTypes(),
                                     ValueRange(results).getTypes()));
  ErrorCatcher errors(b.getContext());
  FailureOr<LoweredProgram> program = lowerToProf(*module, {});
  if (failed(program))
    return createStringError(StringRef(errors.message).starts_with("invalid")
                                 ? "impossible sharding: " + errors.message
                                 : errors.message);
  return std::move(*program);
}

static std::string describeAxes(const Sharding &sharding, ArrayRef<int> axes) {
  return formatv(
      "{{{0}}",
      llvm::join(
          llvm::map_range(
              axes, [&](int axis) { return sharding.mesh.axes[axis].name; }),
          ", "));
}

std::string findMismatch(const Candidate &candidate) {
  const Mesh *mesh = nullptr;
  for (const Sharding &sharding :
       llvm::concat<const Sharding>(candidate.operands, candidate.results)) {
    if (mesh && !sharding.mesh.axes.empty() && sharding.mesh != *mesh)
      return formatv("it uses two meshes, ({0}) and ({1})", mesh->describe(),
                     sharding.mesh.describe());
    mesh = sharding.mesh.axes.empty() ? mesh : &sharding.mesh;
  }
  std::optional<ShardingRule> rule = ShardingRule::find(candidate.op);
  if (!rule || !mesh)
    return "";
  // What has no sharding is whole, unless it takes one from the rest.
  Sharding whole{*mesh};
  auto tied = dyn_cast<DestinationStyleOpInterface>(candidate.op);
  SmallVector<const Sharding *> shardings;
  for (OpOperand &operand : candidate.op->getOpOperands())
    if (size_t number = operand.getOperandNumber();
        number < candidate.operands.size())
      shardings.push_back(&candidate.operands[number]);
    else
      shardings.push_back(tied && tied.isDpsInit(&operand) ? nullptr : &whole);
  llvm::append_range(shardings, llvm::make_pointer_range(candidate.results));

  std::map<int, ArrayRef<int>> axesOfFactors;
  std::map<int, int> factorsOfAxes;
  for (auto [sharding, dims] : llvm::zip(shardings, rule->tensors))
    for (auto [dim, factors] : llvm::enumerate(
             sharding ? ArrayRef(dims) : ArrayRef(dims).take_front(0))) {
      ArrayRef<int> left = sharding->getAxes(dim);
      for (int factor : factors) {
        // A factor takes axes until it is used up, and the last takes the rest.
        size_t count = factor == factors.back() ? left.size() : 0;
        while (count < left.size() && mesh->getSize(left.take_front(count)) <
                                          rule->factors[factor].size)
          ++count;
        ArrayRef<int> axes = left.take_front(count);
        left = left.drop_front(count);
        if (ArrayRef<int> first =
                axesOfFactors.try_emplace(factor, axes).first->second;
            axes != first)
          return formatv("one dimension is split along {0} in one tensor and "
                         "along {1} in another",
                         describeAxes(whole, first), describeAxes(whole, axes));
        for (int axis : axes)
          if (factorsOfAxes.try_emplace(axis, factor).first->second != factor)
            return formatv("axis {0} splits two different dimensions",
                           describeAxes(whole, axis));
      }
    }
  for (auto [axis, factor] : factorsOfAxes) {
    FactorKind kind = rule->factors[factor].kind;
    if (kind == FactorKind::Replicated && mesh->axes[axis].size > 1)
      return formatv("axis {0} splits a dimension that the op needs whole",
                     describeAxes(whole, axis));
    if (kind == FactorKind::Reduction && !candidate.results.empty() &&
        !llvm::is_contained(candidate.results[0].partial, axis))
      return formatv("the summed dimension is split along {0}, so the "
                     "result must be a partial sum along it",
                     describeAxes(whole, axis));
  }
  return "";
}

} // namespace mlir::prof
