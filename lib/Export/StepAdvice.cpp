#include "StepAdvice.h"

#include "prof/Export/StepReport.h"
#include "prof/Support/Text.h"

namespace mlir::prof {

namespace {

class Adviser {
public:
  using Work = StepEstimate::Work;

  Adviser(const StepEstimate &step, const StepParts &parts,
          const Overview &overview)
      : step(step), parts(parts), overview(overview), work(step.listWork()),
        isEager(step.hardware.runtime == "pytorch") {}

  void checkMemory();
  void checkCosts();
  void checkIdleTime();
  void checkBalance();
  void checkKernels();

  std::vector<StepAdvice> advice;

private:
  std::string describeShare(double timeUs) const {
    return formatFixed(100 * timeUs / step.schedule.timeUs, 1) +
           "% of the step";
  }
  void add(const char *topic, double timeUs, const std::string &problem,
           std::string change) {
    constexpr double kLeastShare = 0.02;
    if (timeUs > kLeastShare * step.schedule.timeUs)
      advice.push_back({topic, describeShare(timeUs) + " " + problem + ".",
                        std::move(change), timeUs});
  }
  /// Of the work that is `chosen`: its time, and such as "; the costliest is
  /// all_gather, as in layer*/mlp".
  std::pair<double, std::string>
  sum(function_ref<bool(const Work &)> chosen) const;

