// The plans for one graph on one mesh, and what the search takes each to cost.

#ifndef PROF_LIB_AUTOSHARD_SPACE_H
#define PROF_LIB_AUTOSHARD_SPACE_H

#include "Choices.h"
#include "prof/AutoShard/ChoiceProblem.h"

namespace mlir::prof::autoshard {

class Space;

struct Plan {
  const Choice &get(int node) const;
  Layout getLayout(int tensor) const;
  Layout getLayout(int node, unsigned operand) const {
    return get(node).layouts[operand];
  }
  /// The tensor that a use comes from, past any fork, and its layouts on the
  /// way: its own first, and the use's last.
  std::pair<int, SmallVector<Layout, 4>> getRoute(int node,
                                                  unsigned operand) const;

  Space *space;
  /// Its choices are by class.
  ChoiceSolution solution;
};

class Space {
public:
  Space(const Graph &graph, const Mesh &mesh, const CostModel &costs);

  /// Gathers of weights and reductions of gradients can hide behind compute,
  /// so only `exposure` of their time counts. Throws `Error` if a cost that
  /// matters is not known.
  Plan solve(double exposure, double budgetBytes);
  /// `domains` has the choices that each class may take.
  ChoiceProblem makeProblem(double exposure,
                            ArrayRef<std::vector<int>> domains);
  /// All choices, or with `around`, those that differ from it only on `axes`.
  std::vector<std::vector<int>> listDomains(const Plan *around = nullptr,
                                            ArrayRef<int> axes = {}) const;

  double getReshardUs(Type type, Layout from, Layout to);

  const Graph &graph;
  Choices choices;

private:
  /// Equal edges between two classes.
  struct Link {
    int from, to;
    const NodeType *producer, *consumer;
    /// Among their types' tensors.
    size_t result, operand;
    /// How often it is taken: in all, to fetch a weight, and after the last
    /// heavy op that needs the tensor.
    double runs = 0, earlyRuns = 0, lateRuns = 0;
    double copies = 0;
  };

  double getHeavyUs(const NodeType &type, int number);
  double getLightUs(const Node &node, const Choice &choice) const;
  void addLink(const Link &link, double exposure,
               ArrayRef<std::vector<int>> domains, ChoiceProblem::Costs &costs);

  const CostModel &costs;
  double usPerByte;
  std::vector<std::vector<int>> members;
  std::vector<Link> links;
  /// By class and choice.
  DenseMap<std::pair<int, int>, std::pair<double, double>> nodeCosts;
  DenseMap<std::tuple<Type, Layout, Layout>, double> reshardsUs;
  DenseMap<std::pair<const NodeType *, int>, double> heavyUs;
};

} // namespace mlir::prof::autoshard

#endif // PROF_LIB_AUTOSHARD_SPACE_H
