#include "IsolatedJobs.h"

#include "../ProgressBar.h"

#include <chrono>

namespace mlir::prof {

using worker::JobResult;

/// Keeps the quieter of the two timings.
static void timeAgain(IsolatedJob &made, worker::Client &client) {
  made.job.abandonOverBudget = false;
  JobResult result = client.run(made.job);
  // Disturbances only add time.
  if (result.status == JobResult::Status::Ok &&
      (!result.timings[0].noisy ||
       result.timings[0].medianUs < made.record.timing.medianUs))
    made.record.setTiming(result.timings[0]);
}

/// On success, leaves `made` as the job that was timed, with its timing.
static LogicalResult time(const TimedKernel &kernel, IsolatedJob &made,
                          const IsolatedJobMaker &maker,
                          worker::Client &client) {
  constexpr int kMaxAttempts = 5;
  bool canShrink = !isa<LoopNestOp>(kernel.entry.op);
  for (int attempt = 1;; ++attempt) {
    made.job.abandonOverBudget = canShrink && attempt < kMaxAttempts;
    JobResult result = client.run(made.job);
    if (result.status == JobResult::Status::Ok) {
      made.record.setTiming(result.timings[0]);
      return success();
    }
    bool isRefused = result.status == JobResult::Status::Refused;
    if (result.status == JobResult::Status::Failed ||
        (isRefused ? !made.usesLibraries : !made.job.abandonOverBudget)) {
      kernel.fail(result.message.empty() ? "the worker gave no time"
                                         : result.message);
      return failure();
    }
    double shrink = 1;
    if (result.status == JobResult::Status::OutOfMemory)
      shrink = 0.25;
    else if (!isRefused)
      shrink = made.job.budgetSeconds * 1e6 / result.timings[0].medianUs / 2;
    std::optional<IsolatedJob> next =
        maker.make(kernel, made.record.fraction * shrink,
                   made.usesLibraries && !isRefused);
    if (!next)
      return failure();
    canShrink = isRefused || next->record.fraction < made.record.fraction;
    made = std::move(*next);
  }
}

void timeInIsolation(
    ArrayRef<TimedKernel> kernels, worker::Client &client,
    const MeasureOptions &options,
    function_ref<void(const TimedKernel &, CostRecord &)> done) {
  const worker::DeviceInfo &device = client.getDevice();
  IsolatedJobMaker maker(getTarget(device), device.threads,
                         device.availableBytes, options);
  ProgressBar progress(kernels.size());
  using Clock = std::chrono::steady_clock;
  Clock::time_point start = Clock::now();
  std::multimap<double, std::pair<const TimedKernel *, IsolatedJob>,
                std::greater<>>
      noisy;
  // Nothing compiles while a kernel is timed. Batches keep the cores busy, and
  // let results reach the database early.
  constexpr size_t kBatch = 32;
  for (size_t first = 0; first < kernels.size(); first += kBatch) {
    progress.show("compiling", first);
    SmallVector<std::pair<const TimedKernel *, IsolatedJob>, 0> batch;
    std::vector<worker::Kernel> sources;
    for (const TimedKernel &kernel :
         kernels.drop_front(first).take_front(kBatch))
      if (std::optional<IsolatedJob> code = maker.make(kernel)) {
        sources.push_back(code->job.kernels[0]);
        batch.emplace_back(&kernel, std::move(*code));
      }
    client.precompile(sources);
    for (auto [position, entry] : llvm::enumerate(batch)) {
      progress.show("measuring", first + position);
      auto &[kernel, made] = entry;
      if (failed(time(*kernel, made, maker, client)))
        continue;
      done(*kernel, made.record);
      if (const Timing &timing = made.record.timing; timing.noisy)
        noisy.emplace(timing.medianUs *
                          static_cast<double>(kernel->entry.launches.size()),
                      std::move(entry));
    }
  }

  // A disturbance often outlasts one kernel's resampling, so noisy kernels get
  // a later turn, costliest first, in half as much time again.
  Clock::time_point deadline = Clock::now() + (Clock::now() - start) / 2;
  for (auto &[kernel, code] : llvm::make_second_range(noisy)) {
    if (Clock::now() > deadline)
      break;
    progress.show("resampling", kernels.size());
    timeAgain(code, client);
    done(*kernel, code.record);
  }
}

} // namespace mlir::prof
