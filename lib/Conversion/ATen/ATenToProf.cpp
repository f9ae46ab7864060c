// From a recording to an eager program. A recording's values are tensors, which
// may be views of each other. The program's are whole storages, so a view
// leaves nothing but the host's time.

#include "ATenToProf.h"
#include "Rules.h"
#include "prof/Conversion/Converter.h"
#include "prof/Cost/RuntimeDescription.h"
#include "prof/Dialect/IR/ProfOps.h"
#include "prof/Support/Error.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace mlir::prof {

std::optional<Recording> Recording::read(ModuleOp module) {
  auto fields = module->getAttrOfType<DictionaryAttr>(kAttr);
  if (!fields)
    return std::nullopt;
  auto getCount = [&](StringRef name, int64_t least) {
    auto count = fields.getAs<IntegerAttr>(name);
    return std::clamp<int64_t>(
        count ? count.getValue().trySExtValue().value_or(0) : 0, least,
        1 << 20);
  };
  auto device = fields.getAs<StringAttr>("device");
  Recording recording{device && device == "cpu" ? "cpu" : "cuda",
                      getCount("compute_capability", 0), getCount("threads", 0),
                      getCount("world_size", 1)};
  if (auto notes = fields.getAs<ArrayAttr>("notes"))
    for (Attribute note : notes)
      if (auto text = dyn_cast<StringAttr>(note))
        recording.notes.push_back(text.str());
  return recording;
}

static bool isRecorded(Operation *op) {
  return op->getName().getDialectNamespace() == "pytorch";
}

bool isRecordedFunction(FunctionOpInterface function) {
  return isRecorded(&function.front().front());
}

HostTransfer getRecordedTransfer(Operation *op) {
  StringRef name = op->getName().getStringRef();
  auto isOnHost = [](Type type) {
    auto memref = dyn_cast<MemRefType>(type);
    return memref && memref.getMemorySpace();
  };
  if (name == "pytorch.aten._local_scalar_dense") {
    auto module = op->getParentOfType<ModuleOp>();
    auto fields = module->getAttrOfType<DictionaryAttr>(Recording::kAttr);
    return fields &&
                   fields.get("device") !=
                       StringAttr::get(op->getContext(), "cpu") &&
                   llvm::none_of(op->getOperandTypes(), isOnHost)
               ? HostTransfer::ToHost
               : HostTransfer::None;
  }
  if ((name != "pytorch.aten.copy_" && name != "pytorch.aten._to_copy") ||
      op->getNumOperands() == 0 || op->getNumResults() == 0)
    return HostTransfer::None;
  bool toHost = isOnHost(op->getResultTypes().front());
  if (toHost == isOnHost(op->getOperands().back().getType()))
    return HostTransfer::None;
  return toHost ? HostTransfer::ToHost : HostTransfer::ToDevice;
}

namespace {

/// A kernel of a plan, ready for each op that has the plan.
struct Launch {
  StringAttr summary, call, key, reason;
  /// Among the op's operands and then its results. The first `written` change.
  SmallVector<unsigned> positions;
  unsigned written = 0;
};

struct ReadyPlan {
  std::vector<Launch> launches;
  Work work;
  double hostUs = 0;
  bool blocks = false;
};

/// Its methods throw `Error` for what is wrong with the current op.
class RecordingConverter {
public:
  RecordingConverter(LoweredProgram &program, const LoweringOptions &options,
                     Recording recording)
      : program(program), options(options), recording(std::move(recording)),
        b(program.module->getLoc(), program.module->getContext()) {}

  void addFunction(FunctionOpInterface entry);
  void convert(CallSiteId id);

private:
  HostOp addAction(HostAction action, std::optional<int64_t> number = {},
                   ValueRange operands = {}, Type result = {});
  int64_t getStorage(Value source) const;
  void defineResults(Operation *op);
  void addHostWork(Operation *op, double timeUs);
  void useStream(int64_t wanted);
  void synchronizeStream();
  /// `make` gets the storages of `sources`, and the types of the first
  /// `written`.
  void addDeviceOp(ArrayRef<Value> sources, unsigned written,
                   function_ref<Operation *(TypeRange, ValueRange)> make);
  void addOpaque(Operation *op, StringRef reason);
  void addRank(Operation *op);
  void addCollective(Operation *op, CollectiveKind kind);
  const ReadyPlan &getPlan(Operation *op);
  void addKernels(Operation *op, CallSiteFacts &facts);

