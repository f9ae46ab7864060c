#include "EagerLayers.h"

#include "prof/Support/Error.h"

#include "llvm/ADT/StringExtras.h"

namespace mlir::prof {

/// For a scope such as "backward/recompute/layers.3/mlp/mm": its module's path
/// up to the first number.
static Layer findModule(StringRef scope) {
  // A step with no backward pass has no phases.
  StringRef path = scope;
  for (StringRef phase : {"forward/", "backward/", "recompute/", "optimizer/"})
    path.consume_front(phase);
  path = path.contains('/') ? path.rsplit('/').first : "";
  for (StringRef rest = path; !rest.empty();) {
    StringRef part = rest.substr(0, rest.find_first_of("./"));
    if (!part.empty() && llvm::all_of(part, llvm::isDigit))
      return {std::string(path.begin(), part.end()), /*isRepeated=*/true};
    rest = rest.substr(part.size() + 1);
  }
  return {path.str()};
}

EagerLayers::EagerLayers(const StepGraph &graph, const sim::Program &program) {
  auto count = static_cast<int>(program.tasks.size());
  std::vector<std::string> scopes;
  scopes.reserve(count);
  TaskSpan backward{count, count};
  for (auto [number, task] : llvm::enumerate(program.tasks)) {
    CallSiteId site = graph.get(task).site;
    StringRef scope = scopes.emplace_back(getScope(graph.program.sites, site));
    // Gradients are clipped once a step, and not for each microbatch.
    if (scope.starts_with("backward") &&
        !graph.program.sites[site].op->hasAttr("after_backward"))
      backward = {std::min<int>(backward.first, number),
                  static_cast<int>(number) + 1};
  }
  update = {backward.end, count};
  for (int task = 0; task < backward.first && backward.first < count; ++task) {
    if (StringRef(scopes[task]).starts_with("optimizer"))
      earlierUpdate.end = task + 1;
    else if (!findModule(scopes[task]).name.empty())
      break;
  }
  for (int task = 0; task < earlierUpdate.end; ++task)
    isLoading.push_back(program.tasks[task].timeUs > 0 &&
                        !StringRef(scopes[task]).starts_with("optimizer"));
  auto start =
      static_cast<int>(llvm::find(isLoading, true) - isLoading.begin());

  // Modules with no number, such as a last norm and a head, make one layer.
  llvm::StringMap<int> known;
  for (int task = 0; task < backward.first; ++task) {
    Layer own = findModule(scopes[task]);
    if (own.name.empty() || known.contains(own.name))
      continue;
    if (layers.empty() || own.isRepeated || layers.back().isRepeated) {
      forwardStarts.push_back(layers.empty() ? start : task);
      layers.push_back(own);
    }
    known[own.name] = static_cast<int>(layers.size()) - 1;
  }
  if (layers.empty()) {
    layers.push_back({"the model"});
    forwardStarts.push_back(start);
  }
  forwardStarts.push_back(backward.first);

  backwardEnds.assign(layers.size(), backward.end);
  backwardEnds.push_back(backward.first);
  int current = static_cast<int>(layers.size()) - 1;
  for (int task = backward.first; task < count; ++task) {
    Layer own = findModule(scopes[task]);
    if (StringRef(scopes[task]).starts_with("forward") && !own.name.empty() &&
        program.tasks[task].kind == sim::TaskKind::Compute)
      throw Error("the recorded step calls " + own.name +
                  " after a backward pass, so it has its microbatches "
                  "already; record one microbatch and the update");
    // A tied embedding also has a gradient long before its own layer's turn.
    if (int layer = known.contains(own.name) ? known[own.name] : current;
        backward.contains(task) && (own.isRepeated || layer + 1 == current))
      for (; current > layer; --current)
        backwardEnds[current] = task;
  }
}

} // namespace mlir::prof
