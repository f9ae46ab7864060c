#include "Operands.h"

#include "prof/Support/Json.h"

namespace mlir::prof::trace {

using Json = nlohmann::json;

ElementType findElementType(std::string_view name) {
  struct Names {
    std::string_view inCpp, inPyTorch;
    ElementType type;
  };
  static constexpr Names kTypes[]{
      {"double", "Double", {"f64", 8}},
      {"float", "Float", {"f32", 4}},
      {"c10::Half", "Half", {"f16", 2}},
      {"c10::BFloat16", "BFloat16", {"bf16", 2}},
      {"c10::Float8_e4m3fn", "Float8_e4m3fn", {"f8E4M3FN", 1}},
      {"c10::Float8_e5m2", "Float8_e5m2", {"f8E5M2", 1}},
      {"long int", "Long", {"i64", 8}},
      {"long", "Long", {"i64", 8}},
      {"int", "Int", {"i32", 4}},
      {"short int", "Short", {"i16", 2}},
      {"signed char", "Char", {"i8", 1}},
      {"unsigned char", "Byte", {"ui8", 1}},
      {"bool", "Bool", {"i1", 1}}};
  for (const Names &each : kTypes)
    if (name == each.inCpp || name == each.inPyTorch)
      return each.type;
  return {};
}

int64_t Operand::getElements() const {
  int64_t count = 1;
  for (int64_t size : sizes)
    count *= size;
  return count;
}

/// Throws for what is not a list of sizes whose product any memory holds.
static std::vector<int64_t> readSizes(const Json &list) {
  std::vector<int64_t> sizes;
  readJson(!list.empty() && list.at(0).is_array() ? list[0] : list, sizes);
  double product = 1;
  for (int64_t size : sizes)
    if (product *= static_cast<double>(std::max<int64_t>(size, 1));
        size < 0 || product > 1e13)
      throw Error("the sizes are absurd");
  return sizes;
}

std::vector<Operand> readOperands(const Op &op) try {
  auto parse = [](const std::string &text) {
    return text.empty() ? Json::array() : parseJson(text);
  };
  Json sizes = parse(op.inputDims), types = parse(op.inputTypes),
       values = parse(op.inputValues);
  std::vector<Operand> operands;
  for (size_t i = 0; i < sizes.size(); ++i) {
    Operand &own = operands.emplace_back(
        findElementType(types.at(i).get_ref<const std::string &>()),
        readSizes(sizes.at(i)));
    if (i < values.size() && values.at(i).is_string())
      own.value = values[i];
  }
  return operands;
} catch (const std::exception &) {
  return {};
}

std::optional<MatmulShape> readMatmul(const Op &op) {
  static const std::map<std::string, size_t> kFirstOperands{
      {"aten::mm", 0},         {"aten::bmm", 0},           {"aten::_int_mm", 0},
      {"aten::_scaled_mm", 0}, {"aten::_scaled_mm_v2", 0}, {"aten::addmm", 1},
      {"aten::baddbmm", 1}};
  auto first = kFirstOperands.find(op.name);
  if (first == kFirstOperands.end())
    return std::nullopt;
  std::vector<Operand> operands = readOperands(op);
  if (operands.size() < first->second + 2)
    return std::nullopt;
  const Operand &lhs = operands[first->second],
                &rhs = operands[first->second + 1];
  size_t rank = lhs.sizes.size();
  if (rank < 2 || rank > 3 || rhs.sizes.size() != rank ||
      lhs.getSize(1) != rhs.getSize(2) || !lhs.isTensor() || !rhs.isTensor())
    return std::nullopt;
  std::string type(lhs.type.name);
  MatmulShape shape{
      MatmulShape::nameType(type, std::string(rhs.type.name),
                            MatmulShape::getUsualResultType(type)),
      lhs.getSize(3), lhs.getSize(2), rhs.getSize(1), lhs.getSize(1)};
  return shape.isValid() ? std::optional(shape) : std::nullopt;
}

} // namespace mlir::prof::trace
