#include "StepJob.h"
#include "TaskCosts.h"

#include "prof/Cost/RuntimeDescription.h"
#include "prof/Dialect/IR/ProfOps.h"
#include "prof/Sharding/Sharding.h"
#include "prof/Support/Error.h"
#include "prof/Support/Text.h"

#include "EagerJob.h"
#include "mlir/IR/Builders.h"
#include "prof/Dialect/IR/ConstantEvaluator.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::prof {

/// What the table's times were taken on, for the kinds of op that have any.
static std::map<std::string, std::string>
findHardwareInUse(const CostTable &table, const StepHardware &hardware) {
  std::map<std::string, std::string> used;
  for (auto [id, cost] : llvm::enumerate(table.costs)) {
    Operation *op = table.sites[id].op;
    if (std::string kind = hardware.getKind(cost, op).str();
        !kind.empty() && !used.contains(kind))
      used[kind] = cost.source == CostSource::Traced ? "traced times"
                   : isCollective(op)                ? "collective times"
                                                     : "op times";
  }
  return used;
}

static int64_t countUnsizedTensors(const LoweredProgram &program,
                                   const KernelTable &kernels) {
  auto isUnsized = [](Type type) {
    return isa<TensorType>(type) && !findByteSize(type);
  };
  int64_t count = llvm::count_if(program.body->getArgumentTypes(), isUnsized);
  for (const KernelTable::Entry &entry : kernels.entries)
    if (!isKernel(entry.op))
      count += llvm::count_if(entry.op->getResultTypes(), isUnsized);
  return count;
}

/// An op that no pass has looked at is a gap only if it has work to do.
static int64_t countUnknownOps(const LoweredProgram &program,
                               const KernelTable &kernels,
                               const CostTable &table) {
  DenseSet<CallSiteId> unknown;
  auto check = [&](Operation *op) {
    if (CallSiteId id = getOrigin(op).value_or(0);
        table.hasRow(id) && !table.costs[id].timeUs && program.facts[id].live)
      unknown.insert(id);
  };
  for (const KernelTable::Launch &launch : kernels.launches) {
    if (isKernel(launch.op) || !kernels.entries[launch.entry].cost.isKnown())
      check(launch.op);
    forEachMember(launch.op, [&](Operation *member) {
      if (isLoopOp(member))
        check(member);
    });
  }
  return unknown.size();
}

static std::map<CostSource, double> sumBySource(const LoweredProgram &program,
                                                const KernelTable &kernels,
                                                const CostTable &table) {
  std::map<CostSource, double> timesUs;
  auto add = [&](CallSiteId id, CostSource source, double timeUs) {
    if (timeUs > 0 && program.facts[id].live)
      timesUs[source] +=
          timeUs * static_cast<double>(table.costs[id].executions.value_or(0));
  };
  for (auto [id, cost] : llvm::enumerate(table.costs))
    if (table.hasRow(id))
      add(id, cost.source, cost.timeUs.value_or(0));
  // A transfer may have its time in a step alone.
  for (const KernelTable::Entry &entry : kernels.entries)
    if (std::optional<CallSiteId> id = kernels.getSite(entry);
        id && !isKernel(entry.op) && !table.costs[*id].timeUs)
      add(*id, entry.cost.source, entry.cost.timing.medianUs);
  return timesUs;
}

static void fillDefaults(StepOptions &options, const StepHardware &hardware,
                         const std::map<std::string, std::string> &used,
                         bool isScheduled) {
  // MPI's collectives run on the cores that compute, and a framework's own
  // program has its order already.
  if (!options.overlap)
    options.overlap =
        hardware.cluster == "CPU" && used.contains("CPU") ? sim::Overlap::None
        : hardware.isEager || isScheduled ? sim::Overlap::ProgramOrder
                                          : sim::Overlap::LatencyHiding;
  if (!options.gapUs)
    options.gapUs = hardware.gapUs;
  if (!options.gapUs)
    options.gapUs = hardware.device == "GPU" && hardware.runtime == "pytorch"
                        ? PyTorchDescription::get().gapUs
                    : hardware.device == "GPU" ||
                            (hardware.trace == "GPU" && used.contains("GPU"))
                        ? RuntimeDescription::getOwn().gapUs
                        : 0;
}

