#include "prof/Cost/MatmulModel.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>

namespace mlir::prof {

using Parameters = MatmulModel::Parameters;
using Vector = std::vector<double>;

/// A fixed cost, writing the result, and a soft maximum of the arithmetic, of
/// reading the operands, and of one tile's walk along k.
static double getPhysicalUs(const Parameters &logs, const MatmulShape &shape) {
  Parameters values;
  std::ranges::transform(logs, values.begin(),
                         [](double log) { return std::exp(log); });
  auto [overheadUs, usPerFlop, usPerRead, usPerWrite, usPerDepth, sharpness] =
      values;
  double written = static_cast<double>(shape.batch * shape.m * shape.n) *
                   shape.getElementBytes();
  std::array bounds{usPerFlop * shape.getFlops(),
                    usPerRead * (shape.getBytes() - written),
                    usPerDepth * static_cast<double>(shape.k)};
  double largest = std::ranges::max(bounds), sum = 0;
  for (double bound : bounds)
    sum += std::pow(bound / largest, 1 + sharpness);
  return overheadUs + usPerWrite * written +
         largest * std::pow(sum, 1 / (1 + sharpness));
}

/// Solves a small system that is symmetric and positive definite.
static Vector solve(std::vector<Vector> matrix, Vector right) {
  for (size_t pivot = 0; pivot < right.size(); ++pivot)
    for (size_t row = 0; row < right.size(); ++row) {
      double factor =
          row == pivot ? 0 : matrix[row][pivot] / matrix[pivot][pivot];
      for (size_t column = pivot; column < right.size(); ++column)
        matrix[row][column] -= factor * matrix[pivot][column];
      right[row] -= factor * right[pivot];
    }
  for (size_t row = 0; row < right.size(); ++row)
    right[row] /= matrix[row][row];
  return right;
}

static double dot(const Vector &a, const Vector &b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

/// Levenberg and Marquardt's method, on relative errors.
static Parameters fit(const std::vector<MatmulModel::Sample> &samples,
                      const Parameters &prior) {
  auto getErrors = [&](const Parameters &parameters) {
    constexpr double kPull = 0.3;
    Vector errors;
    for (const auto &[shape, timeUs] : samples)
      errors.push_back(std::log(getPhysicalUs(parameters, shape) / timeUs));
    for (size_t i = 0; i < prior.size(); ++i)
      errors.push_back(kPull * (parameters[i] - prior[i]));
    return errors;
  };
  Parameters best = prior;
  Vector errors = getErrors(best);
  double damping = 0.1;
  for (int round = 0; round < 25 && !samples.empty(); ++round) {
    constexpr double kNudge = 1e-5;
    std::vector<Vector> slopes, normal;
    for (size_t i = 0; i < best.size(); ++i) {
      Parameters nudged = best;
      nudged[i] += kNudge;
      Vector &slope = slopes.emplace_back(getErrors(nudged));
      std::ranges::transform(slope, errors, slope.begin(),
                             [](double after, double before) {
                               return (after - before) / kNudge;
                             });
    }
    Vector gradient;
    for (const Vector &slope : slopes) {
      Vector &row = normal.emplace_back();
      for (const Vector &other : slopes)
        row.push_back(dot(slope, other) + (&slope == &other ? damping : 0));
      gradient.push_back(dot(slope, errors));
    }
    Parameters next;
    std::ranges::transform(best, solve(normal, gradient), next.begin(),
                           std::minus());
    Vector nextErrors = getErrors(next);
    bool isBetter = dot(nextErrors, nextErrors) < dot(errors, errors);
    damping *= isBetter ? 0.3 : 10;
    if (isBetter)
      std::tie(best, errors) = std::pair(next, nextErrors);
  }
  return best;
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

MatmulModel::MatmulModel(std::vector<Sample> known, const Prior &prior)
    : samples(std::move(known)) {
  Parameters start{prior.overheadUs,        prior.usPerFlop,
                   0.85 * prior.usPerByte,  0.6 * prior.usPerByte,
                   prior.overheadUs / 2048, 2};
  for (double &value : start)
    value = std::log(value);
  parameters = fit(samples, start);
  for (const auto &[shape, timeUs] : samples)
    residuals.push_back(std::log(timeUs / getPhysicalUs(parameters, shape)));
}

double MatmulModel::predict(const MatmulShape &shape) const {
  // A Gaussian process over the nearest samples, which fades far from all.
  constexpr size_t kNeighbours = 40;
  constexpr double kNoise = 0.01;
  std::vector<std::pair<double, size_t>> nearest;
  nearest.reserve(samples.size());
  for (size_t i = 0; i < samples.size(); ++i)
    nearest.emplace_back(getLikeness(shape, samples[i].shape), i);
  std::ranges::sort(nearest, std::greater());
  nearest.resize(std::min(nearest.size(), kNeighbours));
  std::vector<Vector> covariance;
  Vector likeness, known;
  for (auto [own, i] : nearest) {
    likeness.push_back(own);
    known.push_back(residuals[i]);
    Vector &row = covariance.emplace_back();
    for (auto [other, j] : nearest)
      row.push_back(getLikeness(samples[i].shape, samples[j].shape) +
                    (i == j ? kNoise : 0));
  }
  return getPhysicalUs(parameters, shape) *
         std::exp(dot(likeness, solve(covariance, known)));
}

} // namespace mlir::prof
