#include "IsolatedJobs.h"

#include "llvm/Support/Process.h"

#include <chrono>

namespace mlir::prof {
namespace {

using worker::JobResult;

class ProgressBar {
public:
  explicit ProgressBar(size_t total)
      : total(total), shown(llvm::sys::Process::StandardErrIsDisplayed()) {}
  ProgressBar(const ProgressBar &) = delete;
  ProgressBar &operator=(const ProgressBar &) = delete;
  ~ProgressBar() { clear(); }

  void show(StringRef activity, size_t done) const {
    constexpr size_t kWidth = 30;
    size_t filled = done * kWidth / total;
    if (shown)
      llvm::errs() << "\r\033[K" << activity << " [" << std::string(filled, '#')
                   << std::string(kWidth - filled, '.') << "] " << done << "/"
                   << total << " kernels";
  }
  void clear() const {
    if (shown)
      llvm::errs() << "\r\033[K";
  }

private:
  size_t total;
  bool shown;
};

} // namespace

/// Keeps the quieter of the two records.
static void timeAgain(DistinctKernel &kernel, IsolatedJob &made,
                      worker::Client &client) {
  made.job.abandonOverBudget = false;
  JobResult result = client.run(made.job);
  // Disturbances only add time.
  if (result.status == JobResult::Status::Ok && kernel.record &&
      (!result.timings[0].noisy ||
       result.timings[0].medianUs < kernel.record->timeUs))
    kernel.record->setTiming(result.timings[0]);
}

/// Leaves `made` as the job that was timed.
static void time(DistinctKernel &kernel, IsolatedJob &made,
                 const IsolatedJobMaker &maker, worker::Client &client) {
  constexpr int kMaxAttempts = 5;
  bool canShrink = !isa<LoopNestOp>(kernel.op);
  for (int attempt = 1;; ++attempt) {
    made.job.abandonOverBudget = canShrink && attempt < kMaxAttempts;
    JobResult result = client.run(made.job);
    if (result.status == JobResult::Status::Ok)
      return kernel.record.emplace(made.record).setTiming(result.timings[0]);
    bool isRefused = result.status == JobResult::Status::Refused;
    if (result.status == JobResult::Status::Failed ||
        (isRefused ? !made.usesLibraries : !made.job.abandonOverBudget)) {
      kernel.failure =
          result.message.empty() ? "the worker gave no time" : result.message;
      return;
    }
    double shrink =
        isRefused ? 1
        : result.status == JobResult::Status::OutOfMemory
            ? 0.25
            : made.job.budgetSeconds * 1e6 / result.timings[0].medianUs / 2;
    std::optional<IsolatedJob> next =
        maker.make(kernel, made.record.fraction * shrink,
                   made.usesLibraries && !isRefused);
    if (!next)
      return;
    canShrink = isRefused || next->record.fraction < made.record.fraction;
    made = std::move(*next);
  }
}

void timeInIsolation(ArrayRef<DistinctKernel *> kernels, worker::Client &client,
                     const MeasureOptions &options,
                     function_ref<void(DistinctKernel &)> done) {
  const worker::DeviceInfo &device = client.getDevice();
  IsolatedJobMaker maker(Target(device), device.threads, device.availableBytes,
                         options);
  ProgressBar progress(kernels.size());
  using Clock = std::chrono::steady_clock;
  Clock::time_point start = Clock::now();
  std::multimap<double, std::pair<DistinctKernel *, IsolatedJob>,
                std::greater<>>
      noisy;
  // Nothing compiles while a kernel is timed. Batches keep the cores busy, and
  // let results reach the database early.
  constexpr size_t kBatch = 32;
  for (size_t first = 0; first < kernels.size(); first += kBatch) {
    progress.show("compiling", first);
    SmallVector<std::pair<DistinctKernel *, IsolatedJob>, 0> batch;
    std::vector<worker::Kernel> sources;
    for (DistinctKernel *kernel : kernels.drop_front(first).take_front(kBatch))
      if (std::optional<IsolatedJob> code = maker.make(*kernel)) {
        sources.push_back(code->job.kernels[0]);
        batch.emplace_back(kernel, std::move(*code));
      }
    client.precompile(sources);
    for (auto [position, entry] : llvm::enumerate(batch)) {
      progress.show("measuring", first + position);
      DistinctKernel &kernel = *entry.first;
      time(kernel, entry.second, maker, client);
      done(kernel);
      if (kernel.record && kernel.record->noisy)
        noisy.emplace(kernel.record->timeUs *
                          static_cast<double>(kernel.launches.size()),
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
    timeAgain(*kernel, code, client);
    done(*kernel);
  }
}

} // namespace mlir::prof
