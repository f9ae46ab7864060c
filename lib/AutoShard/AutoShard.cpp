// The search proposes and the simulator decides. The search's sum of costs does
// not know what overlaps, so it is solved under several assumptions about that.
// Its count of memory is rough too, so its budget is scaled by what the
// simulator finds.

#include "Plans.h"

#include "prof/Export/StepReport.h"
#include "prof/Support/Expected.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <numeric>

namespace mlir::prof {

using namespace autoshard;
using llvm::formatv;

/// The likeliest first: compute beside a collective is about a fifth slower.
static constexpr std::array kExposures{0.2, 0.5, 1.0, 0.05};
static constexpr size_t kMostAxes = 4, kMostMeshes = 3;
static constexpr int kMostBudgets = 4;
/// Above this share of a device's memory, XLA starts to compute tensors again.
static constexpr double kRoomyShare = 0.75;
/// Above this share of the room, XLA's own order of ops may not fit.
static constexpr double kSafeShare = 0.9;

llvm::Expected<Mesh> parseMesh(StringRef text) {
  Mesh mesh;
  for (StringRef part : llvm::split(text, ',')) {
    auto [name, size] = part.trim().split(':');
    if (name.empty() ||
        !llvm::all_of(
            name,
            [](char c) { return llvm::isAlnum(c) || c == '_' || c == '-'; }) ||
        mesh.find(name) >= 0 ||
        size.getAsInteger(10,
                          mesh.axes.emplace_back(Mesh::Axis{name.str()}).size))
      return llvm::createStringError(
          "the mesh '" + text +
          "' is not distinct names with sizes, such as data:8,model:4");
  }
  return mesh;
}

/// Two axes can do all that one can, since both may split the same dimension.
static std::vector<Mesh> listMeshes(ModuleOp module,
                                    const ShardingSearchOptions &options) {
  Mesh mesh = options.mesh;
  for (Operation &op : module.getOps())
    if (mesh.axes.empty() && op.getName().getStringRef() == "sdy.mesh")
      mesh = require(parseSdyMesh(getAttributeText(&op, "mesh")));
  bool isGiven = !mesh.axes.empty();
  if (!isGiven && options.devices == 0)
    throw Error("give mesh=, such as data:8,model:4, or devices=");
  if (!isGiven)
    mesh.axes.push_back({"data", options.devices});
  if (std::string problem = mesh.findProblem({}); !problem.empty())
    throw Error(problem);
  if (options.devices != 0 && options.devices != mesh.getSize())
    throw Error(formatv("the mesh ({0}) does not have {1} devices",
                        mesh.describe(), options.devices));
  if (llvm::count_if(mesh.axes, [](const Mesh::Axis &axis) {
        return axis.size > 1;
      }) > int64_t{kMostAxes})
    throw Error(formatv("the mesh ({0}) has more than {1} axes",
                        mesh.describe(), kMostAxes));
  std::vector<Mesh> meshes{mesh};
  constexpr int64_t kMostMinor = 16;
  for (int64_t minor = 2;
       !isGiven && minor < options.devices && minor <= kMostMinor; ++minor)
    if (options.devices % minor == 0)
      meshes.push_back({{{"data", options.devices / minor}, {"model", minor}}});
  return meshes;
}

namespace {

struct Trial {
  Plan plan;
  double exposure, budgetBytes;
  ShardingPlan found;
  /// The peak if nothing is fetched early, and the arguments' part of that.
  int64_t neededBytes = 0, stateBytes = 0;
  /// Its step, with allowances for where XLA does worse than the simulator.
  double scoreUs = 0;

  bool operator<(const Trial &other) const {
    return std::tuple(found.fits == false, scoreUs, neededBytes) <
           std::tuple(other.found.fits == false, other.scoreUs,
                      other.neededBytes);
  }
};

class Search {
public:
  Search(ModuleOp module, const ShardingSearchOptions &options);
  AutoShardResult run();

private:
  /// Returns the trial of the plan, which may be an earlier one.
  const Trial &simulate(Trial trial);
  /// Starts from a plan that was found with the current budget.
  void explore(Plan plan, double exposure, bool mayLoosen);
  double getBudget() const;
  double getDeviceBytes() const {
    return static_cast<double>(
        costs.getDeviceMemoryBytes().value_or(INT64_MAX));
  }
  std::string explainMisfit() const;

