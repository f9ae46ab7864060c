#include "DeviceAttribute.h"
#include "DeviceSession.h"
#include "EarlierCosts.h"
#include "Xla/Xla.h"

#include "prof/Analysis/Attribution.h"
#include "prof/Analysis/CallSiteContexts.h"
#include "prof/Analysis/CostUpdate.h"
#include "prof/Analysis/EmitDiagnostics.h"
#include "prof/Analysis/SyntheticInputs.h"
#include "prof/Codegen/Codegen.h"
#include "prof/Providers/CommCosts.h"
#include "prof/Providers/ModuleProviders.h"
#include "prof/Providers/TracedCosts.h"
#include "prof/Support/Text.h"

#include "mlir/IR/Threading.h"
#include "prof/Analysis/Fingerprint.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"

namespace mlir::prof {

void registerMeasuringDialects(DialectRegistry &registry) {
  registerLoweringDialects(registry);
  registerCodegenDialects(registry);
}

static void printInputs(KernelTable &kernels, const MeasureOptions &options) {
  constexpr std::array kStates{"hot", "warm", "cold"};
  for (KernelTable::Entry &entry : kernels.entries) {
    if (!isKernel(entry.op))
      continue;
    llvm::errs() << "kernel " << entry.key->id << ": "
                 << summarizeKernel(entry.op) << "\n";
    SyntheticInputs inputs(entry.op);
    TimedKernel kernel(entry, options);
    for (auto [position, operand] : llvm::enumerate(entry.op->getOperands()))
      llvm::errs() << "  input " << position << ": " << operand.getType()
                   << ", " << describeFill(inputs.getFill(operand)) << ", "
                   << kStates[static_cast<int>(kernel.cache[position])] << "\n";
  }
}

/// Says what the total leaves out, in one diagnostic per kind of gap.
static LogicalResult reportGaps(const CostTable &table, bool strict) {
  auto report = [&](Operation *op) {
    return strict ? emitError(op->getLoc()) : emitWarning(op->getLoc());
  };
  std::vector<CostTable::Total> totals = table.getTotals();
  // From a reason to each op name's count.
  llvm::MapVector<StringRef, llvm::MapVector<StringRef, int>> unknown;
  SmallVector<Operation *> unknownOps;
  SetVector<Operation *> loops;
  for (CallSiteId id = 0; id < table.sites.size(); ++id) {
    const CallSite &site = table.sites[id];
    if (site.kind == CallSite::Kind::Loop && totals[id].runs &&
        !table.trips[id])
      loops.insert(site.op);
    if (!table.hasRow(id) || table.costs[id].timeUs || isCollective(site.op))
      continue;
    ++unknown[table.costs[id].reason][site.op->getName().getStringRef()];
    unknownOps.push_back(site.op);
  }
  if (!unknownOps.empty()) {
    InFlightDiagnostic diagnostic = report(unknownOps[0]);
    diagnostic << unknownOps.size()
               << (unknownOps.size() == 1 ? " op has" : " ops have")
               << " an unknown cost, so the total is a lower bound ("
               << kGivenAttr << " gives an op's time):";
    llvm::ListSeparator reasons(";");
    for (auto &[reason, counts] : unknown) {
      diagnostic << StringRef(reasons);
      llvm::ListSeparator names(",");
      for (auto [name, count] : counts)
        diagnostic << StringRef(names) << " " << name << " x" << count;
      diagnostic << ": " << reason;
    }
  }
  if (!loops.empty())
    report(loops[0]) << "the trip count of " << loops.size()
                     << (loops.size() == 1 ? " loop" : " loops")
                     << " is unknown and taken as 1, so the total is a lower "
                        "bound; give it with trip-count=N "
                        "or the attribute "
                     << kTripCountAttr;
  return failure(strict && (!unknownOps.empty() || !loops.empty()));
}

static void noteNoise(const CostTable &table, Diagnostics &diagnostics) {
  double totalUs = 0, noisyUs = 0;
  for (const OpCost &cost : table.costs) {
    double timeUs = cost.getStepUs();
    totalUs += timeUs;
    noisyUs += cost.noisy ? timeUs : 0;
  }
  if (noisyUs > totalUs / 4)
    diagnostics.note(std::to_string(std::lround(100 * noisyUs / totalUs)) +
                     "% of the total comes from noisy samples; on a quiet "
                     "machine, run it again");
}

namespace {
/// What either way of measuring gives.
struct Measurement {
  CostTable table;
  Environment environment;
  /// More for `prof.device`.
  NamedAttrList details;
};
} // namespace

static void measureKernels(Measurement &measurement,
                           const LoweredProgram &program,
                           const BufferPlan &plan, KernelTable &kernels,
                           const MeasureOptions &options, EarlierCosts &earlier,
                           Diagnostics &diagnostics) {
  DeviceSession device(kernels, options, diagnostics);
  earlier.keepForDevice(device.getEnvironment());
  std::vector<CallSiteId> opTimes = earlier.findOpTimes(program);
  OpTimeProvider given(CostProvider::Precedence::Given, program, earlier.table,
                       opTimes);
  OpTimeProvider traced(CostProvider::Precedence::Traced, program,
                        earlier.table, opTimes);
  device.provideCosts(program, plan, {&given, &traced});
  if (options.printInputs)
    printInputs(kernels, options);

  attributeCosts(measurement.table, program, kernels);
  measurement.environment = device.getEnvironment();
  keepOpTimes(measurement.table, program, earlier.table, opTimes);
  if (!device.getCeilings().isEmpty())
    measurement.details.set("ceilings",
                            describeCeilings(program.sites[0].op->getContext(),
                                             device.getCeilings()));
}

static void measureWithXla(Measurement &measurement,
                           const LoweredProgram &program,
                           const MeasureOptions &options,
                           EarlierCosts &earlier) {
  auto [environment, step] = timeWithXla(program, options, measurement.table);
  earlier.keepForDevice(environment);
  keepOpTimes(measurement.table, program, earlier.table,
              earlier.findOpTimes(program));
  measurement.environment = environment;
  Builder b(program.sites[0].op);
  NamedAttrList kernels;
  for (const auto &[name, timeUs] : step.unattributedUs)
    kernels.set(name.empty() ? "unnamed" : name,
                b.getF64FloatAttr(roundToDigits(timeUs, 6)));
  measurement.details.set("unattributed_us",
                          kernels.getDictionary(b.getContext()));
  for (auto [name, timeUs] : {std::pair("wall_us", step.wallUs),
                              {"profiled_us", step.profiledUs},
                              {"dispatch_us", step.dispatchUs}})
    measurement.details.set(name, b.getF64FloatAttr(roundToDigits(timeUs, 6)));
}

/// The collectives are costed again, since their sizes or groups may have
/// changed.
static LogicalResult refreshCommCosts(ModuleOp module, LoweringCache *cache) {
  DevicePlacement placement;
  std::optional<comm::Cluster> cluster;
  try {
    cluster = readCluster(module, placement);
  } catch (const std::exception &error) {
    return emitError(module.getLoc(), error.what());
  }
  return cluster ? addCommCosts(module, *cluster, placement, {}, cache)
                 : success();
}

LogicalResult measureOpCosts(ModuleOp module, const MeasureOptions &options,
                             LoweringCache *cache) {
  if (failed(getMeasuredEntry(module)))
    return failure();
  FailureOr<LoweredProgram> program = lowerToProf(module, options.lowering);
  if (failed(program))
    return failure();
  // The source ops' costs are read while the lowered ops' buffers are planned.
  std::optional<CostTable> stored;
  LogicalResult read = failure();
  std::optional<BufferPlan> planned;
  std::optional<Measurement> measurement;
  std::string hash;
  parallelFor(module.getContext(), 0, 2, [&](size_t task) {
    if (task == 0) {
      planned.emplace(*program);
      return;
    }
    hash = Fingerprinter::getForModule(module);
    read = stored.emplace(program->sites).readAttributes(hash);
    measurement.emplace(makeFreeTable(*program));
  });
  if (failed(read))
    return failure();
  const BufferPlan &plan = *planned;
  CallSiteContexts contexts(*program, plan);
  EarlierCosts earlier(module, std::move(*stored), *program, options.lowering,
                       contexts);
  Location nowhere = UnknownLoc::get(module.getContext());
  if (isUnpartitioned(module))
    emitWarning(nowhere, "the module is unpartitioned: it has shardings that "
                         "no partitioner has applied, so it is "
                         "measured at global shapes, not per device. Partition "
                         "it first (see docs/models.md), or "
                         "write it with shard_map");

  Diagnostics diagnostics = emitDiagnosticsTo(module.getContext());
  auto kernels = std::make_unique<KernelTable>(*program, plan);
  try {
    if (options.device == "xla")
      measureWithXla(*measurement, *program, options, earlier);
    else
      measureKernels(*measurement, *program, plan, *kernels, options, earlier,
                     diagnostics);
  } catch (const std::exception &error) {
    return emitError(nowhere, error.what());
  }
  CostTable &table = measurement->table;
  if (failed(reportGaps(table, options.strict)))
    return failure();
  noteNoise(table, diagnostics);

  NamedAttrList kept;
  for (StringRef name : {kClusterAttr, kTracesAttr})
    if (Attribute value = module->getAttr(name);
        value && (name != kTracesAttr || earlier.keepsTraces))
      kept.set(name, value);
  stripCosts(module);
  for (NamedAttribute attribute : kept)
    module->setAttr(attribute.getName(), attribute.getValue());
  describeLowering(module, hash, *program, options.lowering);
  if (!options.libraries) {
    NamedAttrList fields(
        module->getAttrOfType<DictionaryAttr>(kMeasurementAttr));
    fields.set("libraries", BoolAttr::get(module.getContext(), false));
    module->setAttr(kMeasurementAttr,
                    fields.getDictionary(module.getContext()));
  }
  describeDevice(module, measurement->environment, measurement->details);
  StoredKernels::write(module, *kernels);
  contexts.stamp(table);
  table.write();
  warnOfMixedTimes(module, table);
  if (cache)
    cache->keep(
        {std::move(*program), options.lowering, std::move(kernels), hash});
  return refreshCommCosts(module, cache);
}

} // namespace mlir::prof