/// Returns how many distinct sets of groups there are. A module that does not
/// state its devices has at least those that it names.
static int64_t countCommunicators(const KernelTable &kernels,
                                  int64_t &devices) {
  DenseSet<Attribute> seen;
  for (const KernelTable::Entry &entry : kernels.entries)
    if (auto op = dyn_cast<CollectiveOp>(entry.op))
      if (auto groups =
              dyn_cast_if_present<DenseIntElementsAttr>(op.getGroupsAttr());
          groups && seen.insert(groups).second)
        for (int64_t device : groups.getValues<int64_t>())
          devices = std::max(devices, std::min<int64_t>(device, INT32_MAX) + 1);
  return seen.size();
}

FailureOr<StepEstimate>
StepEstimate::make(const LoweredProgram &program, const KernelTable &kernels,
                   const CostTable &table, StepHardware hardware,
                   Network *network, StepOptions options) {
  Location nowhere = UnknownLoc::get(program.module.get().getContext());
  if (std::string problem = options.findProblem(); !problem.empty())
    return emitError(nowhere, problem);
  std::map<std::string, std::string> used = findHardwareInUse(table, hardware);
  if (network && options.pipeline.stages > 1)
    used.try_emplace(hardware.cluster, "send times");
  if (used.size() > 1 && !options.allowMixed)
    return emitError(nowhere)
           << used.begin()->first << " " << used.begin()->second << " and "
           << used.rbegin()->first << " " << used.rbegin()->second
           << " make no real step; use a device and a cluster of one kind, or "
              "give allow-mixed=true";
  if (isEagerProgram(*program.body)) {
    hardware.isEager = true;
    hardware.runtime = "pytorch";
  }
  fillDefaults(options, hardware, used, program.isScheduled);
  hardware.consultDescription();
  if (options.memoryBytes > 0)
    hardware.memoryBytes = options.memoryBytes;

  StepEstimate step;
  int64_t communicators = countCommunicators(kernels, hardware.devices) +
                          (options.pipeline.stages > 1);
  if (options.pipeline.stages > 1 &&
      hardware.devices > Mesh::kMaxDevices / options.pipeline.stages)
    return emitError(nowhere) << "the pipeline is past the limit of "
                              << Mesh::kMaxDevices << " devices";
  if (hardware.runtime == "pytorch")
    communicators =
        countEagerCommunicators(*program.body) + (options.pipeline.stages > 1);
  if (hardware.cluster == "GPU" && hardware.device == "GPU" &&
      options.memoryBytes == 0)
    step.communicatorBytes =
        communicators * RuntimeDescription::getOwn().communicatorBytes;
  if (hardware.device == "GPU" && options.memoryBytes == 0)
    step.headroomBytes =
        std::llround(RuntimeDescription::getOwn().headroom *
                     static_cast<double>(hardware.memoryBytes));
  step.sites = &program.sites;
  step.hardware = std::move(hardware);
  step.options = std::move(options);
  step.unsizedTensors = countUnsizedTensors(program, kernels);
  step.uncountedLoops = table.getTotals()[0].uncountedLoops;
  step.unknownOps = countUnknownOps(program, kernels, table);
  step.timesUs = sumBySource(program, kernels, table);
  try {
    step.simulate(program, kernels, table, network);
  } catch (const Error &error) {
    return emitError(nowhere, error.what());
  }
  return step;
}

