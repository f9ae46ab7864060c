#include "prof/Codegen/Index.h"

#include "prof/Codegen/Lanes.h"

#include <numeric>

namespace mlir::prof::codegen {

Index operator+(Index lhs, const Index &rhs) {
  lhs.constant += rhs.constant;
  for (auto [atom, coefficient] : rhs.terms)
    lhs.terms[atom] += coefficient;
  std::erase_if(lhs.terms, [](const auto &term) { return term.second == 0; });
  return lhs;
}

Index operator*(Index index, int64_t factor) {
  if (factor == 0)
    return 0;
  index.constant *= factor;
  for (auto &term : index.terms)
    term.second *= factor;
  return index;
}

static Index getTerm(unsigned atom, int64_t coefficient = 1) {
  Index index;
  index.terms[atom] = coefficient;
  return index;
}

Index IndexContext::add(Atom atom) {
  atoms.push_back(std::move(atom));
  return getTerm(atoms.size() - 1);
}

Index IndexContext::getVariable(Value value, Interval range) {
  if (range.low == range.high)
    return range.low;
  return add({Atom::Kind::Variable, range, getLaneCount(value), value});
}

Index IndexContext::getLane(int64_t lanes) {
  auto [entry, isNew] = laneAtoms.try_emplace(lanes);
  if (isNew && lanes > 1)
    entry->second = add({Atom::Kind::Lane, {0, lanes - 1}, lanes});
  return entry->second;
}

Interval IndexContext::getRange(const Index &index) const {
  Interval range{index.constant, index.constant};
  for (auto [atom, coefficient] : index.terms) {
    auto [low, high] = atoms[atom].range;
    range.low += coefficient * (coefficient > 0 ? low : high);
    range.high += coefficient * (coefficient > 0 ? high : low);
  }
  return range;
}

int64_t IndexContext::getSlope(const Index &index, unsigned atom) const {
  int64_t slope = index.getCoefficient(atom);
  for (auto [number, coefficient] : index.terms)
    if (atoms[number].kind == Atom::Kind::Remainder)
      slope += coefficient * getSlope(atoms[number].dividend, atom);
  return slope;
}

int64_t IndexContext::getLanes(const Index &index) const {
  int64_t lanes = 1;
  for (const auto &term : index.terms)
    lanes = std::max(lanes, atoms[term.first].lanes);
  return lanes;
}

std::pair<Index, Index> IndexContext::splitUniform(const Index &index) const {
  Index uniform = index.constant, varying;
  for (const auto &term : index.terms)
    (atoms[term.first].lanes == 1 ? uniform : varying).terms.insert(term);
  return {uniform, varying};
}

void IndexContext::visit(const Index &index,
                         function_ref<void(const Index &)> callback) const {
  callback(index);
  for (const auto &term : index.terms)
    if (atoms[term.first].divisor != 0)
      visit(atoms[term.first].dividend, callback);
}

/// Writes `index` as `factor * multiple + rest`.
static std::pair<Index, Index> splitMultiple(const Index &index,
                                             int64_t factor) {
  Index multiple = llvm::divideFloorSigned(index.constant, factor);
  Index rest = llvm::mod(index.constant, factor);
  for (auto [atom, coefficient] : index.terms) {
    if (coefficient % factor == 0)
      multiple.terms[atom] = coefficient / factor;
    else
      rest.terms[atom] = coefficient;
  }
  return {multiple, rest};
}

std::pair<Index, Index> IndexContext::divide(const Index &index,
                                             int64_t divisor) {
  auto [whole, rest] = splitMultiple(recombine(index), divisor);
  Interval range = getRange(rest);
  int64_t least = llvm::divideFloorSigned(range.low, divisor);
  int64_t most = llvm::divideFloorSigned(range.high, divisor);
  if (least == most)
    return {whole + least, rest + -least * divisor};

  // In (16 * i + lane) / 64, the lane cannot carry, and stays outside.
  for (const auto &term : rest.terms) {
    int64_t factor = std::gcd(term.second, divisor);
    auto [coarse, fine] = splitMultiple(rest, factor);
    Interval fineRange = getRange(fine);
    if (factor == 1 || fineRange.low < 0 || fineRange.high >= factor)
      continue;
    auto [quotient, remainder] = divide(coarse, divisor / factor);
    return {whole + quotient, remainder * factor + fine};
  }

  auto [entry, isNew] = divisions.try_emplace({rest, divisor}, atoms.size());
  if (isNew) {
    int64_t lanes = getLanes(rest);
    add({Atom::Kind::Quotient, {least, most}, lanes, {}, rest, divisor});
    add({Atom::Kind::Remainder, {0, divisor - 1}, lanes, {}, rest, divisor});
  }
  return {whole + getTerm(entry->second), getTerm(entry->second + 1)};
}

Index IndexContext::recombine(Index index) const {
  for (auto [number, coefficient] : index.terms) {
    const Atom &atom = atoms[number];
    int64_t share = coefficient * atom.divisor;
    if (atom.kind != Atom::Kind::Remainder ||
        index.getCoefficient(number - 1) != share)
      continue;
    return recombine(index + getTerm(number, -coefficient) +
                     getTerm(number - 1, -share) + atom.dividend * coefficient);
  }
  return index;
}

Index IndexContext::evaluate(AffineExpr expr, const Indices &dims) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return constant.getValue();
  if (auto dim = dyn_cast<AffineDimExpr>(expr))
    return dims[dim.getPosition()];
  auto binary = cast<AffineBinaryOpExpr>(expr);
  Index lhs = evaluate(binary.getLHS(), dims),
        rhs = evaluate(binary.getRHS(), dims);
  if (expr.getKind() == AffineExprKind::Add)
    return lhs + rhs;
  if (expr.getKind() == AffineExprKind::Mul)
    return lhs * rhs.constant;
  auto [quotient, remainder] = divide(lhs, rhs.constant);
  return expr.getKind() == AffineExprKind::Mod ? remainder : quotient;
}

