// HLO's literals.

#include "Importer.h"

#include "prof/Frontend/XlaNames.h"

#include "mlir/AsmParser/AsmParser.h"

namespace mlir::prof::xla {

static APInt readBits(StringRef word, Type type) {
  if (auto real = dyn_cast<FloatType>(type)) {
    // A sign or a NaN that the type lacks must not reach its semantics.
    APFloat value(0.0);
    bool losesInfo = false;
    const llvm::fltSemantics &semantics = real.getFloatSemantics();
    if (!llvm::errorToBool(
            value.convertFromString(word, APFloat::rmNearestTiesToEven)
                .takeError()) &&
        (APFloat::semanticsHasSignedRepr(semantics) || !value.isNegative()) &&
        (APFloat::semanticsHasNaN(semantics) || value.isFinite())) {
      value.convert(semantics, APFloat::rmNearestTiesToEven, &losesInfo);
      return value.bitcastToAPInt();
    }
  } else if (word == "true" || word == "false") {
    return {type.getIntOrFloatBitWidth(), word == "true"};
  } else if (APInt size;
             !word.drop_front(word.starts_with("-")).getAsInteger(10, size)) {
    size = size.zextOrTrunc(type.getIntOrFloatBitWidth());
    return word.starts_with("-") ? -size : size;
  }
  throw HloError{
      word.begin(),
      ("'" + word.take_front(24) + "' is no value of its type").str()};
}

Value Importer::importConstant(const Call &call) {
  StringRef literal = call.instruction.literal;
  auto type = dyn_cast<RankedTensorType>(getType(call.shape, call.isScheduled));
  if (!type)
    return create(kBufferOp, call)->getResult(0);
  // XLA prints no large constant. No cost depends on the values of a complex
  // one, or of one that lies in another order.
  Attribute value;
  if (literal.contains("...") || isa<ComplexType>(type.getElementType()) ||
      type.getShape() != ArrayRef(call.shape.sizes)) {
    std::string text;
    llvm::raw_string_ostream(text) << "dense_resource<__elided__> : " << type;
    value = parseAttribute(text, b.getContext());
  } else {
    SmallVector<APInt> bits;
    for (Scanner scanner(literal); !scanner.isAtEnd();) {
      if (scanner.accept("{") || scanner.accept("}") || scanner.accept(","))
        continue;
      StringRef word = scanner.readUntil(",{/ \n");
      if (word.empty())
        scanner.fail("a value");
      // A NaN may have its payload in brackets.
      bits.push_back(readBits(word.split('(').first, type.getElementType()));
    }
    if (std::ssize(bits) != type.getNumElements())
      call.instruction.fail("has " + Twine(bits.size()) +
                            " values, and its shape needs " +
                            Twine(type.getNumElements()));
    value =
        DenseElementsAttr::get(
            type.clone(b.getIntegerType(type.getElementTypeBitWidth())), bits)
            .bitcast(type.getElementType());
  }
  return create("constant", call, NamedAttribute("value", value))->getResult(0);
}

} // namespace mlir::prof::xla