void StepEstimate::simulate(const LoweredProgram &program,
                            const KernelTable &kernels, const CostTable &table,
                            Network *network) {
  StepInputs inputs{program, kernels, table, hardware, network, options};
  bool isEager = isEagerProgram(*program.body);
  auto own = std::make_shared<StepGraph>(isEager ? StepGraph{program}
                                                 : buildStepGraph(inputs));
  graph = own;
  (isEager ? buildEagerJob : buildStepJob)(inputs, *own, job, *this);
  outcome = sim::simulate(job);
  summarize();
  summarizeStages();
  livePeakBytes = schedule.peakBytes;
  if (inputs.keepsSchedule() && hardware.xlaPeakBytes > 0) {
    // XLA's figure leaves constants out, and weights may be among them.
    schedule.peakBytes = hardware.xlaPeakBytes;
    program.body->walk([&](ConstantOp constant) {
      if (!getSplatValue(constant))
        schedule.peakBytes += getByteSize(constant.getType());
    });
    for (DistinctRank &rank : ranks)
      rank.peakBytes = schedule.peakBytes;
  }
  if (std::optional<double> arithmeticUs = findModelArithmeticUs(inputs);
      arithmeticUs && !isLowerBound() && schedule.timeUs > 0)
    mfu = *arithmeticUs * options.pipeline.microbatches /
          static_cast<double>(isEager && stages.empty()
                                  ? std::ssize(ranks)
                                  : options.pipeline.stages) /
          schedule.timeUs;
}

void StepEstimate::summarize() {
  const std::vector<sim::Schedule> &all = outcome.step.schedules;
  const sim::Schedule &busiest = *std::ranges::max_element(
                          all, {}, &sim::Schedule::computeUs),
                      &fullest = *std::ranges::max_element(
                          all, {}, &sim::Schedule::peakBytes);
  busiestRank = busiest.rank;
  fullestRank = fullest.rank;
  for (auto [rank, own] : llvm::zip(ranks, all)) {
    rank.computeUs = own.computeUs;
    rank.peakBytes = own.peakBytes;
  }
  sumTasks(job, outcome, busiestRank,
           [&](const sim::Task &task, double runs, double) {
             hostUs += runs * task.launchUs;
           });
  double timeUs = outcome.step.timeUs;
  schedule = {timeUs,
              std::min(simulateBound(job, sim::Bound::Low), timeUs),
              std::max(simulateBound(job, sim::Bound::High), timeUs),
              busiest.serialUs,
              busiest.computeUs,
              busiest.communicationUs,
              busiest.copyUs,
              busiest.exposedCommunicationUs,
              outcome.step.criticalPathUs,
              fullest.peakBytes};
  if (hardware.runtime == "pytorch" && hardware.device == "GPU" && timeUs > 0)
    for (double *endUs : {&schedule.lowUs, &schedule.highUs})
      *endUs = timeUs *
               std::pow(*endUs / timeUs, PyTorchDescription::get().rangeShare);
}

void StepEstimate::summarizeStages() {
  if (stages.empty())
    return;
  // A stage's slowest rank is its last, and has the last word.
  for (auto [rank, own] : llvm::zip(ranks, outcome.step.schedules)) {
    PipelineStage &stage = stages[rank.stage];
    stage = {.layers = stage.layers,
             .bubbleUs = schedule.timeUs,
             .peakBytes = std::max(stage.peakBytes, own.peakBytes)};
    for (auto [task, slot] :
         llvm::zip(job.programs[own.program].tasks, own.slots))
      if (!task.bodies.empty())
        stage.bubbleUs -= slot.endUs - slot.startUs;
    stage.updateUs = schedule.timeUs - stage.bubbleUs;
    stage.bubbleUs = std::max(stage.bubbleUs, 0.0);
    for (auto [program, kind] : graph->passes[rank.stage]) {
      double passUs = outcome.bodies[program].find(own.rank).timeUs;
      (kind == sim::PassKind::Forward ? stage.forwardUs : stage.backwardUs) +=
          passUs;
      stage.updateUs -= passUs * options.pipeline.microbatches;
    }
    stage.updateUs = std::max(stage.updateUs, 0.0);
  }
}

