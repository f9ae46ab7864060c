#include "Syntax.h"

namespace mlir::prof::syntax {

Attribute ParseState::getOpaque(const Twine &text) {
  MLIRContext *context = parser.getContext();
  return OpaqueAttr::get(
      StringAttr::get(context, op.name.getDialectNamespace()), text.str(),
      NoneType::get(context));
}

void ParseState::addOpaque(StringRef name, const Twine &text) {
  op.attributes.set(name, getOpaque(text));
}

static bool skipToken(OpAsmParser &parser) {
  StringRef keyword;
  StringAttr name;
  std::string text;
  APInt number;
  for (auto punctuation :
       {&AsmParser::parseOptionalComma, &AsmParser::parseOptionalLBrace,
        &AsmParser::parseOptionalRBrace, &AsmParser::parseOptionalLSquare,
        &AsmParser::parseOptionalRSquare, &AsmParser::parseOptionalLess,
        &AsmParser::parseOptionalGreater, &AsmParser::parseOptionalLParen,
        &AsmParser::parseOptionalRParen, &AsmParser::parseOptionalEqual,
        &AsmParser::parseOptionalColon, &AsmParser::parseOptionalQuestion,
        &AsmParser::parseOptionalArrow})
    if (succeeded((parser.*punctuation)()))
      return true;
  return succeeded(parser.parseOptionalString(&text)) ||
         succeeded(parser.parseOptionalKeyword(&keyword)) ||
         succeeded(parser.parseOptionalSymbolName(name)) ||
         parser.parseOptionalInteger(number).has_value();
}

ParseResult ParseState::parseGroup(std::string &text) {
  SMLoc start = parser.getCurrentLocation();
  const char *begin = start.getPointer();
  const char *token = begin;
  int depth = 0;
  do {
    token = parser.getCurrentLocation().getPointer();
    depth +=
        StringRef("<[{(").contains(*token) - StringRef(">]})").contains(*token);
    if (!StringRef("<[{(").contains(*begin) || !skipToken(parser))
      return parser.emitError(start, "expected a closed bracketed group");
  } while (depth > 0);
  text.append(begin, token + 1);
  return success();
}

ParseResult ParseState::parseIntegers(SmallVectorImpl<int64_t> &values) {
  return parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&] {
    return parser.parseInteger(values.emplace_back());
  });
}

StringRef getOpaqueText(Attribute attribute) {
  auto opaque = dyn_cast_if_present<OpaqueAttr>(attribute);
  return opaque ? opaque.getAttrData() : "";
}

/// Expands an abbreviated list of types.
static LogicalResult expandTypes(Types style, ArrayRef<Type> listed,
                                 size_t operandCount,
                                 SmallVectorImpl<Type> &operands,
                                 SmallVectorImpl<Type> &results) {
  if (style == Types::Pairwise || style == Types::Operands) {
    operands.assign(listed);
    if (style == Types::Pairwise)
      results.assign(listed);
    return success();
  }
  if (style == Types::Select && listed.size() == 2) {
    operands.assign({listed[0], listed[1], listed[1]});
    results.push_back(listed[1]);
    return success();
  }
  if (listed.size() != 1 || style == Types::Function)
    return failure();
  results.push_back(listed[0]);
  operands.assign(operandCount, listed[0]);
  if (auto tuple = dyn_cast<TupleType>(listed[0]);
      tuple && style == Types::Tuple)
    operands.assign(tuple.getTypes());
  if (auto tensor = dyn_cast<TensorType>(listed[0]);
      tensor && style == Types::Complex)
    if (auto complex = dyn_cast<ComplexType>(tensor.getElementType()))
      operands.assign(operandCount, tensor.clone(complex.getElementType()));
  return success();
}

static ParseResult parseTypes(Types style, ParseState &state) {
  OpAsmParser &parser = state.parser;
  if (style == Types::None)
    return success();
  if (style == Types::Pairwise && state.operands.empty()) {
    if (succeeded(parser.parseOptionalLParen()))
      return parser.parseRParen();
    return success();
  }
  if (style == Types::Operands && state.operands.empty() &&
      failed(parser.parseOptionalColon()))
    return success();
  SMLoc where = parser.getCurrentLocation();
  SmallVector<Type> listed, operands;
  if ((style != Types::Operands || !state.operands.empty()) &&
      parser.parseColon())
    return failure();
  if (parser.parseTypeList(listed))
    return failure();
  if (auto function = dyn_cast<FunctionType>(listed[0])) {
    operands.assign(function.getInputs().begin(), function.getInputs().end());
    state.op.addTypes(function.getResults());
  } else if (style == Types::Arrow) {
    operands = listed;
    if (parser.parseArrowTypeList(state.op.types))
      return failure();
  } else if (failed(expandTypes(style, listed, state.operands.size(), operands,
                                state.op.types))) {
    return parser.emitError(where, "expected a function type");
  }
  return parser.resolveOperands(state.operands, operands, where,
                                state.op.operands);
}

