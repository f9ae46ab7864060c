#include "NativeProviders.h"

#include "CeilingJobs.h"
#include "IsolatedJobs.h"
#include "prof/Providers/Native/WholeProgram.h"
#include "prof/Support/Error.h"

namespace mlir::prof {

/// Over the launches that ran, by how often each runs. None if none did.
static std::optional<Timing> getMeanTiming(const KernelTable &table,
                                           const KernelTable::Entry &entry,
                                           const BufferPlan &plan) {
  Timing mean;
  double weights = 0;
  for (unsigned number : entry.launches) {
    const KernelTable::Launch &launch = table.launches[number];
    if (!launch.inGraph)
      continue;
    const Timing &timing = *launch.inGraph;
    double weight = std::max(plan.launches[launch.planned].executions, 1.0);
    weights += weight;
    Timing before = std::exchange(mean, timing);
    mean.medianUs =
        std::lerp(before.medianUs, timing.medianUs, weight / weights);
    mean.busyUs = std::lerp(before.busyUs, timing.busyUs, weight / weights);
    mean.spread = std::max(before.spread, timing.spread);
    mean.noisy |= before.noisy;
    mean.throttled |= before.throttled;
  }
  return weights > 0 ? std::optional(mean) : std::nullopt;
}

/// Throws `Error` if the program fails.
static std::vector<Timing> timeEachLaunch(WholeProgram &program,
                                          worker::Client &client,
                                          const MeasureOptions &options,
                                          Diagnostics &diagnostics) {
  program.job.timing = worker::Job::Timing::EachLaunch;
  program.job.samples = options.runIters;
  program.job.seed = options.seed;
  // Synthetic data could keep a loop going for ever, and more trips tell no
  // more.
  constexpr int64_t kMaxTrips = 256;
  program.forEachLoop([&](worker::Step &loop) {
    loop.trips = std::clamp<int64_t>(loop.trips, 1, kMaxTrips);
  });
  worker::JobResult result = program.run(client, diagnostics);
  if (result.status != worker::JobResult::Status::Ok)
    throw Error(result.message);
  return std::move(result.timings);
}

void WorkerProvider::timeInGraph(KernelTable &table,
                                 ArrayRef<TimedKernel> kernels,
                                 Diagnostics &diagnostics) {
  std::optional<WholeProgram> program;
  std::vector<Timing> timings;
  try {
    program.emplace(body, plan, getTarget(client.getDevice()),
                    options.libraries);
    timings = timeEachLaunch(*program, client, options, diagnostics);
    if (timings.size() != plan.launches.size())
      throw Error("the worker did not time every launch");
  } catch (const Error &error) {
    diagnostics.warn(std::string("the whole program cannot run (") +
                     error.what() + "), so its kernels are timed in isolation");
    return;
  }
  for (const TimedKernel &kernel : kernels) {
    for (unsigned number : kernel.entry.launches)
      if (KernelTable::Launch &launch = table.launches[number];
          timings[launch.planned].samples > 0)
        launch.inGraph = std::make_shared<Timing>(timings[launch.planned]);
    std::optional<Timing> mean = getMeanTiming(table, kernel.entry, plan);
    if (!mean)
      continue;
    size_t first = table.launches[kernel.entry.launches[0]].planned;
    CostRecord record =
        kernel.makeRecord(kInGraphSettings, program->getComputeType(first));
    record.isRefused = program->isRefused(first);
    record.setTiming(*mean);
    database.store(environment, record);
    kernel.answer(record, diagnostics);
  }
}

void storeTimed(CostDB &database, const Environment &environment,
                CostRecord &record, const std::optional<CostRecord> &earlier) {
  if (earlier && record.timing.noisy) {
    // Disturbances only add time.
    if (earlier->timing.medianUs < record.timing.medianUs)
      record = *earlier;
    database.noteStayedNoisy(environment, record);
  }
  database.store(environment, record);
}

void WorkerProvider::timeAlone(ArrayRef<TimedKernel> kernels,
                               Diagnostics &diagnostics) {
  DenseMap<const TimedKernel *, std::optional<CostRecord>> earlier;
  DenseMap<const TimedKernel *, CostRecord> taken;
  if (options.execute == ExecuteMode::Isolated)
    for (const TimedKernel &kernel : kernels)
      earlier[&kernel] = kernel.chooseRecord(
          database.getRecords(environment, *kernel.entry.key), environment);

  timeInIsolation(kernels, client, options,
                  [&](const TimedKernel &kernel, CostRecord &record) {
                    storeTimed(database, environment, record,
                               earlier.lookup(&kernel));
                    taken[&kernel] = record;
                  });
  for (const TimedKernel &kernel : kernels)
    if (auto record = taken.find(&kernel); record != taken.end())
      kernel.answer(record->second, diagnostics);
}

void WorkerProvider::measureCeilings() {
  for (auto &[record, job] :
       getMissingCeilings(database, environment, getTarget(client.getDevice()),
                          options.refresh)) {
    worker::JobResult result = client.run(job);
    if (result.status != worker::JobResult::Status::Ok)
      continue;
    record.setTiming(result.timings[0]);
    if (record.timing.noisy &&
        !database.getRecords(environment, record.key).empty())
      database.noteStayedNoisy(environment, record);
    database.store(environment, record);
  }
  // A host has none: its memory is shared with other programs, and so is no
  // limit.
  if (int64_t bytes = client.getDevice().totalBytes; bytes > 0)
    database.store(environment, Ceilings::makeMemoryRecord(bytes));
}

void WorkerProvider::provide(KernelTable &table,
                             ArrayRef<KernelTable::Entry *> open,
                             Diagnostics &diagnostics) {
  std::vector<TimedKernel> kernels =
      getTimedKernels(open, options, environment.isGpu());
  if (!kernels.empty() && database.isText())
    diagnostics.warn(
        "the database is exported text, so new times are not saved in it");
  if (options.execute == ExecuteMode::InGraph)
    timeInGraph(table, kernels, diagnostics);
  // A branch that was not taken has to be timed alone.
  std::vector<TimedKernel> missing;
  for (const TimedKernel &kernel : kernels)
    if (!kernel.entry.cost.isKnown())
      missing.push_back(kernel);
  timeAlone(missing, diagnostics);
  if (options.ceilings)
    measureCeilings();
}

} // namespace mlir::prof
