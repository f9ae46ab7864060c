#include "prof/Conversion/Converter.h"

#include "StableHLO/PackedTypes.h"
#include "prof/Conversion/Registry.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Transforms/RegionUtils.h"

namespace mlir::prof {

bool isStoredAsBytes(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor || tensor.getEncoding())
    return false;
  Type element = tensor.getElementType();
  return isa<Float8E8M0FNUType>(element) ||
         ((element.isInteger(4) || isa<Float4E2M1FNType>(element)) &&
          tensor.hasStaticShape() && tensor.getRank() > 0 &&
          tensor.getShape().back() % 2 == 0);
}

Type lowerType(Type type) {
  if (isStoredAsBytes(type)) {
    Shape shape(cast<ShapedType>(type).getShape());
    if (getElementTypeOrSelf(type).getIntOrFloatBitWidth() == 4)
      shape.back() /= 2;
    return RankedTensorType::get(shape, IntegerType::get(type.getContext(), 8));
  }
  // A token orders side effects and carries nothing. Nor does a tensor in the
  // host's memory take any of the device's.
  if (auto opaque = dyn_cast<OpaqueType>(type);
      type.getDialect().getNamespace().ends_with("hlo") ||
      (opaque && (opaque.getTypeData() == "token" ||
                  opaque.getDialectNamespace() == "xla")))
    return RankedTensorType::get({}, IntegerType::get(type.getContext(), 1));
  Type element = getElementTypeOrSelf(type);
  if (element.isIndex())
    element = IntegerType::get(type.getContext(), 64);
  else if (auto integer = dyn_cast<IntegerType>(element))
    element = IntegerType::get(type.getContext(), integer.getWidth());
  // Of a tensor's encodings, only sparsity changes what it holds.
  if (auto tensor = dyn_cast<RankedTensorType>(type);
      tensor && tensor.getEncoding() &&
      tensor.getEncoding().getDialect().getNamespace() == "sparse_tensor")
    return tensor.clone(element);
  if (isa<RankedTensorType, MemRefType>(type))
    return RankedTensorType::get(cast<ShapedType>(type).getShape(), element);
  return type.isIntOrIndexOrFloat() ? RankedTensorType::get({}, element) : type;
}

bool hasUnsignedElements(Type type) {
  Type element = getElementTypeOrSelf(type);
  return element.isUnsignedInteger() || element.isInteger(1);
}

/// A tuple's types, or those that an asynchronous op's future stands for.
static TupleType getParts(Type type) {
  if (isa<ShapedType, TupleType, IntegerType, IndexType, FloatType>(type))
    return dyn_cast<TupleType>(type);
  std::string text;
  llvm::raw_string_ostream(text) << type;
  StringRef payload = text;
  return payload.consume_front("!stablehlo.future")
             ? dyn_cast_if_present<TupleType>(
                   parseType(("tuple" + payload).str(), type.getContext()))
             : TupleType();
}

static SmallVector<Type> flatten(TypeRange types) {
  SmallVector<Type> leaves;
  for (Type type : types) {
    if (TupleType parts = getParts(type))
      leaves.append(flatten(parts.getTypes()));
    else
      leaves.push_back(type);
  }
  return leaves;
}

Converter::Converter(LoweredProgram &program, const LoweringOptions &options,
                     Block &target)
    : b(program.module->getLoc(), &target, target.end()), program(program),
      options(options) {
  values.reserve(program.sites.size());
}

SmallVector<Value> Converter::get(ValueRange sources) {
  SmallVector<Value> lowered;
  for (Value source : sources)
    lowered.append(values.lookup(source));
  return lowered;
}

ArrayRef<Value> Converter::getElement(Value tuple, size_t position) {
  auto [entry, isNew] = leafOffsets.try_emplace(tuple.getType(), 1, 0);
  SmallVector<size_t, 0> &offsets = entry->second;
  if (isNew)
    for (Type element : cast<TupleType>(tuple.getType()))
      offsets.push_back(offsets.back() + flatten(element).size());
  return ArrayRef(values[tuple])
      .slice(offsets[position], offsets[position + 1] - offsets[position]);
}

LogicalResult Converter::bind(ValueRange sources, ValueRange lowered) {
  SmallVector<Type> expected = flatten(sources.getTypes());
  if (expected.size() != lowered.size())
    return invalid("it has the wrong number of values");
  for (auto [declared, value] : llvm::zip(expected, lowered)) {
    Type wanted = lowerType(declared), actual = value.getType();
    if (wanted == actual || !isa<RankedTensorType>(wanted) ||
        (succeeded(verifyCompatibleShape(wanted, actual)) &&
         getElementTypeOrSelf(wanted) == getElementTypeOrSelf(actual)))
      continue;
    std::string text;
    llvm::raw_string_ostream(text)
        << "its operands give " << actual << ", but it declares " << declared;
    return invalid(text);
  }
  for (Value source : sources) {
    size_t count = flatten(source.getType()).size();
    values[source] = lowered.take_front(count);
    lowered = lowered.drop_front(count);
  }
  return success();
}

