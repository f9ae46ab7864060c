// Matmuls are most of a step, so they have a model of their own.

#ifndef PROF_COST_MATMULMODEL_H
#define PROF_COST_MATMULMODEL_H

#include "prof/Cost/MatmulShape.h"

#include <array>
#include <vector>

namespace mlir::prof {

/// The time of any matmul of one type on one device. A physical model is
/// fitted to the known ones, and what it misses is interpolated between them.
class MatmulModel {
public:
  struct Sample {
    MatmulShape shape;
    double timeUs;
  };
  /// What the fit starts from and is drawn towards.
  struct Prior {
    double overheadUs, usPerFlop, usPerByte;
  };

  MatmulModel(std::vector<Sample> samples, const Prior &prior);

  double predict(const MatmulShape &shape) const;

  const std::vector<Sample> &getSamples() const { return samples; }

  using Parameters = std::array<double, 6>;

private:
  std::vector<Sample> samples;
  /// Logarithms, so that all stay positive.
  Parameters parameters;
  /// The logarithm of each sample's time over the physical model's.
  std::vector<double> residuals;
};

} // namespace mlir::prof

#endif // PROF_COST_MATMULMODEL_H
