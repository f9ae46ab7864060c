// What a scheduled module runs: kernels, collectives and transfers, and the
// waits for those that are asynchronous.

#include "Importer.h"

#include "prof/Frontend/XlaNames.h"

#include "llvm/Support/SaveAndRestore.h"

namespace mlir::prof::xla {

Operation *Importer::name(Operation *op) {
  op->setAttr(kNameAttr, b.getStringAttr(scheduledName));
  return op;
}

Values Importer::await(Values values) {
  SmallVector<Value> open;
  for (Value value : values)
    if (Operation *op = value ? value.getDefiningOp() : nullptr;
        op && op->hasAttr(kNameAttr) &&
        op->getName().getStringRef() != kKernelOp)
      open.push_back(value);
  if (open.empty())
    return values;
  auto next =
      create(kDoneOp, ValueRange(open).getTypes(), open)->result_begin();
  ArrayRef<Value> rest = open;
  for (Value &value : values)
    if (!rest.empty() && value == rest.front()) {
      rest.consume_front();
      value = *next++;
    }
  return values;
}

/// Which part of a `-start`'s tuple is its result; -1 for all of it.
static int findResultPart(StringRef opcode, const HloShape &start) {
  // XLA may write any `async-start` under the name of the op that it wraps.
  if (start.parts.size() > 1 && start.parts[0].isTuple())
    return 1;
  return opcode.starts_with("all-reduce-") ? -1 : !opcode.starts_with("copy-");
}

static bool isCollectiveOpcode(StringRef opcode) {
  return opcode.starts_with("all-") || opcode.starts_with("collective-") ||
         opcode.starts_with("reduce-scatter");
}

/// A send gives `(data, context, token)`, and so does a receive.
static Values importMessage(Importer &importer, const Call &call) {
  if (call.shape.parts.size() != 3)
    call.instruction.fail("needs data, a context and a token as its results");
  bool sends = call.opcode == "send";
  HloShape shape = call.shape.parts[2];
  if (!sends)
    shape = {.parts = {call.shape.parts[0], shape}};
  Operation *op = importer.importCollective(
      {call.instruction, call.opcode, shape, call.operands, call.isScheduled});
  if (call.isScheduled)
    importer.name(op);
  Values values(sends ? ValueRange(call.operands)
                      : ValueRange(op->getResults()));
  values.resize(call.shape.parts[0].leafCount);
  values.resize(call.shape.leafCount);
  if (op->getNumResults() > 0 && !values.empty())
    values.back() = op->getResults().back();
  return values;
}

Values Importer::importStart(const Call &call) {
  if (!call.opcode.ends_with("-start"))
    return importMessage(*this, call);
  int part = findResultPart(call.opcode, call.shape);
  if (part >= std::ssize(call.shape.parts))
    call.instruction.fail("needs a tuple as its result");
  Call inner{call.instruction,
             call.opcode.drop_back(StringRef("-start").size()),
             part < 0 ? call.shape : call.shape.parts[part], call.operands,
             call.isScheduled};
  if (inner.opcode.ends_with("-start"))
    call.instruction.fail("is no instruction of HLO");
  llvm::SaveAndRestore starts(isInStart, true);
  // No kernel of the device's is like the host's work, so that has no cost.
  bool isHosts = call.get("async_execution_thread") == "\"host\"";
  Values results = isHosts
                       ? Values(create("xla.host_compute", inner)->getResults())
                   : inner.opcode == "async"
                       ? importBody(call.instruction.getCallee("calls"),
                                    call.operands, call.isScheduled)
                       : import(inner);
  if (results.size() != inner.shape.leafCount)
    call.instruction.fail("has the wrong number of results");
  // Its first part holds its operands, which only its `-done` takes.
  Values values(call.shape.leafCount);
  llvm::copy(results, values.begin() + (part < 0 ? 0 : inner.shape.firstLeaf));
  // XLA may have found nothing to run beside it, and made it synchronous.
  bool isSynchronous = call.get("backend_config").contains("\"is_sync\":true");
  return call.isScheduled && isSynchronous ? await(values) : values;
}

Values Importer::importDone(const Call &call) {
  const HloInstruction &instruction = call.instruction;
  if (instruction.operands.size() != 1)
    instruction.fail("needs its start as its operand");
  const HloShape &started = instruction.operands[0]->shape;
  int part = findResultPart(call.opcode, started);
  if (call.isScheduled && !isCollectiveOpcode(instruction.name))
    untimed.push_back(scheduledName);
  Values values = call.operands;
  if (call.opcode == "send-done" || call.opcode == "recv-done") {
    values.resize(call.shape.leafCount);
    if (!values.empty() && !call.operands.empty())
      values.back() = call.operands.back();
  } else if (part >= std::ssize(started.parts)) {
    instruction.fail("needs its start as its operand");
  } else if (part >= 0) {
    values = Values(ArrayRef(call.operands)
                        .slice(started.parts[part].firstLeaf,
                               started.parts[part].leafCount));
  }
  return call.isScheduled ? await(values) : values;
}

/// The instructions that the call runs, or null if it is no fusion.
static const HloComputation *getFused(const Call &call) {
  return call.opcode == "fusion" ? &call.instruction.getCallee("calls")
                                 : nullptr;
}

static bool hasOpcode(const Call &call, function_ref<bool(StringRef)> matches) {
  const HloComputation *fused = getFused(call);
  return fused ? llvm::any_of(fused->instructions,
                              [&](const HloInstruction &instruction) {
                                return matches(instruction.opcode);
                              })
               : matches(call.opcode);
}

/// Such as `{{0}: (2, {})}`, as pairs of a result and an operand.
static Integers readAliases(const Call &call, ArrayRef<size_t> kept) {
  Integers pairs;
  Scanner scanner(call.get("output_to_operand_aliasing"));
  if (!scanner.accept("{"))
    return pairs;
  for (; !scanner.accept("}"); scanner.accept(",")) {
    Integers path = scanner.readIntegers();
    scanner.expect(":");
    scanner.expect("(");
    int64_t operand = scanner.readInteger();
    scanner.readUntil("");
    scanner.expect(")");
    if (const size_t *result = llvm::find(kept, path.empty() ? 0 : path[0]);
        result != kept.end())
      pairs.append({result - kept.begin(), operand});
  }
  return pairs;
}

/// Whether XLA's own code for it would do without a GPU's autotuning, and
/// outside the loop whose counter gives its slices.
static bool runsAsCompiled(const Call &call, Block &body) {
  return !call.get("backend_config").contains("dynamic_slice") &&
         llvm::none_of(body, [](Operation &op) {
           StringRef name = op.getName().stripDialect();
           return name == "dot_general" || name == "convolution";
         });
}

Values Importer::importKernel(const Call &call) {
  SmallVector<const HloShape *> inputs;
  for (const HloInstruction *operand : call.instruction.operands)
    inputs.append(operand->shape.getLeaves());
  SmallVector<const HloShape *, 1> outputs = call.shape.getLeaves();
  // Only its body tells which results it has, so the op is made again for them.
  Operation *draft = create(kKernelOp, {}, {}, {}, /*regions=*/1);
  Block *body = b.createBlock(&draft->getRegion(0));
  Call inner{call.instruction, call.opcode, call.shape};
  for (auto [operand, array] : llvm::zip(call.operands, inputs))
    inner.operands.push_back(fromMemoryOrder(
        body->addArgument(operand.getType(), location), *array));
  Values results;
  {
    llvm::SaveAndRestore inside(isInKernel, true);
    results = import(inner);
  }
  if (results.size() != outputs.size())
    call.instruction.fail("has the wrong number of results");
  SmallVector<size_t> kept;
  SmallVector<Value> yielded;
  int64_t workspaceBytes = 0;
  for (auto [position, result, array] : llvm::enumerate(results, outputs)) {
    if (!result) {
      workspaceBytes += llvm::product_of(array->sizes);
      continue;
    }
    if (result.getType() != getType(*array, /*isScheduled=*/false))
      call.instruction.fail("computes another shape than its own");
    kept.push_back(position);
    yielded.push_back(toMemoryOrder(result, *array));
  }
  // A copy within one layout must still be some op's cost.
  if (llvm::none_of(*body, [](Operation &op) { return op.getNumOperands(); }) &&
      !yielded.empty() && isa<BlockArgument>(yielded[0]))
    yielded[0] =
        create("mhlo.copy", yielded[0].getType(), yielded[0])->getResult(0);
  create("return", {}, yielded);

  b.setInsertionPointAfter(draft);
  Operation *kernel = name(create(kKernelOp, ValueRange(yielded).getTypes(),
                                  call.operands, {}, /*regions=*/1));
  kernel->getRegion(0).takeBody(draft->getRegion(0));
  draft->erase();
  if (workspaceBytes > 0)
    kernel->setAttr("workspace_bytes", b.getI64IntegerAttr(workspaceBytes));
  if (Integers aliases = readAliases(call, kept); !aliases.empty())
    kernel->setAttr("aliases", b.getDenseI64ArrayAttr(aliases));
  if (runsAsCompiled(call, *body) &&
      inputs.size() == call.instruction.operands.size())
    kernel->setAttr(
        "hlo",
        b.getI64IntegerAttr(
            kernelTexts.try_emplace(printAlone(call, kept), kernelTexts.size())
                .first->second));
  for (auto [position, result] : llvm::zip(kept, kernel->getResults()))
    results[position] = result;
  return results;
}

Value Importer::transfer(StringRef op, Value value, Type type) {
  return name(create(op, type, value))->getResult(0);
}

static bool isOnHost(Value value) {
  auto type = dyn_cast<OpaqueType>(value.getType());
  return type && type.getDialectNamespace() == "xla";
}

/// For an instruction that reads or writes the host's memory.
Values Importer::importHostKernel(const Call &call) {
  SmallVector<Type> types = getTypes(call.shape, /*isScheduled=*/true);
  bool onlyMoves = !hasOpcode(call, [](StringRef opcode) {
    return !llvm::is_contained({"parameter", "constant", "bitcast", "copy",
                                "slice", "dynamic-slice",
                                "dynamic-update-slice"},
                               opcode);
  });
  if (onlyMoves && types.size() == 1 && !call.operands.empty()) {
    auto getSize = [](Value value) {
      auto type = dyn_cast<ShapedType>(value.getType());
      return type ? type.getNumElements() : -1;
    };
    Value largest = *std::ranges::max_element(call.operands, {}, getSize);
    if (!call.shape.getLeaves()[0]->isOnHost())
      return {transfer(kToDeviceOp, *llvm::find_if(call.operands, isOnHost),
                       types[0])};
    if (!isOnHost(largest))
      return {transfer(kToHostOp, largest, types[0])};
  }

  // A kernel that reaches over the bus takes as long as a transfer first would.
  Call onDevice = call;
  auto *operand = onDevice.operands.begin();
  for (const HloInstruction *source : call.instruction.operands)
    for (const HloShape *array : source->shape.getLeaves()) {
      if (HloShape local = *array;
          std::exchange(local.memorySpace, 0) && isOnHost(*operand))
        *operand = await({transfer(kToDeviceOp, *operand,
                                   getType(local, /*isScheduled=*/true))})[0];
      ++operand;
    }
  Values results = importKernel(onDevice);
  for (auto [result, type] : llvm::zip(results, types))
    if (result && result.getType() != type)
      result = transfer(kToHostOp, result, type);
  return results;
}

Values Importer::importScheduled(const Call &call) {
  StringRef opcode = call.opcode;
  std::string target = call.instruction.getTarget();
  if (llvm::is_contained({"constant", "partition-id", "replica-id", "after-all",
                          "infeed", "outfeed"},
                         opcode))
    return importInstruction(call);
  if (opcode == "bitcast")
    return create(kBitcastOp, call)->getResults();
  if (target == "AllocateBuffer") {
    untimed.push_back(scheduledName);
    return create(kBufferOp, call)->getResults();
  }
  if (target == "HostExecute")
    return importCustomCall(call);

  Values results;
  if (Operation *collective = importCollective(call)) {
    results = name(collective)->getResults();
  } else if (getFused(call) && hasOpcode(call, isCollectiveOpcode)) {
    // XLA fuses a small collective, and one that works on a slice in place.
    llvm::SaveAndRestore keepsName(isInStart, true);
    results = importBody(*getFused(call), call.operands, /*isScheduled=*/true);
  } else if (llvm::any_of(call.operands, isOnHost) ||
             llvm::any_of(call.shape.getLeaves(),
                          std::mem_fn(&HloShape::isOnHost))) {
    results = importHostKernel(call);
  } else {
    return importKernel(call);
  }
  return isInStart ? results : await(results);
}

} // namespace mlir::prof::xla
