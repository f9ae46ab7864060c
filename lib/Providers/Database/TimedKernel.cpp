#include "TimedKernel.h"

#include "prof/Analysis/StoredKernels.h"
#include "prof/Analysis/SyntheticInputs.h"
#include "prof/Codegen/Codegen.h"
#include "prof/Dialect/IR/Precision.h"
#include "prof/Support/Locale.h"

#include "llvm/Support/FormatVariadic.h"

namespace mlir::prof {

using worker::CacheState;

static std::string describeMethod(Operation *kernel) {
  if (auto matmul = dyn_cast<ContractOp>(kernel)) {
    bool isFp8 = getElementType(matmul.getLhs()).isFloat(8);
    return isFp8 && Precision::of(kernel).allowsFastAccumulation()
               ? " accumulation=fast"
               : "";
  }
  if (getThreading(kernel) == NestThreading::Threaded)
    return " threads=all";
  auto fusion = dyn_cast<FusionOp>(kernel);
  bool sorts = fusion && !fusion.getBody().getOps<SortOp>().empty();
  return sorts && SyntheticInputs(kernel).hasIntegerKeys ? " keys=random" : "";
}

TimedKernel::TimedKernel(KernelTable::Entry &entry,
                         const MeasureOptions &options, bool isOnGpu)
    : entry(entry), options(options), cache(entry.cache),
      method(describeMethod(entry.op)) {
  if (isOnGpu && entry.key->isGenerated)
    method += " code=tiled";
  if (options.cache != CacheMode::Program)
    llvm::fill(cache, options.cache == CacheMode::Cold ? CacheState::Cold
                                                       : CacheState::Hot);
  entry.describeCaches(cache);
}

std::vector<TimedKernel> getTimedKernels(ArrayRef<KernelTable::Entry *> entries,
                                         const MeasureOptions &options,
                                         bool isOnGpu) {
  std::vector<TimedKernel> kernels;
  for (KernelTable::Entry *entry : entries)
    if (isKernel(entry->op))
      kernels.emplace_back(*entry, options, isOnGpu);
  return kernels;
}

std::string TimedKernel::getSettings(bool sliced) const {
  PlainNumbers numbers;
  std::string settings = "isolated cache=" + formatCacheStates(cache) + method;
  if (sliced)
    settings +=
        llvm::formatv(" slice={0:e2}s,{1:e2}MiB", options.timeBudgetSeconds,
                      options.memoryBudgetMiB);
  return settings;
}

CostRecord TimedKernel::makeRecord(std::string settings,
                                   std::string computeType) const {
  CostRecord record{.key = *entry.key,
                    .settings = std::move(settings),
                    .summary = summarizeKernel(entry.op),
                    .computeType = std::move(computeType)};
  if (record.key.matmul && record.computeType == "tf32")
    record.key.matmul->type = "tf32";
  return record;
}

/// Whether events timed it because CUPTI had lost its records.
static bool wasTimedWithFallbackTimer(const CostRecord &record,
                                      const Environment &environment) {
  auto timer = environment.libraries.find("timer");
  return timer != environment.libraries.end() &&
         timer->second != record.timing.timer;
}

std::optional<CostRecord>
TimedKernel::chooseRecord(ArrayRef<CostRecord> stored,
                          const Environment &environment) const {
  auto hasSameSettings = [&](const CostRecord &record) {
    return record.settings == getSettings(record.fraction < 1);
  };
  auto willDo = [&](const CostRecord &record) {
    if (options.execute == ExecuteMode::Never)
      return true;
    return !options.refresh && hasSameSettings(record) &&
           record.timing.samples >= options.runIters &&
           !wasTimedWithFallbackTimer(record, environment);
  };
  auto getRank = [&](const CostRecord &record) {
    return std::tuple(hasSameSettings(record), record.fraction,
                      record.settings != kInGraphSettings);
  };

  std::optional<CostRecord> best;
  for (const CostRecord &record : stored)
    if (record.key.isSameKernel(*entry.key) && willDo(record) &&
        (!best || getRank(record) > getRank(*best)))
      best = record;
  return best;
}

/// By what factor a time is assumed to miss when it is of a slice, of other
/// settings, or of other code.
static constexpr double kSliceSpread = 1.15, kSettingsSpread = 1.5,
                        kStandInSpread = 10;

void markIfSerialized(Operation *kernel, KernelCost &cost) {
  if (getThreading(kernel) != NestThreading::Serialized)
    return;
  cost.source = CostSource::Modelled;
  cost.basis = "its parallel loops on one thread, since they reduce, have "
               "bounds that vary, or are not outermost";
  cost.assumeSpread(kStandInSpread);
}

void TimedKernel::answer(const CostRecord &record,
                         Diagnostics &diagnostics) const {
  KernelCost &cost = entry.cost;
  bool isSliced = record.fraction < 1;
  cost = {.source = isSliced ? CostSource::Interpolated : CostSource::Measured,
          .timing = record.timing,
          .computeType = record.computeType};
  if (isSliced)
    cost.assumeSpread(kSliceSpread);
  if (record.settings != kInGraphSettings &&
      record.settings != getSettings(isSliced)) {
    cost.assumeSpread(kSettingsSpread);
    cost.source = CostSource::Interpolated;
    cost.basis = "its kernel, timed as " + record.settings + " and not as " +
                 getSettings(/*sliced=*/false);
  }
  markIfSerialized(entry.op, cost);
  if (record.isRefused) {
    cost.source = CostSource::Modelled;
    cost.basis = "generated code, since the library refused it";
    cost.assumeSpread(kStandInSpread);
    diagnostics.note(record.summary +
                     " (refused by the library) is timed as generated code, "
                     "which may be far slower");
  }
}

} // namespace mlir::prof
