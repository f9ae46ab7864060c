// Chooses what to show: it opens the scopes with the most time for each new
// node, for as long as the budget lasts.

#include "prof/Export/WorkflowGraph.h"

#include "DataLinks.h"
#include "ScopeTree.h"
#include "prof/Analysis/ErrorCatcher.h"
#include "prof/Export/StepReport.h"
#include "prof/Providers/StepCosts.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Path.h"

#include <queue>
#include <set>

namespace mlir::prof {

/// Leaves the `kept` costliest children alone, and joins the runs between them.
static std::vector<ScopeTree> joinSmall(const ScopeTree &tree, size_t kept,
                                        double least) {
  auto order = llvm::to_vector(llvm::seq(tree.children.size()));
  llvm::sort(order, [&](size_t a, size_t b) {
    return std::pair(-tree.children[a].weight, a) <
           std::pair(-tree.children[b].weight, b);
  });
  std::vector<bool> isKept(order.size());
  for (size_t position : ArrayRef(order).take_front(kept))
    isKept[position] = tree.children[position].weight > least;
  std::vector<ScopeTree> parts;
  bool isOpen = false;
  for (auto [position, child] : llvm::enumerate(tree.children)) {
    // What takes no time goes with whatever comes after it.
    bool joins = isOpen && (!isKept[position] || parts.back().weight == 0);
    if (!joins) {
      parts.push_back(child);
    } else {
      ScopeTree &run = parts.back();
      if (child.weight > run.weight)
        run.name = child.name;
      std::vector<CallSiteId> sites = std::move(run.sites);
      llvm::append_range(sites, child.sites);
      run = run.weight == 0 ? child
                            : ScopeTree{.name = run.name,
                                        .weight = run.weight + child.weight,
                                        .isRun = run.isRun || child.weight > 0};
      for (ScopeTree *first = &run; !first->children.empty();) {
        first = first->children.data();
        first->sites.insert(first->sites.end(), sites.begin(),
                            sites.end() - std::ssize(child.sites));
      }
      run.sites = std::move(sites);
    }
    isOpen = !isKept[position];
  }
  if (parts.size() > 1 && parts.back().weight == 0) {
    std::vector<CallSiteId> rest = std::move(parts.back().sites);
    parts.pop_back();
    for (ScopeTree *last = &parts.back(); last;
         last = last->children.empty() ? nullptr : &last->children.back())
      llvm::append_range(last->sites, rest);
  }
  return parts;
}

namespace {

class GraphBuilder {
public:
  GraphBuilder(const CostTable &table,
               const DenseMap<CallSiteId, double> &criticalUs)
      : nodeOfSite(table.sites.size(), -1), table(table),
        criticalUs(criticalUs) {}

  /// Scopes that weigh under `least` are joined to their neighbours.
  void open(ScopeTree &root, size_t budget, double least);
  /// The sum of the squares of the boxes' weights, but for those of one op.
  double getCoarseness(const ScopeTree &tree) const;
  void add(const ScopeTree &tree, const std::string &prefix, int64_t repeats,
           bool isRoot = false);

  WorkflowGraph graph;
  std::vector<int> nodeOfSite;

private:
  WorkflowGraph::Node describe(const ScopeTree &tree) const;

