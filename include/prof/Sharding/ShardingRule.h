// How an op can be split over devices, in the terms of Shardy's rules. A factor
// is a loop of the op, and each dimension of each tensor is made of factors. A
// matmul is
//
//   ([i, k], [k, j])->([i, j]) {i=8, j=32, k=16} reduction={k}
//
// To split it, give each mesh axis a factor. Every dimension that has the
// factor is then split along that axis. With "x" on j, the right operand and
// the result are split by columns, and the left is whole. With "x" on k, both
// operands are split, and each device has a partial sum of the whole result.

#ifndef PROF_SHARDING_SHARDINGRULE_H
#define PROF_SHARDING_SHARDINGRULE_H

#include "prof/Sharding/Sharding.h"

#include "mlir/IR/OpDefinition.h"

namespace mlir::prof {

enum class FactorKind : uint8_t {
  Parallel,
  /// The results that lack it are summed, or otherwise combined, over it.
  Reduction,
  /// Splitting it takes an exchange between neighbours, such as a halo.
  Permutation,
  /// It cannot be split.
  Replicated
};

struct ShardingRule {
  struct Factor {
    int64_t size;
    FactorKind kind;

    /// Whether devices then need nothing from each other to run the op.
    bool splitsFreely() const { return kind <= FactorKind::Reduction; }
  };
  /// For each dimension, its factors, the major one first.
  using TensorFactors = SmallVector<SmallVector<int, 1>, 4>;

  /// The op's own, if it has `ShardingRuleOpInterface` or an
  /// `sdy.sharding_rule`, or else prof's. None if there is none, or the op is
  /// invalid or dynamic.
  static std::optional<ShardingRule> find(Operation *op);
  /// For values that all have one shape and one sharding.
  static ShardingRule getIdentity(ArrayRef<int64_t> shape, size_t numOperands,
                                  size_t numResults);

  ArrayRef<TensorFactors> getOperands() const {
    return ArrayRef(tensors).take_front(numOperands);
  }
  ArrayRef<TensorFactors> getResults() const {
    return ArrayRef(tensors).drop_front(numOperands);
  }
  /// As Shardy prints it.
  std::string format() const;

  SmallVector<Factor, 4> factors;
  /// The operands', and then the results'.
  SmallVector<TensorFactors, 0> tensors;
  size_t numOperands = 0;
};

/// Tensors are numbered as in `ShardingRule::tensors`.
class ShardingRuleBuilder {
public:
  struct Dim {
    size_t tensor;
    int64_t dim;
  };

  explicit ShardingRuleBuilder(Operation *op);

  size_t getResult(size_t number = 0) const {
    return rule.numOperands + number;
  }
  /// Empty for a scalar, and for what the op does not have.
  ArrayRef<int64_t> getShape(size_t tensor) const;
  int64_t getRank(size_t tensor) const { return std::ssize(getShape(tensor)); }
  /// 1 for a dimension that the op does not have.
  int64_t getSize(Dim dim) const;

  /// A factor of those dimensions, minor to any that they have. It has the size
  /// of the first, unless one is given.
  void add(FactorKind kind, ArrayRef<Dim> dims,
           std::optional<int64_t> size = {});
  /// A factor for each dimension of the first result, which the tensors of that
  /// rank share.
  void addAligned(function_ref<FactorKind(int64_t dim)> getKind);
  void fail() { isValid = false; }

  /// None if the factors do not fit the types.
  std::optional<ShardingRule> build() &&;

  Operation *const op;

private:
  SmallVector<ArrayRef<int64_t>> shapes;
  ShardingRule rule;
  bool isValid = true;
};

/// `local` is a copy of `global` with one device's types. This changes the
/// sizes in its attributes to match.
void adaptToLocalTypes(Operation *local, Operation *global);

} // namespace mlir::prof

#include "prof/Sharding/ShardingRuleOpInterface.h.inc"

#endif // PROF_SHARDING_SHARDINGRULE_H
