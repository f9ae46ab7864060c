// The types and small ops that all of the importer builds with.

#include "Importer.h"

#include "prof/Frontend/XlaNames.h"

#include "mlir/IR/TypeUtilities.h"
#include "prof/Support/Error.h"
#include "prof/Support/Nesting.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"

namespace mlir::prof::xla {

const HloShape &Call::getOperandShape(size_t position) const {
  if (position >= instruction.operands.size() ||
      llvm::any_of(ArrayRef(instruction.operands).take_front(position + 1),
                   [](auto *operand) { return operand->shape.isTuple(); }))
    instruction.fail("needs " + Twine(position + 1) + " arrays as operands");
  return instruction.operands[position]->shape;
}

std::string Call::getBackendText() const {
  return instruction.attributes.getString("backend_config");
}

void Call::checkNesting(StringRef settings) const {
  try {
    prof::checkNesting(settings);
  } catch (const Error &error) {
    instruction.fail(Twine("has a backend_config that cannot be read: ") +
                     error.what());
  }
}

llvm::json::Value Call::getBackendConfig() const {
  std::string text = getBackendText();
  checkNesting(text);
  return llvm::expectedToOptional(llvm::json::parse(text)).value_or(nullptr);
}

static Type getElementType(Builder &b, StringRef name) {
  if (unsigned width = 0; (name.starts_with("s") || name.starts_with("u")) &&
                          !name.drop_front().getAsInteger(10, width) &&
                          llvm::isPowerOf2_32(width) && width <= 64)
    return name.starts_with("s") ? b.getIntegerType(width)
                                 : b.getIntegerType(width, /*isSigned=*/false);
  if (name == "c64" || name == "c128")
    return ComplexType::get(name == "c64" ? b.getF32Type() : b.getF64Type());
  if (name == "pred")
    return b.getI1Type();
  using Make = Type (*)(MLIRContext *);
  auto of = []<typename T>(T) -> Make {
    return [](MLIRContext *context) -> Type { return T::get(context); };
  };
  Make make = llvm::StringSwitch<Make>(name)
                  .Case("f32", of(Float32Type()))
                  .Case("bf16", of(BFloat16Type()))
                  .Case("f16", of(Float16Type()))
                  .Case("f64", of(Float64Type()))
                  .Case("f8e4m3fn", of(Float8E4M3FNType()))
                  .Case("f8e5m2", of(Float8E5M2Type()))
                  .Case("f8e4m3", of(Float8E4M3Type()))
                  .Case("f8e3m4", of(Float8E3M4Type()))
                  .Case("f8e4m3fnuz", of(Float8E4M3FNUZType()))
                  .Case("f8e5m2fnuz", of(Float8E5M2FNUZType()))
                  .Case("f8e4m3b11fnuz", of(Float8E4M3B11FNUZType()))
                  .Case("f8e8m0fnu", of(Float8E8M0FNUType()))
                  .Case("f6e2m3fn", of(Float6E2M3FNType()))
                  .Case("f6e3m2fn", of(Float6E3M2FNType()))
                  .Case("f4e2m1fn", of(Float4E2M1FNType()))
                  .Default(nullptr);
  return make ? make(b.getContext()) : Type();
}

static Integers permute(ArrayRef<int64_t> values, ArrayRef<int64_t> order) {
  return llvm::map_to_vector<4>(order, [&](int64_t at) { return values[at]; });
}

Type Importer::getType(const HloShape &array, bool isScheduled) {
  if (array.isTuple())
    throw HloError{array.text.begin(), "expected an array, and found a tuple"};
  if (array.element == "token" || array.element == "opaque")
    return OpaqueType::get(b.getStringAttr("stablehlo"), "token");
  Type element = getElementType(b, array.element);
  if (!element)
    throw HloError{array.element.begin(),
                   ("'" + array.element + "' is no element type").str()};
  if (!isScheduled)
    return RankedTensorType::get(array.sizes, element);
  Type type = RankedTensorType::get(
      permute(array.sizes, array.getMajorToMinor()), element);
  if (!array.isOnHost())
    return type;
  std::string text;
  llvm::raw_string_ostream(text) << "host<" << type << ">";
  return OpaqueType::get(b.getStringAttr("xla"), text);
}

SmallVector<Type> Importer::getTypes(const HloShape &shape, bool isScheduled) {
  return llvm::map_to_vector(shape.getLeaves(), [&](const HloShape *array) {
    return getType(*array, isScheduled);
  });
}

Operation *Importer::create(StringRef name, TypeRange types,
                            ValueRange operands,
                            ArrayRef<NamedAttribute> attributes,
                            unsigned regions) {
  OperationState state(
      location, name.contains('.') ? name.str() : ("stablehlo." + name).str(),
      operands, types, attributes);
  for (unsigned count = 0; count < regions; ++count)
    state.addRegion();
  return b.create(state);
}

Operation *Importer::create(StringRef name, const Call &call,
                            ArrayRef<NamedAttribute> attributes,
                            unsigned regions) {
  return create(name, getTypes(call.shape, call.isScheduled), call.operands,
                attributes, regions);
}

NamedAttribute Importer::makeList(StringRef name, ArrayRef<int64_t> values) {
  return {name, b.getDenseI64ArrayAttr(values)};
}

NamedAttribute Importer::makeInteger(StringRef name, int64_t value,
                                     unsigned width) {
  return {name, b.getIntegerAttr(b.getIntegerType(width),
                                 APInt(width, value, /*isSigned=*/true,
                                       /*implicitTrunc=*/true))};
}

NamedAttribute Importer::makeOpaque(StringRef name, const Twine &text,
                                    StringRef dialect) {
  return {name, OpaqueAttr::get(b.getStringAttr(dialect), text.str(),
                                b.getNoneType())};
}

std::string
formatLists(std::initializer_list<std::pair<StringRef, Integers>> lists) {
  std::string text;
  llvm::raw_string_ostream os(text);
  llvm::ListSeparator comma;
  for (const auto &[name, values] : lists) {
    if (values.empty())
      continue;
    os << comma << name << " = [";
    llvm::interleaveComma(values, os);
    os << "]";
  }
  return text;
}

void Importer::fill(MutableArrayRef<Value> values, TypeRange types) {
  for (auto [value, type] : llvm::zip(values, types))
    if (!value)
      value = create(kBufferOp, type, {})->getResult(0);
}

static Value transpose(Importer &importer, Value value,
                       ArrayRef<int64_t> order) {
  auto type = value ? dyn_cast<RankedTensorType>(value.getType()) : nullptr;
  if (!type || llvm::is_sorted(order))
    return value;
  return importer
      .create("transpose", type.clone(permute(type.getShape(), order)), value,
              importer.makeList("permutation", order))
      ->getResult(0);
}

Value Importer::toMemoryOrder(Value value, const HloShape &array) {
  return transpose(*this, value, array.getMajorToMinor());
}

Value Importer::fromMemoryOrder(Value value, const HloShape &array) {
  Integers order = array.getMajorToMinor(), inverse(order.size());
  for (auto [place, dim] : llvm::enumerate(order))
    inverse[dim] = static_cast<int64_t>(place);
  return transpose(*this, value, inverse);
}

Value Importer::makeSplat(Type type, double value) {
  Type element = getElementTypeOrSelf(type);
  if (!isa<RankedTensorType>(type) || !element.isIntOrFloat())
    return create(kBufferOp, type, {})->getResult(0);
  Attribute scalar =
      isa<FloatType>(element)
          ? Attribute(b.getFloatAttr(element, value))
          : b.getIntegerAttr(element, APInt(element.getIntOrFloatBitWidth(),
                                            static_cast<int64_t>(value),
                                            /*isSigned=*/true,
                                            /*implicitTrunc=*/true));
  return create("constant", type, {},
                NamedAttribute("value", DenseElementsAttr::get(
                                            cast<ShapedType>(type), scalar)))
      ->getResult(0);
}

} // namespace mlir::prof::xla