  const CostTable &table;
  const DenseMap<CallSiteId, double> &criticalUs;
  DenseSet<const ScopeTree *> opened;
};

} // namespace

/// For children of which none stands out: runs of about equal weight.
static std::vector<ScopeTree> cutEvenly(const ScopeTree &tree, size_t count) {
  std::vector<ScopeTree> parts;
  double done = 0, costliest = 0;
  for (const ScopeTree &child : tree.children) {
    if (parts.empty() ||
        (parts.size() < count && done >= tree.weight *
                                             static_cast<double>(parts.size()) /
                                             static_cast<double>(count))) {
      parts.push_back({.isRun = true});
      costliest = -1;
    }
    if (child.weight > costliest)
      std::tie(parts.back().name, costliest) =
          std::pair(child.name, child.weight);
    llvm::append_range(parts.back().sites, child.sites);
    parts.back().weight += child.weight;
    done += child.weight;
  }
  return parts;
}

/// Twenty boxes of one name say no more than one does.
static bool isMonotonous(ArrayRef<ScopeTree> parts) {
  std::set<StringRef> names;
  for (const ScopeTree &part : parts)
    names.insert(part.name);
  return names.size() <= std::max<size_t>(parts.size() / 5, 1) &&
         llvm::all_of(parts, [](const ScopeTree &part) {
           return part.children.empty();
         });
}

void GraphBuilder::open(ScopeTree &root, size_t budget, double least) {
  bool fitsWhole = least < 0;
  opened.clear();
  std::priority_queue<std::tuple<double, CallSiteId, ScopeTree *>> closed;
  closed.emplace(0, 0, &root);
  for (size_t nodes = 1; !closed.empty();) {
    ScopeTree &tree = *std::get<2>(closed.top());
    closed.pop();
    bool isOptional = &tree != &root && !fitsWhole;
    size_t room = budget - nodes + 1,
           kept = std::min(tree.children.size(), room);
    std::vector<ScopeTree> parts = joinSmall(tree, kept, least);
    // Only what dominates is worth showing in part.
    while (parts.size() > room &&
           (&tree == &root || tree.weight > root.weight / 2))
      parts = joinSmall(
          tree, kept -= std::max<size_t>((parts.size() - room) / 2, 1), least);
    if (&tree == &root && parts.size() == 1 && tree.children.size() > budget &&
        tree.weight > 0)
      parts = cutEvenly(tree, (budget + 1) / 2);
    if (parts.size() > room || (isOptional && isMonotonous(parts)))
      continue;
    nodes += parts.size() - 1;
    tree.children = std::move(parts);
    opened.insert(&tree);
    for (ScopeTree &child : tree.children)
      if (!child.children.empty() && child.weight > 4 * least)
        closed.emplace(
            child.weight /
                static_cast<double>(joinSmall(child, budget, least).size()),
            child.sites[0], &child);
  }
}

double GraphBuilder::getCoarseness(const ScopeTree &tree) const {
  if (!opened.contains(&tree))
    return tree.isRun || !tree.children.empty() ? tree.weight * tree.weight : 0;
  double sum = 0;
  for (const ScopeTree &child : tree.children)
    sum += getCoarseness(child);
  return sum;
}

/// Small boxes in the first scope that is opened can leave no room for the
/// next.
static double chooseLeastWeight(GraphBuilder &builder, const ScopeTree &root,
                                size_t budget) {
  if (root.sites.size() <= budget)
    return -1;
  double best = 0, leastCoarseness = INFINITY;
  for (double part : {0.25, 0.5, 1.0}) {
    double least = part * root.weight / static_cast<double>(budget);
    ScopeTree copy = root;
    builder.open(copy, budget, least);
    if (double own = builder.getCoarseness(copy); own < 0.9 * leastCoarseness)
      std::tie(best, leastCoarseness) = std::pair(least, own);
  }
  return best;
}

WorkflowGraph::Node GraphBuilder::describe(const ScopeTree &tree) const {
  WorkflowGraph::Node node{.ops = std::ssize(tree.sites)};
  std::array<double, 6> byGroup{};
  std::pair<double, CallSiteId> costliest{-1, 0};
  for (CallSiteId id : tree.sites) {
    const OpCost &cost = table.costs[id];
    OpGroup group = getGroup(table, id);
    double timeUs = cost.getStepUs(),
           weight = timeUs + (group == OpGroup::LoopKernel ? 1e-12 : 1e-9);
    node.timeUs += timeUs;
    node.estimatedUs += cost.source == CostSource::Interpolated ||
                                cost.source == CostSource::Modelled
                            ? timeUs
                            : 0;
    node.criticalUs += criticalUs.lookup(id);
    node.unknownOps += !cost.isInTotal();
    byGroup[static_cast<size_t>(group)] += weight;
    costliest = weight > costliest.first ? std::pair(weight, id) : costliest;
    if (cost.timeUs == 0 && node.ops == 1)
      node.note = getName(cost.source);
  }
  node.group =
      static_cast<OpGroup>(llvm::max_element(byGroup) - byGroup.data());
  // An op in a library's function may have only its call's position.
  for (CallSiteId id = costliest.second; node.position.empty() && id != 0;
       id = table.sites[id].parent)
    node.position = llvm::sys::path::filename(
        StringRef(getSourcePosition(table.sites[id].op->getLoc()))
            .rsplit(':')
            .first);
  return node;
}

void GraphBuilder::add(const ScopeTree &tree, const std::string &prefix,
                       int64_t repeats, bool isRoot) {
  std::string name = prefix + tree.name;
  bool isOpen = opened.contains(&tree), isLoop = !tree.trips.empty();
  repeats *= tree.repeats;
  // A scope that holds one thing only adds to that thing's name.
  if (tree.children.size() == 1 && !isLoop && !tree.isRun &&
      (isOpen ||
       (!tree.children[0].children.empty() && tree.children[0].trips.empty())))
    return add(tree.children[0], isRoot ? "" : name + "/", repeats);
  size_t frame = graph.frames.size();
  bool hasFrame = isLoop || (isOpen && !isRoot);
  if (std::string times = repeats > 1 ? " × " + std::to_string(repeats) : "";
      hasFrame)
    graph.frames.push_back(
        {isLoop ? name + times + ": " + tree.trips : name + times,
         graph.nodes.size(), 0, isLoop});
  if (isOpen) {
    for (const ScopeTree &child : tree.children)
      add(child, "", 1);
  } else {
    for (CallSiteId id : tree.sites)
      nodeOfSite[id] = static_cast<int>(graph.nodes.size());
    WorkflowGraph::Node &node = graph.nodes.emplace_back(describe(tree));
    node.name = isLoop ? "body" : tree.isRun ? name + " and others" : name;
    node.repeats = isLoop ? 1 : repeats;
    if (isLoop && node.timeUs == 0)
      node.group = OpGroup::Control;
  }
  if (hasFrame)
    graph.frames[frame].last = graph.nodes.size() - 1;
}

FailureOr<WorkflowGraph> WorkflowGraph::build(ModuleOp module,
                                              const GraphOptions &options) {
  // A module that cannot be lowered or has no costs still has a shape.
  std::unique_ptr<CostUpdate> lowered;
  DenseMap<CallSiteId, double> criticalUs;
  {
    ErrorCatcher ignored(module.getContext());
    lowered = CostUpdate::begin(module, {});
  }
  std::unique_ptr<StoredCosts> stored =
      lowered ? nullptr : StoredCosts::read(module);
  if (!lowered && !stored)
    return failure();
  if (lowered) {
    lowered->recount();
    StepOptions step = StepOptions::recall(module);
    step.allowMixed = true;
    // The graph's boxes are those of one microbatch.
    step.pipeline = {};
    step.cuts.clear();
    step.slowRanks.clear();
    step.slowLinks.clear();
    if (auto estimate = simulateStep(*lowered, lowered->table,
                                     StepHardware::read(module), step);
        succeeded(estimate))
      for (const StepEstimate::PathStep &own : estimate->getCriticalPath())
        criticalUs[own.site] += own.timeUs;
  }
  const CostTable &table = lowered ? lowered->table : stored->table;
  ScopeTree root = options.focus.empty()
                       ? ScopeTree::build(table)
                       : ScopeTree::buildFocused(table, options.focus);
  if (root.sites.empty() && !options.focus.empty()) {
    ScopeTree all = ScopeTree::build(table);
    llvm::erase_if(all.children, [](const ScopeTree &child) {
      return child.children.empty();
    });
    return emitError(UnknownLoc::get(module.getContext()))
           << "no scope is called '" << options.focus << "'; "
           << (all.children.empty()
                   ? kHowToExportLocations.str()
                   : "there are, for example, " +
                         llvm::join(llvm::map_range(
                                        ArrayRef(all.children).take_front(8),
                                        [](const ScopeTree &child) {
                                          return "'" + child.name + "'";
                                        }),
                                    ", "));
  }
  GraphBuilder builder(table, criticalUs);
  if (!root.sites.empty()) {
    builder.open(root, options.maxNodes,
                 chooseLeastWeight(builder, root, options.maxNodes));
    builder.add(root, "", 1, /*isRoot=*/true);
  }
  WorkflowGraph &graph = builder.graph;
  for (auto [id, cost] : llvm::enumerate(table.costs))
    graph.totalUs += table.hasRow(id) ? cost.getStepUs() : 0;
  graph.hasCosts = graph.totalUs > 0;
  double drawnUs = 0;
  for (const Node &node : graph.nodes)
    drawnUs += node.timeUs;
  for (Node &node : graph.nodes)
    node.share = drawnUs > 0 ? node.timeUs / drawnUs : 0;
  graph.title = llvm::sys::path::filename(getSourceFile(module)).str() +
                (options.focus.empty() ? "" : ": " + options.focus);
  if (std::string device = StepHardware::read(module).deviceName;
      !device.empty())
    graph.title += " on " + device;
  if (options.linksData)
    graph.links =
        findDataLinks(table.sites, builder.nodeOfSite, graph.nodes.size());
  return std::move(graph);
}

} // namespace mlir::prof