std::string StepEstimate::explainLowerBound() const {
  SmallVector<std::string> causes;
  if (unknownOps > 0)
    causes.push_back(llvm::formatv("{0} ops have no cost", unknownOps));
  if (uncountedLoops > 0)
    causes.push_back(
        llvm::formatv("{0} loops have no trip count", uncountedLoops));
  if (unknownSends > 0)
    causes.push_back("the pipeline's sends have no time until --fit-comm-cost "
                     "gives a cluster");
  if (unsimulatedRelays > 0)
    causes.push_back(
        "devices send on what they receive in a loop or a pipeline's pass, and "
        "their wait for each other has no time");
  return llvm::join(causes, "; ");
}

int64_t StepEstimate::getNeededBytes() const {
  return schedule.peakBytes + std::min(communicatorBytes + libraryBytes,
                                       INT64_MAX - schedule.peakBytes);
}

std::optional<int64_t> StepEstimate::getStartupBytes() const {
  // A stage that is cut from a recording would not build the whole model.
  if (options.pipeline.stages > 1 || hardware.startupBytes <= getNeededBytes())
    return std::nullopt;
  return hardware.startupBytes;
}

bool StepEstimate::isTight() const {
  int64_t left =
      hardware.memoryBytes - getStartupBytes().value_or(getNeededBytes());
  return left >= 0 && left < headroomBytes;
}

std::optional<bool> StepEstimate::fits() const {
  if (hardware.memoryBytes <= 0)
    return std::nullopt;
  if (getStartupBytes().value_or(getNeededBytes()) > hardware.memoryBytes)
    return false;
  return isTight() || unsizedTensors > 0 ? std::nullopt : std::optional(true);
}

void StepEstimate::write() const {
  Operation *entry = (*sites)[0].op;
  Builder b(entry);
  auto time = [&](double timeUs) {
    return b.getF64FloatAttr(roundToDigits(timeUs, 12));
  };
  NamedAttrList fields;
  options.write(b.getContext(), fields);
  fields.set("serial_us", time(schedule.serialUs));
  fields.set("critical_path_us", time(schedule.criticalPathUs));
  fields.set("exposed_communication_us", time(schedule.exposedCommunicationUs));
  fields.set("low_us", b.getF64FloatAttr(roundToDigits(schedule.lowUs, 6)));
  fields.set("high_us", b.getF64FloatAttr(roundToDigits(schedule.highUs, 6)));
  if (mfu)
    fields.set("mfu", b.getF64FloatAttr(roundToDigits(*mfu, 4)));
  if (isLowerBound()) {
    fields.set("lower_bound", b.getBoolAttr(true));
    fields.set("unknown_ops", b.getI64IntegerAttr(unknownOps));
    fields.set("uncounted_loops", b.getI64IntegerAttr(uncountedLoops));
  }
  entry->setDiscardableAttr(kStepAttr, fields.getDictionary(b.getContext()));
  entry->setDiscardableAttr(kStepTimeAttr, time(schedule.timeUs));
  entry->setDiscardableAttr(kPeakMemoryAttr,
                            b.getI64IntegerAttr(schedule.peakBytes));
}

std::vector<StepEstimate::PathStep> StepEstimate::getCriticalPath() const {
  // A task that is on the path several times, as in a loop, is listed once.
  llvm::MapVector<unsigned, double> timesByLabel;
  auto add = [&](auto &self, const sim::Run &run, double runs) -> void {
    for (sim::Run::Step step : run.criticalPath) {
      const sim::Schedule &own = run.schedules[step.schedule];
      const sim::Task &task = job.programs[own.program].tasks[step.task];
      double timeUs =
          task.timeUs * runs * step.runs *
          (task.kind == sim::TaskKind::Compute ? job.ranks[own.rank].slowdown
                                               : 1);
      if (timeUs > 0)
        timesByLabel[task.label] += timeUs;
      for (int body : task.bodies)
        self(self, outcome.bodies[body], runs * step.runs);
    }
  };
  add(add, outcome.step, 1);
  std::vector<PathStep> path;
  for (auto [label, timeUs] : timesByLabel)
    path.push_back(
        {graph->work[label].site, graph->getName({.label = label}), timeUs});
  return path;
}

} // namespace mlir::prof