  const StepEstimate &step;
  const StepParts &parts;
  const Overview &overview;
  std::vector<Work> work;
  bool isEager;
};

} // namespace

std::pair<double, std::string>
Adviser::sum(function_ref<bool(const Work &)> chosen) const {
  // By op, or one large kernel would hide a thousand small ones.
  struct Sum {
    double timeUs = 0;
    std::map<size_t, double> usByLayer;
  };
  std::map<std::string, Sum> byOp;
  double totalUs = 0;
  for (const Work &own : work) {
    if (!chosen(own))
      continue;
    Sum &sum = byOp[own.name.empty() && own.site
                        ? getShownName(overview.table.sites[*own.site].op)
                        : own.name];
    sum.timeUs += own.timeUs;
    sum.usByLayer[own.site ? overview.tree.layerOfSite[*own.site] : 0] +=
        own.timeUs;
    totalUs += own.timeUs;
  }
  auto op = std::ranges::max_element(
      byOp, {}, [](const auto &each) { return each.second.timeUs; });
  if (op == byOp.end() || op->first.empty())
    return {totalUs, ""};
  auto layer = std::ranges::max_element(op->second.usByLayer, {},
                                        [](auto each) { return each.second; });
  StringRef name = op->first;
  if (!name.starts_with("@") && name.contains('.'))
    name = name.split('.').second;
  return {totalUs, "; the costliest is " + name.str() +
                       (layer->first == 0 ? ""
                                          : ", as in " + overview.tree.getPath(
                                                             layer->first))};
}

void Adviser::checkMemory() {
  bool isTight = step.isTight();
  if (step.fits().value_or(true) && !isTight)
    return;
  std::string verdict = isTight ? "It may not fit: " : "It does not fit: ",
              capacity = ", and the device has " +
                         formatBytes(step.hardware.memoryBytes) +
                         (isTight ? ", some of which goes to the CUDA context "
                                    "and the allocator's waste."
                                  : ".");
  int64_t roomBytes =
      step.hardware.memoryBytes - (isTight ? step.headroomBytes : 0);
  if (std::optional<int64_t> startup = step.getStartupBytes();
      startup && step.getNeededBytes() <= roomBytes) {
    advice.push_back(
        {"memory",
         verdict + "before its step it needs " + formatBytes(*startup) +
             capacity,
         "Build the model on the meta device, and shard it before its "
         "weights are made."});
    return;
  }
  std::map<TensorRole, int64_t> roles = step.explainPeak().bytesByRole;
  int64_t state = 0, activations = roles[TensorRole::Activations];
  for (TensorRole role : {TensorRole::Parameters, TensorRole::Gradients,
                          TensorRole::OptimizerState})
    state += std::min(roles[role], INT64_MAX - state);
  // Fewer activations cannot help if the rest is too large already.
  bool blamesState =
      state > activations || (step.getNeededBytes() - activations > roomBytes &&
                              state > activations / 2);
  bool trains =
      roles[TensorRole::Gradients] + roles[TensorRole::OptimizerState] > 0 ||
      !overview.passes.empty();
  bool recomputes =
      overview.tree.layers[0].whole.get(trace::TrainingPass::Recompute) > 0;
  advice.push_back(
      {"memory",
       verdict + "it needs " + formatBytes(step.getNeededBytes()) + capacity,
       blamesState
           ? std::string(trains
                             ? "Parameters, gradients and the optimizer's state"
                             : "Parameters") +
                 " take " + formatBytes(state) +
                 ": shard them over more devices."
           : "Activations take " + formatBytes(activations) + ": " +
                 (trains && !recomputes ? "recompute them, "
                                        : "shrink the largest, ") +
                 "or give each device a smaller batch."});
}

void Adviser::checkCosts() {
  const CostTable &table = overview.table;
  bool lacksCluster = step.unknownSends > 0;
  for (auto [id, cost] : llvm::enumerate(table.costs))
    lacksCluster |= !cost.timeUs && cost.executions != 0 && table.hasRow(id) &&
                    step.hardware.cluster.empty() &&
                    isCollective(table.sites[id].op);
  if (step.isLowerBound())
    advice.push_back(
        {"unknown",
         "The step is only a lower bound: " + step.explainLowerBound() + ".",
         lacksCluster ? "Name a cluster, so that communication gets its time."
         : step.unknownOps > 0
             ? "The op costs say why, and `prof.given_us` gives an op a time."
         : step.uncountedLoops > 0
             ? "Give `trip-count=`."
             : "Use `pipeline-stages=` to simulate a pipeline."});
  if (isUnpartitioned(getCostedModule(table.sites[0].op)))
    advice.push_back(
        {"unpartitioned",
         "The module is unpartitioned, so this is one device at global shapes.",
         "Partition it first, with `mlir_prof.partition`."});
}

void Adviser::checkIdleTime() {
  add("communication", parts.communicationUs,
      "is communication that no compute hides" +
          sum([](const Work &own) { return own.communicates; }).second,
      "Send fewer bytes, keep the groups within a host, or give each device "
      "more work to hide it behind.");
  add("bubble", parts.bubbleUs,
      step.stages.size() > 1 ? "is the pipeline's bubble, on its busiest stage"
                             : "is a bubble: the busiest rank waits for others",
      step.options.pipeline.schedule >
              sim::PipelineSchedule::OneForwardOneBackward
          ? "Use more microbatches, or fewer stages."
          : "Use more microbatches, or an interleaved or zero-bubble "
            "schedule.");
  if (isEager && step.hardware.device == "CPU")
    add("launch", parts.launchUs,
        "passes between kernels, in dispatch and page faults",
        "Preload tcmalloc, which keeps freed memory, or compile the model.");
  else
    add("launch", parts.launchUs, "passes while kernels are being launched",
        isEager ? "Raise the batch size, compile the model, or capture a CUDA "
                  "graph."
                : "Raise the batch size, so that the kernels are longer.");
  add("copies", parts.copyUs,
      "is copies to and from the host that no compute hides",
      isEager ? "Copy ahead, from pinned memory and on another stream, or keep "
                "the data on the device."
              : "Offload less, or start the copies earlier.");
}

void Adviser::checkBalance() {
  double meanUs = 0, count = 0;
  for (const DistinctRank &rank : step.ranks) {
    meanUs += rank.computeUs * static_cast<double>(rank.count);
    count += static_cast<double>(rank.count);
  }
  const DistinctRank &busiest = step.ranks[step.busiestRank];
  bool isSlowed = busiest.slowdown > 1;
  add("balance", busiest.computeUs - meanUs / count,
      "is compute that " +
          (step.stages.size() > 1 && !isSlowed
               ? "stage " + std::to_string(busiest.stage)
               : "rank " + std::to_string(busiest.number)) +
          " has beyond the mean",
      isSlowed ? "Replace that rank." : "Give it fewer layers, or less work.");
}

void Adviser::checkKernels() {
  auto isRecomputed = [&](const Work &own) {
    return !own.communicates && own.site &&
           overview.tree.passOfSite[*own.site] ==
               trace::TrainingPass::Recompute;
  };
  if (step.fits().value_or(true) && !step.isTight())
    add("recomputation", sum(isRecomputed).first, "is recomputation",
        "Keep more activations, as far as memory allows.");
  auto [smallUs, costliest] = sum([&](const Work &own) {
    return !own.communicates &&
           (!own.site ||
            getGroup(overview.table, *own.site) > OpGroup::Convolution);
  });
  bool spellsAttention =
      llvm::any_of(readNotes(overview.table), [](StringRef note) {
        return note.starts_with("attention is spelled out");
      });
  add("small_ops", std::min(smallUs, parts.computeUs),
      "is kernels other than matmuls, convolutions and fused attention" +
          costliest,
      spellsAttention
          ? "Attention is spelled out, so use a fused kernel for it."
      : isEager && !StringRef(costliest).contains("_fused_")
          ? "Fuse them, with `torch.compile` or fused kernels."
          : "These mostly move memory, so keep their tensors in narrower "
            "types.");
}

static StepAdvice describeCompute(const StepEstimate &step,
                                  const StepParts &parts,
                                  const Overview &overview) {
  const LayerTree &tree = overview.tree;
  size_t layer = tree.findCostliest();
  double stepUs = step.schedule.timeUs;
  return {
      "compute",
      stepUs > 0 ? formatFixed(100 * parts.computeUs / stepUs, 1) +
                       "% of the step is compute, and nothing else stands out."
                 : "The step takes no time.",
      layer == 0 ? "Only less work, narrower types or a faster device would "
                   "shorten it."
                 : "The costliest layer is " + tree.getPath(layer) + ", with " +
                       formatFixed(100 * tree.layers[layer].whole.timeUs /
                                       overview.getTotalUs(),
                                   1) +
                       "% of the ops' time."};
}

std::vector<StepAdvice> advise(const StepEstimate &step, const StepParts &parts,
                               const Overview &overview) {
  Adviser adviser(step, parts, overview);
  std::vector<StepAdvice> &advice = adviser.advice;
  adviser.checkMemory();
  adviser.checkCosts();
  auto obstacles = std::ssize(advice);
  adviser.checkIdleTime();
  adviser.checkBalance();
  adviser.checkKernels();
  llvm::sort(advice.begin() + obstacles, advice.end(),
             [](const StepAdvice &a, const StepAdvice &b) {
               return std::tie(b.timeUs, a.topic) < std::tie(a.timeUs, b.topic);
             });
  constexpr double kLeastHeadlineShare = 0.05;
  if (advice.empty() || advice[0].timeUs.value_or(INFINITY) <
                            kLeastHeadlineShare * step.schedule.timeUs)
    advice.insert(advice.begin(), describeCompute(step, parts, overview));
  return std::move(advice);
}

} // namespace mlir::prof
