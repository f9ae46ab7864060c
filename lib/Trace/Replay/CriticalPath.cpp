#include "prof/Trace/CriticalPath.h"

#include <algorithm>

namespace mlir::prof::trace {

using Role = Label::Role;

std::vector<Naming> nameLabels(const Graph &graph) {
  struct Ops {
    uint32_t outermost = 0, innermost = 0;
    bool isInWork = false;
  };
  std::vector<Ops> allOps;
  std::vector<Naming> namings;
  for (const Label &label : graph.labels) {
    bool isRoot = label.parent == Label::kNone;
    Ops ops = isRoot ? Ops() : allOps[label.parent];
    Naming own = isRoot ? Naming() : namings[label.parent];
    own.cause = label.cause;
    own.source = label.source;
    if (label.role == Role::Work && !ops.isInWork) {
      own.name = label.name;
      // XLA's host events are its runtime's, and no op of the model.
      own.op = label.path != 0 || !isKineto(graph.ranks[label.rank].producer)
                   ? label.path
                   : ops.innermost;
      // On a CPU, the op is the work.
      own.op = graph.ranks[label.rank].hardware == "CPU" ? label.path : own.op;
      ops.isInWork = true;
    } else if (label.role != Role::Gap && !ops.isInWork) {
      if (label.role == Role::Op) {
        ops.outermost = ops.outermost != 0 ? ops.outermost : label.name;
        ops.innermost = label.name;
      }
      // A Python function is its own source.
      if (label.role == Role::Scope && label.source != label.name)
        own.scope = label.name;
      // All that a loader or a compiler does is one thing.
      if (label.cause < Cause::Input ||
          graph.labels[isRoot ? 0 : label.parent].cause != label.cause)
        own.name = label.cause >= Cause::Input || ops.outermost == 0
                       ? label.name
                       : ops.outermost;
    }
    if (label.role == Role::Gap && label.cause == Cause::Host &&
        label.source != 0 && ops.outermost == 0)
      own.name = label.source;
    allOps.push_back(ops);
    namings.push_back(own);
  }
  return namings;
}

std::string_view dropAutogradPrefix(std::string_view name) {
  constexpr std::string_view kAutograd =
      "autograd::engine::evaluate_function: ";
  return name.substr(name.starts_with(kAutograd) ? kAutograd.size() : 0);
}

std::string showName(const Graph &graph, const Naming &naming) {
  const std::string &name = graph.texts[naming.name];
  if (name.empty())
    return naming.cause == Cause::Host ? "code between ops"
                                       : getNames(naming.cause).title;
  return std::string(dropAutogradPrefix(name));
}

std::string showCall(const Graph &graph, const std::vector<Naming> &namings,
                     uint32_t label) {
  const Naming &naming = namings[label];
  uint32_t name = graph.labels[label].name;
  std::string text =
      name == 0 ? "a wait that left no event" : graph.texts[name];
  if (naming.name != name)
    text += " in " + showName(graph, naming);
  if (naming.source != 0 && naming.source != name)
    text += " at " + graph.texts[naming.source];
  return text;
}

void walkBack(const Graph &graph, uint32_t node, Nanoseconds start,
              Nanoseconds end,
              const std::function<void(uint32_t, double, double)> &visit,
              std::vector<uint32_t> *passed) {
  while (true) {
    if (passed)
      passed->push_back(node);
    if (graph.nodes[node].end <= start)
      return;
    std::span<const Graph::Part> parts = graph.getParts(node);
    auto time = static_cast<double>(graph.nodes[node].end);
    for (auto part = parts.rbegin(); part != parts.rend(); ++part) {
      double until = std::min(time, static_cast<double>(end));
      time -= part->nanoseconds;
      if (double from = std::max(time, static_cast<double>(start));
          from < until)
        visit(part->label, from, until);
    }
    std::span<const Graph::Edge> edges = graph.getEdges(node);
    if (edges.empty())
      return;
    // Of a kernel and a thread that end at once, the kernel has the lower
    // number.
    node = std::ranges::max(edges, {}, [&](const Graph::Edge &edge) {
             return std::pair(graph.nodes[edge.from].end, ~edge.from);
           }).from;
  }
}

std::vector<uint32_t> findPathEnds(const Graph &graph) {
  std::vector<uint32_t> ends(graph.steps.size()), passed;
  std::map<uint32_t, uint32_t> resumed;
  for (size_t number = ends.size(); number-- > 0;) {
    const Graph::StepNodes &step = graph.steps[number];
    auto later = resumed.extract(step.last);
    ends[number] = later ? later.mapped() : step.last;
    const Label *first = nullptr;
    passed.clear();
    walkBack(
        graph, ends[number], graph.getStart(step), graph.getEnd(step),
        [&](uint32_t label, double, double) { first = &graph.labels[label]; },
        &passed);
    // What the trace cannot tell, or a loader's workers, would hide what the
    // step before did meanwhile.
    if (step.counts && first && passed.size() > 1 &&
        graph.nodes[passed.back()].end <= graph.getStart(step) &&
        !isUnexplained(first->cause) &&
        (first->cause != Cause::Input || first->role != Role::Gap))
      resumed[step.first] = passed.end()[-2];
  }
  return ends;
}

CriticalPath::CriticalPath(const Graph &graph)
    : namings(nameLabels(graph)), byLabel(graph.labels.size()),
      byRank(graph.ranks.size()) {
  auto count = static_cast<double>(
      std::ranges::count(graph.steps, true, &Graph::StepNodes::counts));
  std::vector<uint32_t> ends = findPathEnds(graph);
  for (const Graph::StepNodes &step : graph.steps) {
    uint32_t last = ends[unexplainedMs.size()];
    double &unexplained = unexplainedMs.emplace_back();
    if (!step.counts)
      continue;
    double leftMs = toMs(graph.getEnd(step) - graph.getStart(step));
    stepMs += leftMs / count;
    walkBack(graph, last, graph.getStart(step), graph.getEnd(step),
             [&](uint32_t label, double start, double end) {
               double timeMs = (end - start) / 1e6;
               byLabel[label] += timeMs / count;
               leftMs -= timeMs;
               if (isUnexplained(graph.labels[label].cause))
                 unexplained += timeMs;
             });
    // The path has led to a rank whose recording began later.
    if (constexpr double kRoundingMs = 1e-3; leftMs > kRoundingMs) {
      unexplained += leftMs;
      byCause[static_cast<size_t>(Cause::Peers)] += leftMs / count;
    }
  }
  for (size_t i = 0; i < byLabel.size(); ++i) {
    byCause[static_cast<size_t>(graph.labels[i].cause)] += byLabel[i];
    byRank[graph.labels[i].rank] += byLabel[i];
  }
}

double CriticalPath::getUnexplainedMs() const {
  double sum = 0;
  for (size_t cause = 0; cause < byCause.size(); ++cause)
    sum += isUnexplained(static_cast<Cause>(cause)) ? byCause[cause] : 0;
  return sum;
}

std::vector<std::pair<Naming, double>> CriticalPath::sum(
    const std::function<std::optional<Naming>(Naming)> &project) const {
  std::map<Naming, double> sums;
  for (size_t i = 0; i < byLabel.size(); ++i)
    if (std::optional<Naming> own =
            byLabel[i] > 0 ? project(namings[i]) : std::nullopt)
      sums[*own] += byLabel[i];
  std::vector<std::pair<Naming, double>> rows(sums.begin(), sums.end());
  std::ranges::stable_sort(rows, std::greater(),
                           [](const auto &row) { return row.second; });
  return rows;
}

std::vector<IdleCause> explainIdleGaps(const Graph &graph,
                                       const std::vector<Naming> &namings) {
  std::unordered_map<uint32_t, const Graph::Wait *> waitsByNode;
  std::map<std::pair<uint32_t, Nanoseconds>, const Graph::Wait *> waitsByEnd;
  for (const Graph::Wait &wait : graph.waits)
    if (wait.end > wait.start)
      waitsByNode[wait.node] =
          waitsByEnd[{graph.labels[wait.label].rank, wait.end}] = &wait;
  std::vector<IdleCause> causes;
  std::vector<uint32_t> passed;
  for (const Graph::IdleGap &gap : graph.idleGaps) {
    IdleCause &own = causes.emplace_back();
    std::map<Naming, double> sums;
    passed.clear();
    walkBack(
        graph, gap.node, gap.start, gap.end,
        [&](uint32_t label, double start, double end) {
          sums[namings[label]] += end - start;
          own.byCauseMs[static_cast<size_t>(graph.labels[label].cause)] +=
              (end - start) / 1e6;
        },
        &passed);
    auto main = static_cast<Cause>(std::ranges::max_element(own.byCauseMs) -
                                   own.byCauseMs.begin());
    own.naming =
        sums.empty()
            ? Naming{Cause::NoEvent}
            : std::ranges::max_element(sums, {}, [&](const auto &entry) {
                return std::pair(entry.first.cause == main, entry.second);
              })->first;
    for (uint32_t node : passed)
      if (auto wait = waitsByNode.find(node); wait != waitsByNode.end())
        own.blockingCall = wait->second->label;
    uint32_t rank = graph.steps[gap.step].rank;
    Nanoseconds middle = gap.start + (gap.end - gap.start) / 2;
    if (auto wait = waitsByEnd.lower_bound({rank, middle});
        main != Cause::KernelGap && own.blockingCall == Label::kNone &&
        wait != waitsByEnd.end() && wait->first.first == rank &&
        wait->second->start <= middle)
      own.blockingCall = wait->second->label;
  }
  return causes;
}

} // namespace mlir::prof::trace