LogicalResult Converter::define(Operation *op, ValueRange lowered) {
  return bind(op->getResults(), lowered);
}

LogicalResult Converter::store(Value memref, Value contents) {
  if (get(memref).getParentBlock() != b.getInsertionBlock())
    return unsupported("it writes a memref from outside its loop or branch");
  if (Operation *source = memref.getDefiningOp();
      source && source->getName().getStringRef() == "memref.get_global" &&
      contents != get(memref)) {
    if (isa<WhileOp, CaseOp>(b.getInsertionBlock()->getParentOp()))
      return unsupported("it writes a global inside a loop or branch");
    globalWrites.push_back(contents);
  }
  values[memref] = {contents};
  return success();
}

std::optional<Shape> Converter::getIntegers(Value source) {
  return ConstantEvaluator().getIntegers(get(source));
}

FailureOr<Shape> Converter::getDeclaredShape(Value result) {
  Type type = lowerType(result.getType());
  if (!isSupportedTensor(type))
    return unsupported("its result's shape is not static");
  return Shape(cast<RankedTensorType>(
                   isStoredAsBytes(result.getType()) ? result.getType() : type)
                   .getShape());
}

LogicalResult Converter::unsupported(const Twine &reason) {
  if (unsupportedReason.empty())
    unsupportedReason = reason.str();
  return failure();
}

LogicalResult Converter::invalid(const Twine &problem) {
  if (!std::exchange(sawInvalidOp, true))
    emitError(program.sites[current].op->getLoc())
        << "invalid '" << program.sites[current].op->getName()
        << "': " << problem;
  return failure();
}

/// Why a kernel cannot compute on a value of this type; empty if it can.
static std::string findTypeProblem(Type type, bool mayBeDynamic) {
  auto tensor = dyn_cast<TensorType>(type);
  if (!tensor || isSupportedTensor(tensor))
    return "";
  std::string text;
  if (auto ranked = dyn_cast<RankedTensorType>(type);
      ranked && ranked.getEncoding())
    text = "a tensor is sparse, so the cost depends on its entries";
  else if (!isSupportedElementType(tensor.getElementType()))
    llvm::raw_string_ostream(text)
        << "type " << tensor.getElementType() << " is not supported";
  else if (tensor.hasStaticShape())
    text = "a tensor has more than 2^48 elements";
  else if (!mayBeDynamic || !tensor.hasRank())
    text = "a shape is known only at run time";
  return text;
}

/// Clones an op that is lowered already.
static LogicalResult convertProfOp(Converter &c, Operation *op) {
  IRMapping mapping;
  mapping.map(op->getOperands(), c.get(op->getOperands()));
  Operation *clone = c.b.clone(*op, mapping);
  clone->walk([&](Operation *inner) { inner->setLoc(c.b.getLoc()); });
  clone->setDiscardableAttrs(c.b.getDictionaryAttr({}));
  if (op->hasAttr(kVariesAttr))
    clone->setAttr(kVariesAttr, c.b.getUnitAttr());
  return c.define(op, clone->getResults());
}

SmallVector<Type> lowerResultTypes(Operation *op) {
  return llvm::map_to_vector(flatten(op->getResultTypes()), lowerType);
}

/// Ops that pass their operands on, or have no effect on what runs.
static bool isAnnotation(Operation *op) {
  StringRef name = op->getName().getStringRef();
  if (StringRef target = getCustomCallTarget(op); !target.empty())
    return llvm::is_contained({"Sharding", "shape_assertion",
                               "annotate_device_placement", "LayoutConstraint",
                               "xla.sdy.FuncResultSharding",
                               "xla.sdy.ShardingGroup"},
                              target);
  return llvm::is_contained(
      {"stablehlo.tuple", "mhlo.tuple", "mhlo.copy", "sdy.sharding_constraint",
       "sdy.reshard", "sdy.propagation_barrier", "sdy.data_flow_edge",
       "sdy.func_data_flow_edge", "sdy.sharding_group", "shard.shard",
       "cf.assert", "tensor.cast", "tosa.identity", "memref.dealloc",
       "stablehlo.async_done"},
      name);
}

