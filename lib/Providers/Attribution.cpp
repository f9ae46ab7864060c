// From kernels' times to the costs of the user's ops.

#include "Kernels.h"

#include "prof/Codegen/Codegen.h"
#include "prof/Dialect/CostOpInterface.h"
#include "prof/Providers/StoredDevice.h"

#include "llvm/Support/FormatVariadic.h"

namespace mlir::prof {

CostSource getSource(DeviceModel::Estimate::Kind kind) {
  return std::array{CostSource::Measured, CostSource::Interpolated,
                    CostSource::Modelled}[static_cast<size_t>(kind)];
}

/// Whether the time is that of the kernel as it runs, and if not, what it rests
/// on.
static std::pair<CostSource, std::string>
getProvenance(const DistinctKernel &kernel) {
  const CostRecord &record = *kernel.record;
  if (StringRef(record.summary).ends_with(kRefusedMark))
    return {CostSource::Modelled,
            "generated code, since the library refused it"};
  if (getThreading(kernel.op) == NestThreading::Serialized)
    return {CostSource::Modelled,
            "its parallel loops on one thread, since they reduce, "
            "have bounds that vary, or are not outermost"};
  if (kernel.estimate)
    return {getSource(kernel.estimate->kind), kernel.estimate->basis};
  return {record.fraction < 1 ? CostSource::Interpolated : CostSource::Measured,
          ""};
}

/// A site may root several kernels.
static void addToRoot(OpCost &cost, const DistinctKernel &kernel,
                      const worker::Timing &timing, double rooflineUs) {
  const CostRecord &record = *kernel.record;
  double timeUs = timing.medianUs;
  bool hasTime = cost.source != CostSource::Free;
  if (!hasTime || timeUs > cost.timeUs.value_or(0)) {
    cost.kernel = kernel.key;
    cost.samples = timing.samples;
    cost.spread = timing.spread;
    cost.noisy = timing.noisy;
    cost.timer = timing.timer == "host" ? "" : timing.timer;
  }
  cost.rooflineUs += rooflineUs;
  cost.launchUs += timing.launchUs;
  cost.throttled |= timing.throttled;
  llvm::append_range(cost.kernelNames, timing.kernelNames);
  cost.timeUs = cost.timeUs.value_or(0) + timeUs;
  if (auto [source, basis] = getProvenance(kernel);
      !hasTime || source > cost.source) {
    cost.source = source;
    cost.basis = basis;
  }
  if (!record.computeType.empty())
    cost.computeType = record.computeType;
  cost.kernelWork.flops += record.flops;
  cost.kernelWork.bytes += record.bytes;
}

static void markUnknown(OpCost &cost, const std::string &reason) {
  cost = {.executions = cost.executions,
          .work = cost.work,
          .kernel = cost.kernel,
          .reason = reason,
          .ownUs = cost.ownUs,
          .branchCounts = cost.branchCounts};
}

/// Marks an op whose work some other op's kernel does.
static void markFused(OpCost &cost, const std::string &kernel,
                      const std::string &failure) {
  if (cost.source == CostSource::Free) {
    cost.source = CostSource::Fused;
    cost.kernel = kernel;
  }
  if (!failure.empty() && cost.source == CostSource::Fused)
    markUnknown(cost, failure);
}

static std::optional<CallSiteId> getLeaf(const CallSiteTree &sites,
                                         Operation *op) {
  std::optional<CallSiteId> id = getOrigin(op);
  return id && sites[*id].kind == CallSite::Kind::Leaf ? id : std::nullopt;
}

static void addKernels(CostTable &table, const LoweredProgram &program,
                       const BufferPlan &plan, const KernelTimes &times) {
  for (const DistinctKernel &kernel : times.kernels)
    for (size_t number : kernel.launches) {
      Operation *op = plan.launches[number].kernel;
      std::optional<OwnKernel> own = OwnKernel::find(program, op);
      std::optional<CallSiteId> root =
          own ? own->site : getLeaf(table.sites, op);
      if (!root || table.costs[*root].source == CostSource::Unknown)
        continue;
      OpCost &cost = table.costs[*root];
      cost.ownUs.resize(own ? table.sites[*root].bodies.size() + 1 : 0);
      if (!kernel.record) {
        cost.kernel = kernel.key;
        markUnknown(cost, kernel.failure);
        continue;
      }
      worker::Timing timing =
          times.inGraph.lookup_or(number, kernel.record->getTiming());
      addToRoot(cost, kernel, timing,
                times.ceilings.getRooflineUs(op, *kernel.record));
      if (own) {
        cost.ownUs[own->place] += timing.medianUs;
        // These kernels run different numbers of times, so they have no one
        // rate.
        cost.kernelWork = {};
        cost.rooflineUs = 0;
      }
    }

  for (const DistinctKernel &kernel : times.kernels)
    for (size_t number : kernel.launches)
      if (auto fusion = dyn_cast<FusionOp>(plan.launches[number].kernel))
        for (Operation &member : fusion.getBody().front())
          if (std::optional<CallSiteId> id = getLeaf(table.sites, &member);
              id && isLoopOp(&member)) {
            // A root of several kernels names one of them, and so must its
            // members.
            std::optional<CallSiteId> root = getLeaf(table.sites, fusion);
            markFused(table.costs[*id], root ? table.costs[*root].kernel : "",
                      kernel.failure);
          }
}

/// If `op` implements `CostOpInterface`, its answer replaces `cost`.
static void askOp(OpCost &cost, Operation *op, TypeRange operands,
                  TypeRange results, const Environment &device,
                  const DeviceModel *model) {
  auto asked = dyn_cast<CostOpInterface>(op);
  OpEstimate answer = asked
                          ? asked.estimateCost(device.device, operands, results)
                          : OpEstimate();
  std::optional<DeviceModel::Estimate> estimate;
  if (answer.work && model) {
    CostRecord kernel{.summary = "custom",
                      .flops = answer.work->flops,
                      .bytes = answer.work->bytes};
    if (answer.productType)
      std::tie(kernel.summary, kernel.computeType) =
          std::pair("contract", llvm::formatv("{0}", answer.productType).str());
    estimate = model->estimate(kernel);
  }
  if (answer.timeUs && *answer.timeUs >= 0 && std::isfinite(*answer.timeUs))
    cost = {CostSource::Given, answer.timeUs, cost.executions};
  else if (estimate)
    cost = {.source = CostSource::Modelled,
            .timeUs = estimate->timeUs,
            .executions = cost.executions,
            .basis = "the op's own count of its work, and " + estimate->basis};
  if (answer.work)
    cost.work = answer.work;
}

CostTable makeFreeTable(const LoweredProgram &program) {
  CostTable table(program.sites);
  for (auto [id, facts] : llvm::enumerate(program.facts)) {
    table.costs[id] = {CostSource::Free, 0.0, 0, facts.work};
    table.costs[id].branchCounts = facts.branchCounts;
    table.trips[id] = facts.trips;
  }
  table.countExecutions([&](CallSiteId id) { return program.facts[id].live; },
                        /*costliestBranchOnly=*/false);
  return table;
}

CostTable attributeCosts(const LoweredProgram &program, const BufferPlan &plan,
                         const KernelTimes &times, const CostTable &earlier) {
  const CallSiteTree &sites = program.sites;
  CostTable table = makeFreeTable(program);
  addKernels(table, program, plan, times);

  program.body->walk([&](Operation *op) {
    std::optional<CallSiteId> id =
        isa<OpaqueOp, CollectiveOp>(op) ? getLeaf(sites, op) : std::nullopt;
    if (!id)
      return;
    auto opaque = dyn_cast<OpaqueOp>(op);
    if (!program.facts[*id].isUnderstood)
      table.costs[*id].work.reset();
    markUnknown(table.costs[*id],
                opaque ? opaque.getReason().str() : "collectives are not run");
    askOp(table.costs[*id], sites[*id].op, op->getOperandTypes(),
          op->getResultTypes(), times.environment, times.model.get());
  });

  for (CallSiteId id = 0; id < sites.size(); ++id) {
    OpCost &cost = table.costs[id];
    if (sites[id].kind != CallSite::Kind::Leaf || !program.facts[id].live)
      continue;
    CallSiteId host = id;
    for (size_t steps = 0;
         steps < program.merged.size() && table.costs[host].kernel.empty() &&
         program.merged.contains(host);
         ++steps)
      host = program.merged.lookup(host);
    if (const OpCost &other = table.costs[host];
        host != id && !other.kernel.empty())
      markFused(cost, other.kernel, other.reason);
  }
  keepEarlierCosts(table, program, earlier);
  return table;
}

void keepEarlierCosts(CostTable &table, const LoweredProgram &program,
                      const CostTable &earlier) {
  const CallSiteTree &sites = program.sites;
  auto isLive = [&](CallSiteId id) { return program.facts[id].live; };
  for (auto [id, cost] : llvm::enumerate(table.costs)) {
    const OpCost &before = earlier.costs[id];
    if (sites[id].kind == CallSite::Kind::Leaf && isLive(id) && before.timeUs &&
        (sites[id].op->hasAttr(kGivenAttr) ||
         before.source == CostSource::Traced || before.isFusedInTrace() ||
         (isCollective(sites[id].op) &&
          (before.source < CostSource::Fused || !before.basis.empty())))) {
      OpCost measured = std::exchange(cost, before);
      if (!isCollective(sites[id].op) || cost.basis.empty())
        cost.work = measured.work;
      cost.kernel = measured.kernel;
      if (before.source == CostSource::Traced || before.isFusedInTrace())
        cost.untracedUs = measured.timeUs;
    }
  }
  table.countExecutions(isLive, /*costliestBranchOnly=*/true);
}

} // namespace mlir::prof
