// The ways to run each node on one mesh, and to get from one sharding to
// another.

#ifndef PROF_LIB_AUTOSHARD_CHOICES_H
#define PROF_LIB_AUTOSHARD_CHOICES_H

#include "Graph.h"
#include "prof/Analysis/CostModel.h"

#include <map>

namespace mlir::prof::autoshard {

/// A sharding, by its number among a mesh's.
using Layout = int;

struct Choice {
  static constexpr int kUnused = -1, kAddsPartials = -2;

  /// For each mesh axis, the factor that it splits, or one of the above.
  SmallVector<int, 4> factors;
  /// As in `ShardingRule::tensors`.
  SmallVector<Layout, 4> layouts;
};

class Choices {
public:
  Choices(const Graph &graph, Mesh mesh);

  ArrayRef<Choice> get(const NodeType &type) const {
    return choices[type.number];
  }
  const Sharding &operator[](Layout layout) const { return shardings[layout]; }
  Layout intern(SmallVector<MeshAxes, 4> dims, MeshAxes partial = {});

  Type getLocalType(Type type, Layout layout) const;
  double getLocalBytes(Type type, Layout layout) const;

  /// Where XLA's partitioner first takes partial sums that are bound for `to`.
  Layout reduce(Layout from, Layout to);
  /// The layouts that it goes through, each one collective or slice from the
  /// last.
  SmallVector<Layout, 4> getPath(Type type, Layout from, Layout to);

  const Mesh mesh;

private:
  void enumerate(const NodeType &type, SmallVector<MeshAxes> &axesOfFactors,
                 Choice &choice, int axis);
  void add(const NodeType &type, ArrayRef<MeshAxes> axesOfFactors,
           Choice choice);

  std::vector<std::vector<Choice>> choices;
  std::deque<Sharding> shardings;
  std::map<std::pair<SmallVector<MeshAxes, 4>, MeshAxes>, Layout> layouts;
};

} // namespace mlir::prof::autoshard

#endif // PROF_LIB_AUTOSHARD_CHOICES_H
