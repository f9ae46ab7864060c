// The costs of ops: within the module's program, and alone.

#include "State.h"

#include "prof/Analysis/Attribution.h"
#include "prof/Providers/Model/ModelProviders.h"
#include "prof/Providers/ModuleProviders.h"
#include "prof/Support/Error.h"

namespace mlir::prof {

/// Fills `table`, and returns the ops' costs. Those of `opTimes` stay as they
/// are in `earlier`. `stored` may be null.
CostTable CostModel::State::costOps(const LoweredProgram &lowered,
                                    KernelTable &table,
                                    const CostTable &earlier,
                                    ArrayRef<CallSiteId> opTimes,
                                    CostProvider *stored) {
  OpTimeProvider given(CostProvider::Precedence::Given, lowered, earlier,
                       opTimes);
  OpTimeProvider traced(CostProvider::Precedence::Traced, lowered, earlier,
                        opTimes);
  std::array<CostProvider *, 4> providers{&given, &traced, stored,
                                          collectives.get()};
  if (device)
    device->provideCosts(lowered, table, providers, diagnostics);
  else
    provideCosts(table, providers, diagnostics);
  table.explainUnknownKernels(deviceProblem);
  for (KernelTable::Entry &entry : table.entries)
    if (!collectives && isa<CollectiveOp>(entry.op) && !entry.cost.isKnown())
      entry.cost.reason = getClusterProblem();

  CostTable ops = attributeCosts(lowered, table);
  keepOpTimes(ops, lowered, earlier, opTimes);
  return ops;
}

/// The mean over an op's call paths, as its attribute has it.
static OpCost summarize(const CostTable &table, ArrayRef<CallSiteId> ids,
                        ArrayRef<CostTable::Total> totals,
                        ArrayRef<CostSource> sources) {
  OpCost mean = table.costs[ids[0]];
  double weights = 0, weighted = 0;
  mean.source = CostSource::Free;
  for (CallSiteId id : ids) {
    if (totals[id].unknownOps + totals[id].uncountedLoops > 0)
      return {.reason = table.sites[id].kind == CallSite::Kind::Leaf
                            ? table.costs[id].reason
                            : std::to_string(totals[id].unknownOps) +
                                  " ops in it have no cost, and " +
                                  std::to_string(totals[id].uncountedLoops) +
                                  " loops no trip count"};
    double weight =
        static_cast<double>(table.costs[id].executions.value_or(0)) + 1e-12;
    weights += weight;
    weighted += weight * totals[id].timeUs;
    mean.source = getLessCertain(mean.source, sources[id]);
  }
  mean.timeUs = ids.size() == 1 ? totals[ids[0]].timeUs : weighted / weights;
  return mean;
}

void CostModel::State::costProgram() {
  inProgram.clear();
  ErrorCatcher errors(module.getContext());
  program = CostUpdate::begin(module, options.lowering);
  if (program && device && !module->hasAttr(kMeasurementAttr)) {
    LoweringOptions lowering = options.lowering;
    lowering.unmerged =
        device->findUnmerged(module, lowering, program->getEmptyKernels());
    if (!lowering.unmerged.empty())
      program = CostUpdate::begin(module, lowering);
  }
  programProblem = errors.message;
  if (!program)
    return;
  CostTable &table = program->table;
  for (auto [id, cost] : llvm::enumerate(table.costs)) {
    bool isForOtherCluster = !options.cluster.empty() &&
                             cost.source > CostSource::Traced &&
                             isCollective(table.sites[id].op);
    if (isForOtherCluster ||
        (ignoresAttributes && cost.source != CostSource::Given))
      cost = {};
  }
  KernelTable &own = program->getEmptyKernels();
  kernels = &own;
  StoredKernelProvider stored(module);
  std::vector<CallSiteId> opTimes = stored.findOpTimes(own, table);
  std::erase_if(opTimes,
                [&](CallSiteId id) { return !table.costs[id].timeUs; });
  CostTable fresh = costOps(
      program->program, own, table, opTimes,
      ignoresAttributes || stored.isForAnotherRun(table) ? nullptr : &stored);
  for (auto [cost, other] : llvm::zip(table.costs, fresh.costs))
    if (!cost.timeUs)
      cost = std::move(other);
  // The model has its own device and cluster, and `estimateStep` checks that
  // they agree.
  for (OpCost &cost : table.costs)
    cost.isOtherHardware = false;
  program->recount();

  std::vector<CostTable::Total> totals = table.getTotals();
  std::vector<CostSource> sources(table.sites.size(), CostSource::Free);
  DenseMap<Operation *, SmallVector<CallSiteId, 1>> paths;
  for (CallSiteId id = table.sites.size(); id-- > 0;) {
    const CallSite &site = table.sites[id];
    if (table.hasRow(id))
      sources[id] = getLessCertain(sources[id], table.costs[id].source);
    if (id > 0)
      sources[site.parent] = getLessCertain(sources[site.parent], sources[id]);
    paths[site.op].push_back(id);
    if (site.kind == CallSite::Kind::Call &&
        site.bodies[0].block->getParentOp() != site.op)
      paths[site.bodies[0].block->getParentOp()].push_back(id);
  }
  for (const auto &[op, ids] : paths)
    inProgram[op] = {getSignature(op),
                     toAnswer(summarize(table, ids, totals, sources))};
}

static void requireProgram(CostModel::State &state) {
  if (state.hasProgram)
    return;
  std::scoped_lock lock(state.building);
  if (!state.hasProgram)
    state.costProgram();
  state.hasProgram = true;
}

Cost CostModel::getOpCost(Operation *op) const {
  requireProgram(*state);
  auto found = state->inProgram.find(op);
  if (found != state->inProgram.end() &&
      found->second.first == getSignature(op))
    return found->second.second;
  if (isa<FunctionOpInterface>(op))
    return Cost::unknown(
        state->programProblem.empty()
            ? "the function is not part of the program as it was costed"
            : state->programProblem);
  return getOpCost(Candidate{op});
}

Cost CostModel::State::costAlone(const Candidate &candidate) {
  if (!device)
    return Cost::unknown(deviceProblem);
  CandidateModule single(module);
  if (llvm::Error error = single.add(candidate).takeError())
    return Cost::unknown(toString(std::move(error)));
  llvm::Expected<LoweredProgram> lowered = single.lower();
  if (!lowered)
    return Cost::unknown(toString(lowered.takeError()));
  if (std::string mismatch = findMismatch(candidate); !mismatch.empty())
    return Cost::unknown("impossible sharding: " + mismatch);
  ErrorCatcher errors(module.getContext());
  FailureOr<CostTable> given = CostTable::read(lowered->sites);
  if (failed(given))
    return Cost::unknown(errors.message);
  std::vector<CallSiteId> opTimes;
  for (auto [id, cost] : llvm::enumerate(given->costs))
    if (cost.source == CostSource::Given && lowered->facts[id].live)
      opTimes.push_back(id);
  KernelTable own(*lowered, BufferPlan(*lowered));
  CostTable table = costOps(*lowered, own, *given, opTimes, nullptr);
  if (table.getTotals()[0].uncountedLoops > 0)
    return Cost::unknown("a loop's trip count is not known");
  Cost sum = Cost::zero();
  for (auto [id, cost] : llvm::enumerate(table.costs))
    if (Cost part = toAnswer(cost); table.hasRow(id)) {
      if (part.timeUs)
        *part.timeUs *= static_cast<double>(cost.executions.value_or(0));
      sum += part;
    }
  return sum;
}

static llvm::hash_code hashSharding(const Sharding &sharding) {
  llvm::hash_code hash = llvm::hash_combine_range(sharding.partial);
  for (const Mesh::Axis &axis : sharding.mesh.axes)
    hash = llvm::hash_combine(hash, axis.size);
  for (const MeshAxes &axes : sharding.dims)
    hash = llvm::hash_combine(hash, llvm::hash_combine_range(axes));
  return hash;
}

Cost CostModel::getOpCost(const Candidate &candidate) const {
  llvm::hash_code key =
      llvm::hash_combine(getSignature(candidate.op), candidate.operands.size());
  for (const Sharding &sharding :
       llvm::concat<const Sharding>(candidate.operands, candidate.results))
    key = llvm::hash_combine(key, hashSharding(sharding));
  {
    std::shared_lock lock(state->caches);
    if (auto found = state->alone.find(key); found != state->alone.end())
      return found->second;
  }
  std::scoped_lock building(state->building);
  Cost cost = state->costAlone(candidate);
  std::scoped_lock lock(state->caches);
  return state->alone[key] = cost;
}

llvm::Expected<StepEstimate>
CostModel::estimateStep(const StepOptions &options) const {
  requireProgram(*state);
  if (!state->program)
    return llvm::createStringError(state->programProblem);
  std::scoped_lock lock(state->building);
  StepHardware hardware = StepHardware::read(state->module);
  if (state->device && !state->device->getEnvironment().device.empty()) {
    hardware.deviceName = state->device->getEnvironment().device;
    hardware.device =
        state->device->getEnvironment().kind == "cpu" ? "CPU" : "GPU";
    hardware.setCeilings(state->device->getModel().getCeilings());
  }
  if (state->collectives)
    hardware.cluster =
        state->collectives->cluster.kind == "cpu" ? "CPU" : "GPU";
  hardware.isEager = state->program->options.fusion == FusionMode::None;
  // Transfers have times in a step alone, so they go into a copy.
  KernelTable kernels = *state->kernels;
  TransferProvider transfers(state->program->program, hardware.transfers);
  provideCosts(kernels, {&transfers}, state->diagnostics);
  ErrorCatcher errors(state->module.getContext());
  FailureOr<StepEstimate> step = StepEstimate::make(
      state->program->program, kernels, state->program->table, hardware,
      state->collectives.get(), options);
  if (failed(step))
    return llvm::createStringError(errors.message);
  return std::move(*step);
}

} // namespace mlir::prof
