#include "prof/Analysis/StepOptions.h"
#include "prof/Conversion/DeviceGroups.h"
#include "prof/Cost/DeviceDescription.h"
#include "prof/Cost/RateTypes.h"

#include "mlir/IR/Builders.h"
#include "prof/Conversion/Lowering.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::prof {

static constexpr std::array<StringLiteral, 3> kOverlapNames{
    "none", "program-order", "latency-hiding"};

StringRef getName(sim::Overlap overlap) {
  return kOverlapNames[static_cast<size_t>(overlap)];
}

StringRef getName(sim::PipelineSchedule schedule) {
  return sim::kPipelineScheduleNames[static_cast<size_t>(schedule)];
}

static Attribute getField(Operation *op, StringRef dictionary, StringRef name) {
  auto fields = op->getAttrOfType<DictionaryAttr>(dictionary);
  return fields ? fields.get(name) : Attribute();
}

static std::string getText(Operation *op, StringRef dictionary,
                           StringRef name) {
  return readText(getField(op, dictionary, name));
}

static std::map<int64_t, double> readFactors(Attribute attribute) {
  std::map<int64_t, double> factors;
  if (auto byRank = dyn_cast_if_present<DictionaryAttr>(attribute))
    for (NamedAttribute entry : byRank)
      if (int64_t rank = 0; !entry.getName().strref().getAsInteger(10, rank))
        factors[rank] = readTime(entry.getValue()).value_or(1);
  return factors;
}

static sim::PipelineShape readPipeline(Operation *function) {
  auto getCount = [&](StringRef name) {
    return static_cast<int>(std::clamp<int64_t>(
        readInteger(getField(function, kStepAttr, name)).value_or(1), 0,
        INT32_MAX));
  };
  sim::PipelineShape shape{.stages = getCount("pipeline_stages"),
                           .microbatches = getCount("microbatches"),
                           .chunksPerStage = getCount("virtual_stages")};
  const auto &names = sim::kPipelineScheduleNames;
  if (const auto *name =
          llvm::find(names, getText(function, kStepAttr, "schedule"));
      name != names.end())
    shape.schedule = static_cast<sim::PipelineSchedule>(name - names.begin());
  return shape;
}

StepOptions StepOptions::recall(ModuleOp module) {
  StepOptions options;
  module.walk<WalkOrder::PreOrder>([&](FunctionOpInterface function) {
    auto get = [&](StringRef name) {
      return getField(function, kStepAttr, name);
    };
    const auto *name = llvm::find(kOverlapNames, readText(get("overlap")));
    if (name != kOverlapNames.end())
      options = {static_cast<sim::Overlap>(name - kOverlapNames.begin()),
                 readTime(get("launch_us")),
                 readTime(get("gap_us")),
                 static_cast<bool>(get("allow_mixed")),
                 !get("rewrite_collectives"),
                 readInteger(get("device_memory_bytes")).value_or(0),
                 readPipeline(function),
                 readTexts(get("pipeline_cuts")),
                 readFactors(get("slow_ranks")),
                 readFactors(get("slow_links"))};
    return WalkResult::skip();
  });
  return options;
}

void StepOptions::write(MLIRContext *context, NamedAttrList &fields) const {
  Builder b(context);
  fields.set("overlap",
             b.getStringAttr(getName(overlap.value_or(sim::Overlap::None))));
  fields.set("gap_us", b.getF64FloatAttr(gapUs.value_or(0)));
  if (launchUs)
    fields.set("launch_us", b.getF64FloatAttr(*launchUs));
  if (allowMixed)
    fields.set("allow_mixed", b.getBoolAttr(true));
  if (!rewritesCollectives)
    fields.set("rewrite_collectives", b.getBoolAttr(false));
  if (memoryBytes > 0)
    fields.set("device_memory_bytes", b.getI64IntegerAttr(memoryBytes));
  if (isPipelined()) {
    fields.set("pipeline_stages", b.getI64IntegerAttr(pipeline.stages));
    fields.set("microbatches", b.getI64IntegerAttr(pipeline.microbatches));
    fields.set("virtual_stages", b.getI64IntegerAttr(pipeline.chunksPerStage));
    fields.set("schedule", b.getStringAttr(getName(pipeline.schedule)));
  }
  if (!cuts.empty())
    fields.set("pipeline_cuts",
               b.getStrArrayAttr(llvm::to_vector_of<StringRef>(cuts)));
  for (auto [name, factors] :
       {std::pair("slow_ranks", &slowRanks), {"slow_links", &slowLinks}}) {
    NamedAttrList byRank;
    for (auto [rank, factor] : *factors)
      byRank.set(std::to_string(rank), b.getF64FloatAttr(factor));
    if (!byRank.empty())
      fields.set(name, byRank.getDictionary(context));
  }
}

std::string StepOptions::findProblem() const {
  // That many take about 1 GB.
  constexpr int64_t kMostPasses = 1 << 18;
  if (std::min({pipeline.stages, pipeline.microbatches,
                pipeline.chunksPerStage}) < 1)
    return "pipeline-stages, microbatches and virtual-stages must be at least "
           "1";
  if (static_cast<double>(pipeline.stages) * pipeline.microbatches *
          pipeline.chunksPerStage >
      kMostPasses)
    return llvm::formatv("pipeline-stages times microbatches times "
                         "virtual-stages is past the limit of {0}",
                         kMostPasses);
  if (pipeline.chunksPerStage > 1 &&
      (pipeline.schedule != sim::PipelineSchedule::Interleaved ||
       pipeline.stages == 1))
    return "virtual-stages needs schedule=interleaved and two stages or more";
  if (!cuts.empty() && std::ssize(cuts) + 1 != pipeline.countChunks())
    return llvm::formatv("pipeline-cuts has {0} cuts, and {1} stages of {2} "
                         "virtual stages each need {3}",
                         cuts.size(), pipeline.stages, pipeline.chunksPerStage,
                         pipeline.countChunks() - 1);
  constexpr size_t kMostSlowRanks = 64;
  if (slowRanks.size() > kMostSlowRanks)
    return llvm::formatv("slow-ranks takes at most {0} ranks", kMostSlowRanks);
  for (const std::map<int64_t, double> *factors : {&slowRanks, &slowLinks})
    for (auto [rank, factor] : *factors)
      if (rank < 0 || !std::isfinite(factor) || factor < 1 || factor > 1e6)
        return "slow-ranks and slow-links take RANK:FACTOR, with a factor from "
               "1 to a million";
  return "";
}