  LoweredProgram &program;
  const LoweringOptions &options;
  Recording recording;
  const PyTorchDescription &runtime = PyTorchDescription::get();
  ImplicitLocOpBuilder b;
  DenseMap<Value, int64_t> storageNumbers;
  /// The latest value of each live storage on the device.
  DenseMap<int64_t, Value> storages;
  DenseSet<int64_t> seen;
  DenseMap<Value, StringAttr> roles;
  /// By all that a plan depends on.
  std::map<std::vector<const void *>, ReadyPlan> plans;
  int64_t stream = 0;
  /// Negative, apart from the recording's own.
  int64_t lastOwnEvent = 0;
};

} // namespace

static std::optional<int64_t> findInteger(Attribute attribute) {
  auto integer = dyn_cast_if_present<IntegerAttr>(attribute);
  std::optional<int64_t> value =
      integer ? integer.getValue().trySExtValue() : std::nullopt;
  if (attribute && (!value || *value < 0 || *value > kMaxElements))
    throw Error("one of its numbers is out of range");
  return value;
}

static int64_t getInteger(Operation *op, StringRef name) {
  if (std::optional<int64_t> value = findInteger(op->getAttr(name)))
    return *value;
  throw Error("it needs the attribute '" + name.str() + "'");
}

static bool isOnDevice(Value source) {
  return !cast<MemRefType>(source.getType()).getMemorySpace();
}

/// That of its first tensor, unless the storage has another size.
static Type getStorageType(Type first, Attribute bytes) {
  if (!aten::Tensor::of(first))
    throw Error("it needs memrefs with static sizes and strides");
  if (std::optional<int64_t> size = findInteger(bytes))
    return RankedTensorType::get({*size},
                                 IntegerType::get(first.getContext(), 8));
  auto memref = cast<MemRefType>(first);
  Type element = memref.getElementType();
  if (element.isInteger())
    element =
        IntegerType::get(first.getContext(), element.getIntOrFloatBitWidth());
  return RankedTensorType::get(memref.getShape(), element);
}

HostOp RecordingConverter::addAction(HostAction action,
                                     std::optional<int64_t> number,
                                     ValueRange operands, Type result) {
  return HostOp::create(b, result, action, operands,
                        number ? b.getI64IntegerAttr(*number) : nullptr,
                        /*count=*/nullptr, /*time_us=*/nullptr,
                        /*role=*/nullptr);
}

void RecordingConverter::addFunction(FunctionOpInterface entry) {
  SmallVector<Type> types;
  for (auto [position, type] : llvm::enumerate(entry.getArgumentTypes()))
    types.push_back(
        getStorageType(type, entry.getArgAttr(position, "pytorch.bytes")));
  b.setInsertionPointToStart(program.module->getBody());
  auto function = func::FuncOp::create(b, entry.getLoc(), entry.getName(),
                                       b.getFunctionType(types, {}));
  program.body = function.addEntryBlock();
  b.setInsertionPointToStart(program.body);
  b.setInsertionPoint(func::ReturnOp::create(b, entry.getLoc()));
  for (auto [source, own] :
       llvm::zip(entry.getArguments(), program.body->getArguments())) {
    unsigned position = source.getArgNumber();
    std::optional<int64_t> number =
        findInteger(entry.getArgAttr(position, "pytorch.storage"));
    if (!number || !seen.insert(*number).second)
      throw Error("each argument needs a pytorch.storage of its own");
    storageNumbers[source] = *number;
    if (isOnDevice(source))
      storages[*number] = own;
    roles[own] = entry.getArgAttrOfType<StringAttr>(position, "pytorch.role");
  }
}

int64_t RecordingConverter::getStorage(Value source) const {
  auto found = storageNumbers.find(source);
  if (found == storageNumbers.end())
    throw Error("an operand is used before it is defined");
  return found->second;
}

