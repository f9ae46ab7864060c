// Computations and control flow.

#include "Importer.h"

#include "prof/Frontend/XlaNames.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/Support/SaveAndRestore.h"
#include <ranges>

namespace mlir::prof::xla {

/// One import of a computation. Each list is by instruction.
struct Importer::Frame {
  const HloComputation &computation;
  std::vector<Values> values;
  std::vector<std::string> scopes;
  /// That of the instruction that calls it.
  std::string outerScope;
  bool isScheduled;
};

Importer::Importer(const HloModule &hlo, StringRef file, ModuleOp module)
    : b(module.getBodyRegion()), location(module.getLoc()), hlo(hlo),
      file(b.getStringAttr(file)), module(module),
      isPartitioned(hlo.attributes.get("is_scheduled") == "true" ||
                    hlo.entry->name.contains("_spmd")) {}

/// XLA loses the name of a matmul whose sum it splits. The sum of the parts may
/// still have it; otherwise the weight's name says most.
static std::string nameSplitMatmul(const HloInstruction &matmul,
                                   const HloComputation &computation) {
  constexpr size_t kReach = 16;
  for (const HloInstruction &later : computation.instructions |
                                         std::views::drop(matmul.index + 1) |
                                         std::views::take(kReach))
    if (std::string name = later.getOpName();
        llvm::is_contained(later.operands, &matmul) &&
        later.name.contains("reduce") && name.ends_with("dot_general"))
      return name;
  for (const HloInstruction *operand : llvm::reverse(matmul.operands)) {
    while (operand->opcode == "bitcast" && !operand->operands.empty())
      operand = operand->operands[0];
    if (operand->opcode == "parameter")
      return operand->getOpName();
  }
  return "";
}

/// What XLA made has no name, so it takes that of its fusion or its operand.
Location Importer::locate(const HloInstruction &instruction, Frame &frame) {
  Fields metadata(instruction.attributes.get("metadata"));
  scope = instruction.getOpName();
  if (instruction.opcode == "parameter" && depth > 1)
    scope.clear();
  if (scope.empty() && isInKernel)
    scope = frame.outerScope;
  if (scope.empty() && frame.isScheduled &&
      instruction.name.starts_with("gemm_fusion"))
    scope = nameSplitMatmul(instruction, frame.computation);
  if (frame.isScheduled) {
    for (const HloInstruction *operand : instruction.operands)
      if (scope.empty() && !operand->shape.isTuple())
        scope = frame.scopes[operand->index];
    if (scope.empty() && instruction.opcode == "get-tuple-element" &&
        !instruction.operands.empty())
      scope = frame.scopes[instruction.operands[0]->index];
    if (instruction.opcode != "parameter")
      frame.scopes[instruction.index] = scope;
    if (!isInStart)
      scheduledName = instruction.getScheduledName();
  }

  Location place = FileLineColLoc::get(file, instruction.line, 1);
  SourcePosition source{
      metadata.getString("source_file"),
      static_cast<unsigned>(metadata.getInteger("source_line", 0)),
      static_cast<unsigned>(metadata.getInteger("source_column", 0))};
  if (auto known = hlo.frames.find(metadata.getInteger("stack_frame_id", 0));
      known != hlo.frames.end())
    source = known->second;
  if (!source.file.empty())
    place = CallSiteLoc::get(FileLineColLoc::get(b.getStringAttr(source.file),
                                                 source.line, source.column),
                             place);
  return scope.empty() ? place : NameLoc::get(b.getStringAttr(scope), place);
}

static void checkTypes(const HloInstruction &instruction,
                       ArrayRef<Value> values, TypeRange types) {
  if (values.size() != types.size())
    instruction.fail("gets " + Twine(values.size()) +
                     " arrays, and its shape has " + Twine(types.size()));
  for (auto [value, type] : llvm::zip(values, types))
    if (value && value.getType() != type) {
      std::string text;
      llvm::raw_string_ostream(text)
          << "gets " << value.getType() << " where its shape has " << type;
      instruction.fail(text);
    }
}

Values Importer::importTupleElement(const HloInstruction &instruction,
                                    Frame &frame) {
  auto index =
      static_cast<size_t>(instruction.attributes.getInteger("index", -1));
  if (instruction.operands.size() != 1 ||
      index >= instruction.operands[0]->shape.parts.size())
    instruction.fail("needs a tuple that has its index");
  const HloShape &part = instruction.operands[0]->shape.parts[index];
  return Values(ArrayRef(frame.values[instruction.operands[0]->index])
                    .slice(part.firstLeaf, part.leafCount));
}

Values Importer::importBody(const HloComputation &computation,
                            ArrayRef<Value> arguments, bool isScheduled) {
  // A computation is imported anew for each use, so a small file can be large.
  constexpr size_t kMaxInstructions = 5'000'000;
  constexpr int kMaxDepth = 100;
  size_t count = computation.instructions.size();
  importedCount += count;
  if (importedCount > kMaxInstructions || depth >= kMaxDepth)
    throw HloError{
        computation.name.begin(),
        "the module has more than 5000000 instructions or 100 levels "
        "of nesting, which are the limits"};
  llvm::SaveAndRestore outerDepth(depth, depth + 1);
  llvm::SaveAndRestore outerLocation(location);
  llvm::SaveAndRestore outerScope(scope);
  llvm::SaveAndRestore outerName(scheduledName);
  Frame frame{computation, std::vector<Values>(count),
              std::vector<std::string>(count), scope, isScheduled};
  for (const HloInstruction *parameter : computation.parameters) {
    frame.values[parameter->index] =
        Values(arguments.take_front(parameter->shape.leafCount));
    arguments = arguments.drop_front(frame.values[parameter->index].size());
  }
  if (!arguments.empty())
    throw HloError{computation.name.begin(),
                   "the computation has fewer parameters than it is given"};

  for (const HloInstruction &instruction : computation.instructions) {
    location = locate(instruction, frame);
    Values &values = frame.values[instruction.index];
    if (instruction.opcode == "get-tuple-element") {
      values = importTupleElement(instruction, frame);
    } else if (instruction.opcode != "parameter") {
      Call call{
          instruction, instruction.opcode, instruction.shape, {}, isScheduled};
      bool onlyPasses = call.opcode == "tuple" ||
                        call.opcode.ends_with("-done") ||
                        call.opcode.ends_with("-update");
      for (const HloInstruction *operand : instruction.operands) {
        Values &own = frame.values[operand->index];
        if (!onlyPasses && llvm::is_contained(own, Value()))
          fill(own, getTypes(operand->shape, isScheduled));
        call.operands.append(own);
      }
      values = import(call);
    }
    checkTypes(instruction, values, getTypes(instruction.shape, isScheduled));
  }
  return frame.values[computation.root->index];
}

void Importer::importRegion(Region &region, const HloComputation &computation,
                            bool isScheduled) {
  OpBuilder::InsertionGuard guard(b);
  Block *block = b.createBlock(&region);
  for (const HloInstruction *parameter : computation.parameters)
    for (Type type : getTypes(parameter->shape, isScheduled))
      block->addArgument(type, location);
  Values results =
      importBody(computation, llvm::to_vector_of<Value>(block->getArguments()),
                 isScheduled);
  fill(results, getTypes(computation.root->shape, isScheduled));
  create(isa<func::FuncOp>(region.getParentOp()) ? "func.return" : "return", {},
         results);
}

/// Whether the callee's names start afresh, as JAX's do in a jitted function.
static bool hasRelativeNames(const HloComputation &callee, StringRef scope) {
  StringRef outermost = scope.split('/').first;
  for (const HloInstruction &instruction : callee.instructions)
    if (std::string name = instruction.getOpName();
        !name.empty() && instruction.opcode != "parameter")
      return StringRef(name).split('/').first != outermost;
  return true;
}

Values Importer::importCall(const Call &call) {
  const HloComputation &callee = call.instruction.getCallee("to_apply");
  // A kernel has no calls, so that its region is all there is to it.
  if (isInKernel)
    return importBody(callee, call.operands, call.isScheduled);
  Operation *&known = functions[{&callee, call.isScheduled}];
  if (!known) {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToEnd(module.getBody());
    std::string name = callee.name.str();
    // Neither can be one of HLO's names.
    if (name == "main" || functions.contains({&callee, !call.isScheduled}))
      name += "$";
    auto function =
        func::FuncOp::create(b, location, name, b.getFunctionType({}, {}));
    function.setPrivate();
    importRegion(function.getBody(), callee, call.isScheduled);
    function.setType(
        b.getFunctionType(function.getBody().getArgumentTypes(),
                          function.front().back().getOperandTypes()));
    known = function;
  }
  auto function = cast<func::FuncOp>(known);
  checkTypes(call.instruction, call.operands, function.getArgumentTypes());
  auto named = dyn_cast<NameLoc>(location);
  return func::CallOp::create(b,
                              named && !hasRelativeNames(callee, scope)
                                  ? named.getChildLoc()
                                  : location,
                              function, call.operands)
      .getResults();
}

static std::optional<int64_t> getTripCount(const Call &call) {
  llvm::json::Value config = call.getBackendConfig();
  const llvm::json::Object *known =
      config.getAsObject() ? config.getAsObject()->getObject("known_trip_count")
                           : nullptr;
  if (!known)
    return std::nullopt;
  // Protobuf writes a number as a string, and leaves a zero out.
  int64_t count = known->getInteger("n").value_or(0);
  if (std::optional<StringRef> text = known->getString("n");
      (text && text->getAsInteger(10, count)) || count < 0)
    call.instruction.fail("has a known_trip_count that is no count");
  return count;
}

Values Importer::importWhile(const Call &call) {
  checkTypes(call.instruction, call.operands,
             getTypes(call.shape, call.isScheduled));
  Operation *loop = create("while", call, {}, /*regions=*/2);
  std::optional<int64_t> trips = getTripCount(call);
  if (trips)
    loop->setAttr("trip_count", b.getI64IntegerAttr(*trips));
  if (trips && call.isScheduled) {
    // XLA counts such a loop's trips on the host, and never runs its condition.
    for (const HloInstruction &each :
         call.instruction.getCallee("condition").instructions)
      if (each.opcode == "fusion" || each.opcode == "custom-call")
        untimed.push_back(each.getScheduledName());
    OpBuilder::InsertionGuard guard(b);
    b.createBlock(&loop->getRegion(0), {}, loop->getResultTypes(),
                  SmallVector<Location>(loop->getNumResults(), location));
    create("return", {},
           create(kBufferOp, RankedTensorType::get({}, b.getI1Type()), {})
               ->getResults());
  } else {
    importRegion(loop->getRegion(0), call.instruction.getCallee("condition"),
                 call.isScheduled);
  }
  importRegion(loop->getRegion(1), call.instruction.getCallee("body"),
               call.isScheduled);
  for (Region &region : loop->getRegions())
    checkTypes(call.instruction, call.operands, region.getArgumentTypes());
  checkTypes(call.instruction, call.operands,
             loop->getRegion(1).front().back().getOperandTypes());
  return loop->getResults();
}

Values Importer::importConditional(const Call &call) {
  const HloInstruction &instruction = call.instruction;
  bool isIf = call.getOperandShape(0).element == "pred";
  auto branches = llvm::to_vector(llvm::make_second_range(instruction.callees));
  if (!call.get("true_computation").empty())
    branches = {&instruction.getCallee("true_computation"),
                &instruction.getCallee("false_computation")};
  if (branches.empty() || branches.size() + 1 != instruction.operands.size())
    instruction.fail("needs an operand for each branch");
  SmallVector<Type> types = getTypes(call.shape, call.isScheduled);
  Operation *choice = create(isIf ? "if" : "case", types, call.operands[0], {},
                             branches.size());
  if (call.isScheduled)
    name(choice);
  ArrayRef<Value> rest = ArrayRef(call.operands).drop_front();
  OpBuilder::InsertionGuard guard(b);
  for (auto [region, branch, operand] :
       llvm::zip(choice->getRegions(), branches,
                 llvm::drop_begin(instruction.operands))) {
    b.createBlock(&region);
    Values results = importBody(
        *branch, rest.take_front(operand->shape.leafCount), call.isScheduled);
    rest = rest.drop_front(operand->shape.leafCount);
    checkTypes(instruction, results, types);
    fill(results, types);
    create("return", {}, results);
  }
  return choice->getResults();
}

Values Importer::import(const Call &call) {
  StringRef opcode = call.opcode;
  if (opcode == "tuple" || opcode == "domain" || opcode == "add-dependency" ||
      opcode.ends_with("-update") ||
      (opcode == "opt-barrier" && call.isScheduled))
    return Values(ArrayRef(call.operands).take_front(call.shape.leafCount));
  if (opcode == "call")
    return importCall(call);
  if (opcode == "while")
    return importWhile(call);
  if (opcode == "conditional")
    return importConditional(call);
  if (opcode.ends_with("-start") || opcode == "send" || opcode == "recv")
    return importStart(call);
  if (opcode.ends_with("-done"))
    return importDone(call);
  if (call.isScheduled)
    return importScheduled(call);
  if (Operation *collective = importCollective(call))
    return collective->getResults();
  Values results = importInstruction(call);
  if (StringRef sharding = call.get("sharding");
      !isPartitioned && !sharding.empty() && !results.empty() && results[0] &&
      results[0].getDefiningOp() &&
      !llvm::is_contained(call.operands, results[0]))
    results[0].getDefiningOp()->setAttr("mhlo.sharding",
                                        b.getStringAttr(sharding));
  return results;
}

} // namespace mlir::prof::xla
