#include "DeviceAttribute.h"
#include "DeviceSession.h"
#include "EarlierCosts.h"
#include "Findings.h"
#include "Gaps.h"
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

#include "CallProvider.h"
#include "mlir/IR/Threading.h"
#include "prof/Analysis/Fingerprint.h"
#include "prof/Cost/DeviceDescription.h"

#include <future>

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
    if (auto launch = dyn_cast<LaunchOp>(entry.op)) {
      llvm::errs() << "  " << launch.getCall() << "\n";
      continue;
    }
    SyntheticInputs inputs(entry.op);
    TimedKernel kernel(entry, options, /*isOnGpu=*/false);
    for (auto [position, operand] : llvm::enumerate(entry.op->getOperands()))
      llvm::errs() << "  input " << position << ": " << operand.getType()
                   << ", " << describeFill(inputs.getFill(operand)) << ", "
                   << kStates[static_cast<int>(kernel.cache[position])] << "\n";
  }
}

namespace {

/// A module's lowered program, with all that follows from it alone.
struct Lowered {
  LoweredProgram program;
  std::optional<BufferPlan> plan;
  std::optional<CallSiteContexts> contexts;
  std::optional<EarlierCosts> earlier;
  /// With no times yet.
  std::optional<CostTable> table;
};

/// One run of the pass. Its methods throw `Error`.
class Measurement {
public:
  Measurement(ModuleOp module, MeasureOptions options)
      : module(module), options(std::move(options)),
        diagnostics(emitDiagnosticsTo(module.getContext())) {}

  LogicalResult lower();
  void checkOptions() const;
  LogicalResult measureKernels();
  void measureWithXla();
  LogicalResult write(LoweringCache *cache);

private:
  ModuleOp module;
  MeasureOptions options;
  Diagnostics diagnostics;
  std::string hash;
  std::unique_ptr<Lowered> lowered;
  std::unique_ptr<KernelTable> kernels;

  Environment environment;
  /// More for `prof.device`.
  NamedAttrList details;
  std::vector<std::string> notes;
};

} // namespace

LogicalResult Measurement::lower() {
  FailureOr<LoweredProgram> made = lowerToProf(module, options.lowering);
  if (failed(made))
    return failure();
  lowered = std::make_unique<Lowered>(Lowered{std::move(*made)});
  const LoweredProgram &program = lowered->program;
  if (isEagerProgram(*program.body))
    options.recording = Recording::read(module).value_or(Recording{"cuda"});
  else
    options.schedule = XlaSchedule::read(module);

  // The source ops' costs are read while the lowered ops' buffers are planned.
  CostTable stored(program.sites);
  LogicalResult read = failure();
  parallelFor(module.getContext(), 0, 2, [&](size_t task) {
    if (task == 0) {
      lowered->plan.emplace(program);
      return;
    }
    hash = Fingerprinter::getForModule(module);
    read = stored.readAttributes(hash);
    lowered->table.emplace(makeFreeTable(program));
  });
  if (failed(read))
    return failure();
  lowered->contexts.emplace(program, *lowered->plan);
  // The device's session refers to the table.
  if (kernels)
    *kernels = KernelTable(program, *lowered->plan);
  else
    kernels = std::make_unique<KernelTable>(program, *lowered->plan);
  lowered->earlier.emplace(module, std::move(stored), program, options.lowering,
                           *lowered->contexts);
  return success();
}

void Measurement::checkOptions() const {
  if (const Framework *framework = Framework::find(options))
    framework->checkOptions(options);
}

LogicalResult Measurement::measureKernels() {
  StoredParts parts(module, options.lowering, *kernels);
  DeviceSession device(*kernels, options, diagnostics, &parts);
  options.lowering.unmerged = device.findUnmerged(parts);
  if (!options.lowering.unmerged.empty()) {
    // The first lowering has said all that there is to say.
    ScopedDiagnosticHandler silence(module.getContext(), [](Diagnostic &said) {
      return success(said.getSeverity() != DiagnosticSeverity::Error);
    });
    if (failed(lower()))
      return failure();
  }

  auto &[program, plan, contexts, earlier, table] = *lowered;
  earlier->keepForDevice(device.getEnvironment());
  std::vector<CallSiteId> opTimes = earlier->findOpTimes(program);
  OpTimeProvider given(CostProvider::Precedence::Given, program, earlier->table,
                       opTimes);
  OpTimeProvider traced(CostProvider::Precedence::Traced, program,
                        earlier->table, opTimes);
  device.provideCosts(program, *plan, {&given, &traced});
  if (options.printInputs)
    printInputs(*kernels, options);
  notes = noteAssumptions(*kernels, options.lowering.routingSkew);
  if (options.recording)
    llvm::append_range(notes, options.recording->notes);
  if (std::string note = noteUnfusedAttention(
          *kernels, [&]() -> const DeviceModel & { return device.getModel(); });
      !note.empty())
    notes.push_back(note);
  attributeCosts(*table, program, *kernels);
  keepOpTimes(*table, program, earlier->table, opTimes);

  Builder b(module);
  environment = device.getEnvironment();
  if (!device.getCeilings().isEmpty())
    details.set("ceilings",
                describeCeilings(b.getContext(), device.getCeilings()));
  if (StringRef(options.device).ends_with_insensitive(".json"))
    details.set("description", b.getStringAttr(options.device));
  if (!options.kernels.empty())
    details.set("kernels", b.getStringAttr(options.kernels));
  return success();
}

