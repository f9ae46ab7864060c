#include "prof/Cost/MatmulModel.h"
#include "LeastSquares.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace mlir::prof {

/// A fixed cost, writing the result, and a soft maximum of the arithmetic, of
/// reading the operands, and of one tile's walk along k.
static double getPhysicalUs(const Vector &constants, const MatmulShape &shape) {
  enum : uint8_t {
    OverheadUs,
    UsPerFlop,
    UsPerRead,
    UsPerWrite,
    UsPerDepth,
    Sharpness
  };
  double written = shape.getWrittenBytes(), power = 1 + constants[Sharpness];
  std::array bounds{constants[UsPerFlop] * shape.getFlops(),
                    constants[UsPerRead] * (shape.getBytes() - written),
                    constants[UsPerDepth] * static_cast<double>(shape.k)};
  double largest = std::ranges::max(bounds), sum = 0;
  for (double bound : bounds)
    sum += std::pow(bound / largest, power);
  return constants[OverheadUs] + constants[UsPerWrite] * written +
         largest * std::pow(sum, 1 / power);
}

MatmulModel::Base MatmulModel::fitBase(const std::vector<Sample> &samples,
                                       const Prior &prior) {
  Vector constants = fitConstants(
      {prior.overheadUs, prior.usPerFlop, 0.85 * prior.usPerByte,
       0.6 * prior.usPerByte, prior.overheadUs / 2048, 2},
      /*pull=*/0.3, [&](const Vector &tried) {
        Vector errors;
        for (const auto &[shape, timeUs] : samples)
          errors.push_back(std::log(getPhysicalUs(tried, shape) / timeUs));
        return errors;
      });
  return [constants](const MatmulShape &shape) {
    return getPhysicalUs(constants, shape);
  };
}

/// Matmuls are alike if their sizes, their outputs and their work are, on a
/// logarithmic scale. The output matters most, since it sets the tiles.
static double getLikeness(const MatmulShape &a, const MatmulShape &b) {
  auto apart = [](int64_t x, int64_t y) {
    return std::log2(static_cast<double>(x) / static_cast<double>(y));
  };
  double batch = apart(a.batch, b.batch), m = apart(a.m, b.m),
         n = apart(a.n, b.n), k = apart(a.k, b.k);
  double squares = 0;
  for (double part : {0.2 * batch, 0.3 * m, 0.3 * n, 0.4 * k,
                      0.6 * (batch + m + n), 0.3 * (batch + m + n + k)})
    squares += part * part;
  return (1 + std::sqrt(squares)) * std::exp(-std::sqrt(squares));
}

MatmulModel::MatmulModel(std::vector<Sample> known, Base given)
    : samples(std::move(known)), base(std::move(given)) {
  for (const auto &[shape, timeUs] : samples)
    residuals.push_back(std::log(timeUs / base(shape)));
}

static double dot(const Vector &a, const Vector &b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

MatmulModel::Prediction MatmulModel::predict(const MatmulShape &shape) const {
  // A Gaussian process over the nearest samples, which fades far from all.
  constexpr size_t kNeighbours = 40;
  constexpr double kNoise = 0.01;
  std::vector<std::pair<double, size_t>> nearest;
  nearest.reserve(samples.size());
  for (size_t i = 0; i < samples.size(); ++i)
    nearest.emplace_back(getLikeness(shape, samples[i].shape), i);
  std::ranges::sort(nearest, std::greater());
  nearest.resize(std::min(nearest.size(), kNeighbours));
  Vector covariance, likeness, known;
  for (auto [own, i] : nearest) {
    likeness.push_back(own);
    known.push_back(residuals[i]);
    for (auto [other, j] : nearest)
      covariance.push_back(getLikeness(samples[i].shape, samples[j].shape) +
                           (i == j ? kNoise : 0));
  }
  Vector weights = solveSymmetric(covariance, likeness);
  return {base(shape) * std::exp(dot(weights, known)),
          std::sqrt(std::clamp(1 + kNoise - dot(weights, likeness), 0.0, 1.0)),
          std::sqrt(dot(known, solveSymmetric(covariance, known)) /
                    static_cast<double>(known.size()))};
}

} // namespace mlir::prof
