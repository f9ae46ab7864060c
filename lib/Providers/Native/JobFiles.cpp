#include "IsolatedJobs.h"

#include "prof/Support/Terminal.h"
#include "prof/Worker/JobFile.h"

#include "llvm/Support/Path.h"

namespace mlir::prof {

/// The worker cannot generate code, so each smaller slice that it may need
/// comes along, down to one that suits any device.
static void addAttempts(DistinctKernel &kernel, const IsolatedJobMaker &maker,
                        const Target &target, bool useLibraries,
                        bool replacesStored,
                        std::vector<worker::Attempt> &attempts) {
  constexpr int64_t kSmallBytes = 256 << 20;
  constexpr double kShrink = 1.0 / 8;
  double smallFlops = target.isGpu() && useLibraries ? 1e11 : 1e10;
  for (std::optional<IsolatedJob> made = maker.make(kernel, 1, useLibraries),
                                  next;
       made; made = std::move(next)) {
    double fraction = made->record.fraction;
    bool isSmall =
        made->bytes <= kSmallBytes &&
        static_cast<double>(made->record.flops) * fraction <= smallFlops;
    next = isSmall ? std::nullopt
                   : maker.make(kernel, fraction * kShrink, useLibraries);
    if (next && next->record.fraction >= fraction)
      next.reset();
    made->job.abandonOverBudget = next.has_value();
    made->record.replacesStored = replacesStored;
    attempts.push_back({made->record.getLabel(), std::move(made->job)});
    attempts.back().label["executions"] = kernel.executions;
  }
}

void writeJobFile(ArrayRef<DistinctKernel *> kernels,
                  ArrayRef<CeilingJob> ceilings, const Target &target,
                  std::map<std::string, std::string> libraries,
                  const MeasureOptions &options) {
  // The first attempts suit a large device.
  constexpr int64_t kLargeMemory = int64_t{256} << 30;
  IsolatedJobMaker maker(target, target.isGpu() ? 132 : 32, kLargeMemory,
                         options);
  worker::JobFile file{target.isGpu() ? "cuda" : "cpu",
                       target.computeCapability, std::move(libraries)};
  for (DistinctKernel *kernel : kernels) {
    std::vector<worker::Attempt> attempts;
    addAttempts(*kernel, maker, target, /*useLibraries=*/true, options.refresh,
                attempts);
    if (attempts.empty())
      continue;
    if (target.isGpu() && isa<ContractOp, ConvOp>(kernel->op))
      addAttempts(*kernel, maker, target, /*useLibraries=*/false,
                  options.refresh, attempts);
    file.entries.push_back(std::move(attempts));
    kernel->failure = "its kernel waits in the job file '" +
                      llvm::sys::path::filename(options.jobFile).str() + "'";
  }
  size_t count = file.entries.size();
  for (const CeilingJob &ceiling : ceilings)
    file.entries.push_back({{ceiling.record.getLabel(), ceiling.job}});
  file.write(options.jobFile);
  printNote("wrote " + std::to_string(count) + " kernels and " +
            std::to_string(ceilings.size()) + " ceilings to " +
            options.jobFile);
}

} // namespace mlir::prof
