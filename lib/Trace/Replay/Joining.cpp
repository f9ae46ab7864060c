// Makes one graph of the graphs of a run's processes.

#include "Building.h"

#include <algorithm>
#include <numeric>

namespace mlir::prof::trace {

static void shiftTimes(Graph &graph, Nanoseconds shift) {
  for (Graph::Node &node : graph.nodes)
    node.end += shift;
  auto shiftAll = [&](auto &list) {
    for (auto &each : list) {
      each.start += shift;
      each.end += shift;
    }
  };
  shiftAll(graph.waits);
  shiftAll(graph.idleGaps);
  shiftAll(graph.exchanges);
  for (Graph::Exchange &exchange : graph.exchanges)
    exchange.launch += shift;
}

/// `texts` numbers those of `whole`.
static void append(Graph &whole, Graph part, Interner &texts) {
  auto count = [](const auto &list) {
    return static_cast<uint32_t>(list.size());
  };
  uint32_t rank = count(whole.ranks), node = count(whole.nodes),
           label = count(whole.labels), step = count(whole.steps);
  std::vector<uint32_t> numbers;
  for (std::string &text : part.texts) {
    auto [number, isNew] = texts.intern(text);
    numbers.push_back(number);
    if (isNew)
      whole.texts.push_back(std::move(text));
  }
  whole.ranks.push_back(std::move(part.ranks[0]));
  for (Label own : part.labels) {
    for (uint32_t *text : {&own.name, &own.path, &own.source})
      *text = numbers[*text];
    own.parent += own.parent == kNone ? 0 : label;
    own.shapes += own.shapes == kNone ? 0 : count(whole.shapedOps);
    own.rank = rank;
    whole.labels.push_back(own);
  }
  std::ranges::move(part.shapedOps, std::back_inserter(whole.shapedOps));
  for (Graph::Node own : part.nodes)
    whole.nodes.push_back(
        {own.end, own.firstPart + count(whole.parts), own.partCount});
  for (Graph::Part own : part.parts)
    whole.parts.push_back({own.label + label, own.nanoseconds});
  for (Graph::Edge own : part.edges)
    whole.edges.push_back({own.from + node, own.to + node, own.isSync});
  for (const Graph::StepNodes &own : part.steps)
    whole.steps.push_back({own.name, rank, own.first + node, own.last + node,
                           own.lead, own.counts});
  for (Graph::Wait own : part.waits)
    whole.waits.push_back(
        {own.node + node, own.label + label, own.start, own.end});
  for (Graph::IdleGap own : part.idleGaps)
    whole.idleGaps.push_back(
        {own.start, own.end, own.node + node, own.step + step, own.device});
  for (Graph::Exchange &own : part.exchanges) {
    own.step += own.step < 0 ? 0 : static_cast<int32_t>(step);
    own.arrival += node;
    own.node += node;
    whole.exchanges.push_back(std::move(own));
  }
}

/// Sorts the edges by the node that they lead to.
static void indexEdges(Graph &graph) {
  std::vector<uint32_t> &firsts = graph.firstEdges;
  firsts.assign(graph.nodes.size() + 2, 0);
  for (const Graph::Edge &edge : graph.edges)
    ++firsts[edge.to + 2];
  std::partial_sum(firsts.begin(), firsts.end(), firsts.begin());
  std::vector<Graph::Edge> sorted(graph.edges.size());
  for (const Graph::Edge &edge : graph.edges)
    sorted[firsts[edge.to + 1]++] = edge;
  firsts.pop_back();
  graph.edges = std::move(sorted);
}

/// Events of no length, at one instant, can seem to wait for each other. An
/// edge that would close such a circle is dropped. Returns whether any was.
static bool orderNodes(Graph &graph) {
  enum class State : uint8_t { New, Open, Done };
  std::vector<State> states(graph.nodes.size());
  // Each with its next edge.
  std::vector<std::pair<uint32_t, uint32_t>> open;
  auto enter = [&](uint32_t node) {
    states[node] = State::Open;
    open.emplace_back(node, graph.firstEdges[node]);
  };
  bool hasCircle = false;
  graph.order.reserve(graph.nodes.size());
  for (uint32_t start = 0; start < graph.nodes.size(); ++start) {
    if (states[start] == State::New)
      enter(start);
    while (!open.empty()) {
      auto &[node, next] = open.back();
      if (next == graph.firstEdges[node + 1]) {
        states[node] = State::Done;
        graph.order.push_back(node);
        open.pop_back();
      } else if (uint32_t &from = graph.edges[next++].from;
                 states[from] == State::New) {
        enter(from);
      } else if (states[from] == State::Open) {
        from = kNone;
        hasCircle = true;
      }
    }
  }
  return hasCircle;
}

Graph joinGraphs(std::vector<Graph> ranks) {
  for (uint32_t rank = 0; rank < ranks.size(); ++rank)
    for (Graph::Exchange &exchange : ranks[rank].exchanges)
      exchange.rank = rank;
  std::vector<Nanoseconds> shifts = alignClocks(ranks);
  Nanoseconds earliest = std::ranges::min(shifts);
  for (size_t rank = 0; rank < ranks.size(); ++rank)
    shiftTimes(ranks[rank], shifts[rank] - earliest);
  Graph whole = std::move(ranks[0]);
  Interner texts;
  for (size_t i = 0; ranks.size() > 1 && i < whole.texts.size(); ++i)
    texts.intern(whole.texts[i]);
  for (Graph &part : std::span(ranks).subspan(1))
    append(whole, std::move(part), texts);
  addMeetings(whole);
  indexEdges(whole);
  if (orderNodes(whole)) {
    std::erase_if(whole.edges,
                  [](const Graph::Edge &edge) { return edge.from == kNone; });
    indexEdges(whole);
  }
  return whole;
}

} // namespace mlir::prof::trace
