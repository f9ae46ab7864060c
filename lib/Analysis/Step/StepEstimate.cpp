#include "StepGraph.h"

#include "prof/Dialect/IR/ProfOps.h"
#include "prof/Support/Text.h"

#include "mlir/IR/Builders.h"

namespace mlir::prof {

static constexpr std::array<StringLiteral, 3> kOverlapNames{
    "none", "program-order", "latency-hiding"};

StringRef getName(sim::Overlap overlap) {
  return kOverlapNames[static_cast<size_t>(overlap)];
}

static Attribute getField(Operation *op, StringRef dictionary, StringRef name) {
  auto fields = op->getAttrOfType<DictionaryAttr>(dictionary);
  return fields ? fields.get(name) : Attribute();
}

static std::string getText(Operation *op, StringRef dictionary,
                           StringRef name) {
  auto text = dyn_cast_if_present<StringAttr>(getField(op, dictionary, name));
  return text ? text.str() : "";
}

StepOptions StepOptions::recall(ModuleOp module) {
  StepOptions options;
  module.walk<WalkOrder::PreOrder>([&](FunctionOpInterface function) {
    const auto *name =
        llvm::find(kOverlapNames, getText(function, kStepAttr, "overlap"));
    if (name != kOverlapNames.end())
      options = {
          static_cast<sim::Overlap>(name - kOverlapNames.begin()),
          readTime(getField(function, kStepAttr, "launch_us")),
          readTime(getField(function, kStepAttr, "gap_us")),
          static_cast<bool>(getField(function, kStepAttr, "allow_mixed"))};
    return WalkResult::skip();
  });
  return options;
}

StepHardware StepHardware::read(ModuleOp module) {
  auto readKind = [&](StringRef dictionary) -> std::string {
    std::string kind = getText(module, dictionary, "kind");
    return kind.empty() ? "" : kind == "cpu" ? "CPU" : "GPU";
  };
  StepHardware hardware{readKind(kDeviceAttr), readKind(kClusterAttr),
                        getText(module, kTracesAttr, "hardware"),
                        getText(module, kDeviceAttr, "name"),
                        getText(module, kMeasurementAttr, "fusion") == "none"};
  if (auto kernels = dyn_cast_if_present<DictionaryAttr>(
          getField(module, kDeviceAttr, "unattributed_us")))
    for (NamedAttribute kernel : kernels)
      hardware.unattributedUs += readTime(kernel.getValue()).value_or(0);
  hardware.dispatchUs =
      readTime(getField(module, kDeviceAttr, "dispatch_us")).value_or(0);
  auto ceilings = dyn_cast_if_present<DictionaryAttr>(
      getField(module, kDeviceAttr, "ceilings"));
  if (!ceilings)
    return hardware;
  hardware.memoryBytes = readInteger(ceilings.get("memory_bytes")).value_or(0);
  for (auto [name, curve] :
       llvm::zip(std::array{"to_device_us", "to_host_us"}, hardware.transfers))
    if (auto points = ceilings.getAs<ArrayAttr>(name))
      for (Attribute point : points)
        if (auto pair = dyn_cast<ArrayAttr>(point);
            pair && pair.size() == 2 && readInteger(pair[0]) > 0)
          curve[readInteger(pair[0]).value_or(1)] =
              readTime(pair[1]).value_or(0);
  return hardware;
}

StringRef StepHardware::getKind(const OpCost &cost, Operation *op) const {
  if (cost.source == CostSource::Given || cost.timeUs.value_or(0) == 0)
    return "";
  if (cost.source == CostSource::Traced)
    return trace;
  return cluster != device && isCollective(op) ? cluster : device;
}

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
  // Transfers have times in a step alone.
  for (const KernelTable::Entry &entry : kernels.entries)
    if (std::optional<CallSiteId> id = kernels.getSite(entry);
        id && !isKernel(entry.op) && !table.costs[*id].timeUs)
      add(*id, entry.cost.source, entry.cost.timing.medianUs);
  return timesUs;
}

FailureOr<StepEstimate> StepEstimate::make(const LoweredProgram &program,
                                           const KernelTable &kernels,
                                           const CostTable &table,
                                           const StepHardware &hardware,
                                           StepOptions options) {
  std::map<std::string, std::string> used = findHardwareInUse(table, hardware);
  if (used.size() > 1 && !options.allowMixed)
    return emitError(UnknownLoc::get(program.module.get().getContext()))
           << used.begin()->first << " " << used.begin()->second << " and "
           << used.rbegin()->first << " " << used.rbegin()->second
           << " make no real step; use a device and a cluster of one kind, or "
              "give allow-mixed=true";
  // MPI's collectives run on the cores that compute.
  if (!options.overlap)
    options.overlap = hardware.cluster == "CPU" && used.contains("CPU")
                          ? sim::Overlap::None
                          : sim::Overlap::ProgramOrder;
  // Between the kernels of a CUDA graph; see docs/benchmarks.md.
  constexpr double kGpuGapUs = 0.2;
  if (!options.gapUs)
    options.gapUs = hardware.device == "GPU" ||
                            (hardware.trace == "GPU" && used.contains("GPU"))
                        ? kGpuGapUs
                        : 0;

  StepEstimate step{
      &program.sites, hardware, options,
      buildStepGraph(program, kernels, table, options, hardware.isEager)};
  if (double ownUs = hardware.unattributedUs + hardware.dispatchUs; ownUs > 0)
    step.graph.tasks.push_back({.timeUs = ownUs});
  step.schedule = sim::simulate(step.graph, *options.overlap);
  step.unsizedTensors = countUnsizedTensors(program, kernels);
  step.uncountedLoops = table.getTotals()[0].uncountedLoops;
  step.unknownOps = countUnknownOps(program, kernels, table);
  step.timesUs = sumBySource(program, kernels, table);
  return step;
}

void StepEstimate::write() const {
  Operation *entry = (*sites)[0].op;
  Builder b(entry);
  auto time = [&](double timeUs) {
    return b.getF64FloatAttr(roundToDigits(timeUs, 12));
  };
  NamedAttrList fields;
  fields.set("overlap", b.getStringAttr(getName(
                            options.overlap.value_or(sim::Overlap::None))));
  fields.set("serial_us", time(schedule.serialUs));
  fields.set("critical_path_us", time(schedule.criticalPathUs));
  fields.set("exposed_communication_us", time(schedule.exposedCommunicationUs));
  fields.set("gap_us", time(options.gapUs.value_or(0)));
  if (options.launchUs)
    fields.set("launch_us", time(*options.launchUs));
  if (options.allowMixed)
    fields.set("allow_mixed", b.getBoolAttr(true));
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

static void listPath(const sim::Graph &graph, const sim::Schedule &schedule,
                     double runs,
                     std::vector<std::pair<CallSiteId, double>> &path) {
  for (int number : schedule.criticalPath) {
    const sim::Task &task = graph.tasks[number];
    if (task.timeUs * runs > 0)
      path.emplace_back(task.label, task.timeUs * runs);
    for (auto [body, inner] : llvm::zip(task.bodies, schedule.bodies[number]))
      listPath(body, inner, runs * static_cast<double>(body.repeats), path);
  }
}

std::vector<std::pair<CallSiteId, double>>
StepEstimate::getCriticalPath() const {
  std::vector<std::pair<CallSiteId, double>> path;
  listPath(graph, schedule, 1, path);
  return path;
}

} // namespace mlir::prof
