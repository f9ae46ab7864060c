// Gives a graph to the simulator, and reads the steps' times off its schedule.

#include "Changes.h"

#include "prof/Sim/Simulator.h"

namespace mlir::prof::trace {

/// Each node is the task of its place in the order. Threads, streams and
/// meetings are in the edges already, so all ranks are one program with no
/// streams of its own.
static sim::Job makeJob(const Graph &graph) {
  sim::Job job{.programs = {{}}, .ranks = {{}}};
  job.programs[0].tasks.resize(graph.nodes.size(),
                               {.stream = sim::Task::kNone});
  return job;
}

/// Each node's end, in nanoseconds.
static std::vector<double> simulate(const Graph &graph, const Changes &changes,
                                    sim::Job &job) {
  std::vector<int> places(graph.nodes.size());
  for (int place = 0; place < std::ssize(places); ++place) {
    uint32_t node = graph.order[place];
    places[node] = place;
    sim::Task &task = job.programs[0].tasks[place];
    task.timeUs = graph.getEdges(node).empty()
                      ? toUs(graph.nodes[node].end)
                      : changes.getTime(graph, node) / 1e3;
    task.after.clear();
    for (const Graph::Edge &edge : graph.getEdges(node))
      if (changes.keeps(edge))
        task.after.push_back(places[edge.from]);
  }
  sim::Outcome outcome = sim::simulate(job);
  std::vector<double> ends;
  ends.reserve(graph.nodes.size());
  for (int place : places)
    ends.push_back(outcome.step.schedules[0].slots[place].endUs * 1e3);
  return ends;
}

static double getStepMs(const Graph::StepNodes &step,
                        const std::vector<double> &ends) {
  return std::max(ends[step.last] - ends[step.first] -
                      static_cast<double>(step.lead),
                  0.0) /
         1e6;
}

double playInOnePass(const Graph &graph, const Changes &changes) {
  std::vector<double> ends(graph.nodes.size());
  for (uint32_t node : graph.order) {
    std::span<const Graph::Edge> edges = graph.getEdges(node);
    double start = 0;
    for (const Graph::Edge &edge : edges)
      if (changes.keeps(edge))
        start = std::max(start, ends[edge.from]);
    ends[node] = edges.empty() ? static_cast<double>(graph.nodes[node].end)
                               : start + changes.getTime(graph, node);
  }
  double totalMs = 0, count = 0;
  for (const Graph::StepNodes &step : graph.steps)
    if (step.counts) {
      totalMs += getStepMs(step, ends);
      ++count;
    }
  return totalMs / count;
}

static std::optional<Replay::SteadyTimes>
findSteadyTimes(const Graph &graph,
                const std::vector<Replay::StepTimes> &steps) {
  Replay::SteadyTimes sums;
  double count = 0;
  std::vector<bool> hasStarted(graph.ranks.size());
  for (const Replay::StepTimes &step : steps) {
    uint32_t rank = graph.steps[step.step].rank;
    if (hasStarted[rank]) {
      sums.replayedMs += step.replayedMs;
      sums.predictedMs += step.predictedMs;
      ++count;
    }
    hasStarted[rank] = true;
  }
  if (count == 0)
    return std::nullopt;
  return Replay::SteadyTimes{sums.replayedMs / count, sums.predictedMs / count};
}

Replay replay(const Graph &graph, const WhatIf &whatIf) {
  Changes changes(graph, whatIf);
  sim::Job job = makeJob(graph);
  std::vector<double> before = simulate(graph, {graph, {}}, job),
                      after = whatIf.formatOptions().empty()
                                  ? before
                                  : simulate(graph, changes, job);
  Replay result{.notes = std::move(changes.notes),
                .warnings = std::move(changes.warnings)};
  for (size_t i = 0; i < graph.steps.size(); ++i)
    if (const Graph::StepNodes &step = graph.steps[i]; step.counts)
      result.steps.push_back({i,
                              toMs(graph.getEnd(step) - graph.getStart(step)),
                              getStepMs(step, before), getStepMs(step, after)});
  auto count = static_cast<double>(result.steps.size());
  for (const Replay::StepTimes &step : result.steps) {
    result.recordedMs += step.recordedMs / count;
    result.replayedMs += step.replayedMs / count;
    result.predictedMs += step.predictedMs / count;
  }
  result.steady = findSteadyTimes(graph, result.steps);
  return result;
}

} // namespace mlir::prof::trace
