// The custom syntax of an op, as a sequence of pieces that each both parse and
// print. The ops themselves are unregistered, and their attributes opaque.

#ifndef PROF_LIB_FRONTEND_SYNTAX_H
#define PROF_LIB_FRONTEND_SYNTAX_H

#include "AttributePrinter.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/OpImplementation.h"
#include "llvm/ADT/StringExtras.h"

namespace mlir::prof::syntax {

struct ParseState {
  OpAsmParser &parser;
  OperationState &op;
  SmallVector<OpAsmParser::UnresolvedOperand> operands;

  /// Adds `#dialect<text>`, of the op's own dialect.
  void addOpaque(StringRef name, const Twine &text);
  Attribute getOpaque(const Twine &text);

  /// Consumes a bracketed group and appends its text.
  ParseResult parseGroup(std::string &text);
  ParseResult parseIntegers(SmallVectorImpl<int64_t> &values);
};

/// The text of an opaque attribute, or an empty string.
StringRef getOpaqueText(Attribute attribute);

struct Piece {
  /// Printed before the piece. In the input, its comma is optional.
  StringRef separator = ", ";
  /// If not empty, the piece is written `key = value`.
  StringRef key;
  bool optional = false;
  /// The attributes that the piece stands for.
  SmallVector<StringRef, 1> attributes;
  std::function<ParseResult(ParseState &)> parse;
  /// The value's text; empty to leave an optional piece out. Fails if the op's
  /// attributes do not fit the syntax.
  std::function<FailureOr<std::string>(Operation *)> render;
  /// Takes the place of `render` for operands and regions.
  std::function<void(Operation *, OpAsmPrinter &)> print;

  Piece after(StringRef text) && {
    separator = text;
    return std::move(*this);
  }
  Piece ifPresent() && {
    optional = true;
    return std::move(*this);
  }
};

/// How an op abbreviates its types. Every op also accepts a function type.
enum class Types : uint8_t {
  Function,
  /// One type, if all operands and results have it.
  Same,
  /// The operands' types, which are also the results'. Attributes come first.
  Pairwise,
  /// The operands' types; there are no results.
  Operands,
  /// `operand types -> result types`.
  Arrow,
  /// The predicate's type, then that of the rest.
  Select,
  /// The result's type, a tuple of the operands'.
  Tuple,
  /// The result's type, whose parts have the operands' type.
  Complex,
  /// None: the op has no operands or results.
  None,
};

struct Format {
  std::vector<Piece> pieces;
  Types types = Types::Function;
};

using Printer = llvm::unique_function<void(Operation *, OpAsmPrinter &)>;

ParseResult parseWithFormat(const Format &format, OpAsmParser &parser,
                            OperationState &op);
/// Null if only the generic form can express the op.
Printer getFormatPrinter(const Format &format, Operation *op,
                         AttributePrinter &attributes);

/// Null for an op with no format.
const Format *lookupFormat(StringRef opName);

// Pieces.cpp
Piece operands();
Piece operandsInParentheses();
Piece punctuation(StringRef token);
Piece integer(StringRef key, StringRef attribute, unsigned width = 64);
Piece integers(StringRef key, StringRef attribute);
Piece boolean(StringRef key, StringRef attribute);
Piece string(StringRef attribute);
Piece symbol(StringRef attribute);
/// A keyword, kept as `#dialect<enumName KEYWORD>`.
Piece enumeration(StringRef key, StringRef attribute, StringRef enumName);
/// One of `keywords`, kept as its position, an i32.
Piece numberedKeyword(StringRef key, StringRef attribute,
                      std::vector<StringRef> keywords);
/// A bracketed group, kept as `#dialect<prefix group suffix>`.
Piece group(StringRef key, StringRef attribute, StringRef prefix,
            StringRef suffix = "");
/// `(%argument: type, ...) { ... }`.
Piece regionWithArguments();

// StablehloPieces.cpp
Piece sliceRanges();
Piece floatFormat();
Piece precisions();
Piece dotDimensions(StringRef key, StringRef role);
Piece convolutionDimensions();
Piece convolutionWindow();

// TmTensorOps.cpp
ParseResult parseTmTensorOp(OpAsmParser &parser, OperationState &op);

// IrregularOps.cpp
struct IrregularOp {
  ParseResult (*parse)(OpAsmParser &, OperationState &);
  Printer (*getPrinter)(Operation *, AttributePrinter &);
};
/// Null unless the op's syntax is beyond a `Format`.
const IrregularOp *lookupIrregularOp(StringRef opName);

} // namespace mlir::prof::syntax

#endif // PROF_LIB_FRONTEND_SYNTAX_H
