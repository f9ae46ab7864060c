#include "LeastSquares.h"

#include <Eigen/Cholesky>
#include <unsupported/Eigen/LevenbergMarquardt>

namespace mlir::prof {

using Eigen::VectorXd;

static Vector toVector(const VectorXd &values) {
  return {values.begin(), values.end()};
}

static VectorXd toEigen(const Vector &values) {
  return Eigen::Map<const VectorXd>(values.data(), std::ssize(values));
}

namespace {
/// Its variables are the logarithms of the constants over their priors.
struct Errors : Eigen::DenseFunctor<double> {
  using DenseFunctor::DenseFunctor;

  Vector getConstants(const VectorXd &logs) const {
    constexpr double kReach = 12;
    return toVector(prior.array() *
                    logs.array().min(kReach).max(-kReach).exp());
  }

  int operator()(const VectorXd &logs, VectorXd &errors) const {
    errors << toEigen(getErrors(getConstants(logs))), pull * logs;
    return 0;
  }

  /// The step is wide, so that it sees across the kinks where a model changes
  /// its tile.
  int df(const VectorXd &logs, Eigen::MatrixXd &slopes) const {
    constexpr double kStep = 0.01;
    VectorXd above(values()), below(values());
    for (int i = 0; i < inputs(); ++i) {
      (*this)(logs + kStep * VectorXd::Unit(inputs(), i), above);
      (*this)(logs - kStep * VectorXd::Unit(inputs(), i), below);
      slopes.col(i) = (above - below) / (2 * kStep);
    }
    return 0;
  }

  VectorXd prior;
  double pull = 0;
  std::function<Vector(const Vector &)> getErrors;
};
} // namespace

Vector fitConstants(const Vector &prior, double pull,
                    const std::function<Vector(const Vector &)> &getErrors) {
  auto count = static_cast<int>(prior.size());
  Errors errors(count, static_cast<int>(getErrors(prior).size()) + count);
  errors.prior = toEigen(prior);
  errors.pull = pull;
  errors.getErrors = getErrors;
  Eigen::LevenbergMarquardt<Errors> solver(errors);
  solver.setMaxfev(40);
  solver.setFtol(1e-4);
  solver.setFactor(1);
  VectorXd logs = VectorXd::Zero(count);
  solver.minimize(logs);
  return errors.getConstants(logs);
}

Vector solveSymmetric(std::span<const double> matrix, const Vector &right) {
  Eigen::Map<const Eigen::MatrixXd> square(matrix.data(), std::ssize(right),
                                           std::ssize(right));
  return toVector(square.llt().solve(toEigen(right)));
}

} // namespace mlir::prof
