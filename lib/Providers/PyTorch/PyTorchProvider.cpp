#include "PyTorchProvider.h"
#include "../Native/NativeProviders.h"
#include "../ProgressBar.h"
#include "prof/Analysis/StoredKernels.h"
#include "prof/Cost/Ceilings.h"
#include "prof/Support/Error.h"

#include <nlohmann/json.hpp>

namespace mlir::prof {

using nlohmann::json;
using worker::JobResult;

void checkRecording(const MeasureOptions &options, StringRef kind,
                    int64_t computeCapability, Diagnostics &diagnostics) {
  for (auto [isSet, name] :
       {std::pair(options.device == "xla", "device=xla"),
        {options.execute == ExecuteMode::InGraph, "execute=in-graph"},
        {!options.jobFile.empty(), "job-file"},
        {!options.libraries, "libraries=false"}})
    if (isSet)
      throw Error(std::string("the module is PyTorch's own program, so ") +
                  name +
                  " does not apply; for prof's kernels, use runtime=\"prof\"");
  Recording recording = options.recording.value_or(Recording());
  if (!kind.empty() && kind != recording.device)
    throw Error("the module was recorded for device=" + recording.device +
                ", and PyTorch runs other ops on " + kind.str() +
                "; record it again for that device");
  if (computeCapability > 0 && recording.device == "cuda" &&
      computeCapability / 10 != recording.computeCapability / 10)
    diagnostics.warn("PyTorch chose the module's kernels for sm_" +
                     std::to_string(recording.computeCapability) +
                     ", and may choose others for this sm_" +
                     std::to_string(computeCapability) +
                     "; record it again for that device");
}

bool isPyTorchsOwn(Operation *kernel) {
  auto launch = dyn_cast<LaunchOp>(kernel);
  return launch && (launch.getSummary().starts_with("aten.") ||
                    launch.getSummary().starts_with("torchvision."));
}

JobResult PyTorchProvider::time(std::string call, std::string cache) {
  return client.time({std::move(call), std::move(cache), options.runIters,
                      options.timeBudgetSeconds, options.seed});
}

static std::string makeCall(const char *op, const char *second, StringRef type,
                            const Shape &shape) {
  json tensor{{"type", type}, {"shape", shape}, {"strides", getStrides(shape)}};
  return json{{"op", op},
              {"overload", "default"},
              {"arguments", {{"self", "%0"}, {second, "%1"}}},
              {"tensors", {tensor, tensor}}}
      .dump();
}

void PyTorchProvider::measureCeilings() {
  bool isGpu = environment.isGpu();
  int64_t bytes = int64_t{isGpu ? 1024 : 256} << 20, side = isGpu ? 8192 : 1536;
  std::vector<std::pair<CostRecord, std::string>> ceilings{
      {Ceilings::makeCopyRecord(Transfer::OnDevice, bytes),
       makeCall("aten.copy_", "src", "f32", {bytes / 4})}};
  for (const char *type : {"f32", "bf16"})
    if (type == StringRef("f32") || client.getDevice().nativeBf16)
      ceilings.emplace_back(
          Ceilings::makeMatmulRecord(type, 2 * side * side * side),
          makeCall("aten.mm", "mat2", type, {side, side}));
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

void PyTorchProvider::provide(KernelTable &,
                              ArrayRef<KernelTable::Entry *> open,
                              Diagnostics &diagnostics) {
  std::vector<TimedKernel> kernels = getTimedKernels(open, options);
  if (!kernels.empty() && database.isText())
    diagnostics.warn(
        "the database is exported text, so new times are not saved in it");
  ProgressBar progress(kernels.size());
  for (auto [position, kernel] : llvm::enumerate(kernels)) {
    if (!isPyTorchsOwn(kernel.entry.op))
      continue;
    progress.show("measuring", position);
    auto launch = cast<LaunchOp>(kernel.entry.op);
    JobResult result =
        time(launch.getCall().str(), formatCacheStates(kernel.cache));
    if (result.status != JobResult::Status::Ok) {
      progress.clear();
      diagnostics.warn("PyTorch could not time " + launch.getSummary().str() +
                       ": " + result.message);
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