static LogicalResult convertTupleElement(Converter &c, Operation *op) {
  auto index = dyn_cast_if_present<IntegerAttr>(getOpAttribute(op, "index"));
  auto tuple = op->getNumOperands() == 1
                   ? dyn_cast<TupleType>(op->getOperand(0).getType())
                   : TupleType();
  size_t position = index ? index.getValue().getLimitedValue() : SIZE_MAX;
  if (!tuple || position >= tuple.size())
    return c.invalid("it needs a tuple that has its index");
  return c.define(
      op, SmallVector<Value>(c.getElement(op->getOperand(0), position)));
}

LogicalResult Converter::convertOp(Operation *op) {
  StringRef dialect = op->getName().getDialectNamespace();
  StringRef name = op->getName().stripDialect();
  if (dialect == "prof")
    return convertProfOp(*this, op);
  if (isCollective(op))
    return convertCollective(*this, op);
  if (options.skipGivenOps && name == "custom_call" &&
      program.sites[current].transfer != HostTransfer::None)
    return unsupported("transfers to and from the host are not run");
  if (options.skipGivenOps && program.sites[current].movesHostData() &&
      name != "reshape" && !isAnnotation(op))
    return unsupported("it works on the host's memory");
  if (isAnnotation(op)) {
    SmallVector<Value> passed = get(op->getOperands());
    passed.truncate(
        std::min(passed.size(), flatten(op->getResultTypes()).size()));
    return define(op, passed);
  }
  if (name == "get_tuple_element")
    return convertTupleElement(*this, op);
  if (llvm::is_contained({"create_token", "after_all", "const_shape"}, name) ||
      op->getName().getStringRef() == "shard.sharding")
    return define(op, SmallVector<Value>(op->getNumResults(),
                                         b.splat({}, b.getI1Type(), 0)));
  for (Type type :
       llvm::concat<Type>(op->getOperandTypes(), op->getResultTypes()))
    if (isStoredAsBytes(type) && dialect != "xla" && !hlo::takesBytes(op))
      return unsupported("type " + getTypeName(getElementTypeOrSelf(type)) +
                         " can only be moved and converted");
  if (isBufferOp(op))
    return convertBufferOp(*this, op);

  const Conversion *conversion = findConversion(op->getName());
  bool checksTypes = conversion && conversion->options.checksTypes;
  if (!checksTypes && failed(checkTypes(op)))
    return failure();
  if (!conversion)
    return unsupported("no lowering for this op");
  return conversion->convert(*this, op);
}

LogicalResult Converter::checkTypes(Operation *op) {
  for (Value operand : op->getOperands()) {
    for (Value value : get(ValueRange(operand)))
      if (std::string problem = findTypeProblem(value.getType(), false);
          !problem.empty())
        return unsupported(problem);
  }
  for (Type type : lowerResultTypes(op))
    if (std::string problem = findTypeProblem(type, true); !problem.empty())
      return unsupported(problem);

  return success();
}

/// As MLIR does, it takes an op that it knows nothing of to have effects.
static bool mayHaveEffects(Operation *op) {
  if (op->isRegistered())
    return !wouldOpBeTriviallyDead(op);
  auto flag =
      dyn_cast_if_present<BoolAttr>(getOpAttribute(op, "has_side_effect"));
  if ((flag && flag.getValue()) ||
      llvm::is_contained({"infeed", "outfeed", "send", "recv"},
                         op->getName().stripDialect()) ||
      !llvm::is_contained({"stablehlo", "chlo", "mhlo", "sdy", "tm_tensor"},
                          op->getName().getDialectNamespace()))
    return true;
  return llvm::any_of(op->getRegions(), [](Region &region) {
    return llvm::any_of(region.getOps(), [](Operation &inner) {
      return !inner.hasTrait<OpTrait::IsTerminator>() && mayHaveEffects(&inner);
    });
  });
}

void Converter::defineOpaque(Operation *op) {
  SetVector<Value> used(op->operand_begin(), op->operand_end());
  getUsedValuesDefinedAbove(op->getRegions(), used);
  SmallVector<Value> inputs = get(used.getArrayRef());

  // A dynamic result most likely has the shape of an operand of the same type.
  SmallVector<Type> types = lowerResultTypes(op);
  DenseMap<Type, Type> operandTypes;
  for (Value operand : op->getOperands())
    if (isa<ShapedType>(operand.getType()) && isConverted(operand))
      operandTypes[operand.getType()] = get(operand).getType();
  if (types.size() == op->getNumResults())
    for (auto [type, result] : llvm::zip(types, op->getResults()))
      type = operandTypes.lookup_or(result.getType(), type);

  bool sideEffects = op->getNumResults() == 0 || isCollective(op) ||
                     program.sites[current].transfer != HostTransfer::None ||
                     mayHaveEffects(op);
  (void)define(
      op, OpaqueOp::create(b, types, inputs, unsupportedReason, sideEffects)
              .getResults());
}

