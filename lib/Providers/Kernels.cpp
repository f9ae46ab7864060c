// Decides which kernels the database answers for and which are measured.

#include "Devices.h"

#include "prof/Analysis/Fingerprint.h"
#include "prof/Analysis/SyntheticInputs.h"
#include "prof/Providers/Native/WholeProgram.h"
#include "prof/Support/Error.h"
#include "prof/Support/FieldText.h"
#include "prof/Support/Host.h"
#include "prof/Support/Locale.h"
#include "prof/Support/Terminal.h"
#include "prof/Support/Text.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"

#include <set>

namespace mlir::prof {

using worker::CacheState;

static constexpr const char *kInGraphSettings = "in-graph";

std::string DistinctKernel::getSettings(const MeasureOptions &options,
                                        bool sliced) const {
  PlainNumbers numbers;
  std::string settings = "isolated cache=";
  for (CacheState state : cache)
    settings += "hwc"[static_cast<int>(state)];
  settings += method;
  if (sliced)
    settings +=
        llvm::formatv(" slice={0:e2}s,{1:e2}MiB", options.timeBudgetSeconds,
                      options.memoryBudgetMiB);
  return settings;
}

static bool allowsTf32(Operation *kernel) {
  auto precision = kernel->getAttrOfType<StringAttr>("precision");
  return precision && getElementType(kernel->getOperand(0)).isF32() &&
         (precision == "default" || precision == "high" ||
          getField(precision.getValue(), "lhs_precision_type") == "tf32");
}

/// Empty unless the kernel is a matmul.
static std::string getMatmulKey(Operation *kernel, bool isTf32) {
  auto op = dyn_cast<ContractOp>(kernel);
  if (!op)
    return "";
  auto name = [](Value value) {
    return llvm::formatv("{0}", getElementType(value)).str();
  };
  MatmulShape shape{isTf32
                        ? "tf32"
                        : MatmulShape::nameType(name(op.getLhs()),
                                                name(op.getRhs()), name(op))};
  for (auto [label, size] : llvm::zip(op.getLhsLabels(), getShape(op.getLhs())))
    (!llvm::is_contained(op.getResultLabels(), label) ? shape.k
     : llvm::is_contained(op.getRhsLabels(), label)   ? shape.batch
                                                      : shape.m) *= size;
  for (auto [label, size] : llvm::zip(op.getRhsLabels(), getShape(op.getRhs())))
    shape.n *= llvm::is_contained(op.getLhsLabels(), label) ? 1 : size;
  return shape.isValid() ? shape.getKey() : "";
}

CostRecord DistinctKernel::makeRecord(std::string settings,
                                      std::string computeType) const {
  Work work = getKernelWork(op);
  std::string matmul = getMatmulKey(op, computeType == "tf32");
  return {.kernel = key,
          .settings = std::move(settings),
          .summary = summarizeKernel(op),
          .computeType = std::move(computeType),
          .flops = work.flops,
          .bytes = work.bytes,
          .matmul = matmul};
}

void DistinctKernel::estimateFrom(const DeviceModel &model, bool isGpu) {
  CostRecord blank = makeRecord("", isGpu && allowsTf32(op) ? "tf32" : "");
  estimate = mayUseLibraries() ? model.estimate(blank) : std::nullopt;
  if (!estimate)
    return;
  blank.timeUs = roundToDigits(estimate->timeUs, 5);
  record = std::move(blank);
}

static std::string describeMethod(Operation *kernel) {
  if (auto matmul = dyn_cast<ContractOp>(kernel))
    return isa<FloatType>(getElementType(matmul.getLhs())) &&
                   getElementType(matmul.getLhs()).getIntOrFloatBitWidth() ==
                       8 &&
                   matmul.getPrecision() == "default"
               ? " accumulation=fast"
               : "";
  if (getThreading(kernel) == NestThreading::Threaded)
    return " threads=all";
  auto fusion = dyn_cast<FusionOp>(kernel);
  return fusion && !fusion.getBody().getOps<SortOp>().empty() &&
                 SyntheticInputs(kernel).hasIntegerKeys
             ? " keys=random"
             : "";
}

std::vector<DistinctKernel> findDistinctKernels(const BufferPlan &plan,
                                                const MeasureOptions &options) {
  CacheMode mode = options.cache;
  std::vector<DistinctKernel> kernels;
  llvm::StringMap<size_t> positions;
  for (auto [number, launch] : llvm::enumerate(plan.launches)) {
    if (launch.isFolded)
      continue;
    auto [entry, isNew] = positions.try_emplace(
        launch.key +
            (!options.libraries &&
                     isa<ContractOp, ConvOp, AttentionOp>(launch.kernel)
                 ? kGeneratedSuffix.str()
                 : ""),
        kernels.size());
    if (isNew)
      kernels.push_back({.op = launch.kernel,
                         .key = entry->getKey().str(),
                         .method = describeMethod(launch.kernel)});
    kernels[entry->second].launches.push_back(number);
    kernels[entry->second].executions += launch.executions;
  }
  for (DistinctKernel &kernel : kernels)
    for (size_t buffer :
         llvm::seq(plan.launches[kernel.launches[0]].cache.size())) {
      std::array<double, 3> weights{};
      for (size_t number : kernel.launches)
        weights[static_cast<size_t>(plan.launches[number].cache[buffer])] +=
            plan.launches[number].executions;
      double half = llvm::sum_of(weights) / 2;
      kernel.cache.push_back(weights[0] > half   ? CacheState::Hot
                             : weights[2] > half ? CacheState::Cold
                                                 : CacheState::Warm);
      if (mode != CacheMode::Program)
        kernel.cache.back() =
            mode == CacheMode::Cold ? CacheState::Cold : CacheState::Hot;
    }
  return kernels;
}

/// Whether events timed it because CUPTI had lost its records.
static bool wasTimedWithFallbackTimer(const CostRecord &record,
                                      const Environment &environment) {
  auto timer = environment.libraries.find("timer");
  return timer != environment.libraries.end() && timer->second != record.timer;
}

void DistinctKernel::chooseRecord(ArrayRef<CostRecord> stored,
                                  const Environment &environment,
                                  const MeasureOptions &options) {
  auto getMerit = [&](const CostRecord &each) {
    bool matches = each.settings == getSettings(options, each.fraction < 1);
    return std::tuple(matches, each.fraction,
                      each.settings != kInGraphSettings);
  };
  record.reset();
  for (const CostRecord &each : stored) {
    bool willDo = options.execute == ExecuteMode::Never ||
                  (!options.refresh && std::get<0>(getMerit(each)) &&
                   each.samples >= options.runIters &&
                   !wasTimedWithFallbackTimer(each, environment));
    if (willDo && (!record || getMerit(each) > getMerit(*record)))
      record = each;
  }
  estimate.reset();
  if (!record)
    return;
  // The rules for counting work may have been mended since it was stored.
  record->flops = getKernelWork(op).flops;
  if (record->settings != kInGraphSettings && !std::get<0>(getMerit(*record)))
    estimate = {record->timeUs, DeviceModel::Estimate::Kind::Interpolated,
                "its kernel, timed as " + record->settings + " and not as " +
                    getSettings(options, /*sliced=*/false)};
}

/// Returns the kernels that are left without a record.
static SmallVector<DistinctKernel *> lookUp(CostDB &database,
                                            KernelTimes &times,
                                            const MeasureOptions &options,
                                            bool mayRun) {
  SmallVector<DistinctKernel *> missing;
  for (DistinctKernel &kernel : times.kernels) {
    kernel.chooseRecord(database.getRecords(times.environment, kernel.key),
                        times.environment, options);
    kernel.noisyRecord.reset();
    if (mayRun && kernel.record && kernel.record->noisy &&
        !database.isResting(times.environment, *kernel.record))
      kernel.noisyRecord = std::exchange(kernel.record, std::nullopt);
    if (!kernel.record)
      missing.push_back(&kernel);
  }
  return missing;
}

/// Gives a record to each kernel that ran. Throws `Error` if the program fails.
static void timeInGraph(Block &body, const BufferPlan &plan,
                        worker::Client &client, const MeasureOptions &options,
                        KernelTimes &times) {
  WholeProgram program(body, plan, Target(client.getDevice()),
                       options.libraries);
  program.job.timing = worker::Job::Timing::EachLaunch;
  program.job.samples = options.runIters;
  program.job.seed = options.seed;
  // Synthetic data could keep a loop going for ever, and more trips tell no
  // more.
  constexpr int64_t kMaxTrips = 256;
  program.forEachLoop([&](worker::Step &loop) {
    loop.trips = std::clamp<int64_t>(loop.trips, 1, kMaxTrips);
  });
  worker::JobResult result = program.run(client);
  if (result.status != worker::JobResult::Status::Ok ||
      result.timings.size() != plan.launches.size())
    throw Error(result.message);

  for (DistinctKernel &kernel : times.kernels) {
    worker::Timing mean;
    double weights = 0;
    for (size_t number : kernel.launches) {
      const worker::Timing &timing = result.timings[number];
      if (timing.samples == 0)
        continue;
      times.inGraph[number] = timing;
      double weight = std::max(plan.launches[number].executions, 1.0);
      weights += weight;
      worker::Timing before = std::exchange(mean, timing);
      mean.medianUs =
          std::lerp(before.medianUs, timing.medianUs, weight / weights);
      mean.busyUs = std::lerp(before.busyUs, timing.busyUs, weight / weights);
      mean.spread = std::max(before.spread, timing.spread);
      mean.noisy |= before.noisy;
      mean.throttled |= before.throttled;
    }
    if (weights > 0)
      kernel.record
          .emplace(kernel.makeRecord(
              kInGraphSettings, program.getComputeType(kernel.launches[0])))
          .setTiming(mean);
  }
}

static void measureCeilings(CostDB &database, worker::Client &client,
                            const Environment &environment, bool refresh) {
  for (auto &[record, job] : getMissingCeilings(
           database, environment, Target(client.getDevice()), refresh))
    if (worker::JobResult result = client.run(job);
        result.status == worker::JobResult::Status::Ok) {
      record.setTiming(result.timings[0]);
      if (record.noisy &&
          !database.getRecords(environment, record.kernel).empty())
        database.noteStayedNoisy(environment, record);
      database.store(environment, record);
    }
  // A host has none: its memory is shared with other programs, and so is no
  // limit.
  if (client.getDevice().totalBytes > 0)
    database.store(environment,
                   {.kernel = kCeilingPrefix + std::string("memory"),
                    .settings = "ceiling",
                    .summary = "memory",
                    .timeUs = 1,
                    .samples = 1,
                    .bytes = client.getDevice().totalBytes});
}

static void measureMissing(Block &body, const BufferPlan &plan,
                           CostDB &database, WorkerChoice &choice,
                           const MeasureOptions &options, KernelTimes &times) {
  std::unique_ptr<worker::Client> started;
  try {
    started = choice.start(options.timeoutSeconds);
  } catch (const Error &error) {
    throw Error(error.what() +
                (choice.name.empty() ? "" : "; " + listDevices(database)));
  }
  worker::Client &client = *started;
  times.environment = identifyWorker(database, client.getDevice(), choice);
  Location location = UnknownLoc::get(body.getParentOp()->getContext());
  bool storedAny = false;
  auto store = [&](DistinctKernel &kernel) {
    if (!kernel.record)
      return;
    if (kernel.noisyRecord && kernel.record->noisy) {
      // Disturbances only add time.
      if (kernel.noisyRecord->timeUs < kernel.record->timeUs)
        kernel.record = kernel.noisyRecord;
      database.noteStayedNoisy(times.environment, *kernel.record);
    }
    database.store(times.environment, *kernel.record);
    if (!std::exchange(storedAny, true) && database.isText())
      emitWarning(
          location,
          "the database is exported text, so new times are not saved in it");
  };

  SmallVector<DistinctKernel *> missing;
  if (options.execute == ExecuteMode::InGraph) {
    try {
      timeInGraph(body, plan, client, options, times);
    } catch (const Error &error) {
      emitWarning(location) << "the whole program cannot run (" << error.what()
                            << "), so its kernels are timed in isolation";
    }
    // A branch that was not taken has to be timed alone.
    for (DistinctKernel &kernel : times.kernels) {
      store(kernel);
      if (!kernel.record)
        missing.push_back(&kernel);
    }
  } else {
    missing = lookUp(database, times, options, /*mayRun=*/true);
  }
  timeInIsolation(missing, client, options, store);
  if (options.ceilings)
    measureCeilings(database, client, times.environment, options.refresh);
}

/// Takes what the database has from earlier job files for the same target.
static void deferMissing(CostDB &database, const WorkerChoice &choice,
                         const MeasureOptions &options, KernelTimes &times) {
  std::string kind = choice.kind, architecture = options.gpuArch;
  if (Environment known =
          chooseStoredEnvironment(database, times.kernels, choice);
      !known.device.empty() && !choice.isAuto) {
    kind = known.kind;
    if (architecture.empty())
      architecture = known.libraries["target"];
  } else if (choice.isAuto || !choice.name.empty()) {
    throw Error("job-file= needs device=cpu, device=cuda or the name of a "
                "stored device; " +
                listDevices(database));
  }
  Target target = getPortableTarget(kind, architecture);
  std::map<std::string, std::string> libraries = describeCodegen(target);
  libraries.try_emplace("target", "portable");
  times.environment = chooseStoredEnvironment(
      database, times.kernels, choice, [&](const Environment &environment) {
        return std::ranges::includes(environment.libraries, libraries);
      });
  SmallVector<DistinctKernel *> missing =
      lookUp(database, times, options, /*mayRun=*/true);
  if (missing.size() < times.kernels.size())
    printNote(std::to_string(times.kernels.size() - missing.size()) +
              " kernels are stored for " + times.environment.device +
              "; for another device, give refresh=true");
  writeJobFile(missing,
               options.ceilings
                   ? getMissingCeilings(database, times.environment, target,
                                        options.refresh)
                   : std::vector<CeilingJob>(),
               target, libraries, options);
}

static void answerFromStored(CostDB &database, const WorkerChoice &choice,
                             const MeasureOptions &options,
                             KernelTimes &times) {
  times.environment =
      chooseKnownDevice(database, times.kernels, choice, options.device);
  for (DistinctKernel *kernel :
       lookUp(database, times, options, /*mayRun=*/false)) {
    if (options.estimate && !times.model)
      times.model = loadDeviceModel(database, times.environment);
    if (options.estimate)
      kernel->estimateFrom(*times.model, times.environment.kind != "cpu");
    if (!kernel->record)
      kernel->failure = "its kernel is not in the database, and execute=never";
  }
}

/// Saves the records that estimates rest on from pruning.
static void markEstimatesUsed(CostDB &database, const KernelTimes &times) {
  std::set<std::string> keys, productTypes;
  for (const DistinctKernel &kernel : times.kernels)
    if (kernel.estimate) {
      keys.insert(kernel.estimate->usedKernels.begin(),
                  kernel.estimate->usedKernels.end());
      if (!kernel.estimate->usedMatmulType.empty())
        productTypes.insert(kernel.estimate->usedMatmulType);
    }
  if (keys.empty() && productTypes.empty())
    return;
  for (const Environment &environment :
       getConsultedEnvironments(database, times.environment)) {
    database.markUsed(environment, {keys.begin(), keys.end()});
    for (const std::string &type : productTypes)
      database.markMatmulsUsed(environment, type);
  }
}

KernelTimes timeKernels(Block &body, const BufferPlan &plan,
                        const MeasureOptions &options) {
  KernelTimes times;
  times.kernels = findDistinctKernels(plan, options);
  WorkerChoice choice(options.device, options.worker);
  // No worker is called by a built-in name.
  bool readsOnly = options.execute == ExecuteMode::Never ||
                   !options.jobFile.empty() ||
                   Datasheet::find(options.device, /*orAlike=*/false);
  // A job file's results are merged later, into a database that may be new.
  CostDB database(
      readsOnly ? findDatabaseToRead(options.database,
                                     /*mustExist=*/options.jobFile.empty())
      : options.database.empty() ? CostDB::getDefaultPath()
                                 : options.database,
      CostDB::Access::Create);

  if (!options.jobFile.empty()) {
    deferMissing(database, choice, options, times);
  } else if (readsOnly) {
    answerFromStored(database, choice, options, times);
  } else {
    choice.explainFallback();
    // Only the worker itself can say what is behind a command today.
    std::optional<Environment> known =
        options.execute == ExecuteMode::Isolated && choice.isLocal()
            ? recallEnvironment(database, choice)
            : std::nullopt;
    times.environment = known.value_or(Environment());
    if (!known || !lookUp(database, times, options, /*mayRun=*/true).empty())
      measureMissing(body, plan, database, choice, options, times);
  }

  if (!times.model &&
      body.walk([](OpaqueOp) { return WalkResult::interrupt(); })
          .wasInterrupted())
    times.model = loadDeviceModel(database, times.environment);
  if (options.ceilings)
    times.ceilings = Ceilings(database, times.environment);
  std::vector<std::string> keys;
  keys.reserve(times.kernels.size() + times.ceilings.records.size());
  for (const auto &[name, record] : times.ceilings.records)
    keys.push_back(record.kernel);
  for (const DistinctKernel &kernel : times.kernels)
    keys.push_back(kernel.key);
  database.markUsed(times.environment, keys);
  markEstimatesUsed(database, times);
  return times;
}

} // namespace mlir::prof
