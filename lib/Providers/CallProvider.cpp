#include "CallProvider.h"

#include "Native/NativeProviders.h"
#include "ProgressBar.h"
#include "prof/Analysis/StoredKernels.h"
#include "prof/Cost/Ceilings.h"
#include "prof/Support/Error.h"
#include "prof/Targets/Registry.h"

namespace mlir::prof {

using worker::JobResult;

const Framework *Framework::find(const MeasureOptions &options) {
  return options.recording  ? &getPyTorch()
         : options.schedule ? &getXla()
                            : nullptr;
}

void Framework::checkOptions(const MeasureOptions &options) const {
  StringRef kind = StringRef(options.device).split(':').first;
  bool isForeign =
      kind == "xla" || (findTarget(kind) && kind != "cpu" && kind != "cuda");
  std::string device = "device=" + options.device;
  for (auto [isSet, option] :
       {std::pair(isForeign, device.c_str()),
        {options.execute == ExecuteMode::InGraph, "execute=in-graph"},
        {!options.jobFile.empty(), "job-file"},
        {!options.libraries, "libraries=false"}})
    if (isSet)
      throw Error(("the module is " + name + "'s own program, so " + option +
                   " does not apply; for prof's kernels, use runtime=\"prof\"")
                      .str());
}

JobResult CallProvider::time(std::string call, std::string cache) {
  return client.time({std::move(call), std::move(cache), options.runIters,
                      options.timeBudgetSeconds, options.seed});
}

void CallProvider::measureCeilings() {
  bool isGpu = environment.isGpu();
  int64_t bytes = int64_t{isGpu ? 1024 : 256} << 20, side = isGpu ? 8192 : 1536;
  std::vector<std::pair<CostRecord, std::string>> ceilings{
      {Ceilings::makeCopyRecord(Transfer::OnDevice, bytes),
       framework.makeCopy(bytes / 4)}};
  for (const char *type : {"f32", "bf16"})
    if (type == StringRef("f32") || client.getDevice().nativeBf16)
      ceilings.emplace_back(
          Ceilings::makeMatmulRecord(type, 2 * side * side * side),
          framework.makeMatmul(type, side));
  for (auto &[record, call] : ceilings) {
    if (!options.refresh &&
        !database.getRecords(environment, record.key).empty())
      continue;
    if (JobResult result = time(call, "");
        result.status == JobResult::Status::Ok) {
      record.setTiming(result.timings[0]);
      record.replacesStored = options.refresh;
      database.store(environment, record);
    }
  }
  if (int64_t total = client.getDevice().totalBytes; total > 0)
    database.store(environment, Ceilings::makeMemoryRecord(total));
}

void CallProvider::provide(KernelTable &, ArrayRef<KernelTable::Entry *> open,
                           Diagnostics &diagnostics) {
  std::vector<TimedKernel> kernels =
      getTimedKernels(open, options, environment.isGpu());
  if (!kernels.empty() && database.isText())
    diagnostics.warn(
        "the database is exported text, so new times are not saved in it");
  ProgressBar progress(kernels.size());
  for (auto [position, kernel] : llvm::enumerate(kernels)) {
    if (!framework.canRun(kernel.entry.op))
      continue;
    progress.show("measuring", position);
    auto launch = cast<LaunchOp>(kernel.entry.op);
    JobResult result =
        time(launch.getCall().str(), formatCacheStates(kernel.cache));
    if (result.status != JobResult::Status::Ok) {
      progress.clear();
      diagnostics.warn(framework.name.str() + " could not time " +
                       launch.getSummary().str() + ": " + result.message);
      continue;
    }
    CostRecord record =
        kernel.makeRecord(kernel.getSettings(/*sliced=*/false),
                          kernel.entry.key->allowsTf32 &&
                                  client.getDevice().computeCapability >= 80
                              ? "tf32"
                              : "");
    record.setTiming(result.timings[0]);
    record.replacesStored = options.refresh;
    storeTimed(database, environment, record,
               kernel.chooseRecord(database.getRecords(environment, record.key),
                                   environment));
    kernel.answer(record, diagnostics);
  }
  if (options.ceilings)
    measureCeilings();
}

} // namespace mlir::prof
