#include "Space.h"

#include "prof/Support/Error.h"

namespace mlir::prof::autoshard {

const Choice &Plan::get(int node) const {
  return space->choices.get(
      *space->graph.nodes[node]
           .type)[solution.choices[space->graph.classes[node]]];
}

Layout Plan::getLayout(int tensor) const {
  const Tensor &own = space->graph.tensors[tensor];
  return get(own.node)
      .layouts[space->graph.nodes[own.node].operands.size() + own.number];
}

std::pair<int, SmallVector<Layout, 4>> Plan::getRoute(int node,
                                                      unsigned operand) const {
  const Graph &graph = space->graph;
  int tensor = graph.nodes[node].operands[operand].tensor;
  Type type = graph.tensors[tensor].value.getType();
  Layout from = getLayout(tensor), to = getLayout(node, operand);
  SmallVector<Layout, 4> route = space->choices.getPath(type, from, to);
  if (graph.getProducer(tensor).kind != Node::Kind::Fork)
    return {tensor, route};
  int source = graph.getProducer(tensor).operands[0].tensor;
  Layout first = space->choices.reduce(getLayout(source), from);
  SmallVector<Layout, 4> whole{getLayout(source)};
  if (space->getReshardUs(type, first, to) <=
      space->getReshardUs(type, from, to)) {
    whole.append(space->choices.getPath(type, first, to));
  } else {
    whole.append(space->choices.getPath(type, first, from));
    whole.append(route);
  }
  whole.erase(llvm::unique(whole), whole.end());
  return {source, whole};
}

static double require(const Cost &cost) {
  if (!cost.timeUs)
    throw Error(cost.reason);
  return *cost.timeUs;
}

Space::Space(const Graph &graph, const Mesh &mesh, const CostModel &costs)
    : graph(graph), choices(graph, mesh), costs(costs),
      members(graph.numClasses) {
  constexpr int64_t kLargeBytes = 1 << 28;
  usPerByte = require(costs.getTransferCost(Transfer::OnDevice, kLargeBytes)) /
              (2 * kLargeBytes);
  std::map<std::tuple<int, int, int, int, size_t, size_t>, size_t> known;
  for (auto [id, node] : llvm::enumerate(graph.nodes)) {
    if (node.isConstant)
      continue;
    members[graph.classes[id]].push_back(static_cast<int>(id));
    for (auto [operand, use] : llvm::enumerate(node.operands)) {
      const Tensor &tensor = graph.tensors[use.tensor];
      const Node &producer = graph.nodes[tensor.node];
      if (producer.isConstant)
        continue;
      Link fresh{graph.classes[tensor.node],
                 graph.classes[id],
                 producer.type,
                 node.type,
                 producer.operands.size() + tensor.number,
                 operand};
      auto [entry, isNew] =
          known.try_emplace({fresh.from, fresh.to, producer.type->number,
                             node.type->number, fresh.result, operand},
                            links.size());
      Link &link = isNew ? links.emplace_back(fresh) : links[entry->second];
      link.runs += use.runs;
      link.earlyRuns +=
          !producer.followsHeavy && node.feedsHeavy ? use.runs : 0;
      link.lateRuns += node.feedsHeavy ? 0 : use.runs;
      link.copies += use.keepsCopy;
    }
  }
}

double Space::getReshardUs(Type type, Layout from, Layout to) {
  if (from == to)
    return 0;
  if (!choices[to].partial.empty())
    return ChoiceProblem::kForbiddenUs;
  if (auto known = reshardsUs.find({type, from, to}); known != reshardsUs.end())
    return known->second;
  double timeUs = 0;
  SmallVector<Layout, 4> path = choices.getPath(type, from, to);
  for (auto [before, after] : llvm::zip(path, llvm::drop_begin(path)))
    timeUs += require(costs.getReshardCost(cast<ShapedType>(type),
                                           choices[before], choices[after]));
  return reshardsUs[{type, from, to}] = timeUs;
}

/// For an op with no cost, its bytes still tell its choices apart.
double Space::getHeavyUs(const NodeType &type, int number) {
  if (auto known = heavyUs.find({&type, number}); known != heavyUs.end())
    return known->second;
  if (isManualRegion(type.op))
    return 0;
  Candidate candidate{type.op};
  double bytes = 0;
  for (auto [tensor, layout] :
       llvm::enumerate(choices.get(type)[number].layouts)) {
    (tensor < type.rule.numOperands ? candidate.operands : candidate.results)
        .push_back(choices[layout]);
    bytes += choices.getLocalBytes(type.types[tensor], layout);
  }
  return heavyUs[{&type, number}] =
             costs.getOpCost(candidate).timeUs.value_or(bytes * usPerByte);
}

/// Timing each alone would count the memory's traffic inside fused kernels.
double Space::getLightUs(const Node &node, const Choice &choice) const {
  // What is computed inside a kernel, in bytes that take as long.
  constexpr double kFusedShare = 0.03;
  const NodeType &type = *node.type;
  if (type.role == Role::Port || node.results.empty())
    return 0;
  auto getBytes = [&](size_t tensor) {
    return choices.getLocalBytes(type.types[tensor], choice.layouts[tensor]);
  };
  // An update in place touches only its own part, and a slice reads no more.
  bool updates = type.op->getName().stripDialect() == "dynamic_update_slice";
  double written = getBytes(updates ? 1 : node.operands.size());
  double bytes = written * (type.role != Role::View &&
                                    graph.tensors[node.results[0]].isStored
                                ? 1
                                : kFusedShare);
  if (type.role != Role::View)
    for (auto [operand, use] : llvm::enumerate(node.operands))
      if (!graph.isConstant(use.tensor))
        bytes += (type.role == Role::Move ? std::min(getBytes(operand), written)
                                          : getBytes(operand)) *
                 (graph.tensors[use.tensor].isStored &&
                          graph.getProducer(use.tensor).type->role != Role::View
                      ? 1
                      : kFusedShare);
  return bytes * usPerByte;
}

void Space::addLink(const Link &link, double exposure,
                    ArrayRef<std::vector<int>> domains,
                    ChoiceProblem::Costs &own) {
  Type type = link.producer->types[link.result];
  size_t rows = domains[link.from].size(), columns = domains[link.to].size();
  bool isLoop = link.from == link.to;
  own.timeUs.resize(isLoop ? rows : rows * columns);
  own.bytes.resize(own.timeUs.size());
  for (size_t row = 0; row < rows; ++row)
    for (size_t column = isLoop ? row : 0;
         column < (isLoop ? row + 1 : columns); ++column) {
      Layout from = choices.get(*link.producer)[domains[link.from][row]]
                        .layouts[link.result],
             to = choices.get(*link.consumer)[domains[link.to][column]]
                      .layouts[link.operand];
      // An edge's rows are those of its lower class.
      size_t at = isLoop                ? row
                  : link.from < link.to ? row * columns + column
                                        : column * rows + row;
      double timeUs = getReshardUs(type, from, to);
      double hiddenRuns =
          link.earlyRuns + (choices[from].partial.empty() ? 0 : link.lateRuns);
      own.timeUs[at] += timeUs * (timeUs < ChoiceProblem::kForbiddenUs
                                      ? link.runs - (1 - exposure) * hiddenRuns
                                      : 1);
      if (link.copies > 0 &&
          choices.getLocalBytes(type, to) > choices.getLocalBytes(type, from))
        own.bytes[at] += link.copies * choices.getLocalBytes(type, to);
    }
}

ChoiceProblem Space::makeProblem(double exposure,
                                 ArrayRef<std::vector<int>> domains) {
  ChoiceProblem problem;
  for (int own = 0; own < graph.numClasses; ++own) {
    ChoiceProblem::Costs &sums = problem.nodes.emplace_back();
    for (int number : domains[own]) {
      auto [entry, isNew] = nodeCosts.try_emplace({own, number});
      auto &[timeUs, bytes] = entry->second;
      for (int id : ArrayRef(members[own]).take_front(isNew ? SIZE_MAX : 0)) {
        const Node &node = graph.nodes[id];
        const Choice &choice = choices.get(*node.type)[number];
        timeUs += node.runs * (node.type->role == Role::Heavy
                                   ? getHeavyUs(*node.type, number)
                                   : getLightUs(node, choice));
        for (auto [result, layout] :
             llvm::zip(node.results,
                       llvm::drop_begin(choice.layouts, node.operands.size())))
          if (const Tensor &tensor = graph.tensors[result];
              tensor.copiesAtPeak > 0)
            bytes += tensor.copiesAtPeak *
                     choices.getLocalBytes(tensor.value.getType(), layout);
      }
      sums.timeUs.push_back(timeUs);
      sums.bytes.push_back(bytes);
    }
  }
  std::map<std::pair<int, int>, ChoiceProblem::Costs> edges;
  for (const Link &link : links)
    addLink(link, exposure, domains,
            link.from == link.to ? problem.nodes[link.from]
                                 : edges[std::minmax(link.from, link.to)]);
  for (auto &[ends, own] : edges)
    problem.edges.push_back({ends.first, ends.second, std::move(own)});
  return problem;
}

std::vector<std::vector<int>> Space::listDomains(const Plan *around,
                                                 ArrayRef<int> axes) const {
  std::vector<std::vector<int>> domains(graph.numClasses);
  for (auto [domain, own] : llvm::zip(domains, members))
    for (auto [number, choice] :
         llvm::enumerate(choices.get(*graph.nodes[own[0]].type)))
      if (!around ||
          llvm::all_of(llvm::seq<int>(choice.factors.size()), [&](int axis) {
            return llvm::is_contained(axes, axis) ||
                   choice.factors[axis] == around->get(own[0]).factors[axis];
          }))
        domain.push_back(static_cast<int>(number));
  return domains;
}

/// The choices grow as a power of the number of axes. So beyond two, each pair
/// is solved in turn with the others held, until none gains. Single axes would
/// not do: each would take the batch, and none could give it up.
Plan Space::solve(double exposure, double budgetBytes) {
  MeshAxes axes;
  for (auto [axis, own] : llvm::enumerate(choices.mesh.axes))
    if (own.size > 1)
      axes.push_back(static_cast<int>(axis));
  if (axes.size() <= 2)
    return {this,
            prof::solve(makeProblem(exposure, listDomains()), budgetBytes)};
  std::vector<std::array<int, 2>> pairs;
  for (auto [position, axis] : llvm::enumerate(axes))
    for (int other : llvm::drop_begin(axes, position + 1))
      pairs.push_back({axis, other});
  Plan plan{this, {std::vector<int>(graph.numClasses)}};
  auto rank = [&](const ChoiceSolution &each) {
    return std::pair(std::max(each.bytes, budgetBytes), each.timeUs);
  };
  constexpr size_t kMostRounds = 3;
  for (size_t turn = 0, idle = 0;
       turn < kMostRounds * pairs.size() && idle + 1 < pairs.size(); ++turn) {
    std::vector<std::vector<int>> domains =
        listDomains(&plan, pairs[turn % pairs.size()]);
    ChoiceSolution found =
        prof::solve(makeProblem(exposure, domains), budgetBytes, /*effort=*/0);
    for (auto [choice, domain] : llvm::zip(found.choices, domains))
      choice = domain[choice];
    idle = turn == 0 || rank(found) < rank(plan.solution) ? 0 : idle + 1;
    if (idle == 0)
      plan.solution = std::move(found);
  }
  plan.solution.boundUs = 0;
  return plan;
}

} // namespace mlir::prof::autoshard
