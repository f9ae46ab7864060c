// A scheduled HLO module's own ops. Each kernel becomes one `prof.launch`, and
// its time goes to the op in it that does most of the work.

#include "KernelKeys.h"

#include "prof/Conversion/Converter.h"
#include "prof/Frontend/XlaNames.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

namespace mlir::prof {

std::optional<XlaSchedule> XlaSchedule::read(ModuleOp module) {
  auto fields = module->getAttrOfType<DictionaryAttr>(xla::kScheduleAttr);
  if (!fields)
    return std::nullopt;
  XlaSchedule schedule;
  if (auto platform = fields.getAs<StringAttr>("platform"))
    schedule.platform = platform.str();
  if (auto bytes = fields.getAs<IntegerAttr>("peak_memory_bytes");
      bytes && bytes.getValue().isStrictlyPositive())
    schedule.peakBytes = bytes.getValue().getLimitedValue(INT64_MAX);
  return schedule;
}

LogicalResult convertXlaOp(Converter &c, Operation *op) {
  StringRef name = op->getName().getStringRef();
  SmallVector<Type> types = lowerResultTypes(op);
  SmallVector<Value> values = c.get(op->getOperands());
  if (name == xla::kToHostOp || name == xla::kToDeviceOp)
    return c.unsupported("transfers to and from the host are not run");
  if (name == xla::kBufferOp && llvm::all_of(types, isSupportedTensor))
    return c.define(op, llvm::map_to_vector(types, [&](Type type) -> Value {
                      return UndefinedOp::create(c.b, type);
                    }));
  if ((name != xla::kDoneOp && name != xla::kBitcastOp) ||
      types.size() != values.size())
    return c.unsupported("no lowering for this op");
  for (auto [value, type] : llvm::zip(values, types)) {
    // In a scheduled program, a barrier is where the device waits.
    if (name == xla::kDoneOp)
      value = BarrierOp::create(c.b, value.getType(), value);
    else if (isSupportedTensor(type) && isSupportedTensor(value.getType()) &&
             cast<ShapedType>(type).getElementType() == getElementType(value))
      value = ReshapeOp::create(c.b, type, value);
    else
      value = ShardOp::create(c.b, type, value);
  }
  return c.define(op, values);
}

/// As StableHLO, with nothing in it that differs between equal kernels.
static std::string printAsFunction(Operation *kernel) {
  OpBuilder b(kernel->getContext());
  OwningOpRef<func::FuncOp> function = func::FuncOp::create(
      b, kernel->getLoc(), "main",
      b.getFunctionType(kernel->getOperandTypes(), kernel->getResultTypes()));
  IRMapping mapping;
  kernel->getRegion(0).cloneInto(&function->getBody(), mapping);
  Operation &terminator = function->front().back();
  b.setInsertionPoint(&terminator);
  func::ReturnOp::create(b, kernel->getLoc(), terminator.getOperands());
  terminator.erase();
  function->walk([](Operation *op) {
    for (NamedAttribute attribute : op->getDiscardableAttrDictionary())
      if (attribute.getName().strref().starts_with("prof."))
        op->removeDiscardableAttr(attribute.getName());
  });
  std::string text;
  llvm::raw_string_ostream os(text);
  function->print(
      os,
      OpPrintingFlags().printGenericOpForm().useLocalScope().enableDebugInfo(
          false));
  return text;
}

using Aliases = SmallVector<std::pair<int64_t, int64_t>>;

/// What XLA's worker runs; see docs/worker-protocol.md.
static std::string describeCall(Operation *kernel, const KernelKey &key,
                                const Aliases &aliases) {
  llvm::json::Object call{
      {"type", llvm::formatv("{0}", FunctionType::get(kernel->getContext(),
                                                      kernel->getOperandTypes(),
                                                      kernel->getResultTypes()))
                   .str()},
      // So that an edit of the kernel's ops does not meet its old time.
      {"work", {key.flops, key.bytes}}};
  llvm::json::Array pairs;
  for (auto [result, operand] : aliases)
    pairs.push_back({result, operand});
  call["aliases"] = std::move(pairs);
  auto schedule =
      kernel->getParentOfType<ModuleOp>()->getAttrOfType<DictionaryAttr>(
          xla::kScheduleAttr);
  auto texts = schedule ? schedule.getAs<ArrayAttr>("kernels") : ArrayAttr();
  auto number = kernel->getAttrOfType<IntegerAttr>("hlo");
  auto text =
      texts && number && number.getValue().ult(texts.size())
          ? dyn_cast<StringAttr>(texts[number.getValue().getZExtValue()])
          : StringAttr();
  call[text ? "hlo" : "stablehlo"] =
      llvm::json::fixUTF8(text ? text.str() : printAsFunction(kernel));
  return llvm::formatv("{0}", llvm::json::Value(std::move(call)));
}

/// Those that the op states and its updates, with no result or operand twice.
static Aliases findAliases(Operation *kernel, Aliases all) {
  if (auto stated = kernel->getAttrOfType<DenseI64ArrayAttr>("aliases"))
    for (int64_t at = 0; at + 1 < stated.size(); at += 2)
      all.emplace_back(stated[at], stated[at + 1]);
  Aliases aliases;
  DenseSet<int64_t> results, operands;
  for (auto [result, operand] : all)
    if (static_cast<size_t>(result) < kernel->getNumResults() &&
        static_cast<size_t>(operand) < kernel->getNumOperands() &&
        findByteSize(kernel->getResult(result).getType()) ==
            findByteSize(kernel->getOperand(operand).getType()) &&
        results.insert(result).second && operands.insert(operand).second)
      aliases.emplace_back(result, operand);
  return aliases;
}

static bool onlyRenames(Operation *op) {
  return llvm::is_contained({"constant", "reshape", "bitcast", "buffer"},
                            op->getName().stripDialect());
}

/// The site of its main op, or else its last one that is not just a layout.
static CallSiteId chooseRoot(const Converter &c, CallSiteId id,
                             const std::optional<Location> &main) {
  if (auto origin = main ? dyn_cast<OriginAttr>(*main) : OriginAttr())
    return origin.getSite();
  auto getRank = [&](CallSiteId site) {
    Operation *op = c.program.sites[site].op;
    return std::tuple(!onlyRenames(op),
                      op->getName().stripDialect() != "transpose", site);
  };
  ArrayRef<CallSiteId> sites = c.program.sites[id].bodies[0].sites;
  return sites.empty() ? id : *std::ranges::max_element(sites, {}, getRank);
}

/// The launch has its aliases first.
static SmallVector<Value> buildLaunch(Converter &c, Operation *kernel,
                                      const XlaKernelKey &described) {
  Aliases aliases = findAliases(kernel, described.updates);
  SmallVector<Value> inputs = c.get(kernel->getOperands());
  SmallVector<Type> types = lowerResultTypes(kernel), stored;
  auto putFirst = [](auto firsts, size_t count) {
    Shape order(firsts.begin(), firsts.end());
    order.append(getOtherDims(order, static_cast<int64_t>(count)));
    return order;
  };
  Shape resultOrder = putFirst(llvm::make_first_range(aliases), types.size());
  auto operands = llvm::map_to_vector(
      putFirst(llvm::make_second_range(aliases), inputs.size()),
      [&](int64_t position) { return inputs[position]; });
  for (auto [place, position] : llvm::enumerate(resultOrder))
    stored.push_back(place < aliases.size() ? operands[place].getType()
                                            : types[position]);
  auto launch = LaunchOp::create(
      c.b, stored, operands, described.summary,
      describeCall(kernel, described.key, aliases), described.key.format(),
      described.reason.empty() ? StringAttr()
                               : c.b.getStringAttr(described.reason),
      c.b.getI64IntegerAttr(std::ssize(types) - std::ssize(aliases)),
      kernel->getAttrOfType<IntegerAttr>("workspace_bytes"));
  if (described.assumesData)
    launch->setAttr(kAssumedAttr, c.b.getUnitAttr());
  SmallVector<Value> results(types.size());
  for (auto [position, result] : llvm::zip(resultOrder, launch.getResults()))
    results[position] = result.getType() == types[position]
                            ? Value(result)
                            : ShardOp::create(c.b, types[position], result);
  return results;
}

/// Marks the ops that were not lowered for their types alone, and that take no
/// longer than their traffic.
static void markStreaming(Converter &c, Block &body) {
  for (OpaqueOp op : body.getOps<OpaqueOp>()) {
    StringRef name =
        c.program.sites[getOrigin(op).value_or(0)].op->getName().stripDialect();
    if (op.getReason().starts_with("type ") &&
        !llvm::is_contained({"dot_general", "ragged_dot", "convolution", "fft",
                             "custom_call", "cholesky", "triangular_solve",
                             "sort"},
                            name))
      op->setAttr(kStreamsAttr, c.b.getUnitAttr());
  }
}

LogicalResult convertXlaKernel(Converter &c, CallSiteId id) {
  const CallSite &site = c.program.sites[id];
  const CallSite::Body &body = site.bodies[0];
  SmallVector<Value> inputs = c.get(site.op->getOperands());
  SmallVector<Type> types = lowerResultTypes(site.op);
  SetVector<Value> captured;
  getUsedValuesDefinedAbove(site.op->getRegions(), captured);
  auto isArray = [](Type type) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    return tensor && isSupportedShape(tensor.getShape());
  };
  if (!captured.empty() || inputs.size() != site.op->getNumOperands() ||
      types.size() != site.op->getNumResults() ||
      !llvm::all_of(llvm::concat<const Type>(
                        types, llvm::to_vector(ValueRange(inputs).getTypes())),
                    isArray))
    return c.invalid("it needs static tensors, and only its own operands");