  const ShardingSearchOptions &options;
  std::vector<Mesh> meshes;
  CostModel costs;
  Graph graph;
  std::deque<Space> spaces;
  std::deque<Trial> trials;
  /// The search's bytes for each one of the simulator's. It counts some that a
  /// compiler fuses away.
  double bytesScale = 1.25;
  int64_t roomBytes;
};

} // namespace

Search::Search(ModuleOp module, const ShardingSearchOptions &options)
    : options(options), meshes(listMeshes(module, options)),
      costs(require(CostModel::create(module, options.costs))),
      graph(module, options.costs.lowering, meshes[0]),
      roomBytes(options.memoryBytes > 0
                    ? options.memoryBytes
                    : costs.getDeviceMemoryBytes().value_or(0)) {}

double Search::getBudget() const {
  return roomBytes > 0 ? bytesScale * static_cast<double>(roomBytes)
                       : std::numeric_limits<double>::infinity();
}

const Trial &Search::simulate(Trial trial) {
  const Plan &plan = trial.plan;
  for (const Trial &earlier : trials)
    if (earlier.plan.space == plan.space &&
        earlier.plan.solution.choices == plan.solution.choices)
      return earlier;
  OwningOpRef<ModuleOp> local = makePerDeviceModule(plan);
  for (NamedAttribute own : graph.getEntry()->getParentOp()->getAttrs())
    if (own.getName().strref().starts_with("prof."))
      local.get()->setAttr(own.getName(), own.getValue());
  CostModel model = require(CostModel::create(*local, options.costs));
  StepEstimate step =
      require(model.estimateStep({.memoryBytes = options.memoryBytes}));
  const Choices &choices = plan.space->choices;
  auto getShardings = [&](ArrayRef<int> nodes) {
    std::vector<Sharding> shardings;
    for (int node : nodes)
      shardings.push_back(choices[plan.get(node).layouts[0]]);
    return shardings;
  };
  // The search has a wider margin of its own, within which a fit is unknown.
  std::optional<bool> fits;
  if (step.hardware.memoryBytes > 0)
    fits = step.fits().value_or(true);
  trial.found = {choices.mesh,
                 step.schedule.timeUs,
                 step.schedule.lowUs,
                 step.schedule.highUs,
                 step.schedule.exposedCommunicationUs,
                 step.schedule.peakBytes,
                 fits ? step.hardware.memoryBytes - step.communicatorBytes -
                            step.libraryBytes
                      : 0,
                 fits,
                 step.isLowerBound() ? step.explainLowerBound() : "",
                 getShardings(graph.arguments),
                 getShardings(graph.results),
                 explainLayers(plan)};
  // Inside a loop, XLA hides about half of what could be hidden, unless its
  // flags for pipelining are set.
  if (graph.hasLoops) {
    StepEstimate apart = require(model.estimateStep(
        {.memoryBytes = options.memoryBytes, .overlapsInLoops = false}));
    ShardingPlan &found = trial.found;
    found.stepUs = std::midpoint(found.stepUs, apart.schedule.timeUs);
    found.highUs = std::max(found.highUs, apart.schedule.highUs);
    found.exposedCommunicationUs = std::midpoint(
        found.exposedCommunicationUs, apart.schedule.exposedCommunicationUs);
  }
  trial.neededBytes =
      std::min(trial.found.peakBytes,
               require(model.estimateStep({.overlap = sim::Overlap::None}))
                   .schedule.peakBytes);
  constexpr double kUnhiddenShare = 0.15, kRecomputedShare = 0.25, kRisk = 0.03;
  double filled = static_cast<double>(trial.neededBytes) / getDeviceBytes();
  trial.scoreUs =
      trial.found.stepUs *
          (1 + kRecomputedShare * std::max(filled - kRoomyShare, 0.0)) +
      kUnhiddenShare * std::max(step.schedule.communicationUs -
                                    trial.found.exposedCommunicationUs,
                                0.0);

  if (trial.found.fits &&
      static_cast<double>(trial.neededBytes) >
          kSafeShare * static_cast<double>(trial.found.roomBytes))
    trial.scoreUs *= 1 + kRisk;
  for (int node : graph.arguments) {
    const Tensor &tensor = graph.tensors[graph.nodes[node].results[0]];
    trial.stateBytes += tensor.copiesAtPeak *
                        std::llround(choices.getLocalBytes(
                            tensor.value.getType(), plan.get(node).layouts[0]));
  }
  return trials.emplace_back(std::move(trial));
}

void Search::explore(Plan plan, double exposure, bool mayLoosen) {
  for (int round = 1;; ++round) {
    double budget = getBudget();
    size_t known = trials.size();
    const Trial &trial = simulate({plan, exposure, budget});
    if (!trial.found.fits)
      return;
    roomBytes = std::max<int64_t>(trial.found.roomBytes, 1);
    // A little less, so that a plan that was just too large is not found again.
    bytesScale = 0.999 * plan.solution.bytes /
                 static_cast<double>(std::max<int64_t>(trial.neededBytes, 1));
    bool isSettled = *trial.found.fits ? !mayLoosen || getBudget() <= budget
                                       : plan.solution.bytes > budget;
    if (isSettled || round == kMostBudgets ||
        (round > 1 && trials.size() == known))
      return;
    plan = plan.space->solve(exposure, getBudget());
  }
}

std::string Search::explainMisfit() const {
  const Trial &least =
      *llvm::min_element(trials, [](const Trial &a, const Trial &b) {
        return a.found.peakBytes < b.found.peakBytes;
      });
  int64_t peak = least.found.peakBytes,
          room = std::max<int64_t>(least.found.roomBytes, 1),
          devices = least.found.mesh.getSize();
  std::string text =
      formatv("no plan fits: the smallest that was found, on ({0}), needs {1} "
              "on each device, which is {2} more "
              "than the {3} that one has for tensors. It would take devices "
              "with that much more, or at least {4} of "
              "these if its tensors go on dividing",
              least.found.mesh.describe(), formatBytes(peak),
              formatBytes(peak - room), formatBytes(room),
              std::llround(std::ceil(static_cast<double>(devices) *
                                     static_cast<double>(peak) /
                                     static_cast<double>(room))));
  if (least.stateBytes >= room)
    return text +
           formatv(". Its arguments and their next values alone take {0}",
                   formatBytes(least.stateBytes))
               .str();
  return text +
         formatv(", or {0}% of its {1} of activations and gradients, by a "
                 "smaller batch or by recomputing",
                 100 * (room - least.stateBytes) / (peak - least.stateBytes),
                 formatBytes(peak - least.stateBytes))
             .str();
}

AutoShardResult Search::run() {
  std::vector<Plan> firsts;
  firsts.reserve(meshes.size());
  for (const Mesh &mesh : meshes)
    firsts.push_back(spaces.emplace_back(graph, mesh, costs)
                         .solve(kExposures[0], getBudget()));
  auto isPromising = [&](const Plan &a, const Plan &b) {
    auto rank = [&](const Plan &each) {
      return std::tuple(std::max(each.solution.bytes, getBudget()),
                        each.solution.timeUs,
                        each.space->choices.mesh.axes.back().size);
    };
    return rank(a) < rank(b);
  };
  llvm::sort(firsts, isPromising);
  for (const Plan &first : ArrayRef(firsts).take_front(kMostMeshes))
    explore(first, kExposures[0], /*mayLoosen=*/true);
  Space &space = *llvm::min_element(trials)->plan.space;
  for (double exposure : llvm::drop_begin(kExposures))
    explore(space.solve(exposure, getBudget()), exposure, /*mayLoosen=*/false);
  for (double bytes : {kSafeShare * static_cast<double>(roomBytes),
                       kRoomyShare * getDeviceBytes()}) {
    const Trial &best = *llvm::min_element(trials);
    if (best.found.fits != true ||
        static_cast<double>(best.neededBytes) <= bytes)
      continue;
    double budget = bytesScale * bytes;
    if (Plan lean = space.solve(best.exposure, budget);
        lean.solution.bytes <= budget)
      simulate({lean, best.exposure, budget});
  }
  llvm::sort(trials);
  if (trials.front().found.fits == false)
    throw Error(explainMisfit());
  if (options.runnerUp >= trials.size())
    throw Error(formatv("there are only {0} runners-up", trials.size() - 1));
  std::rotate(trials.begin(), trials.begin() + options.runnerUp,
              trials.begin() + options.runnerUp + 1);
  const Trial &chosen = trials.front();

  AutoShardResult result{.budgetBytes = chosen.budgetBytes,
                         .solution = chosen.plan.solution};
  for (const Trial &trial : trials)
    if (ShardingPlan &plan = result.plans.emplace_back(trial.found);
        plan.fits == true &&
        static_cast<double>(trial.neededBytes) >
            kSafeShare * static_cast<double>(plan.roomBytes))
      plan.fits.reset();
  if (Space &own = *chosen.plan.space; options.keepsProblem)
    result.problem = own.makeProblem(chosen.exposure, own.listDomains());
  if (!graph.withoutRules.empty())
    result.warnings.push_back("every device runs these ops whole, since they "
                              "have no sharding rule: " +
                              llvm::join(graph.withoutRules, ", "));
  if (!chosen.found.lowerBound.empty())
    result.warnings.push_back("the step is a lower bound: " +
                              chosen.found.lowerBound);
  annotate(chosen.plan);
  return result;
}

llvm::Expected<AutoShardResult>
autoShard(ModuleOp module, const ShardingSearchOptions &options) {
  module.getContext()->getOrLoadDialect("sdy");
  try {
    // The costs in it are not those of any device's part.
    OwningOpRef<ModuleOp> copy = module.clone();
    ShardingSearchOptions own = options;
    if (own.costs.device.empty())
      own.costs.device = StepHardware::read(module).deviceName;
    Attribute cluster = module->getAttr(kClusterAttr);
    stripCosts(*copy);
    if (cluster)
      copy.get()->setAttr(kClusterAttr, cluster);
    normalizeAnnotations(*copy, options.costs.lowering.entry);
    AutoShardResult result = Search(*copy, own).run();
    module.getBodyRegion().takeBody(copy->getBodyRegion());
    module->setAttrs(copy.get()->getAttrDictionary());
    return result;
  } catch (const Error &error) {
    return llvm::createStringError(Twine(error.what()));
  }
}

} // namespace mlir::prof
