#include "IsolatedJobs.h"

#include "prof/Analysis/SyntheticInputs.h"

#include "llvm/Support/FormatVariadic.h"

namespace mlir::prof {

static constexpr double kMiB = 1 << 20;

IsolatedJobMaker::IsolatedJobMaker(const Target &target, int threads,
                                   int64_t availableBytes,
                                   const MeasureOptions &options)
    : target(target), threads(threads),
      maxBytes(static_cast<double>(availableBytes) / 2), options(options) {
  double budgetMiB = options.memoryBudgetMiB > 0
                         ? options.memoryBudgetMiB
                         : target.backend->getScale(target).memoryBudgetMiB;
  if (budgetMiB > 0)
    maxBytes = std::min(maxBytes, budgetMiB * kMiB);
}

/// From rates that few cores or multiprocessors beat, so it slices only what
/// clearly needs it. The worker reports the rest.
double IsolatedJobMaker::guessFraction(Operation *kernel,
                                       bool useLibraries) const {
  TargetBackend::Scale scale = target.backend->getScale(target);
  double flopsPerThread = useLibraries ? scale.libraryFlopsPerThread
                                       : scale.generatedFlopsPerThread;
  Work work = getKernelWork(kernel);
  double seconds =
      std::max(static_cast<double>(work.flops) / flopsPerThread,
               static_cast<double>(work.bytes) / scale.bytesPerThread) /
      threads;
  return seconds > options.timeBudgetSeconds
             ? options.timeBudgetSeconds / seconds / 4
             : 1;
}

IsolatedJob IsolatedJobMaker::wrap(const TimedKernel &kernel,
                                   GeneratedKernel code) const {
  IsolatedJob made{kernel.makeRecord(kernel.getSettings(code.fraction < 1),
                                     code.computeType),
                   {worker::Job::Timing::Isolated}};
  made.record.fraction = code.fraction;
  made.bytes = code.getTotalBytes();
  worker::Job &job = made.job;
  job.kernels.push_back(std::move(code.kernel));
  job.samples = options.runIters;
  job.budgetSeconds = options.timeBudgetSeconds;
  job.seed = options.seed;
  worker::Step &launch = job.steps.emplace_back();
  SyntheticInputs inputs(kernel.entry.op);
  for (auto [position, bytes] : llvm::enumerate(code.bufferBytes)) {
    launch.buffers.push_back(static_cast<int>(position));
    job.buffers.push_back({bytes, {}, kernel.cache[position]});
    if (position < kernel.entry.op->getNumOperands())
      job.buffers.back().fill =
          inputs.getFill(kernel.entry.op->getOperand(position));
  }
  return made;
}

std::optional<IsolatedJob> IsolatedJobMaker::make(const TimedKernel &kernel,
                                                  double fraction,
                                                  bool useLibraries) const {
  if (kernel.entry.op
          ->walk([](Operation *op) {
            return hasDataDependentTrips(op) ? WalkResult::interrupt()
                                             : WalkResult::advance();
          })
          .wasInterrupted()) {
    kernel.fail("its trip count depends on data; give trip-count=N or "
                "prof.trip_count on the scf.for");
    return std::nullopt;
  }
  useLibraries &= !kernel.entry.key->isGenerated;
  fraction = std::min(fraction, guessFraction(kernel.entry.op, useLibraries));
  double bytes = 0;
  for (int attempt = 0; attempt < 16; ++attempt) {
    llvm::Expected<GeneratedKernel> code =
        generateKernel(kernel.entry.op, {target, fraction, useLibraries,
                                         KernelInputs::Isolated});
    if (!code) {
      kernel.fail(llvm::toString(code.takeError()));
      return std::nullopt;
    }
    bytes = static_cast<double>(code->getTotalBytes());
    if (bytes <= maxBytes) {
      IsolatedJob made = wrap(kernel, std::move(*code));
      made.usesLibraries = useLibraries;
      made.record.isRefused = !useLibraries && !kernel.entry.key->isGenerated;
      return made;
    }
    fraction *= std::min(0.5, maxBytes / bytes);
  }
  kernel.fail(llvm::formatv("even a slice of it needs {0:f1} MiB, and "
                            "{1:f1} MiB may be used (see memory-budget=)",
                            bytes / kMiB, maxBytes / kMiB));
  return std::nullopt;
}

} // namespace mlir::prof