  OpBuilder detached(site.op->getContext());
  OwningOpRef<FusionOp> draft = FusionOp::create(detached, c.b.getLoc(), types,
                                                 inputs, /*in_place=*/false);
  {
    OpBuilder::InsertionGuard guard(c.b);
    Block *block =
        c.b.createBlock(&draft->getBody(), {}, ValueRange(inputs).getTypes(),
                        SmallVector<Location>(inputs.size(), c.b.getLoc()));
    if (failed(c.convertBody(body, block->getArguments())))
      return failure();
    auto yield = YieldOp::create(c.b, c.get(body.block->back().getOperands()));
    if (!llvm::equal(yield.getOperandTypes(), types))
      return c.invalid("it returns other types than its results have");
    markStreaming(c, *block);
  }
  XlaKernelKey described(*draft);

  CallSiteId root = chooseRoot(c, id, described.main);
  Operation *source = c.program.sites[root].op;
  auto members = llvm::filter_to_vector(body.sites, [&](CallSiteId member) {
    return member != root && !onlyRenames(c.program.sites[member].op);
  });
  Location outer = c.b.getLoc();
  c.b.setLoc(
      OriginAttr::get(outer.getContext(), root, source->getLoc(), members));
  // A time that is given for an op in it stands for the whole kernel.
  SmallVector<Value> results =
      source->hasAttr(kGivenAttr)
          ? SmallVector<Value>(OpaqueOp::create(c.b, types, inputs,
                                                "its time is given",
                                                /*side_effects=*/false)
                                   .getResults())
          : buildLaunch(c, site.op, described);
  c.b.setLoc(outer);
  return c.define(site.op, results);
}

} // namespace mlir::prof
