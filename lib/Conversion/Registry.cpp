#include "prof/Conversion/Registry.h"

#include "prof/Conversion/Converter.h"

namespace mlir::prof {

static llvm::StringMap<Conversion> &getConversions() {
  static llvm::StringMap<Conversion> conversions = [] {
    llvm::StringMap<Conversion> builtin;
    for (StringRef name : {"stablehlo", "chlo", "mhlo", "sdy"})
      builtin[name] = {convertStablehloOp, {.checksTypes = true}};
    builtin["xla"] = {convertXlaOp, {.checksTypes = true}};
    builtin["tm_tensor"] = {convertTmTensorOp};

    ConversionOptions upstream{.needsRegisteredOp = true};
    for (StringRef name : {"arith", "math", "affine.apply"})
      builtin[name] = {convertArithOp, upstream};
    builtin["linalg"] = {convertLinalgOp, upstream};
    builtin["ml_program"] = {convertMlProgramOp, upstream};
    builtin["tensor"] = {convertTensorOp, upstream};
    builtin["tosa"] = {convertTosaOp, upstream};
    // Any other call has been inlined.
    builtin["func"] = {
        [](Converter &c, Operation *) {
          return c.unsupported(
              "its callee has no plain body, or takes a view of a memref");
        },
        upstream};
    return builtin;
  }();
  return conversions;
}

void registerConversion(StringRef name, ConversionFn convert,
                        ConversionOptions options) {
  getConversions()[name] = {std::move(convert), options};
}

const Conversion *findConversion(OperationName name) {
  const llvm::StringMap<Conversion> &conversions = getConversions();
  auto found = conversions.find(name.getStringRef());
  if (found == conversions.end())
    found = conversions.find(name.getDialectNamespace());
  if (found == conversions.end() ||
      (found->second.options.needsRegisteredOp && !name.isRegistered()))
    return nullptr;
  return &found->second;
}

} // namespace mlir::prof
