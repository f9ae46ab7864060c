// Matmuls are most of a step, so a user's own times of them say much about
// others.

#ifndef PROF_COST_MATMULMODEL_H
#define PROF_COST_MATMULMODEL_H

#include "prof/Cost/MatmulShape.h"

#include <functional>
#include <vector>

namespace mlir::prof {

/// The time of any matmul of one type on one device. What a base model misses
/// on the known ones is interpolated between them.
class MatmulModel {
public:
  struct Sample {
    MatmulShape shape;
    double timeUs;
  };
  using Base = std::function<double(const MatmulShape &)>;

  /// What a fit starts from and is drawn towards.
  struct Prior {
    double overheadUs, usPerFlop, usPerByte;
  };
  /// A base for a device with no description. It needs no count of
  /// multiprocessors, and few samples.
  static Base fitBase(const std::vector<Sample> &samples, const Prior &prior);

  MatmulModel(std::vector<Sample> samples, Base base);

  struct Prediction {
    double timeUs;
    /// From 0 at a known matmul to 1 far from all.
    double novelty;
    /// The usual size of the base's error around it, as a logarithm.
    double baseError;
  };
  Prediction predict(const MatmulShape &shape) const;
  const std::vector<Sample> &getSamples() const { return samples; }

private:
  std::vector<Sample> samples;
  Base base;
  /// The logarithm of each sample's time over the base's.
  std::vector<double> residuals;
};

} // namespace mlir::prof

#endif // PROF_COST_MATMULMODEL_H
