#include "TaskCosts.h"

#include "prof/Cost/RuntimeDescription.h"
#include "prof/Dialect/IR/ProfOps.h"

namespace mlir::prof {

struct TaskCosts::Charge {
  double timeUs = 0, lowUs = 0, highUs = 0, launchUs = 0;
  /// A given time is final, and a traced one was taken in a real step.
  bool isGiven = true, isFromStep = true;
  /// The share of the block's runs in which it runs, as in a rare branch.
  double frequency = 0;
};

sim::Range getRange(double timeUs, double lowUs, double highUs) {
  if (timeUs <= 0 || highUs <= 0)
    return {};
  return {static_cast<float>(std::min(lowUs / timeUs, 1.0)),
          static_cast<float>(std::max(highUs / timeUs, 1.0))};
}

void setCost(sim::Task &task, const KernelCost &cost) {
  task.timeUs = cost.timing.medianUs;
  task.range = getRange(task.timeUs, cost.lowUs, cost.highUs);
}

SmallVector<TaskCosts::Repeats>
TaskCosts::getRepeats(Operation *container) const {
  CallSiteId id = getOrigin(container).value_or(0);
  const CallSite &site = inputs.program.sites[id];
  auto exactly = [](int64_t count) {
    return Repeats{count, static_cast<double>(count)};
  };
  if (isa<WhileOp>(container)) {
    int64_t trips = std::clamp<int64_t>(inputs.table.trips[id].value_or(1), 0,
                                        INT64_MAX - 2) +
                    inputs.program.facts[id].isRotated;
    return {exactly(trips + 1), exactly(trips)};
  }
  SmallVector<Repeats> repeats(container->getNumRegions(), exactly(1));
  if (site.kind != CallSite::Kind::Conditional)
    return repeats;
  SmallVector<double> shares = inputs.table.getRepeats(id, totals), timesUs;
  for (auto [own, share, body] : llvm::zip(repeats, shares, site.bodies)) {
    own = exactly(share > 0);
    timesUs.push_back(0);
    for (CallSiteId inner : body.sites)
      timesUs.back() += share > 0 ? totals[inner].timeUs : 0;
  }
  // Where devices meet in every trip, all wait for one that takes the
  // costliest.
  if (inputs.program.facts[id].branchesByDevice && !timesUs.empty() &&
      !container->getBlock()->getOps<CollectiveOp>().empty()) {
    size_t costliest = llvm::max_element(timesUs) - timesUs.begin();
    llvm::fill(repeats, exactly(0));
    repeats[costliest] = {1, shares[costliest]};
  }
  return repeats;
}

static bool multiplies(const KernelTable::Entry &entry) {
  return entry.key && entry.key->kind != KernelKind::Fft &&
         getInfo(entry.key->kind).model == KernelModel::Roofline;
}

static StringRef getComputeType(const StepInputs &inputs,
                                const KernelTable::Entry &entry,
                                CallSiteId site) {
  StringRef type = entry.key->operandType;
  for (const std::string *standIn :
       {&inputs.table.costs[site].computeType, &entry.cost.computeType})
    if (!standIn->empty())
      type = *standIn;
  return type;
}

/// The least time for one of its launches; 0 if it is not known.
static double getArithmeticUs(const StepInputs &inputs,
                              const KernelTable::Entry &entry,
                              CallSiteId site) {
  if (!entry.key || !multiplies(entry))
    return 0;
  return inputs.hardware.getArithmeticUs(static_cast<double>(entry.key->flops),
                                         getComputeType(inputs, entry, site));
}

/// A GPU lowers its clock to keep to its power limit, which a step with few
/// matmuls never reaches.
TaskCosts::TaskCosts(const StepInputs &inputs)
    : inputs(inputs), totals(inputs.table.getTotals()) {
  // Assumed shares of the peak. A dense model's step is at the limit.
  constexpr double kLeastLoad = 0.15, kFullLoad = 0.45;
  if (!inputs.hardware.sustainedShares ||
      inputs.hardware.sustainedShares->empty())
    return;
  // For each microbatch. The update runs once for all of them.
  auto countRuns = [&](CallSiteId site) {
    int microbatches = inputs.options.pipeline.microbatches;
    auto runs =
        static_cast<double>(inputs.table.costs[site].executions.value_or(0));
    return microbatches > 1 && StringRef(getScope(inputs.program.sites, site))
                                   .starts_with("optimizer")
               ? runs / microbatches
               : runs;
  };
  double arithmeticUs = 0;
  for (const KernelTable::Launch &launch : inputs.kernels.launches)
    if (launch.site)
      arithmeticUs +=
          getArithmeticUs(inputs, inputs.kernels.entries[launch.entry],
                          *launch.site) *
          countRuns(*launch.site);
  double kernelsUs = 0;
  for (auto [id, cost] : llvm::enumerate(inputs.table.costs))
    if (inputs.table.hasRow(id) && !isCollective(inputs.program.sites[id].op))
      kernelsUs += cost.timeUs.value_or(0) * countRuns(id);
  if (kernelsUs > 0)
    throttling = std::clamp((arithmeticUs / kernelsUs - kLeastLoad) /
                                (kFullLoad - kLeastLoad),
                            0.0, 1.0);
}

static sim::Range findRange(const OpCost &cost,
                            const KernelTable::Entry *entry) {
  if (cost.source == CostSource::Given)
    return {};
  sim::Range range = getRange(cost.timeUs.value_or(0), cost.lowUs, cost.highUs);
  if (entry && cost.highUs == 0 && cost.source != CostSource::Traced)
    range = getRange(entry->cost.timing.medianUs, entry->cost.lowUs,
                     entry->cost.highUs);
  if (cost.source == CostSource::Modelled && range.high > 1)
    return range;
  auto least = static_cast<float>(
      1 + std::max(cost.spread, RuntimeDescription::getOwn().measuredError));
  return {std::min(range.low, 1 / least), std::max(range.high, least)};
}

void TaskCosts::addTime(Charge &charge, const KernelTable::OpTime &time,
                        std::optional<unsigned> place, double blockRuns,
                        const KernelTable::Entry *entry) const {
  const OpCost &cost = inputs.table.costs[time.site];
  auto runs = static_cast<double>(cost.executions.value_or(0));
  if (place.value_or(0) > 0)
    runs *= inputs.table.getRepeats(time.site, totals)[*place - 1];
  if (time.timeUs == 0 || blockRuns == 0)
    return;
  bool isFromStep = time.isGiven || cost.source == CostSource::Traced;
  double sustainedUs = 0;
  if (entry && entry->key && !isFromStep && throttling > 0)
    sustainedUs =
        throttling *
        (1 / inputs.hardware.getSustainedShare(
                 getComputeType(inputs, *entry, time.site)) -
         1) *
        std::min(getArithmeticUs(inputs, *entry, time.site), time.timeUs);
  double share = runs / blockRuns;
  sim::Range range = findRange(cost, entry);
  charge.timeUs += (time.timeUs + sustainedUs) * share;
  charge.lowUs += time.timeUs * range.low * share;
  charge.highUs += (time.timeUs + sustainedUs) * range.high * share;
  charge.launchUs += time.launchUs * share;
  charge.frequency = std::clamp(share, charge.frequency, 1.0);
  charge.isGiven &= time.isGiven;
  charge.isFromStep &= isFromStep;
}

sim::Task TaskCosts::makeTask(CallSiteId id, const Charge &charge) const {
  sim::Task task{.timeUs = charge.timeUs,
                 .range = getRange(charge.timeUs, charge.lowUs, charge.highUs)};
  if (const CallSite &site = inputs.program.sites[id];
      site.transfer != HostTransfer::None) {
    task.kind = sim::TaskKind::Copy;
    task.stream = kCopyStream;
  } else if (isCollective(site.op)) {
    task.kind = sim::TaskKind::Collective;
    task.stream = kCommunicationStream;
  } else {
    task.isContended = !charge.isFromStep;
  }
  if (charge.timeUs == 0)
    return task;
  if (inputs.options.launchUs)
    task.launchUs = *inputs.options.launchUs * charge.frequency;
  else if (inputs.hardware.isEager)
    task.launchUs = charge.launchUs;
  if (!charge.isGiven)
    task.gapUs = inputs.options.gapUs.value_or(0) * charge.frequency;
  return task;
}

sim::Task TaskCosts::makeTask(Operation *op, double blockRuns) const {
  const KernelTable &kernels = inputs.kernels;
  Charge charge;
  if (const KernelTable::Launch *launch = kernels.find(op);
      launch && launch->site) {
    const Timing &timing = kernels.getTiming(*launch);
    const KernelTable::Entry &entry = kernels.entries[launch->entry];
    addTime(charge,
            launch->opTime.value_or(KernelTable::OpTime{
                *launch->site, timing.medianUs, timing.launchUs,
                entry.cost.source == CostSource::Given}),
            launch->place, blockRuns, &entry);
  }
  for (const KernelTable::OpTime &time : kernels.addedTimes.lookup(op))
    addTime(charge, time, std::nullopt, blockRuns, nullptr);
  return makeTask(getOrigin(op).value_or(0), charge);
}

sim::Task TaskCosts::makeTask(const KernelTable::OpTime &time) const {
  Charge charge;
  addTime(charge, time, std::nullopt, /*blockRuns=*/1, nullptr);
  return makeTask(time.site, charge);
}

static int64_t sumBytes(TypeRange types) {
  uint64_t bytes = 0;
  for (Type type : types)
    bytes = llvm::SaturatingAdd<uint64_t>(bytes, getByteSize(type));
  return static_cast<int64_t>(std::min<uint64_t>(bytes, INT64_MAX));
}

int64_t TaskCosts::getWorkspaceBytes(Operation *op) const {
  if (auto own = dyn_cast<LaunchOp>(op))
    return std::clamp<int64_t>(
        static_cast<int64_t>(own.getWorkspaceBytes().value_or(0)), 0,
        kMaxElements);
  const KernelTable::Launch *launch = inputs.kernels.find(op);
  if (!launch || inputs.hardware.device != "GPU")
    return 0;
  const std::optional<KernelKey> &key =
      inputs.kernels.entries[launch->entry].key;
  const RuntimeDescription &runtime = RuntimeDescription::getOwn();
  if (!key)
    return 0;
  // The queries' gradient is summed in f32.
  if (const std::optional<AttentionShape> &shape = key->shape.attention;
      shape && shape->backward)
    return shape->batch * shape->heads * shape->queries * (shape->headDim + 1) *
           static_cast<int64_t>(sizeof(float));
  switch (key->kind) {
  case KernelKind::Matmul:
  case KernelKind::GroupedMatmul:
    return std::min(sumBytes(op->getOperandTypes()),
                    runtime.matmulWorkspaceBytes);
  // These work on a second copy of their tensors, in another layout or order.
  case KernelKind::Conv:
    return std::min(key->bytes, runtime.mostWorkspaceBytes);
  case KernelKind::Sort:
  case KernelKind::Fft:
    return sumBytes(op->getResultTypes());
  default:
    return 0;
  }
}

bool TaskCosts::isFromCluster(Operation *op) const {
  const KernelTable::Launch *launch = inputs.kernels.find(op);
  if (!launch || inputs.kernels.addedTimes.contains(op))
    return false;
  CostSource source = inputs.kernels.entries[launch->entry].cost.source;
  return source > CostSource::Traced && source <= CostSource::Modelled;
}

bool isNamedAsMatmul(Operation *source) {
  StringRef name = source->getName().stripDialect();
  return name.starts_with("dot") || name.contains("matmul") ||
         name.contains("convolution") || name.starts_with("conv_") ||
         name.starts_with("conv2d") ||
         (name.starts_with("aten.") &&
          (name.ends_with("mm") || name.contains("attention")));
}

static bool isRecomputed(StringRef scope) {
  return scope.contains("rematted_computation") ||
         scope.starts_with("backward/recompute/");
}

std::optional<double> findModelArithmeticUs(const StepInputs &inputs) {
  // Recomputation sits behind barriers, and only scopes tell it from the rest.
  // XLA has removed them from its own program.
  bool hasBarriers = false, hasScopes = false;
  inputs.program.body->walk([&](Operation *op) {
    if (inputs.program.isScheduled ? !isKernel(op) : !isa<BarrierOp>(op))
      return WalkResult::advance();
    hasBarriers = true;
    hasScopes =
        !getScope(inputs.program.sites, getOrigin(op).value_or(0)).empty();
    return hasScopes ? WalkResult::interrupt() : WalkResult::advance();
  });
  if (hasBarriers && !hasScopes)
    return std::nullopt;
  double totalUs = 0;
  for (const KernelTable::Launch &launch : inputs.kernels.launches) {
    const KernelTable::Entry &entry = inputs.kernels.entries[launch.entry];
    if (!launch.site)
      continue;
    if (isa<OpaqueOp>(launch.op) &&
        isNamedAsMatmul(inputs.program.sites[*launch.site].op))
      return std::nullopt;
    if (!entry.key || !multiplies(entry) || entry.key->flops == 0 ||
        isRecomputed(getScope(inputs.program.sites, *launch.site)))
      continue;
    double ownUs = getArithmeticUs(inputs, entry, *launch.site);
    // XLA may multiply every row by every group, of which few are of use.
    if (ownUs == 0 ||
        (inputs.program.isScheduled && entry.key->kind == KernelKind::Matmul &&
         StringRef(getScope(inputs.program.sites, *launch.site))
             .contains("ragged_dot")))
      return std::nullopt;
    // One of the five matmuls of attention's gradient recomputes the scores.
    if (const std::optional<AttentionShape> &shape = entry.key->shape.attention;
        shape && shape->backward)
      ownUs *= 0.8;
    totalUs +=
        ownUs * static_cast<double>(
                    inputs.table.costs[*launch.site].executions.value_or(0));
  }
  return inputs.hardware.flopsPerUs.empty() ? std::nullopt
                                            : std::optional(totalUs);
}

} // namespace mlir::prof