void RecordingConverter::defineResults(Operation *op) {
  Shape numbers = aten::readIntegers(op, "storages");
  auto allocations = op->getAttrOfType<ArrayAttr>("allocations");
  if (numbers.size() != op->getNumResults() ||
      (allocations && allocations.size() != numbers.size()))
    throw Error("it needs one of its storages for each result");
  for (auto [result, number] : llvm::zip(op->getResults(), numbers)) {
    if (number < 0 || number > kMaxElements ||
        !isa<MemRefType>(result.getType()))
      throw Error("its results must be memrefs, in storages numbered from 0");
    storageNumbers[result] = number;
    if (!seen.insert(number).second || !isOnDevice(result))
      continue;
    auto fields =
        allocations
            ? dyn_cast<DictionaryAttr>(allocations[result.getResultNumber()])
            : nullptr;
    HostOp allocation =
        addAction(HostAction::Allocate, {}, {},
                  getStorageType(result.getType(),
                                 fields ? fields.get("bytes") : nullptr));
    allocation.setRoleAttr(fields ? fields.getAs<StringAttr>("role") : nullptr);
    storages[number] = allocation.getResult();
  }
}

void RecordingConverter::addHostWork(Operation *op, double timeUs) {
  // One launch of a CUDA graph starts all that is in it.
  if (op->hasAttr("replayed"))
    timeUs = 0;
  if (auto counts = op->getAttrOfType<DictionaryAttr>("host"))
    for (NamedAttribute count : counts)
      timeUs += runtime.getHostUs(count.getName().strref()) *
                static_cast<double>(findInteger(count.getValue()).value_or(0));
  if (timeUs > 0)
    addAction(HostAction::Work).setTimeUsAttr(b.getF64FloatAttr(timeUs));
}

void RecordingConverter::useStream(int64_t wanted) {
  if (std::exchange(stream, wanted) != wanted)
    addAction(HostAction::Stream, wanted);
}

void RecordingConverter::synchronizeStream() {
  addAction(HostAction::Record, --lastOwnEvent);
  addAction(HostAction::Synchronize, lastOwnEvent);
}

void RecordingConverter::addDeviceOp(
    ArrayRef<Value> sources, unsigned written,
    function_ref<Operation *(TypeRange, ValueRange)> make) {
  SmallVector<Value> operands;
  for (Value source : sources)
    if (!operands.emplace_back(storages.lookup(getStorage(source))))
      throw Error("it uses a storage that has been freed");
  Operation *made =
      make(ValueRange(operands).take_front(written).getTypes(), operands);
  for (auto [source, result] : llvm::zip(sources, made->getResults()))
    storages[getStorage(source)] = result;
}

/// Its results on the device, which are all written, and then its operands
/// there.
static std::pair<SmallVector<Value>, unsigned>
listDeviceTensors(Operation *op) {
  auto tensors =
      llvm::filter_to_vector(ValueRange(op->getResults()), isOnDevice);
  unsigned written = tensors.size();
  llvm::copy_if(op->getOperands(), std::back_inserter(tensors), isOnDevice);
  return {SmallVector<Value>(tensors), written};
}

void RecordingConverter::addOpaque(Operation *op, StringRef reason) {
  auto [tensors, written] = listDeviceTensors(op);
  addDeviceOp(tensors, written, [&](TypeRange types, ValueRange operands) {
    return OpaqueOp::create(b, types, operands, reason, /*side_effects=*/true);
  });
}

void RecordingConverter::addRank(Operation *op) {
  addAction(HostAction::Rank, getInteger(op, "number"))
      .setCount(getInteger(op, "count"));
  stream = 0;
  llvm::MapVector<Attribute, SmallVector<Value>> byRole;
  for (Value source : op->getOperands())
    if (Value own = storages.lookup(getStorage(source)))
      byRole[roles.lookup(own)].push_back(own);
  for (auto &[role, held] : byRole)
    addAction(HostAction::Hold, {}, held)
        .setRoleAttr(cast_if_present<StringAttr>(role));
}

