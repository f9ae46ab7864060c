#include "RunCounts.h"
#include "prof/Conversion/Converter.h"

#include "ATen/ATenToProf.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringExtras.h"

namespace mlir::prof {

/// Applies one "N:8x128" of `arg-shapes`.
static LogicalResult bindShape(FunctionOpInterface entry, StringRef binding,
                               MutableArrayRef<Type> types) {
  auto [number, sizes] = binding.split(':');
  size_t position = 0;
  Shape shape;
  bool valid = !number.getAsInteger(10, position) && position < types.size();
  for (StringRef size : llvm::split(sizes, 'x'))
    valid &= !size.getAsInteger(10, shape.emplace_back());
  if (!valid || !isSupportedShape(shape))
    return emitError(entry.getLoc())
           << "arg-shapes entry '" << binding
           << "' is not an argument's number and shape, such as 0:8x128";
  auto tensor = dyn_cast<TensorType>(types[position]);
  if (!tensor || (tensor.hasRank() &&
                  failed(verifyCompatibleShape(tensor.getShape(), shape))))
    return emitError(entry.getLoc()) << "arg-shapes entry '" << binding
                                     << "' does not fit " << types[position];
  types[position] = tensor.clone(shape);
  return success();
}

static FailureOr<SmallVector<Type>>
getArgumentTypes(FunctionOpInterface entry, const LoweringOptions &options) {
  SmallVector<Type> types =
      llvm::map_to_vector(entry.getArgumentTypes(), lowerType);
  for (StringRef binding : options.argShapes)
    if (failed(bindShape(entry, binding, types)))
      return failure();
  bool usedBatchSize = false;
  SmallVector<Type> leaves;
  for (auto [position, type] : llvm::enumerate(types)) {
    auto tensor = dyn_cast<TensorType>(type);
    if (tensor && tensor.hasRank() && tensor.getRank() > 0 &&
        tensor.isDynamicDim(0) && options.batchSize > 0) {
      Shape shape(tensor.getShape());
      shape[0] = options.batchSize;
      type = tensor = tensor.clone(shape);
      usedBatchSize = true;
    }
    if (tensor && !tensor.hasStaticShape())
      return emitError(entry.getArgument(position).getLoc())
             << "argument " << position << " has an unbound dynamic size, in "
             << entry.getArgumentTypes()[position]
             << "; bind leading dimensions with batch-size=N, or the whole "
                "shape with arg-shapes="
             << position << ":AxBxC";
    if (auto tuple = dyn_cast<TupleType>(type))
      tuple.getFlattenedTypes(leaves);
    else
      leaves.push_back(type);
  }
  if (options.batchSize > 0 && !usedBatchSize)
    emitWarning(entry.getLoc(),
                "batch-size has no effect: no argument has a dynamic leading "
                "dimension");
  return llvm::map_to_vector(leaves, lowerType);
}

static LogicalResult convertEntry(LoweredProgram &program,
                                  const LoweringOptions &options) {
  auto entry = cast<FunctionOpInterface>(program.sites[0].op);
  FailureOr<SmallVector<Type>> types = getArgumentTypes(entry, options);
  if (failed(types))
    return failure();
  OpBuilder builder(program.module->getBodyRegion());
  auto function = func::FuncOp::create(builder, entry.getLoc(), entry.getName(),
                                       builder.getFunctionType(*types, {}));
  program.body = function.addEntryBlock();

  Converter c(program, options, *program.body);
  const CallSite::Body &body = program.sites[0].bodies.front();
  if (failed(c.convertBody(body, program.body->getArguments())))
    return failure();
  SmallVector<Value> results = c.get(body.block->back().getOperands());
  // What the function leaves in a memref argument is a result too.
  for (Value argument : entry.getArguments())
    if (isa<MemRefType>(argument.getType()) && c.get(argument).getDefiningOp())
      results.push_back(c.get(argument));
  results.append(c.globalWrites);
  SmallVector<Value> kept;
  for (unsigned position : options.results) {
    if (position >= results.size())
      return emitError(entry.getLoc())
             << "results=" << position << " is out of range: the function has "
             << results.size() << " results, counted from 0";
    kept.push_back(results[position]);
  }
  if (kept.empty())
    kept = results;
  func::ReturnOp::create(c.b, entry.getLoc(), kept);
  function.setType(
      builder.getFunctionType(*types, ValueRange(kept).getTypes()));
  return success();
}

static bool isDonated(FunctionOpInterface entry, unsigned position) {

  Value argument = entry.getArgument(position);
  return isMarkedDonated(entry, position) ||
         isa<MemRefType>(argument.getType()) ||
         llvm::any_of(argument.getUsers(), [](Operation *user) {
           return isBufferOp(user) || isa<LoopNestOp>(user) ||
                  user->hasAttr("in_place");
         });
}

/// Expects dead code to be gone, and nothing else to be simplified yet.
static void markLiveSites(LoweredProgram &program) {
  std::vector<CallSiteFacts> &facts = program.facts;
  facts[0].live = true;
  auto mark = [&](CallSiteId id) {
    for (; !facts[id].live; id = program.sites[id].parent)
      facts[id].live = true;
  };
  program.body->walk<WalkOrder::PreOrder>([&](Operation *op) {
    mark(getOrigin(op).value_or(0));
    if (auto origin = dyn_cast<OriginAttr>(op->getLoc()))
      llvm::for_each(origin.getMerged(), mark);
    return isa<WhileOp, CaseOp>(op) ? WalkResult::advance()
                                    : WalkResult::skip();
  });
  // Shapes, empty tensors and a matmul's zeroed output leave no op behind, but
  // they are not dead. Tuples and barriers need only some of their operands.
  for (CallSiteId id = facts.size(); id-- > 0;) {
    Operation *op = program.sites[id].op;
    if (!facts[id].live || op->getNumResults() > 1 ||
        op->getName().stripDialect().contains("tuple"))
      continue;
    for (CallSiteId producer : facts[id].producers)
      if (program.sites[producer].kind == CallSite::Kind::Leaf &&
          facts[producer].work.flops == 0 &&
          !isCollective(program.sites[producer].op))
        mark(producer);
  }
}

/// A device holds only its part of what just enters or leaves manual regions.
static void localizeSignature(LoweredProgram &program) {
  Block &body = *program.body;
  for (OpOperand &result : body.back().getOpOperands())
    if (auto gathered = getStorage(result.get()).getDefiningOp<ShardOp>()) {
      result.set(gathered.getInput());
      program.hasLocalSignature = true;
    }
  for (BlockArgument argument : body.getArguments()) {
    SmallVector<Operation *> users(argument.getUsers());
    if (users.empty() || !llvm::all_of(users, [&](Operation *user) {
          return isa<ShardOp>(user) &&
                 user->getResultTypes() == users[0]->getResultTypes();
        }))
      continue;
    argument.setType(users[0]->getResult(0).getType());
    for (Operation *user : users) {
      user->replaceAllUsesWith(ValueRange(argument));
      user->erase();
    }
    program.hasLocalSignature = true;
  }
  cast<func::FuncOp>(body.getParentOp())
      .setType(FunctionType::get(body.getParentOp()->getContext(),
                                 body.getArgumentTypes(),
                                 body.back().getOperandTypes()));
}

/// For `--prof-in-place`, which sees only the lowered function.
static void markDonatedArguments(LoweredProgram &program) {
  auto function = cast<func::FuncOp>(program.body->getParentOp());
  for (auto [position, isDonated] : llvm::enumerate(program.donated))
    if (isDonated)
      function.setArgAttr(position, "jax.buffer_donor",
                          BoolAttr::get(function.getContext(), true));
}

/// It runs as it is, so all of it is live and nothing is rewritten.
static LogicalResult finishFrameworkProgram(LoweredProgram &program,
                                            const LoweringOptions &options) {
  for (auto [isSet, name] :
       {std::pair(static_cast<bool>(options.elementType), "element-type"),
        {!options.results.empty(), "results"},
        {options.batchSize > 0, "batch-size"},
        {!options.argShapes.empty(), "arg-shapes"},
        {options.routingSkew != 0, "routing-skew"},
        {options.rank.has_value(), "running it on ranks"},
        {program.isScheduled && options.fusion == FusionMode::None,
         "fusion=none"}})
    if (isSet)
      return emitError(program.module->getLoc())
             << "the module is " << (program.isScheduled ? "XLA" : "PyTorch")
             << "'s own program, so " << name
             << " does not apply; change the model, or use runtime=\"prof\"";
  for (CallSiteFacts &facts : program.facts)
    facts.live = true;
  program.donated.assign(program.body->getNumArguments(), false);
  program.onHost = program.donated;
  if (!program.isScheduled)
    return success();
  auto entry = cast<FunctionOpInterface>(program.sites[0].op);
  if (entry.getNumArguments() == program.donated.size())
    for (unsigned position = 0; position < entry.getNumArguments(); ++position)
      program.donated[position] = isMarkedDonated(entry, position);
  countRuns(program, options);
  // A conditional's index is worked out by ops that are in no kernel yet.
  fuse(*program.body, FusionMode::None);
  return success();
}

FailureOr<LoweredProgram> lowerToProf(ModuleOp module,
                                      const LoweringOptions &options) {
  FunctionOpInterface entry = findEntryFunction(module, options.entry);
  if (!entry)
    return failure();
  FailureOr<CallSiteTree> sites = CallSiteTree::build(entry);
  if (failed(sites))
    return failure();
  LoweredProgram program;
  program.sites = std::move(*sites);
  program.facts.resize(program.sites.size());
  program.module = ModuleOp::create(module.getLoc());
  if (failed(isRecordedFunction(entry) ? convertRecording(program, options)
                                       : convertEntry(program, options)))
    return failure();
  program.isScheduled = XlaSchedule::read(module).has_value();
  if (program.isScheduled || isEagerProgram(*program.body)) {
    if (failed(finishFrameworkProgram(program, options)))
      return failure();
    return program;
  }

  if (options.elementType &&
      failed(changeElementType(program, options.elementType)))
    return failure();
  Block &body = *program.body;
  eliminateDeadCode(body);
  markLiveSites(program);

  // A tuple's leaves have no attributes of their own.
  bool hasTuples =
      llvm::any_of(entry.getArgumentTypes(), llvm::IsaPred<TupleType>);
  for (unsigned position = 0; position < body.getNumArguments(); ++position) {
    program.donated.push_back(!hasTuples && isDonated(entry, position));
    program.onHost.push_back(!hasTuples && isHostArgument(entry, position));
  }
  if (!options.optimizes) {
    markDonatedArguments(program);
    localizeSignature(program);
    return program;
  }

  simplify(body, options.fusion, [&] { return countRuns(program, options); });
  localizeSignature(program);
  auto mayRewrite = [&](Operation *op) {
    std::optional<CallSiteId> site = getOrigin(op);
    if (!site || options.fusion != FusionMode::Default ||
        !options.mayMerge(*site))
      return false;
    program.rewritten.insert(*site);
    return true;
  };
  expandOuterProducts(body, mayRewrite);
  fuse(body, options.fusion);
  if (options.merges) {
    eliminateDeadCode(body);
    dropIdentityKernels(body, mayRewrite);
    copyMovedValues(body, mayRewrite);
    // What a compiler runs once is no part of a kernel of the step.
    DenseSet<Operation *> folded = findFoldedKernels(body);
    mergeKernels(body, options.fusion, [&](Operation *kernel) {
      return !folded.contains(kernel) &&
             options.mayMerge(getOrigin(kernel).value_or(0));
    });
  }
  assignInPlaceUpdates(
      body, [&](unsigned position) { return program.donated[position]; });
  eliminateDeadCode(body);
  if (options.fusion == FusionMode::Default)
    program.folded = findFoldedKernels(body);
  return program;
}

void replaceWithLowered(ModuleOp module, LoweredProgram program,
                        bool keepsOrigins) {
  program.body->walk([&](Operation *op) {
    if (std::optional<CallSiteId> origin = getOrigin(op)) {
      Operation *source = program.sites[*origin].op;
      if (!keepsOrigins)
        op->setLoc(source->getLoc());
      if (isa<OpaqueOp, CollectiveOp>(op) && source->hasAttr(kGivenAttr))
        op->setAttr(kGivenAttr, source->getAttr(kGivenAttr));
    }
    for (Region &region : op->getRegions())
      for (BlockArgument argument : region.getArguments())
        argument.setLoc(op->getLoc());
  });
  module.getBodyRegion().takeBody(program.module->getBodyRegion());
}

} // namespace mlir::prof
