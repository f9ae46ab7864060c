// The syntax of constants, reductions, scans and loops.

#include "Syntax.h"

#include "mlir/IR/Builders.h"

namespace mlir::prof::syntax {

using Operand = OpAsmParser::UnresolvedOperand;

static ParseResult parseConstant(OpAsmParser &parser, OperationState &op) {
  // Older printers wrote `constant() {value = ...} : () -> type`.
  if (succeeded(parser.parseOptionalLParen())) {
    FunctionType type;
    if (parser.parseRParen() || parser.parseOptionalAttrDict(op.attributes) ||
        parser.parseColonType(type))
      return failure();
    op.addTypes(type.getResults());
    return success();
  }
  ElementsAttr value;
  if (parser.parseOptionalAttrDict(op.attributes) ||
      parser.parseAttribute(value, "value", op.attributes))
    return failure();
  op.addTypes(value.getType());
  return success();
}

static Printer getConstantPrinter(Operation *op, AttributePrinter &attributes) {
  auto value = op->getAttrOfType<ElementsAttr>("value");
  if (!value || op->getNumOperands() != 0 || op->getNumRegions() != 0 ||
      op->getNumResults() != 1 || op->getResult(0).getType() != value.getType())
    return nullptr;
  return [value, &attributes](Operation *op, OpAsmPrinter &printer) {
    attributes.print(op, {"value"}, printer);
    printer << " " << Attribute(value);
  };
}

/// Builds the body that `applies <op>` stands for.
static ParseResult buildAppliedBody(OpAsmParser &parser, OperationState &op,
                                    StringRef applied) {
  SMLoc where = parser.getCurrentLocation();
  std::optional<Location> location;
  if (parser.parseOptionalLocationSpecifier(location))
    return failure();
  op.location = location.value_or(op.location);
  if (op.operands.size() != 2 || !isa<TensorType>(op.operands[1].getType()) ||
      !applied.starts_with("stablehlo."))
    return parser.emitError(where,
                            "`applies` needs one input and a StableHLO op");
  Type scalar = op.operands[1].getType();
  OpBuilder builder(parser.getContext());
  Block *body = builder.createBlock(op.addRegion(), {}, {scalar, scalar},
                                    {op.location, op.location});
  Operation *combined =
      builder.create(op.location, builder.getStringAttr(applied),
                     body->getArguments(), scalar);
  builder.create(op.location, builder.getStringAttr("stablehlo.return"),
                 combined->getResults());
  return success();
}

static ParseResult parseReduce(OpAsmParser &parser, OperationState &op) {
  SmallVector<Operand> inputs, inits;
  if (parser.parseCommaSeparatedList([&] {
        return failure(parser.parseLParen() ||
                       parser.parseOperand(inputs.emplace_back()) ||
                       parser.parseKeyword("init") || parser.parseColon() ||
                       parser.parseOperand(inits.emplace_back()) ||
                       parser.parseRParen());
      }))
    return failure();
  inputs.append(inits);

  StringRef applied;
  SmallVector<int64_t> dimensions;
  FunctionType type;
  if ((succeeded(parser.parseOptionalKeyword("applies")) &&
       parser.parseKeyword(&applied)) ||
      parser.parseKeyword("across") || parser.parseKeyword("dimensions") ||
      parser.parseEqual() ||
      ParseState{parser, op, {}}.parseIntegers(dimensions) ||
      parser.parseOptionalAttrDict(op.attributes) ||
      parser.parseColonType(type) ||
      parser.resolveOperands(inputs, type.getInputs(), parser.getNameLoc(),
                             op.operands))
    return failure();
  op.attributes.set("dimensions",
                    parser.getBuilder().getDenseI64ArrayAttr(dimensions));
  op.addTypes(type.getResults());
  if (!applied.empty())
    return buildAppliedBody(parser, op, applied);

  // The text pairs each accumulator with its element; the block lists all the
  // accumulators first.
  SmallVector<OpAsmParser::Argument> firsts, seconds;
  if (parser.parseKeyword("reducer"))
    return failure();
  while (succeeded(parser.parseOptionalLParen()))
    if (parser.parseArgument(firsts.emplace_back(), /*allowType=*/true) ||
        parser.parseComma() ||
        parser.parseArgument(seconds.emplace_back(), /*allowType=*/true) ||
        parser.parseRParen())
      return failure();
  firsts.append(seconds);
  return parser.parseRegion(*op.addRegion(), firsts);
}

/// The op that the reduction `applies`, if its body is just that.
static Operation *getAppliedOp(Operation *reduce) {
  Block &body = reduce->getRegion(0).front();
  if (reduce->getNumOperands() != 2 || body.getOperations().size() != 2)
    return nullptr;
  Operation *first = &body.front();
  StringRef name = first->getName().getStringRef();
  Type scalar = reduce->getOperand(1).getType();
  auto isScalar = [&](Type type) { return type == scalar; };
  bool isCommutative =
      name.consume_front("stablehlo.") &&
      llvm::is_contained(
          {"add", "multiply", "maximum", "minimum", "and", "or", "xor"}, name);
  bool isPlain = first->getAttrs().empty() && first->getNumResults() == 1 &&
                 llvm::equal(first->getOperands(), body.getArguments()) &&
                 llvm::equal(body.back().getOperands(), first->getResults()) &&
                 llvm::all_of(first->getOperandTypes(), isScalar) &&
                 llvm::all_of(first->getResultTypes(), isScalar);
  return isCommutative && isPlain && first->getLoc() == reduce->getLoc()
             ? first
             : nullptr;
}

static void printReduce(Operation *op, AttributePrinter &attributes,
                        OpAsmPrinter &printer) {
  unsigned count = op->getNumOperands() / 2;
  llvm::interleaveComma(llvm::seq(count), printer, [&](unsigned i) {
    printer << "(" << op->getOperand(i)
            << " init: " << op->getOperand(count + i) << ")";
  });
  Operation *applied = getAppliedOp(op);
  if (applied)
    printer << " applies " << applied->getName().getStringRef();
  printer << " across dimensions = ["
          << op->getAttrOfType<DenseI64ArrayAttr>("dimensions").asArrayRef()
          << "]";
  attributes.print(op, {"dimensions"}, printer);
  printer << " : ";
  printer.printFunctionalType(op);
  if (applied)
    return;
  printer.printNewline();
  printer << " reducer";
  Region &body = op->getRegion(0);
  for (unsigned i : llvm::seq(count)) {
    printer << "(";
    printer.printRegionArgument(body.getArgument(i));
    printer << ", ";
    printer.printRegionArgument(body.getArgument(count + i));
    printer << ") ";
  }
  printer.printRegion(body, /*printEntryBlockArgs=*/false);
}

static Printer getReducePrinter(Operation *op, AttributePrinter &attributes) {
  unsigned count = op->getNumOperands();
  if (count == 0 || count % 2 != 0 || op->getNumRegions() != 1 ||
      !op->getRegion(0).hasOneBlock() ||
      op->getRegion(0).getNumArguments() != count ||
      !op->getAttrOfType<DenseI64ArrayAttr>("dimensions"))
    return nullptr;
  return [&attributes](Operation *op, OpAsmPrinter &printer) {
    printReduce(op, attributes, printer);
  };
}

static ParseResult parseWhile(OpAsmParser &parser, OperationState &op) {
  SmallVector<OpAsmParser::Argument> carried;
  SmallVector<Operand> inits;
  if (parser.parseAssignmentList(carried, inits) ||
      (!inits.empty() && parser.parseColonTypeList(op.types)) ||
      parser.resolveOperands(inits, op.types, parser.getNameLoc(),
                             op.operands) ||
      parser.parseOptionalAttrDictWithKeyword(op.attributes))
    return failure();
  for (auto [argument, type] : llvm::zip(carried, op.types))
    argument.type = type;
  return failure(parser.parseKeyword("cond") ||
                 parser.parseRegion(*op.addRegion(), carried) ||
                 parser.parseKeyword("do") ||
                 parser.parseRegion(*op.addRegion(), carried));
}

static void printWhile(Operation *op, OpAsmPrinter &printer) {
  // Sibling regions number their arguments alike, so one list names both.
  printer << "(";
  llvm::interleaveComma(
      llvm::zip(op->getRegion(1).getArguments(), op->getOperands()), printer,
      [&](auto pair) {
        printer << Value(std::get<0>(pair)) << " = " << std::get<1>(pair);
      });
  printer << ")";
  if (op->getNumOperands() > 0)
    printer << " : " << op->getOperandTypes();
  printer.printOptionalAttrDictWithKeyword(op->getAttrs());
  printer.printNewline();
  printer << "cond ";
  printer.printRegion(op->getRegion(0), /*printEntryBlockArgs=*/false);
  printer << " do ";
  printer.printRegion(op->getRegion(1), /*printEntryBlockArgs=*/false);
}

static Printer getWhilePrinter(Operation *op, AttributePrinter &) {
  auto carriesOperands = [&](Region &region) {
    return region.hasOneBlock() &&
           llvm::equal(region.getArgumentTypes(), op->getOperandTypes());
  };
  if (op->getNumRegions() != 2 ||
      !llvm::all_of(op->getRegions(), carriesOperands) ||
      !llvm::equal(op->getOperandTypes(), op->getResultTypes()))
    return nullptr;
  return printWhile;
}

static ParseResult parseScan(OpAsmParser &parser, OperationState &op) {
  SmallVector<Operand> operands;
  if (parser.parseOperandList(operands, AsmParser::Delimiter::Paren))
    return failure();
  auto inputs = static_cast<int32_t>(operands.size());
  int64_t dimension = 0;
  FunctionType type;
  if (parser.parseKeyword("inits") ||
      parser.parseOperandList(operands, AsmParser::Delimiter::Paren) ||
      parser.parseKeyword("dimension") || parser.parseEqual() ||
      parser.parseInteger(dimension) ||
      parser.parseOptionalAttrDictWithKeyword(op.attributes) ||
      parser.parseRegion(*op.addRegion()) || parser.parseColonType(type) ||
      parser.resolveOperands(operands, type.getInputs(), parser.getNameLoc(),
                             op.operands))
    return failure();
  op.addTypes(type.getResults());
  Builder &b = parser.getBuilder();
  auto carried = static_cast<int32_t>(operands.size()) - inputs;
  op.attributes.set("dimension", b.getI64IntegerAttr(dimension));
  op.attributes.set("operandSegmentSizes",
                    b.getDenseI32ArrayAttr({inputs, carried}));
  op.attributes.set(
      "resultSegmentSizes",
      b.getDenseI32ArrayAttr(
          {static_cast<int32_t>(type.getNumResults()) - carried, carried}));
  return success();
}

static Printer useGenericForm(Operation *, AttributePrinter &) {
  return nullptr;
}

const IrregularOp *lookupIrregularOp(StringRef opName) {
  static constexpr IrregularOp kScan{parseScan, useGenericForm};
  static constexpr IrregularOp kConstant{parseConstant, getConstantPrinter};
  static constexpr IrregularOp kReduce{parseReduce, getReducePrinter};
  static constexpr IrregularOp kWhile{parseWhile, getWhilePrinter};
  static constexpr IrregularOp kTmTensor{parseTmTensorOp, useGenericForm};
  if (opName.starts_with("tm_tensor."))
    return &kTmTensor;
  if (opName.ends_with(".constant"))
    return &kConstant;
  if (opName == "chlo.scan")
    return &kScan;
  if (opName == "stablehlo.reduce")
    return &kReduce;
  return opName == "stablehlo.while" ? &kWhile : nullptr;
}

} // namespace mlir::prof::syntax