void RecordingConverter::addCollective(Operation *op, CollectiveKind kind) {
  auto tables = op->getParentOfType<ModuleOp>()->getAttrOfType<ArrayAttr>(
      "pytorch.groups");
  auto number = static_cast<size_t>(getInteger(op, "group"));
  auto groups = tables && number < tables.size()
                    ? dyn_cast<DenseIntElementsAttr>(tables[number])
                    : nullptr;
  if (!groups || groups.getType().getRank() != 2 || groups.empty() ||
      !groups.getElementType().isSignlessInteger(64))
    throw Error("its group must be one of the module's pytorch.groups, which "
                "are rows of i64");
  addHostWork(op, runtime.getHostUs("collective"));
  // It starts when the work that was queued before it has ended.
  if (op->hasAttr("own_stream")) {
    addAction(HostAction::Record, --lastOwnEvent);
    useStream(getInteger(op, "own_stream"));
    addAction(HostAction::Wait, lastOwnEvent);
  }
  auto [tensors, written] = listDeviceTensors(op);
  addDeviceOp(tensors, written, [&](TypeRange types, ValueRange operands) {
    return CollectiveOp::create(b, types, operands, kind, groups,
                                b.getI64IntegerAttr(getInteger(op, "bytes")));
  });
  if (op->hasAttr("event"))
    addAction(HostAction::Record, getInteger(op, "event"));
}

const ReadyPlan &RecordingConverter::getPlan(Operation *op) {
  std::vector<const void *> identity{op->getName().getAsOpaquePointer()};
  for (NamedAttribute attribute : op->getAttrs())
    if (StringRef name = attribute.getName();
        !name.starts_with("prof.") &&
        !llvm::is_contained({"storages", "allocations", "frees", "host",
                             "stream", "replayed", "after_backward"},
                            name))
      identity.insert(identity.end(),
                      {attribute.getName().getAsOpaquePointer(),
                       attribute.getValue().getAsOpaquePointer()});
  // A tensor that is given twice counts as its first place.
  llvm::SmallDenseMap<Value, uintptr_t> firsts;
  for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults()))
    identity.insert(
        identity.end(),
        {value.getType().getAsOpaquePointer(),
         std::bit_cast<const void *>(
             firsts.try_emplace(value, firsts.size()).first->second)});
  if (auto found = plans.find(identity); found != plans.end())
    return found->second;

  aten::Plan plan = aten::planOp(op, recording);
  ReadyPlan ready{.hostUs = static_cast<double>(plan.hostBytes) /
                            runtime.hostBytesPerUs,
                  .blocks = plan.blocks};
  for (const auto &[what, count] : plan.host)
    ready.hostUs += runtime.getHostUs(what) * count;
  for (const aten::Kernel &kernel : plan.kernels) {
    Launch &launch = ready.launches.emplace_back(Launch{
        b.getStringAttr(kernel.call.summarize()),
        b.getStringAttr(kernel.call.format()),
        b.getStringAttr(kernel.key.format()),
        kernel.reason.empty() ? nullptr : b.getStringAttr(kernel.reason)});
    for (const aten::Tensor *tensor : kernel.call.getDeviceTensors())
      if (tensor->position) {
        launch.positions.push_back(*tensor->position);
        launch.written += tensor->isWritten;
      }
    // A convolution's FLOPs leave out its bias, as PyTorch's counter has them.
    if (kernel.key.kind == KernelKind::Conv ||
        plan.kernels.front().key.kind != KernelKind::Conv)
      ready.work.flops = addSaturating(ready.work.flops, kernel.key.flops);
    ready.work.bytes = addSaturating(ready.work.bytes, kernel.key.bytes);
  }
  return plans[std::move(identity)] = std::move(ready);
}