void Measurement::measureWithXla() {
  auto &[program, plan, contexts, earlier, table] = *lowered;
  auto [found, step] = timeWithXla(program, options, *table);
  environment = found;
  earlier->keepForDevice(environment);
  keepOpTimes(*table, program, earlier->table, earlier->findOpTimes(program));

  Builder b(module);
  NamedAttrList unattributed;
  for (const auto &[name, timeUs] : step.unattributedUs)
    unattributed.set(name.empty() ? "unnamed" : name,
                     b.getF64FloatAttr(roundToDigits(timeUs, 6)));
  details.set("unattributed_us", unattributed.getDictionary(b.getContext()));
  for (auto [name, timeUs] : {std::pair("wall_us", step.wallUs),
                              {"profiled_us", step.profiledUs},
                              {"dispatch_us", step.dispatchUs}})
    details.set(name, b.getF64FloatAttr(roundToDigits(timeUs, 6)));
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

LogicalResult Measurement::write(LoweringCache *cache) {
  auto &[program, plan, contexts, earlier, table] = *lowered;
  if (failed(reportGaps(*table, options.strict)))
    return failure();
  noteNoise(*table, diagnostics);

  NamedAttrList kept;
  for (StringRef name : {kClusterAttr, kTracesAttr})
    if (Attribute value = module->getAttr(name);
        value && (name != kTracesAttr || earlier->keepsTraces))
      kept.set(name, value);
  stripCosts(module);
  for (NamedAttribute attribute : kept)
    module->setAttr(attribute.getName(), attribute.getValue());

  describeLowering(module, hash, program, options.lowering);
  Builder b(module);
  NamedAttrList fields(module->getAttrOfType<DictionaryAttr>(kMeasurementAttr));
  if (!options.libraries)
    fields.set("libraries", b.getBoolAttr(false));
  for (const std::string &note : notes)
    diagnostics.note(note);
  if (!notes.empty())
    fields.set("notes",
               b.getStrArrayAttr(llvm::to_vector_of<StringRef>(notes)));
  module->setAttr(kMeasurementAttr, fields.getDictionary(b.getContext()));
  describeDevice(module, environment, details);
  StoredKernels::write(module, *kernels);
  contexts->stamp(*table);
  table->write();
  warnOfMixedTimes(module, *table);
  if (cache)
    cache->keep(
        {std::move(program), options.lowering, std::move(kernels), hash});
  return refreshCommCosts(module, cache);
}

LogicalResult measureOpCosts(ModuleOp module, const MeasureOptions &options,
                             LoweringCache *cache) {
  // A built-in description takes over half as long to read as GPT-2 to lower.
  // It stays in memory, so reading it meanwhile is all that is needed.
  std::future<DeviceDescription::Pointer> reading;
  if (DeviceDescription::isNamedBy(options.device) &&
      module.getContext()->isMultithreadingEnabled())
    reading = std::async(DeviceDescription::findAlike, options.device);
  Measurement measurement(module, options);
  if (failed(getMeasuredEntry(module)) || failed(measurement.lower()))
    return failure();
  Location nowhere = UnknownLoc::get(module.getContext());
  if (isUnpartitioned(module))
    emitWarning(nowhere, "the module is unpartitioned: it has shardings that "
                         "no partitioner has applied, so it is "
                         "measured at global shapes, not per device. Partition "
                         "it first (see docs/models.md), or "
                         "write it with shard_map");

  try {
    measurement.checkOptions();
    if (options.device == "xla")
      measurement.measureWithXla();
    else if (failed(measurement.measureKernels()))
      return failure();
  } catch (const std::exception &error) {
    return emitError(nowhere, error.what());
  }
  return measurement.write(cache);
}

} // namespace mlir::prof
