#include "ScopeTree.h"

#include "Periods.h"
#include "prof/Export/WorkflowGraph.h"
#include "prof/Trace/ScopePath.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"

#include <map>

namespace mlir::prof {
namespace {

struct Part {
  std::string name, trips;
};
struct Leaf {
  CallSiteId id;
  std::vector<Part> path;
};

} // namespace

/// The pass, and then the user's names.
static std::vector<std::string> getScopeNames(const CallSiteTree &sites,
                                              CallSiteId id) {
  using trace::TrainingPass;
  auto path = trace::ScopePath::parse(getScope(sites, id));
  // A layer is recomputed right before its own backward pass.
  if (path.pass != TrainingPass::None)
    path.names.insert(path.names.begin(), path.pass == TrainingPass::Forward
                                              ? "forward"
                                              : "backward");
  return std::move(path.names);
}

static std::vector<Part> getPath(const CostTable &table, CallSiteId id) {
  const CallSiteTree &sites = table.sites;
  std::vector<Part> path;
  for (std::string &name : getScopeNames(sites, id))
    path.push_back({std::move(name)});
  bool isNamed = !path.empty();
  size_t limit = path.size();
  for (CallSiteId outer = sites[id].parent; outer != 0;
       outer = sites[outer].parent) {
    const CallSite &site = sites[outer];
    if (auto callee =
            dyn_cast<FunctionOpInterface>(site.bodies[0].block->getParentOp());
        callee && !isNamed)
      path.insert(path.begin(),
                  {callee.getName().str() + '\0' + std::to_string(outer)});
    if (site.kind != CallSite::Kind::Loop)
      continue;
    std::optional<int64_t> trips = table.trips[outer];
    limit = isNamed ? std::min(limit, getScopeNames(sites, outer).size()) : 0;
    path.insert(
        path.begin() + static_cast<ptrdiff_t>(limit),
        {std::string("loop") + '\0' + std::to_string(outer),
         trips ? std::to_string(*trips) + (trips == 1 ? " trip" : " trips")
               : "unknown trips"});
  }
  return path;
}

static std::vector<Leaf> findLeaves(const CostTable &table) {
  std::vector<Leaf> leaves;
  for (auto [id, cost] : llvm::enumerate(table.costs))
    if (const CallSite &site = table.sites[id];
        table.hasRow(id) && cost.executions != 0 &&
        (cost.getStepUs() > 0 ||
         !llvm::is_contained({"constant", "const", "const_shape", "empty"},
                             site.op->getName().stripDialect())))
      leaves.push_back({static_cast<CallSiteId>(id), getPath(table, id)});
  return leaves;
}

/// Layers are the same if their names differ only in digits, and their matmuls
/// have the same types. One with none is compared by all its ops.
static size_t getLayerKey(const ScopeTree &tree, const CostTable &table) {
  const CallSiteTree &sites = table.sites;
  std::string name = tree.name;
  llvm::erase_if(name, llvm::isDigit);
  size_t matmuls = 0, all = 0;
  for (CallSiteId id : tree.sites) {
    size_t own = llvm::hash_combine(
        sites[id].op->getName(),
        llvm::hash_combine_range(sites[id].op->getOperandTypes()));
    all += own;
    matmuls += getGroup(table, id) <= OpGroup::Convolution ? own : 0;
  }
  return llvm::hash_combine(name, tree.trips, matmuls != 0 ? matmuls : all);
}

static void addOps(ScopeTree &into, const ScopeTree &other) {
  llvm::append_range(into.sites, other.sites);
  into.weight += other.weight;
}

/// For a position among a tree's children, the trees folded into that child.
using Repeats = std::map<size_t, std::vector<const ScopeTree *>>;

/// Pairs children by name. All repeats come at once, so that a long run of them
/// takes linear time.
static void mergeChildren(ScopeTree &into, ArrayRef<const ScopeTree *> others) {
  llvm::StringMap<SmallVector<size_t>> byName;
  size_t indexed = 0;
  Repeats repeats;
  for (const ScopeTree *other : others) {
    for (; indexed < into.children.size(); ++indexed)
      byName[into.children[indexed].name].push_back(indexed);
    llvm::StringMap<size_t> paired;
    for (const ScopeTree &child : other->children) {
      ArrayRef<size_t> alike =
          ArrayRef(byName[child.name]).drop_front(paired[child.name]);
      if (alike.empty() ||
          into.children[alike[0]].children.empty() != child.children.empty()) {
        into.children.push_back(child);
        continue;
      }
      ++paired[child.name];
      addOps(into.children[alike[0]], child);
      repeats[alike[0]].push_back(&child);
    }
  }
  for (const auto &[position, trees] : repeats)
    mergeChildren(into.children[position], trees);
}

static std::string blankDigits(StringRef name) {
  std::string blank;
  for (char c : name)
    if (!llvm::isDigit(c) || !StringRef(blank).ends_with("*"))
      blank += llvm::isDigit(c) ? '*' : c;
  return blank;
}

/// Small things between the layers, such as a residual sum, do not break a run.
static void foldRepeats(ScopeTree &tree, const CostTable &table) {
  std::vector<ScopeTree> folded;
  Repeats repeats;
  std::optional<std::pair<size_t, size_t>> last;
  for (ScopeTree &child : tree.children) {
    size_t key = child.children.empty() ? 0 : getLayerKey(child, table);
    if (key != 0 && last && last->first == key) {
      ScopeTree &first = folded[last->second];
      addOps(first, child);
      repeats[last->second].push_back(&child);
      ++first.repeats;
      first.name =
          first.name == child.name ? first.name : blankDigits(first.name);
      continue;
    }
    if (key != 0 &&
        (!last || child.weight > folded[last->second].weight /
                                     static_cast<double>(
                                         8 * folded[last->second].repeats)))
      last = {key, folded.size()};
    folded.push_back(std::move(child));
  }
  for (const auto &[position, trees] : repeats)
    mergeChildren(folded[position], trees);
  tree.children = std::move(folded);
}

static ScopeTree grow(const CostTable &table, ArrayRef<const Leaf *> leaves,
                      size_t depth, bool hasCosts) {
  ScopeTree tree;
  llvm::MapVector<StringRef, SmallVector<const Leaf *>> scopes;
  for (const Leaf *leaf : leaves) {
    tree.sites.push_back(leaf->id);
    if (depth < leaf->path.size()) {
      scopes[leaf->path[depth].name].push_back(leaf);
      continue;
    }
    Operation *op = table.sites[leaf->id].op;
    std::string own =
        trace::ScopePath::parse(getScope(table.sites, leaf->id)).op;
    const OpCost &cost = table.costs[leaf->id];
    // What is unknown must not vanish among what is small.
    double weight =
        !hasCosts ? (getGroup(table, leaf->id) == OpGroup::LoopKernel ? 1 : 20)
        : cost.timeUs ? cost.getStepUs()
                      : 1e-9;
    tree.children.push_back({.name = own.empty() ? getShownName(op) : own,
                             .sites = {leaf->id},
                             .weight = weight});
  }
  for (const auto &[name, own] : scopes) {
    ScopeTree &child =
        tree.children.emplace_back(grow(table, own, depth + 1, hasCosts));
    child.name = name.split('\0').first;
    child.trips = own[0]->path[depth].trips;
  }
  // A scope's ops may be scattered, so it runs where its middle one does.
  llvm::sort(tree.children, [](const ScopeTree &a, const ScopeTree &b) {
    return a.sites[a.sites.size() / 2] < b.sites[b.sites.size() / 2];
  });
  for (const ScopeTree &child : tree.children)
    tree.weight += child.weight;
  return tree;
}

/// Where ops have no scopes, a stretch that repeats the matmuls before it is a
/// layer. Each runs from its first matmul to the next one's.
static void gatherLayers(ScopeTree &tree, const CostTable &table) {
  std::vector<ScopeTree> &children = tree.children;
  std::vector<size_t> positions, keys;
  for (auto [position, child] : llvm::enumerate(children)) {
    if (llvm::none_of(child.sites, [&](CallSiteId id) {
          return getGroup(table, id) <= OpGroup::Convolution;
        }))
      continue;
    positions.push_back(position);
    // What has a name keeps it.
    keys.push_back(child.children.empty() ? getLayerKey(child, table)
                                          : position);
  }
  std::vector<ScopeTree> gathered;
  size_t next = 0;
  auto moveUntil = [&](size_t end, std::vector<ScopeTree> &into) {
    for (; next < end; ++next)
      into.push_back(std::move(children[next]));
  };
  for (Period period : findPeriods(keys)) {
    // Such as the projections of queries, keys and values.
    if (period.length * period.count < 4)
      continue;
    moveUntil(positions[period.first], gathered);
    for (size_t i = 1; i <= period.count; ++i) {
      size_t end = period.first + i * period.length,
             limit = end < positions.size() ? positions[end] : children.size();
      // The last must not take in what follows the layers.
      if (i == period.count)
        limit = std::min(limit, positions[end - 1] +
                                    positions[end - period.length] -
                                    positions[end - period.length - 1]);
      ScopeTree layer{.name = "layer"};
      moveUntil(limit, layer.children);
      for (const ScopeTree &child : layer.children)
        addOps(layer, child);
      gathered.push_back(std::move(layer));
    }
  }
  moveUntil(children.size(), gathered);
  children = std::move(gathered);
}

static void foldAll(ScopeTree &tree, const CostTable &table, bool isNamed) {
  for (ScopeTree &child : tree.children)
    foldAll(child, table,
            isNamed || (child.trips.empty() && child.name != "forward" &&
                        child.name != "backward" && tree.children.size() > 1));
  if (!isNamed)
    gatherLayers(tree, table);
  foldRepeats(tree, table);
}

static ScopeTree plant(const CostTable &table,
                       const std::vector<Leaf> &leaves) {
  bool hasCosts = llvm::any_of(
      table.costs, [](const OpCost &cost) { return cost.timeUs > 0; });
  ScopeTree tree = grow(
      table, llvm::to_vector(llvm::make_pointer_range(leaves)), 0, hasCosts);
  foldAll(tree, table, /*isNamed=*/false);
  while (tree.children.size() == 1 && !tree.children[0].children.empty() &&
         tree.children[0].trips.empty() && tree.children[0].repeats == 1)
    tree = ScopeTree(tree.children[0]);
  return tree;
}

ScopeTree ScopeTree::build(const CostTable &table) {
  return plant(table, findLeaves(table));
}

ScopeTree ScopeTree::buildFocused(const CostTable &table, StringRef focus) {
  // Brackets count as slashes, so that "layer3" is found inside JAX's
  // transforms.
  auto flatten = [](StringRef path) {
    SmallVector<StringRef> words;
    llvm::SplitString(path, words, "/()");
    return "/" + llvm::join(words, "/") + "/";
  };
  std::string wanted = flatten(focus);
  std::vector<Leaf> leaves = findLeaves(table);
  llvm::erase_if(leaves, [&](const Leaf &leaf) {
    return !StringRef(flatten(getScope(table.sites, leaf.id)))
                .contains(wanted) &&
           llvm::none_of(leaf.path, [&](const Part &part) {
             StringRef name = StringRef(part.name).split('\0').first;
             return name == focus || blankDigits(name) == focus;
           });
  });
  return plant(table, leaves);
}

} // namespace mlir::prof