Index IndexContext::linearize(const Indices &index, ArrayRef<int64_t> shape) {
  Index position;
  for (auto [coordinate, stride] : llvm::zip(index, getStrides(shape)))
    position = position + coordinate * stride;
  return recombine(position);
}

Indices IndexContext::delinearize(Index position, ArrayRef<int64_t> shape) {
  Indices index(shape.size());
  size_t first =
      llvm::find_if(shape, [](int64_t n) { return n != 1; }) - shape.begin();
  for (size_t dim = shape.size(); dim-- > first + 1;)
    std::tie(position, index[dim]) = divide(position, shape[dim]);
  if (first < shape.size())
    index[first] = position;
  return index;
}

Value IndexContext::emit(const Atom &atom) {
  if (atom.kind == Atom::Kind::Variable)
    return atom.value;
  if (atom.kind == Atom::Kind::Lane)
    return arith::ConstantOp::create(
        b, b.getI32VectorAttr(llvm::to_vector(
               llvm::seq<int32_t>(static_cast<int32_t>(atom.lanes)))));
  // Unsigned division is cheaper, so the dividend is moved above zero.
  int64_t shift = std::min<int64_t>(
      llvm::divideFloorSigned(getRange(atom.dividend).low, atom.divisor), 0);
  Value dividend = emit(atom.dividend + -shift * atom.divisor,
                        /*narrow=*/atom.divisor <= INT32_MAX);
  Value divisor = getIntegerLike(b, dividend.getType(), atom.divisor);
  if (atom.kind == Atom::Kind::Remainder)
    return arith::RemUIOp::create(b, dividend, divisor);
  return arith::AddIOp::create(b, arith::DivUIOp::create(b, dividend, divisor),
                               getIntegerLike(b, dividend.getType(), shift));
}

Value IndexContext::emit(const Index &index, bool narrow) {
  Interval range = getRange(index);
  narrow &= range.low >= INT32_MIN && range.high <= INT32_MAX &&
            (narrowScalars || getLanes(index) > 1);
  IntegerType element = b.getIntegerType(narrow ? 32 : 64);
  Value sum = getIntegerLike(b, element, index.constant);
  // Uniform terms go first and in loop order, so that LLVM can hoist them.
  for (bool uniform : {true, false})
    for (auto [number, coefficient] : index.terms) {
      if ((atoms[number].lanes == 1) != uniform)
        continue;
      Value term = castInteger(b, emit(atoms[number]), element);
      if (coefficient != 1)
        term = arith::MulIOp::create(
            b, term, getIntegerLike(b, term.getType(), coefficient));
      sum = arith::AddIOp::create(b, spread(b, sum, getLaneCount(term)), term);
    }
  return sum;
}

} // namespace mlir::prof::codegen
