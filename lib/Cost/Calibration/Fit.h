// Fits one model.

#ifndef PROF_LIB_COST_CALIBRATION_FIT_H
#define PROF_LIB_COST_CALIBRATION_FIT_H

#include "prof/Cost/FittedModel.h"

namespace mlir::prof {

/// A measured time that kernels of one model explain, together with a known
/// time of others.
struct Observation {
  std::vector<Workload> kernels;
  double timeUs, othersUs;
  size_t fold;
};

inline constexpr size_t kFolds = 5;

struct TreeStyle {
  size_t depth;
  /// With few weight shapes, trees would learn each one's own error, which says
  /// nothing of the next. Cautious ones learn what several have in common.
  bool isCautious = false;
};

/// A kernel's time under the physical model, with what the trees see of it.
struct Evaluated {
  Features features;
  double timeUs;
  /// Its position in the observations.
  size_t observation;
};

/// Fits trees to what the kernels' times miss of the observed ones, and
/// corrects those times as it goes.
std::vector<ObliviousTree>
boostTrees(std::span<const Observation *const> observations,
           std::vector<Evaluated> &kernels, size_t featureCount,
           size_t treeCount, TreeStyle style);

struct Fit {
  FittedModel model;
  /// Without the trees.
  double physicalError;
};

/// Cross-validates over the folds, and keeps the depth and as many of up to
/// `mostTrees` as help. `start` has the constants to start from, and may have
/// trees, which are kept if they do better than new ones.
Fit fitModel(const FittedModel &start,
             const std::vector<Observation> &observations, size_t groupCount,
             size_t mostTrees);

} // namespace mlir::prof

#endif // PROF_LIB_COST_CALIBRATION_FIT_H
