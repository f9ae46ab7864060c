#include "StepViews.h"

#include "prof/Support/Terminal.h"
#include "prof/Support/Text.h"

#include "llvm/ADT/StringExtras.h"

#include <nlohmann/json.hpp>

namespace mlir::prof {

using Json = nlohmann::ordered_json;
using Rows = std::vector<std::vector<std::string>>;

static StringRef getOverlapName(const StepEstimate &step) {
  return getName(step.options.overlap.value_or(sim::Overlap::None));
}

Json toJson(const PeakMemory::Tensors &tensors) {
  return {{"scope", tensors.scope},
          {"name", trace::ScopePath::parse(tensors.scope).format()},
          {"type", tensors.type},
          {"role", getName(tensors.role).str()},
          {"count", tensors.count},
          {"bytes", tensors.bytes}};
}

static Json describePeak(const StepEstimate &step) {
  constexpr size_t kMostTensors = 20;
  PeakMemory peak = step.explainPeak();
  Json fields{{"bytes_by_role", Json::object()},
              {"largest", Json::array()},
              {"tensor_bytes", step.livePeakBytes}};
  for (auto [role, bytes] : peak.bytesByRole)
    fields["bytes_by_role"][getName(role).str()] = bytes;
  for (const PeakMemory::Tensors &own :
       ArrayRef(peak.largest).take_front(kMostTensors))
    fields["largest"].push_back(toJson(own));
  return fields;
}

static Json describePipeline(const StepEstimate &step) {
  const sim::PipelineShape &shape = step.options.pipeline;
  Json fields{{"schedule", getName(shape.schedule).str()},
              {"microbatches", shape.microbatches},
              {"virtual_stages", shape.chunksPerStage},
              {"stages", Json::array()}};
  for (const PipelineStage &stage : step.stages)
    fields["stages"].push_back(
        {{"layers", stage.layers},
         {"time_us", step.schedule.timeUs - stage.bubbleUs},
         {"forward_us", stage.forwardUs},
         {"backward_us", stage.backwardUs},
         {"update_us", stage.updateUs},
         {"bubble_us", stage.bubbleUs},
         {"peak_memory_bytes", stage.peakBytes}});
  return fields;
}

StepView::StepView(const Prediction &prediction)
    : step(prediction.step), overview(prediction.costs->table),
      parts(step.getParts()), advice(advise(step, parts, overview)) {}

trace::Run makeRun(const StepEstimate &step, const trace::PhaseRules *rules) {
  trace::Run run;
  for (int rank = 0; rank < std::ssize(step.ranks); ++rank)
    run.ranks.push_back(step.makeDigest(rank, rules));
  run.name = run.ranks[0].origin.file;
  return run;
}

trace::Run StepView::makeRun(const trace::PhaseRules *rules) const {
  trace::Run run = prof::makeRun(step, rules);
  run.ranks[0].verdict = advice[0].format();
  return run;
}

trace::Timeline StepView::makeTimeline() const {
  trace::Timeline timeline = step.makeTimeline();
  timeline.verdict = advice[0].format();
  return timeline;
}

/// Such as "layers.*.mlp" for "layers.31.mlp". A number that ends the name, as
/// in "fc2" or "argument 7", is more often what tells two tensors apart.
static std::string blankLayerNumbers(StringRef name) {
  std::string blank;
  for (StringRef rest = name; !rest.empty();) {
    StringRef text = rest.take_until(llvm::isDigit),
              digits = rest.drop_front(text.size()).take_while(llvm::isDigit);
    rest = rest.drop_front(text.size() + digits.size());
    blank += text;
    blank += rest.empty() ? digits : "*";
  }
  return blank;
}

std::vector<PeakMemory::Tensors> mergeRepeats(const PeakMemory &peak) {
  std::vector<PeakMemory::Tensors> rows;
  std::map<std::tuple<TensorRole, std::string, std::string>, size_t> positions;
  for (PeakMemory::Tensors own : peak.largest) {
    own.scope = trace::ScopePath::parse(own.scope).format();
    std::string blank = blankLayerNumbers(own.scope);
    auto [position, isNew] =
        positions.try_emplace({own.role, blank, own.type}, rows.size());
    if (isNew) {
      rows.push_back(std::move(own));
      continue;
    }
    PeakMemory::Tensors &row = rows[position->second];
    row.scope = row.scope == own.scope ? row.scope : blank;
    row.count += own.count;
    row.bytes += std::min(own.bytes, INT64_MAX - row.bytes);
  }
  llvm::sort(rows, [](const auto &a, const auto &b) {
    return std::tie(b.bytes, a.scope, a.type, a.role) <
           std::tie(a.bytes, b.scope, b.type, b.role);
  });
  return rows;
}

Json StepView::toJson() const {
  const auto &schedule = step.schedule;
  std::optional<bool> fits = step.fits();
  std::optional<int64_t> startup = step.getStartupBytes();
  Json report{
      {"step_time_us", schedule.timeUs},
      {"lower_bound", step.isLowerBound()},
      {"unknown_ops", step.unknownOps},
      {"uncounted_loops", step.uncountedLoops},
      {"step_time_range_us", {schedule.lowUs, schedule.highUs}},
      {"mfu", step.mfu ? Json(*step.mfu) : Json()},
      {"runtime", step.hardware.runtime},
      {"overlap", getOverlapName(step).str()},
      {"serial_us", schedule.serialUs},
      {"compute_us", schedule.computeUs},
      {"communication_us", schedule.communicationUs},
      {"copy_us", schedule.copyUs},
      {"host_us", step.hostUs},
      {"exposed_communication_us", schedule.exposedCommunicationUs},
      {"peak_memory_bytes", schedule.peakBytes},
      {"communicator_bytes", step.communicatorBytes},
      {"library_bytes", step.libraryBytes},
      {"startup_bytes", startup ? Json(*startup) : Json()},
      {"unsized_tensors", step.unsizedTensors},
      {"device_memory_bytes", step.hardware.memoryBytes > 0
                                  ? Json(step.hardware.memoryBytes)
                                  : Json()},
      {"fits", fits ? Json(*fits) : Json()},
      {"advice", Json::array()},
      {"parts_us",
       {{"compute", parts.computeUs},
        {"communication", parts.communicationUs},
        {"bubble", parts.bubbleUs},
        {"launch", parts.launchUs},
        {"copies", parts.copyUs}}},
      {"peak_memory", describePeak(step)},
      {"ranks", Json::array()},
      {"pipeline", step.stages.empty() ? Json() : describePipeline(step)},
      {"us_by_source", Json::object()},
      {"critical_path_us", schedule.criticalPathUs},
      {"critical_path", Json::array()}};
  for (const StepAdvice &own : advice)
    report["advice"].push_back(
        {{"topic", own.topic},
         {"finding", own.finding},
         {"change", own.change},
         {"time_us", own.timeUs ? Json(*own.timeUs) : Json()}});
  for (const DistinctRank &rank : step.ranks)
    report["ranks"].push_back({{"rank", rank.number},
                               {"count", rank.count},
                               {"stage", rank.stage},
                               {"slowdown", rank.slowdown},
                               {"compute_us", rank.computeUs},
                               {"peak_memory_bytes", rank.peakBytes}});
  for (auto [source, timeUs] : step.timesUs)
    report["us_by_source"][getName(source).str()] = timeUs;
  for (const auto &[id, name, timeUs] : step.getCriticalPath())
    report["critical_path"].push_back(
        {{"op", name},
         {"scope", getScope(*step.sites, id)},
         {"loc", getSourcePosition((*step.sites)[id].op->getLoc())},
         {"time_us", timeUs}});
  return report;
}

static std::string formatMs(double timeUs) {
  return formatFixed(timeUs / 1e3, 3) + " ms";
}

static std::string getWords(TensorRole role) {
  std::string name = getName(role).str();
  llvm::replace(name, '_', ' ');
  return name;
}

static void printFit(std::ostream &out, const StepEstimate &step) {
  out << "Peak memory: " << (step.unsizedTensors > 0 ? "at least " : "")
      << formatBytes(step.schedule.peakBytes);
  if (int64_t beside = step.communicatorBytes + step.libraryBytes; beside > 0)
    out << ", and about " << formatBytes(beside) << " for "
        << (step.libraryBytes == 0        ? "NCCL"
            : step.communicatorBytes == 0 ? "cuBLAS"
                                          : "NCCL and cuBLAS")
        << ",";
  if (step.hardware.memoryBytes > 0)
    out << " of " << formatBytes(step.hardware.memoryBytes);
  if (std::optional<int64_t> startup = step.getStartupBytes())
    out << "; before the step, " << formatBytes(*startup);
  std::optional<bool> fits = step.fits();
  if (fits != true) {
    out << (fits             ? ". It does NOT fit.\n"
            : step.isTight() ? ". It may not fit.\n"
                             : ". Whether it fits is not known.\n");
    return;
  }
  constexpr double kJaxFraction = 0.75;
  double fraction = static_cast<double>(step.schedule.peakBytes) /
                    static_cast<double>(step.hardware.memoryBytes);
  if (step.hardware.runtime == "xla" && step.headroomBytes > 0 &&
      fraction > kJaxFraction)
    out << ". It fits, if XLA_PYTHON_CLIENT_MEM_FRACTION is above "
        << formatFixed(fraction, 2) << ".\n";
  else
    out << ". It fits.\n";
}

static void printMemory(std::ostream &out, const StepEstimate &step) {
  PeakMemory peak = step.explainPeak();
  const char *separator = "At the peak: ";
  for (auto [role, bytes] : peak.bytesByRole)
    out << std::exchange(separator, ", ") << formatBytes(bytes) << " "
        << getWords(role);
  out << "\n";
  Rows rows;
  std::vector<PeakMemory::Tensors> largest = mergeRepeats(peak);
  for (const PeakMemory::Tensors &own : ArrayRef(largest).take_front(5))
    rows.push_back(
        {"  " + formatBytes(own.bytes), getWords(own.role),
         (own.count > 1 ? std::to_string(own.count) + " x " : "") + own.type,
         own.scope});
  printTable(out, "rlll", rows);
}

static void printPipeline(std::ostream &out, const StepEstimate &step) {
  const sim::PipelineShape &shape = step.options.pipeline;
  out << "Pipeline: " << shape.microbatches
      << " microbatches, with schedule=" << getName(shape.schedule).str()
      << "\n";
  Rows rows{{"  stage", "forward", "backward", "update", "bubble", "memory",
             "layers"}};
  for (auto [number, stage] : llvm::enumerate(step.stages)) {
    SmallVector<std::string> layers;
    for (const auto &[first, last] : stage.layers)
      layers.push_back(first == last ? first
                                     : llvm::join_items(" to ", first, last));
    double share =
        step.schedule.timeUs > 0 ? stage.bubbleUs / step.schedule.timeUs : 0;
    rows.push_back({std::to_string(number), formatMs(stage.forwardUs),
                    formatMs(stage.backwardUs), formatMs(stage.updateUs),
                    formatFixed(100 * share, 1) + "%",
                    formatBytes(stage.peakBytes), llvm::join(layers, ", ")});
  }
  printTable(out, "rrrrrrl", rows);
}

static void printRanks(std::ostream &out, const StepEstimate &step) {
  out << "Ranks that differ:\n";
  Rows rows{{"  rank", "stands for", "compute", "memory"}};
  for (const DistinctRank &rank : step.ranks)
    rows.push_back({std::to_string(rank.number), std::to_string(rank.count),
                    formatMs(rank.computeUs), formatBytes(rank.peakBytes)});
  printTable(out, "rrrr", rows);
}

static void printCriticalPath(std::ostream &out, const StepEstimate &step) {
  std::vector<StepEstimate::PathStep> path = step.getCriticalPath();
  out << "Critical path: " << formatMs(step.schedule.criticalPathUs) << " in "
      << path.size() << " ops\n";
  std::ranges::sort(path, {}, [](const StepEstimate::PathStep &own) {
    return std::pair(-own.timeUs, own.site);
  });
  Rows rows;
  for (const auto &[id, name, timeUs] : ArrayRef(path).take_front(5))
    rows.push_back(
        {"  " + formatMs(timeUs), name,
         trace::ScopePath::parse(getScope(*step.sites, id)).format()});
  printTable(out, "rll", rows);
}

void StepView::printHeadline(std::ostream &out) const {
  const auto &schedule = step.schedule;
  out << "Step: " << (step.isLowerBound() ? "at least " : "")
      << formatMs(schedule.timeUs)
      << (step.hardware.deviceName.empty() ? "" : " on ")
      << makePrintable(step.hardware.deviceName)
      << (step.hardware.runtime == "pytorch" ? ", as PyTorch runs it"
          : step.hardware.runtime == "xla"   ? ", as XLA runs it"
                                             : "")
      << ", with overlap=" << getOverlapName(step).str();
  if (schedule.highUs > schedule.lowUs && !step.isLowerBound())
    out << "\nLikely range: " << formatMs(schedule.lowUs) << " to "
        << formatMs(schedule.highUs);
  if (double mfu = step.mfu.value_or(0); mfu > 0)
    out << "\nMFU: " << formatFixed(100 * mfu, 1) << "%";
  printFit(out << "\n", step);
  out << "Verdict: " << makePrintable(advice[0].format()) << "\n";
}

void StepView::print(std::ostream &out) const {
  const auto &schedule = step.schedule;
  printHeadline(out);
  for (const StepAdvice &own : llvm::drop_begin(advice))
    out << "Then: " << makePrintable(own.format()) << "\n";
  out << "\nCompute: " << formatMs(schedule.computeUs);
  if (schedule.communicationUs > 0)
    out << "\nCommunication: " << formatMs(schedule.communicationUs)
        << ", of which " << formatMs(schedule.exposedCommunicationUs)
        << " is exposed";
  if (schedule.copyUs > 0)
    out << "\nCopies: " << formatMs(schedule.copyUs);
  if (step.hardware.runtime == "pytorch")
    out << "\nHost: " << formatMs(step.hostUs)
        << (step.hardware.device == "GPU" ? " to queue it all"
                                          : " in dispatch and page faults");
  out << "\n";
  printMemory(out, step);
  if (!step.stages.empty())
    printPipeline(out, step);
  else if (step.hardware.runtime == "pytorch" && step.ranks.size() > 1)
    printRanks(out, step);
  out << "Op times:";
  llvm::ListSeparator comma(",");
  for (auto [source, timeUs] : step.timesUs)
    out << StringRef(comma).str() << " " << formatMs(timeUs) << " "
        << getName(source).str();
  out << "\n";
  printCriticalPath(out, step);
}

} // namespace mlir::prof