void RecordingConverter::addKernels(Operation *op, CallSiteFacts &facts) {
  const ReadyPlan &plan = getPlan(op);
  facts.work = plan.work;
  addHostWork(op, plan.hostUs);
  if (options.skipGivenOps && op->hasAttr(kGivenAttr))
    return addOpaque(op, "its time is given");
  for (const Launch &launch : plan.launches) {
    auto sources =
        llvm::map_to_vector(launch.positions, [&](unsigned position) -> Value {
          return position < op->getNumOperands()
                     ? op->getOperand(position)
                     : op->getResult(position - op->getNumOperands());
        });
    addDeviceOp(
        sources, launch.written, [&](TypeRange types, ValueRange operands) {
          return LaunchOp::create(b, types, operands, launch.summary,
                                  launch.call, launch.key, launch.reason,
                                  /*new_results=*/nullptr,
                                  /*workspace_bytes=*/nullptr);
        });
  }
  if (plan.blocks && recording.device == "cuda")
    synchronizeStream();
}

void RecordingConverter::convert(CallSiteId id) {
  Operation *op = program.sites[id].op;
  StringRef name = op->getName().stripDialect();
  if (!isRecorded(op) || op->getNumRegions() > 0)
    throw Error("a recording holds only the ops that were recorded");
  if (name != "rank" && isa<func::ReturnOp>(program.body->front()))
    throw Error("a recording starts with pytorch.rank");
  if (name == "rank" && op->getNumResults() > 0)
    throw Error("it cannot have results");
  b.setLoc(getOriginLocation(id, op->getLoc()));
  CallSiteFacts &facts = program.facts[id];
  facts.isUnderstood = true;
  for (Value operand : op->getOperands())
    if (Value own = storages.lookup(getStorage(operand));
        own && own.getDefiningOp())
      facts.producers.push_back(getOrigin(own.getDefiningOp()).value_or(0));
  defineResults(op);

  if (name == "rank") {
    addRank(op);
  } else if (bool isView = op->hasAttr("view");
             isView ||
             llvm::is_contained({"alias", "allocate", "free"}, name)) {
    addHostWork(op, !isView ? 0
                            : runtime.getHostUs(op->getNumOperands() > 0
                                                    ? "view"
                                                    : "allocation"));
  } else {
    useStream(findInteger(op->getAttr("stream")).value_or(0));
    std::optional<HostAction> action = symbolizeHostAction(name);
    if (action >= HostAction::Record) {
      addHostWork(op, runtime.getHostUs("event"));
      addAction(*action, action == HostAction::Synchronize
                             ? findInteger(op->getAttr("event"))
                             : getInteger(op, "event"));
    } else if (std::optional<CollectiveKind> kind = getCollectiveKind(op)) {
      addCollective(op, *kind);
    } else if (name == "extension.kernel") {
      addOpaque(
          op,
          "an extension or another thread launched it unseen; make it a "
          "custom op, and give that a cost with mlir_prof.register_op_cost");
    } else {
      addKernels(op, facts);
    }
  }
  SmallVector<Value> dead;
  for (int64_t number : aten::readIntegers(op, "frees"))
    if (auto found = number < 0 || number > kMaxElements
                         ? storages.end()
                         : storages.find(number);
        found != storages.end()) {
      dead.push_back(found->second);
      storages.erase(found);
    }
  if (!dead.empty())
    addAction(HostAction::Free, {}, dead);
}

LogicalResult convertRecording(LoweredProgram &program,
                               const LoweringOptions &options) {
  constexpr int64_t kFormatVersion = 1;
  Operation *op = program.sites[0].op;
  auto module = op->getParentOfType<ModuleOp>();
  try {
    std::optional<Recording> recording = Recording::read(module);
    if (!recording)
      throw Error("its module needs the attribute " + Recording::kAttr.str());
    if (findInteger(module->getAttrOfType<DictionaryAttr>(Recording::kAttr)
                        .get("version")) != kFormatVersion)
      throw Error(
          "it is a recording of a version that this prof does not read");
    RecordingConverter converter(program, options, std::move(*recording));
    converter.addFunction(cast<FunctionOpInterface>(op));
    for (CallSiteId id : program.sites[0].bodies.front().sites) {
      op = program.sites[id].op;
      converter.convert(id);
    }
  } catch (const std::exception &error) {
    return emitError(op->getLoc())
           << "invalid '" << op->getName() << "': " << error.what();
  }
  return success();
}

} // namespace mlir::prof
