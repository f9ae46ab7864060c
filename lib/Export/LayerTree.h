// A module's costs by the names that its user gave, with the forward and the
// backward pass of a layer together, and its repeats as one.

#ifndef PROF_LIB_EXPORT_LAYERTREE_H
#define PROF_LIB_EXPORT_LAYERTREE_H

#include "prof/Analysis/CostTable.h"
#include "prof/Trace/ScopePath.h"

namespace mlir::prof {

struct LayerCost {
  LayerCost &operator+=(const LayerCost &other);
  double get(trace::TrainingPass pass) const {
    return usByPass[static_cast<size_t>(pass)];
  }

  /// In a step.
  double timeUs = 0;
  std::array<double, 4> usByPass{};
  int64_t ops = 0, unknownOps = 0;
};

class LayerTree {
public:
  /// Layers are repeats if their names differ only in their last number, and
  /// their matmuls have the same sizes.
  explicit LayerTree(const CostTable &table, bool mergesRepeats = true);

  struct Layer {
    /// Such as "mlp", "layer*", or for some of a row of layers, "layer{0-2,5}".
    std::string name;
    size_t parent = 0;
    std::vector<size_t> children;
    /// Of the ops that are in no child, and of all.
    LayerCost own, whole;
  };

  /// Its names, joined by '/'. A `depth` above 0 keeps so many outer ones.
  std::string getPath(size_t layer, unsigned depth = 0) const;

  /// A row of an outline, which holds the rows below it that are deeper.
  struct Row {
    std::string name;
    int depth;
    LayerCost cost;
  };
  /// At most `rows` of the layers that have `leastShare` of the total, each
  /// after its parent and its costlier siblings.
  std::vector<Row> outline(size_t rows, double leastShare) const;
  /// Follows the costliest layers inwards, past those that are most of the
  /// model. The root if most time has no name.
  size_t findCostliest() const;

  /// The first is the root, which has no name. Parents come before children.
  std::vector<Layer> layers;
  /// By site.
  std::vector<size_t> layerOfSite;
  std::vector<trace::TrainingPass> passOfSite;
};

} // namespace mlir::prof

#endif // PROF_LIB_EXPORT_LAYERTREE_H