static bool hasAttributesFirst(const Format &format, OperationName name) {
  return format.types == Types::Pairwise || name.getStringRef() == "sdy.return";
}

ParseResult parseWithFormat(const Format &format, OpAsmParser &parser,
                            OperationState &op) {
  ParseState state{parser, op, {}};
  if (hasAttributesFirst(format, op.name) &&
      parser.parseOptionalAttrDict(op.attributes))
    return failure();
  for (const Piece &piece : format.pieces) {
    if (piece.separator.contains(','))
      (void)parser.parseOptionalComma();
    if (!piece.key.empty()) {
      if (piece.optional && failed(parser.parseOptionalKeyword(piece.key)))
        continue;
      if ((!piece.optional && parser.parseKeyword(piece.key)) ||
          parser.parseEqual())
        return failure();
    } else if (piece.optional &&
               !llvm::isAlpha(*parser.getCurrentLocation().getPointer())) {
      continue;
    }
    if (piece.parse(state))
      return failure();
  }
  // A composite may list regions as the generic form does, and prints that way.
  if (op.name.stripDialect() == "composite" &&
      parser.parseCommaSeparatedList(AsmParser::Delimiter::OptionalParen, [&] {
        return parser.parseRegion(*op.addRegion());
      }))
    return failure();
  if (parser.parseOptionalAttrDict(op.attributes))
    return failure();
  return parseTypes(format.types, state);
}

static void printTypes(Types style, Operation *op, OpAsmPrinter &printer) {
  if (style == Types::None)
    return;
  SmallVector<Type> listed(op->getResultTypes());
  if (style == Types::Operands || style == Types::Arrow)
    listed = llvm::to_vector(op->getOperandTypes());
  else if (style == Types::Select && op->getNumOperands() > 0)
    listed.insert(listed.begin(), op->getOperand(0).getType());

  // Abbreviate only if that reads back as the same types.
  SmallVector<Type> operands, results;
  bool abbreviates =
      style == Types::Arrow
          ? !listed.empty() && op->getNumResults() > 0
          : succeeded(expandTypes(style, listed, op->getNumOperands(), operands,
                                  results)) &&
                llvm::equal(operands, op->getOperandTypes()) &&
                llvm::equal(results, op->getResultTypes());
  if (!abbreviates) {
    printer << " : ";
    printer.printFunctionalType(op);
  } else if (!listed.empty()) {
    printer << " : " << TypeRange(listed);
    if (style == Types::Arrow)
      printer.printArrowTypeList(op->getResultTypes());
  } else if (style == Types::Pairwise) {
    printer << "()";
  }
}

Printer getFormatPrinter(const Format &format, Operation *op,
                         AttributePrinter &attributes) {
  SmallVector<std::string> texts;
  SmallVector<StringRef> elided;
  bool takesOperands = false;
  unsigned regions = 0;
  for (const Piece &piece : format.pieces) {
    FailureOr<std::string> text = std::string();
    if (piece.render)
      text = piece.render(op);
    if (failed(text) || (!piece.print && !piece.optional && text->empty()))
      return nullptr;
    // Operands come first, and a region is the only other printed piece.
    regions += piece.print && takesOperands;
    takesOperands |= static_cast<bool>(piece.print);
    texts.push_back(std::move(*text));
    llvm::append_range(elided, piece.attributes);
  }
  if (regions != op->getNumRegions() ||
      (!takesOperands && op->getNumOperands() > 0) ||
      (regions > 0 && !op->getRegion(0).hasOneBlock()) ||
      (format.types == Types::None && op->getNumResults() > 0))
    return nullptr;

  return [&format, &attributes, texts = std::move(texts),
          elided](Operation *op, OpAsmPrinter &printer) {
    bool first = true,
         attributesFirst = hasAttributesFirst(format, op->getName());
    if (attributesFirst)
      attributes.print(op, elided, printer);
    for (auto [piece, text] : llvm::zip(format.pieces, texts)) {
      bool isEmptyList = piece.print && piece.separator.ends_with(" ") &&
                         op->getNumOperands() == 0 && op->getNumRegions() == 0;
      if (isEmptyList || (!piece.print && text.empty()))
        continue;
      printer << (first && piece.separator == ", " ? " " : piece.separator);
      first = false;
      if (!piece.key.empty())
        printer << piece.key
                << (op->getName().getDialectNamespace() == "sdy" ? "=" : " = ");
      if (piece.print)
        piece.print(op, printer);
      else
        printer << text;
    }
    if (!attributesFirst)
      attributes.print(op, elided, printer);
    printTypes(format.types, op, printer);
  };
}

} // namespace mlir::prof::syntax