static std::string findVerifierError(ArrayRef<Operation *> ops) {
  std::string problem;
  for (Operation *op : ops) {
    ScopedDiagnosticHandler capture(op->getContext(), [&](Diagnostic &error) {
      problem = error.str();
      return success();
    });
    if (failed(verify(op)))
      break;
  }
  return problem;
}

/// If `source` became one op, a hash of all that makes that op valid or not.
/// Layers repeat, so most ops are like one that has been verified.
static std::optional<size_t> hashLowering(Operation *source,
                                          ArrayRef<Operation *> created) {
  if (created.size() != 1 || source->getNumRegions() > 0)
    return std::nullopt;
  auto hash = [](Operation *op) {
    return llvm::hash_combine(
        op->getName(), op->getRawDictionaryAttrs(), op->hashProperties(),
        TypeRange(op->getOperandTypes()), TypeRange(op->getResultTypes()));
  };
  // A map's body follows from its source.
  return llvm::hash_combine(hash(source), hash(created[0]));
}

LogicalResult Converter::convertLeaf(CallSiteId id) {
  Operation *op = program.sites[id].op;
  Block *block = b.getInsertionBlock();
  Operation *before = block->empty() ? nullptr : &block->back();
  auto getNewOps = [&] {
    return llvm::to_vector(llvm::make_pointer_range(llvm::make_range(
        before ? std::next(before->getIterator()) : block->begin(),
        block->end())));
  };
  SmallVector<Value> inputs = get(op->getOperands());
  for (Value input : inputs)
    if (Operation *producer = input.getDefiningOp())
      if (std::optional<CallSiteId> origin = getOrigin(producer))
        program.facts[id].producers.push_back(*origin);
  unsupportedReason.clear();
  bool converted = succeeded(convertOp(op));
  if (sawInvalidOp)
    return failure();

  SmallVector<Operation *> created = getNewOps();
  if (converted) {
    // Later handlers trust their operands' types, so this cannot wait.
    std::optional<size_t> hash = hashLowering(op, created);
    bool isVerified = hash && !verified.insert(*hash).second;
    if (std::string problem = isVerified ? "" : findVerifierError(created);
        !problem.empty())
      return invalid("its types and attributes do not fit together: " +
                     problem);
    if (created.size() == 1 && isKernel(created[0]))
      program.facts[id].work = getKernelWork(created[0]);
    else
      program.facts[id].work = getWork(created, inputs, get(op->getResults()));
  }
  program.facts[id].isUnderstood = converted;
  bool isGiven = options.skipGivenOps && op->hasAttr(kGivenAttr) &&
                 !isBufferOp(op) && !isCollective(op);
  if (!converted || isGiven) {
    // What the handler built is dead, and may be half-built.
    for (Operation *newOp : llvm::reverse(created))
      newOp->erase();
    (void)unsupported(isGiven ? "its time is given"
                              : "no lowering for this op");
    defineOpaque(op);
    return failure(sawInvalidOp);
  }

  // A site is live if an op of its own is, so one that built none gets one.
  llvm::SmallPtrSet<Operation *, 8> isNew(created.begin(), created.end());
  for (Value result : op->getResults())
    for (Value &value : values[result])
      if (isSupportedTensor(value.getType()) &&
          !isa<MemRefType>(result.getType()) &&
          !isNew.contains(value.getDefiningOp()))
        value = ReshapeOp::create(b, value.getType(), value);
  return success();
}

LogicalResult Converter::convertBody(const CallSite::Body &body,
                                     ValueRange arguments) {
  if (failed(bind(body.block->getArguments(), arguments)))
    return failure();
  Location outerLocation = b.getLoc();
  CallSiteId outer = current;
  for (CallSiteId id : body.sites) {
    const CallSite &site = program.sites[id];
    current = id;
    b.setLoc(getOriginLocation(id, site.op->getLoc()));
    // MLIR does not check this in the regions of unregistered ops.
    if (!llvm::all_of(site.op->getOperands(),
                      [&](Value operand) { return isConverted(operand); }))
      return invalid("an operand is used before it is defined");
    if (failed(site.kind == CallSite::Kind::Leaf ? convertLeaf(id)
                                                 : convertContainer(*this, id)))
      return failure();
  }
  b.setLoc(outerLocation);
  current = outer;
  return success();
}

} // namespace mlir::prof
