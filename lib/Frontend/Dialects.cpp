#include "prof/Frontend/Dialects.h"

#include "Syntax.h"

#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::prof {
namespace {

/// Names values as the real dialects do, so that the output diffs cleanly
/// against the input.
struct ValueNames : OpAsmOpInterface::FallbackModel<ValueNames> {
  void getAsmResultNames(Operation *op, OpAsmSetValueNameFn setName) const {
    StringRef name = op->getName().getStringRef();
    if (name == "stablehlo.constant" && op->getNumResults() == 1) {
      Value result = op->getResult(0);
      setName(result,
              isa<IntegerType>(getElementTypeOrSelf(result)) ? "c" : "cst");
    }
  }
  void getAsmBlockArgumentNames(Operation *op, Region &region,
                                OpAsmSetValueNameFn setName) const {
    if (op->getName().getStringRef() == "stablehlo.while")
      for (Value argument : region.getArguments())
        setName(argument, "iterArg");
  }
  void getAsmBlockNames(Operation *, OpAsmSetBlockNameFn) const {}
  static StringRef getDefaultDialect() { return ""; }
};

class SyntaxOnlyDialect : public Dialect {
public:
  SyntaxOnlyDialect(StringRef name, MLIRContext *context, TypeID id)
      : Dialect(name, context, id) {
    allowUnknownOperations();
    allowUnknownTypes();
  }

  Attribute parseAttribute(DialectAsmParser &parser, Type type) const override {
    MLIRContext *context = getContext();
    return OpaqueAttr::get(StringAttr::get(context, getNamespace()),
                           parser.getFullSymbolSpec(),
                           type ? type : NoneType::get(context));
  }

  std::optional<ParseOpHook> getParseOperationHook(StringRef) const override {
    return ParseOpHook(parseOp);
  }

  syntax::Printer getOperationPrinter(Operation *op) const override {
    // Only the generic form has properties, and it is printed as it came.
    if (op->getPropertiesAsAttribute() || op->getNumSuccessors() > 0)
      return nullptr;
    StringRef name = op->getName().getStringRef();
    if (const syntax::IrregularOp *irregular = syntax::lookupIrregularOp(name))
      return irregular->getPrinter(op, attributes);
    const syntax::Format *format = syntax::lookupFormat(name);
    return format ? syntax::getFormatPrinter(*format, op, attributes) : nullptr;
  }

  void *getRegisteredInterfaceForOp(TypeID id, OperationName) override {
    return id == TypeID::get<OpAsmOpInterface>() ? &valueNames : nullptr;
  }

private:
  static ParseResult parseOp(OpAsmParser &parser, OperationState &op) {
    StringRef name = op.name.getStringRef();
    if (const syntax::IrregularOp *irregular = syntax::lookupIrregularOp(name))
      return irregular->parse(parser, op);
    // An op newer than this table most likely has the plainest syntax.
    static const syntax::Format plain{{syntax::operands()},
                                      syntax::Types::Same};
    const syntax::Format *format = syntax::lookupFormat(name);
    return syntax::parseWithFormat(format ? *format : plain, parser, op);
  }

  ValueNames valueNames;
  mutable syntax::AttributePrinter attributes;
};

template <const char *Name>
struct NamedDialect : SyntaxOnlyDialect {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(NamedDialect)
  explicit NamedDialect(MLIRContext *context)
      : SyntaxOnlyDialect(Name, context, TypeID::get<NamedDialect>()) {}
  static constexpr StringRef getDialectNamespace() { return Name; }
};

constexpr char kStablehlo[] = "stablehlo", kChlo[] = "chlo", kSdy[] = "sdy",
               kTmTensor[] = "tm_tensor", kPyTorch[] = "pytorch",
               kXla[] = "xla";

/// Its ops are whichever a framework has, in the generic form.
template <const char *Name>
struct GenericDialect : Dialect {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(GenericDialect)
  explicit GenericDialect(MLIRContext *context)
      : Dialect(Name, context, TypeID::get<GenericDialect>()) {
    allowUnknownOperations();
    allowUnknownTypes();
  }
  static constexpr StringRef getDialectNamespace() { return Name; }
};

} // namespace

void registerFrontendDialects(DialectRegistry &registry) {
  registry.insert<NamedDialect<kStablehlo>, NamedDialect<kChlo>,
                  NamedDialect<kSdy>, NamedDialect<kTmTensor>,
                  GenericDialect<kPyTorch>, GenericDialect<kXla>>();
}

} // namespace mlir::prof
