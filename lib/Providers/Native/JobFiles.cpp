#include "../Database/Devices.h"
#include "CeilingJobs.h"
#include "IsolatedJobs.h"
#include "NativeProviders.h"

#include "prof/Worker/JobFile.h"

#include "llvm/Support/Path.h"

namespace mlir::prof {

static_assert(worker::JobFile::kVersion == CostDB::kResultsVersion);

/// The worker cannot generate code, so each smaller slice that it may need
/// comes along, down to one that suits any device.
static void addAttempts(const TimedKernel &kernel,
                        const IsolatedJobMaker &maker, const Target &target,
                        bool useLibraries, bool replacesStored,
                        std::vector<worker::Attempt> &attempts) {
  constexpr int64_t kSmallBytes = 256 << 20;
  constexpr double kShrink = 1.0 / 8;
  double smallFlops =
      useLibraries ? target.backend->getScale(target).smallLibraryFlops : 1e10;
  for (std::optional<IsolatedJob> made = maker.make(kernel, 1, useLibraries),
                                  next;
       made; made = std::move(next)) {
    double fraction = made->record.fraction;
    bool isSmall =
        made->bytes <= kSmallBytes &&
        static_cast<double>(made->record.key.flops) * fraction <= smallFlops;
    next = isSmall ? std::nullopt
                   : maker.make(kernel, fraction * kShrink, useLibraries);
    if (next && next->record.fraction >= fraction)
      next.reset();
    made->job.abandonOverBudget = next.has_value();
    made->record.replacesStored = replacesStored;
    attempts.push_back({made->record.getLabel(), std::move(made->job)});
    attempts.back().label["executions"] = kernel.entry.executions;
  }
}

void JobFileProvider::provide(KernelTable &table,
                              ArrayRef<KernelTable::Entry *> open,
                              Diagnostics &diagnostics) {
  if (size_t stored =
          llvm::count_if(table.entries, [](const KernelTable::Entry &entry) {
            return isKernel(entry.op) && entry.cost.isKnown();
          }))
    diagnostics.note(std::to_string(stored) +
                     (stored == 1 ? " kernel is" : " kernels are") +
                     " stored for " + environment.device +
                     "; for another device, give refresh=true");

  // The first attempts suit a large device.
  constexpr int64_t kLargeMemory = int64_t{256} << 30;
  IsolatedJobMaker maker(target, target.backend->getScale(target).mostThreads,
                         kLargeMemory, options);
  worker::JobFile file{target.backend->kind, target.computeCapability,
                       describePortableCodegen(target)};
  for (const TimedKernel &kernel :
       getTimedKernels(open, options, target.isGpu())) {
    std::vector<worker::Attempt> attempts;
    addAttempts(kernel, maker, target, /*useLibraries=*/true, options.refresh,
                attempts);
    if (attempts.empty())
      continue;
    // A GPU's libraries may refuse a call that can also be generated.
    if (target.isGpu() && getInfo(kernel.entry.key->kind).isLibraryCall)
      addAttempts(kernel, maker, target, /*useLibraries=*/false,
                  options.refresh, attempts);
    file.entries.push_back(std::move(attempts));
    kernel.fail("its kernel waits in the job file '" +
                llvm::sys::path::filename(options.jobFile).str() + "'");
  }
  size_t kernels = file.entries.size();
  if (options.ceilings)
    for (const CeilingJob &ceiling :
         getMissingCeilings(database, environment, target, options.refresh))
      file.entries.push_back({{ceiling.record.getLabel(), ceiling.job}});
  file.write(options.jobFile);
  diagnostics.note("wrote " + std::to_string(kernels) + " kernels and " +
                   std::to_string(file.entries.size() - kernels) +
                   " ceilings to " + options.jobFile);
}

} // namespace mlir::prof
