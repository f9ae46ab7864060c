// Setting a model up, and the questions about one device.

#include "State.h"

namespace mlir::prof {

Cost &Cost::operator+=(const Cost &other) {
  if (!timeUs)
    return *this;
  if (!other.timeUs) {
    *this = other;
    return *this;
  }
  *timeUs += *other.timeUs;
  if (getLessCertain(source, other.source) != source) {
    source = other.source;
    basis = other.basis;
  }
  return *this;
}

void CostModel::registerDialects(DialectRegistry &registry) {
  registerMeasuringDialects(registry);
}

CostModel::State::State(ModuleOp module, CostModelOptions given)
    : module(module), options(std::move(given)) {
  DialectRegistry needed;
  registerDialects(needed);
  MLIRContext *context = module.getContext();
  context->appendDialectRegistry(needed);
  for (StringRef name : needed.getDialectNames())
    context->getOrLoadDialect(name);

  std::string annotated = StepHardware::read(module).deviceName;
  std::string kernels;
  if (auto fields = module->getAttrOfType<DictionaryAttr>(kDeviceAttr);
      fields && options.device.empty()) {
    options.device = readText(fields.get("description"));
    kernels = readText(fields.get("kernels"));
  }
  if (options.device.empty())
    options.device = annotated.empty() ? "auto" : annotated;
  try {
    device = std::make_unique<StoredDevice>(
        MeasureOptions{.device = options.device,
                       .database = options.database,
                       .worker = options.worker,
                       .kernels = kernels},
        diagnostics);
    const std::string &name = device->getEnvironment().device;
    ignoresAttributes =
        !annotated.empty() && !name.empty() && name != annotated;
  } catch (const std::exception &error) {
    deviceProblem = error.what();
  }
  try {
    DevicePlacement placement{options.ranksPerHost};
    std::optional<comm::Cluster> cluster =
        options.cluster.empty() ? readCluster(module, placement)
                                : comm::Cluster::read(options.cluster);
    if (cluster)
      collectives =
          std::make_unique<ClusterProvider>(std::move(*cluster), placement);
  } catch (const std::exception &error) {
    clusterProblem = error.what();
  }
}

CostModel::CostModel(Operation *op)
    : state(std::make_unique<State>(isa<ModuleOp>(op)
                                        ? cast<ModuleOp>(op)
                                        : op->getParentOfType<ModuleOp>(),
                                    CostModelOptions())) {}

llvm::Expected<CostModel> CostModel::create(ModuleOp module,
                                            CostModelOptions options) {
  if (options.ranksPerHost < 0 || options.hosts < 0)
    return llvm::createStringError(
        "the numbers of ranks and hosts cannot be negative");
  auto state = std::make_unique<State>(module, std::move(options));
  for (const std::string &problem :
       {state->deviceProblem, state->clusterProblem})
    if (!problem.empty())
      return llvm::createStringError(problem);
  return CostModel(std::move(state));
}

CostModel::CostModel(std::unique_ptr<State> state) : state(std::move(state)) {}
CostModel::CostModel(CostModel &&) noexcept = default;
CostModel &CostModel::operator=(CostModel &&) noexcept = default;
CostModel::~CostModel() = default;

Cost CostModel::State::toAnswer(const OpCost &cost) {
  if (!cost.timeUs)
    return Cost::unknown(cost.reason);
  return {cost.timeUs, cost.source, texts.insert(cost.basis).first->getKey()};
}

Cost CostModel::getTransferCost(Transfer transfer, int64_t bytes) const {
  if (bytes < 0 || !state->device)
    return Cost::unknown(bytes < 0 ? "a size cannot be negative"
                                   : state->deviceProblem);
  if (bytes == 0)
    return Cost::zero();
  auto estimate = state->device->getModel().estimateCopy(transfer, bytes);
  if (!estimate)
    return Cost::unknown("the device's ceilings have not been measured");
  std::scoped_lock lock(state->building);
  return state->toAnswer({.source = estimate->source,
                          .timeUs = estimate->timeUs,
                          .basis = estimate->basis});
}

llvm::Expected<int64_t> CostModel::getBytesPerDevice(ShapedType type,
                                                     const Sharding &sharding) {
  if (!type.hasRank())
    return llvm::createStringError("the tensor's shape is not known");
  llvm::Expected<Shape> local = sharding.getLocalShape(type.getShape());
  if (!local)
    return local.takeError();
  std::optional<int64_t> bytes =
      findByteSize(RankedTensorType::get(*local, type.getElementType()));
  if (!bytes)
    return llvm::createStringError(
        "the size of the tensor's elements is not known");
  return *bytes;
}

std::optional<int64_t> CostModel::getDeviceMemoryBytes() const {
  int64_t bytes =
      state->device ? state->device->getModel().getCeilings().memoryBytes : 0;
  return bytes > 0 ? std::optional(bytes) : std::nullopt;
}

std::vector<Diagnostics::Entry> CostModel::getDiagnostics() const {
  std::scoped_lock lock(state->building);
  return state->diagnostics.getEntries();
}

llvm::Error CostModel::measure(ArrayRef<Candidate> candidates) {
  if (!state->device)
    return llvm::createStringError(state->deviceProblem);
  CandidateModule batch(state->module);
  for (auto [number, candidate] : llvm::enumerate(candidates)) {
    // Alone first, so that one that is impossible can be named.
    CandidateModule own(state->module);
    llvm::Error error = own.add(candidate).takeError();
    if (!error)
      error = own.lower().takeError();
    if (error)
      return llvm::createStringError("candidate " + Twine(number) + ": " +
                                     toString(std::move(error)));
    llvm::cantFail(batch.add(candidate));
  }
  llvm::Expected<LoweredProgram> program = batch.lower();
  if (!program)
    return program.takeError();
  try {
    state->device->measure(*program, state->diagnostics);
  } catch (const std::exception &error) {
    return llvm::createStringError(Twine(error.what()));
  }
  state->alone.clear();
  state->hasProgram = false;
  return llvm::Error::success();
}

} // namespace mlir::prof
