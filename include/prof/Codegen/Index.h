// Symbolic indices. Keeping them linear, with known ranges, is what shows that
// a load is contiguous or uniform after any chain of views and reshapes.

#ifndef PROF_CODEGEN_INDEX_H
#define PROF_CODEGEN_INDEX_H

#include "mlir/IR/Builders.h"
#include "prof/Dialect/IR/Shapes.h"

#include <deque>
#include <map>

namespace mlir::prof::codegen {

/// `constant + sum of coefficient * atom`.
struct Index {
  Index(int64_t constant = 0) : constant(constant) {}

  friend Index operator+(Index lhs, const Index &rhs);
  friend Index operator*(Index index, int64_t factor);
  auto operator<=>(const Index &) const = default;

  int64_t getCoefficient(unsigned atom) const {
    auto found = terms.find(atom);
    return found == terms.end() ? 0 : found->second;
  }

  /// The largest power of two, up to `limit`, that always divides it.
  int64_t getAlignment(int64_t limit) const {
    int64_t bits = limit | constant;
    for (const auto &term : terms)
      bits |= term.second;
    return bits & -bits;
  }

  /// From an atom's number in the `IndexContext` to its coefficient.
  std::map<unsigned, int64_t> terms;
  int64_t constant;
};

using Indices = std::vector<Index>;

/// Owns the atoms of one function's indices, and turns indices into code.
class IndexContext {
public:
  /// With `narrowScalars`, scalars too may be 32 bits wide, not only vectors.
  IndexContext(ImplicitLocOpBuilder &builder, bool narrowScalars)
      : b(builder), narrowScalars(narrowScalars) {}

  /// An integer, or a vector of them, known to lie in `range`.
  Index getVariable(Value value, Interval range);
  /// The position within a vector of that many lanes.
  Index getLane(int64_t lanes);

  /// Floor division and its remainder.
  std::pair<Index, Index> divide(const Index &index, int64_t divisor);
  Index evaluate(AffineExpr expr, const Indices &dims);
  Index linearize(const Indices &index, ArrayRef<int64_t> shape);
  Indices delinearize(Index position, ArrayRef<int64_t> shape);
  /// Turns `x / n * n + x % n` back into `x`.
  Index recombine(Index index) const;

  Interval getRange(const Index &index) const;
  /// How far a step of the variable `atom` moves the index, except where a
  /// remainder wraps around.
  int64_t getSlope(const Index &index, unsigned atom) const;
  /// How many lanes the index differs over; 1 if it is uniform.
  int64_t getLanes(const Index &index) const;
  /// The part that is the same in every lane, and the rest.
  std::pair<Index, Index> splitUniform(const Index &index) const;
  /// The index, and every index that it divides.
  void visit(const Index &index,
             function_ref<void(const Index &)> callback) const;

  /// An i64, or a vector of them. `narrow` allows i32 if the range fits.
  Value emit(const Index &index, bool narrow = false);

private:
  struct Atom {
    enum class Kind : uint8_t { Variable, Lane, Quotient, Remainder };
    Kind kind;
    Interval range;
    int64_t lanes = 1;
    Value value;
    Index dividend;
    int64_t divisor = 0;
  };

  Index add(Atom atom);
  Value emit(const Atom &atom);

  ImplicitLocOpBuilder &b;
  bool narrowScalars;
  std::deque<Atom> atoms;
  std::map<int64_t, Index> laneAtoms;
  /// To the quotient's atom; the remainder's follows it.
  std::map<std::pair<Index, int64_t>, unsigned> divisions;
};

} // namespace mlir::prof::codegen

#endif // PROF_CODEGEN_INDEX_H
