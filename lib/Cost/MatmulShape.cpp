#include "prof/Cost/MatmulShape.h"

#include "prof/Support/Locale.h"

#include <algorithm>

namespace mlir::prof {

std::string MatmulShape::formatSizes() const {
  return std::to_string(batch) + "x" + std::to_string(m) + "x" +
         std::to_string(n) + "x" + std::to_string(k);
}

std::string MatmulShape::getKey() const {
  return kPrefix + type + ":" + formatSizes();
}

std::optional<MatmulShape> MatmulShape::fromKey(const std::string &key) {
  if (!key.starts_with(kPrefix))
    return std::nullopt;
  PlainStream in(key.substr(std::string_view(kPrefix).size()));
  MatmulShape shape;
  char times = 0;
  std::getline(in, shape.type, ':');
  in >> shape.batch >> times >> shape.m >> times >> shape.n >> times >> shape.k;
  return in && shape.isValid() ? std::optional(shape) : std::nullopt;
}

bool MatmulShape::isValid() const {
  return getElementBytes() > 0 && std::min({batch, m, n, k}) > 0 &&
         std::max(getFlops(), getBytes()) < 9e18;
}

std::string MatmulShape::getUsualResultType(const std::string &operand) {
  if (operand.starts_with("f8"))
    return "bf16";
  if (operand == "i8")
    return "i32";
  return operand == "tf32" ? "f32" : operand;
}

std::string MatmulShape::nameType(const std::string &lhs,
                                  const std::string &rhs,
                                  const std::string &result) {
  return lhs + (rhs == lhs ? "" : "*" + rhs) +
         (result == getUsualResultType(lhs) ? "" : ">" + result);
}

std::string MatmulShape::getOperandType() const {
  return type.substr(0, type.find_first_of("*>"));
}

int MatmulShape::getTypeBytes(std::string_view name) {
  return name == "f64" || name == "i64"                     ? 8
         : name == "f32" || name == "tf32" || name == "i32" ? 4
         : name == "f16" || name == "bf16" || name == "i16" ? 2
         : name == "i8" || name.starts_with("f8E")          ? 1
                                                            : 0;
}

int MatmulShape::getElementBytes() const {
  return getTypeBytes(getOperandType());
}

/// The size of the type that follows `mark` in the name of a matmul's types.
static int getMarkedBytes(std::string_view types, char mark, int otherwise) {
  size_t at = types.find(mark);
  if (at == std::string_view::npos)
    return otherwise;
  types.remove_prefix(at + 1);
  return std::max(MatmulShape::getTypeBytes(types.substr(0, types.find('>'))),
                  1);
}

double MatmulShape::getFlops() const {
  return 2.0 * static_cast<double>(batch) * static_cast<double>(m) *
         static_cast<double>(n) * static_cast<double>(k);
}

double MatmulShape::getWrittenBytes() const {
  return static_cast<double>(batch) * static_cast<double>(m) *
         static_cast<double>(n) *
         getMarkedBytes(type, '>',
                        getTypeBytes(getUsualResultType(getOperandType())));
}

double MatmulShape::getBytes() const {
  int lhsBytes = getElementBytes();
  double side = static_cast<double>(m) * lhsBytes +
                static_cast<double>(n) * getMarkedBytes(type, '*', lhsBytes);
  return static_cast<double>(batch) * static_cast<double>(k) * side +
         getWrittenBytes();
}

} // namespace mlir::prof
