// A kernel's time is a physical model's, times a small correction:
//
//   time = physical(kernel, device, constants) * exp(trees(features))
//
// The physical model knows tiles, waves, launches and caches, so it carries to
// sizes that were never measured. The trees learn where a library changes its
// kernel. They are constant beyond the measured sizes, so they cannot run away.

#ifndef PROF_COST_FITTEDMODEL_H
#define PROF_COST_FITTEDMODEL_H

#include "prof/Cost/DeviceFigures.h"

#include <span>

namespace mlir::prof {

/// What the trees see of a kernel. Each physical model names its own.
using Features = std::array<float, 24>;

/// A kernel on a device.
struct Workload {
  Workload(const KernelKey &key, const DeviceFigures &device);

  /// Its bytes at the memory's peak rate, with caches that many times faster.
  double getMemoryUs(double warmSpeedup, double hotSpeedup) const;

  const KernelKey &key;
  const DeviceFigures &device;
  /// The type that it multiplies in, with its size and its peak.
  std::string type;
  double elementBytes, flopsPerUs;
  double bytesPerUs, multiprocessors;
  /// Instructions on f32 lanes.
  double scalarOpsPerUs;
};

struct PhysicalModel {
  /// A positive number with a physical meaning, and its value until it is
  /// fitted.
  struct Constant {
    std::string_view name;
    double onGpu, onCpu;
  };

  /// Null if the kind has none.
  static const PhysicalModel *find(const KernelKey &key);
  static const PhysicalModel *find(std::string_view name);

  std::vector<double> getAssumedConstants(bool isGpu) const;

  std::string_view name;
  std::vector<Constant> constants;
  std::vector<std::string_view> features;
  double (*predict)(const Workload &work, const double *constants,
                    Features &features);
  /// By what factor a kernel may miss the assumed constants' time.
  double assumedSpread;
  /// The same for a fitted model, where the kind's kernels differ more than any
  /// table's rows do.
  double leastSpread = 1;
  /// Whether each operand type has a fit of its own.
  bool dependsOnType = false;
};

/// A tree that asks the same question of every node on one level, so that a
/// leaf's number is the bits of the answers.
struct ObliviousTree {
  /// Leaves are whole multiples of this, which keeps files small.
  static constexpr double kUnit = 1.0 / 2000;
  static constexpr size_t kMaxDepth = 8;

  struct Split {
    uint8_t feature;
    float threshold;
  };

  int evaluate(const Features &features) const {
    size_t leaf = 0;
    for (const Split &split : splits)
      leaf = 2 * leaf + (features[split.feature] > split.threshold);
    return leaves[leaf];
  }

  std::vector<Split> splits;
  std::vector<int16_t> leaves;
};

/// Such as "matmul:bf16", or "pytorch/norm" for one library's own kernels.
struct ModelName {
  static ModelName of(const PhysicalModel &physical, const Workload &work,
                      std::string_view kernels);
  static ModelName parse(std::string_view text);
  std::string format() const;
  auto operator<=>(const ModelName &) const = default;

  std::string kernels, physical, type;
};

struct FittedModel {
  double getCorrection(const Features &features) const;
  /// Whether its sizes are well beyond those of all measured kernels.
  bool extrapolates(const Features &features) const;

  const PhysicalModel *physical = nullptr;
  std::vector<double> constants;
  std::vector<ObliviousTree> trees;
  /// The least and the greatest of each feature among the measured kernels.
  Features least{}, greatest{};

  std::string fittedOn;
  int64_t rows = 0;
  /// On rows that were left out of the fit: the mean relative error, and the
  /// ratios of measured to predicted time that most of them lie between.
  double error = 0, lowRatio = 1, highRatio = 1;
};

} // namespace mlir::prof

#endif // PROF_COST_FITTEDMODEL_H