StepHardware StepHardware::read(ModuleOp module) {
  auto readKind = [&](StringRef dictionary) -> std::string {
    std::string kind = getText(module, dictionary, "kind");
    return kind.empty() ? "" : kind == "cpu" ? "CPU" : "GPU";
  };
  StepHardware hardware{readKind(kDeviceAttr), readKind(kClusterAttr),
                        getText(module, kTracesAttr, "hardware"),
                        getText(module, kDeviceAttr, "name"),
                        getText(module, kMeasurementAttr, "fusion") == "none"};
  if (auto kernels = dyn_cast_if_present<DictionaryAttr>(
          getField(module, kDeviceAttr, "unattributed_us")))
    for (NamedAttribute kernel : kernels)
      hardware.unattributedUs += readTime(kernel.getValue()).value_or(0);
  if (getField(module, kDeviceAttr, "wall_us"))
    hardware.runtime = "xla";
  if (std::optional<XlaSchedule> schedule = XlaSchedule::read(module)) {
    hardware.runtime = "xla";
    hardware.xlaPeakBytes = schedule->peakBytes;
  }
  if (module->hasAttr(Recording::kAttr))
    hardware.runtime = "pytorch";
  hardware.startupBytes =
      readInteger(getField(module, Recording::kAttr, "startup_bytes"))
          .value_or(0);
  hardware.devices = DeviceCounts::read(module).getTotal();
  hardware.dispatchUs =
      readTime(getField(module, kDeviceAttr, "dispatch_us")).value_or(0);
  auto ceilings = dyn_cast_if_present<DictionaryAttr>(
      getField(module, kDeviceAttr, "ceilings"));
  if (!ceilings)
    return hardware;
  hardware.memoryBytes = readInteger(ceilings.get("memory_bytes")).value_or(0);
  hardware.gapUs = readTime(ceilings.get("gap_us"));
  hardware.copyBytesPerUs =
      readTime(ceilings.get("copy_bytes_per_s")).value_or(0) / 1e6;
  if (auto shares = ceilings.getAs<DictionaryAttr>("sustained_share")) {
    hardware.sustainedShares.emplace();
    for (NamedAttribute share : shares)
      (*hardware.sustainedShares)[share.getName().str()] =
          readTime(share.getValue()).value_or(1);
  }
  if (auto rates = ceilings.getAs<DictionaryAttr>("gemm_flops_per_s"))
    for (NamedAttribute rate : rates)
      hardware.flopsPerUs[rate.getName().str()] =
          readTime(rate.getValue()).value_or(0) / 1e6;
  for (auto [name, curve] :
       llvm::zip(std::array{"to_device_us", "to_host_us"}, hardware.transfers))
    if (auto points = ceilings.getAs<ArrayAttr>(name))
      for (Attribute point : points)
        if (auto pair = dyn_cast<ArrayAttr>(point);
            pair && pair.size() == 2 && readInteger(pair[0]) > 0)
          curve[readInteger(pair[0]).value_or(1)] =
              readTime(pair[1]).value_or(0);
  return hardware;
}

StringRef StepHardware::getKind(const OpCost &cost, Operation *op) const {
  if (cost.source == CostSource::Given || cost.timeUs.value_or(0) == 0)
    return "";
  if (cost.source == CostSource::Traced)
    return trace;
  return cluster != device && isCollective(op) ? cluster : device;
}

void StepHardware::setCeilings(const Ceilings &ceilings) {
  memoryBytes = ceilings.memoryBytes;
  copyBytesPerUs =
      ceilings.copy.timeUs > 0
          ? static_cast<double>(ceilings.copy.amount) / ceilings.copy.timeUs
          : 0;
  gapUs = ceilings.gapUs;
  transfers = ceilings.transfers;
  sustainedShares = ceilings.sustainedShares;
  flopsPerUs.clear();
  for (const auto &[type, rate] : ceilings.matmuls)
    flopsPerUs[type] = static_cast<double>(rate.amount) / rate.timeUs;
}

void StepHardware::consultDescription() {
  if (device != "GPU" || sustainedShares)
    return;
  if (DeviceDescription::Pointer own =
          DeviceDescription::findAlike(deviceName)) {
    sustainedShares = own->figures.sustainedShares;
    for (const auto &[type, teraflops] : own->figures.teraflops)
      flopsPerUs[type] = teraflops * 1e6;
  }
}

double StepHardware::getSustainedShare(StringRef type) const {
  std::string name = getRateType(type);
  return sustainedShares && sustainedShares->contains(name)
             ? std::clamp(sustainedShares->at(name), 0.01, 1.0)
             : 1;
}

double StepHardware::getArithmeticUs(double flops, StringRef type) const {
  auto peak = flopsPerUs.find(getRateType(type));
  return peak == flopsPerUs.end() || peak->second <= 0 ? 0
                                                       : flops / peak->second;
}

} // namespace mlir::prof
