#include "LayerTree.h"

#include "prof/Export/OpGroup.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"

#include <queue>
#include <set>

namespace mlir::prof {

using trace::TrainingPass;

namespace {

/// A scope as it was named, before repeats are merged.
struct NamedScope {
  llvm::MapVector<std::string, size_t, llvm::StringMap<unsigned>> children;
  /// The sizes of the forward matmuls in it, hashed.
  std::set<size_t> matmuls;
  size_t layer = 0;
};

/// A name around its last number.
struct NumberedName {
  explicit NumberedName(StringRef name) {
    size_t end = name.find_last_of("0123456789") + 1;
    size_t start = name.take_front(end).find_last_not_of("0123456789") + 1;
    hasNumber = end > 0 && !name.slice(start, end).getAsInteger(10, number);
    prefix = hasNumber ? name.take_front(start) : name;
    suffix = hasNumber ? name.drop_front(end) : "";
  }

  StringRef prefix, suffix;
  uint32_t number = 0;
  bool hasNumber;
};

/// The scopes that become one layer.
struct Repeats {
  StringRef firstName;
  std::set<uint32_t> numbers;
  std::vector<size_t> scopes;
};

} // namespace

LayerCost &LayerCost::operator+=(const LayerCost &other) {
  timeUs += other.timeUs;
  for (auto [own, added] : llvm::zip(usByPass, other.usByPass))
    own += added;
  ops += other.ops;
  unknownOps += other.unknownOps;
  return *this;
}

/// Such as "{0-2,5}".
static std::string formatNumbers(const std::set<uint32_t> &numbers) {
  std::string text;
  for (uint32_t number : numbers)
    if (number == 0 || !numbers.contains(number - 1))
      text += "," + std::to_string(number);
    else if (!numbers.contains(number + 1))
      text += "-" + std::to_string(number);
  return "{" + text.substr(1) + "}";
}

/// Makes the layers in `parent`, which stands for all the `members`.
static void addLayers(std::vector<LayerTree::Layer> &layers, size_t parent,
                      std::vector<NamedScope> &scopes, ArrayRef<size_t> members,
                      bool mergesRepeats) {
  std::vector<Repeats> all;
  llvm::StringMap<size_t> byName;
  std::map<std::pair<StringRef, StringRef>, std::map<std::set<size_t>, size_t>>
      rows;
  for (size_t member : members) {
    scopes[member].layer = parent;
    for (const auto &[name, child] : scopes[member].children) {
      NumberedName parts(name);
      auto [known, isNew] = byName.try_emplace(name, all.size());
      if (isNew && parts.hasNumber && mergesRepeats)
        known->second = rows[{parts.prefix, parts.suffix}]
                            .try_emplace(scopes[child].matmuls, all.size())
                            .first->second;
      if (known->second == all.size())
        all.push_back({name});
      all[known->second].numbers.insert(parts.number);
      all[known->second].scopes.push_back(child);
    }
  }
  for (const Repeats &own : all) {
    std::string name = own.firstName.str();
    if (NumberedName parts(own.firstName); own.numbers.size() > 1)
      name = parts.prefix.str() +
             (rows[{parts.prefix, parts.suffix}].size() == 1
                  ? "*"
                  : formatNumbers(own.numbers)) +
             parts.suffix.str();
    layers[parent].children.push_back(layers.size());
    layers.push_back({std::move(name), parent});
    addLayers(layers, layers.size() - 1, scopes, own.scopes, mergesRepeats);
  }
}

/// None for an op that says nothing of its layer's sizes.
static std::optional<size_t> hashMatmul(const CostTable &table, CallSiteId id,
                                        TrainingPass pass) {
  // A model's first layer needs no gradient of its input.
  const std::optional<Work> &work = table.costs[id].work;
  if (pass > TrainingPass::Forward || !work || work->flops == 0 ||
      getGroup(table, id) > OpGroup::Convolution)
    return std::nullopt;
  Operation *op = table.sites[id].op;
  auto type = op->getNumResults() > 0
                  ? dyn_cast<ShapedType>(op->getResultTypes()[0])
                  : ShapedType();
  return llvm::hash_combine(
      work->flops, type && type.hasStaticShape() ? type.getNumElements() : 0);
}

LayerTree::LayerTree(const CostTable &table, bool mergesRepeats)
    : layers(1), layerOfSite(table.sites.size()),
      passOfSite(table.sites.size()) {
  std::vector<NamedScope> scopes(1);
  auto counts = [&](CallSiteId id) {
    return table.hasRow(id) && table.costs[id].executions != 0;
  };
  for (CallSiteId id = 0; id < table.sites.size(); ++id) {
    if (!counts(id))
      continue;
    auto path = trace::ScopePath::parse(getScope(table.sites, id));
    if (path.isBare)
      path.names = {path.op};
    passOfSite[id] = path.pass;
    std::optional<size_t> matmul = hashMatmul(table, id, path.pass);
    size_t &scope = layerOfSite[id];
    for (const std::string &name : path.names) {
      scope =
          scopes[scope].children.try_emplace(name, scopes.size()).first->second;
      scopes.resize(std::max(scopes.size(), scope + 1));
      if (matmul)
        scopes[scope].matmuls.insert(*matmul);
    }
  }
  addLayers(layers, 0, scopes, {0}, mergesRepeats);
  for (auto [id, cost] : llvm::enumerate(table.costs)) {
    if (!counts(id))
      continue;
    LayerCost own{.timeUs = cost.executions ? cost.getStepUs() : 0,
                  .ops = 1,
                  .unknownOps = !cost.isInTotal() || !cost.executions};
    own.usByPass[static_cast<size_t>(passOfSite[id])] = own.timeUs;
    layerOfSite[id] = scopes[layerOfSite[id]].layer;
    layers[layerOfSite[id]].own += own;
  }
  for (Layer &layer : llvm::reverse(layers)) {
    layer.whole += layer.own;
    llvm::sort(layer.children, [&](size_t a, size_t b) {
      return std::pair(-layers[a].whole.timeUs, a) <
             std::pair(-layers[b].whole.timeUs, b);
    });
    if (&layer != layers.data())
      layers[layer.parent].whole += layer.whole;
  }
}

std::string LayerTree::getPath(size_t layer, unsigned depth) const {
  SmallVector<StringRef> names;
  for (; layer != 0; layer = layers[layer].parent)
    names.insert(names.begin(), layers[layer].name);
  return llvm::join(ArrayRef(names).take_front(depth ? depth : names.size()),
                    "/");
}

std::vector<LayerTree::Row> LayerTree::outline(size_t rows,
                                               double leastShare) const {
  double leastUs = leastShare * layers[0].whole.timeUs;
  // A layer that holds one other and nothing else shares its row.
  auto skipWrappers = [&](size_t layer, std::string &name) {
    for (name = layers[layer].name;
         !layers[layer].children.empty() &&
         layers[layers[layer].children[0]].whole.timeUs >=
             0.9995 * layers[layer].whole.timeUs;
         name += "/" + layers[layer].name)
      layer = layers[layer].children[0];
    return layer;
  };
  std::set<size_t> shown;
  std::priority_queue<std::pair<double, size_t>> candidates;
  auto offerChildren = [&](size_t layer) {
    for (size_t child : layers[layer].children)
      if (double timeUs = layers[child].whole.timeUs; timeUs > leastUs)
        candidates.emplace(timeUs, child);
  };
  for (offerChildren(0); !candidates.empty() && shown.size() < rows;) {
    size_t layer = candidates.top().second;
    candidates.pop();
    shown.insert(layer);
    std::string name;
    offerChildren(skipWrappers(layer, name));
  }
  std::vector<Row> listed;
  auto list = [&](auto &self, size_t parent, int depth) -> void {
    for (size_t child : layers[parent].children)
      if (std::string name; shown.contains(child)) {
        size_t inner = skipWrappers(child, name);
        listed.push_back({name, depth, layers[child].whole});
        size_t before = listed.size();
        self(self, inner, depth + 1);
        if (listed.size() > before && layers[inner].own.timeUs > 5 * leastUs)
          listed.push_back({"(its own ops)", depth + 1, layers[inner].own});
      }
  };
  list(list, 0, 0);
  if (!listed.empty() && layers[0].own.timeUs > leastUs)
    listed.push_back({"(in no layer)", 0, layers[0].own});
  return listed;
}

size_t LayerTree::findCostliest() const {
  size_t layer = 0;
  while (!layers[layer].children.empty()) {
    size_t child = layers[layer].children[0];
    if (layers[child].whole.timeUs <= layers[layer].own.timeUs)
      break;
    layer = child;
    if (layers[child].whole.timeUs < 2 * layers[0].whole.timeUs / 3)
      break;
  }
  return layer;
}

} // namespace mlir::prof
