// The numerical methods behind the fits. Eigen stays out of other files, since
// it is slow to compile.

#ifndef PROF_LIB_COST_LEASTSQUARES_H
#define PROF_LIB_COST_LEASTSQUARES_H

#include <functional>
#include <span>
#include <vector>

namespace mlir::prof {

using Vector = std::vector<double>;

/// The positive constants that make the squares of `getErrors` least. Each is
/// also drawn towards its `prior`: a factor of e from it counts as an error of
/// `pull`.
Vector fitConstants(const Vector &prior, double pull,
                    const std::function<Vector(const Vector &)> &getErrors);

/// Solves a system that is symmetric and positive definite.
Vector solveSymmetric(std::span<const double> matrix, const Vector &right);

} // namespace mlir::prof

#endif // PROF_LIB_COST_LEASTSQUARES_H
