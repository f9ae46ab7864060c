// StableHLO is read by op name and attribute text, so that it may come from the
// real dialect, from the frontend's stand-in, or unregistered.

#ifndef PROF_LIB_CONVERSION_STABLEHLO_HLOOP_H
#define PROF_LIB_CONVERSION_STABLEHLO_HLOOP_H

#include "prof/Conversion/Converter.h"
#include "prof/Dialect/IR/HloAttributes.h"

namespace mlir::prof::hlo {

/// The last word of an enum attribute, such as "LT".
std::string getEnum(Operation *op, StringRef name);

/// An op being converted. A reader that meets a bad attribute reports it and
/// returns something harmless, so a handler checks `isValid` once.
class HloOp {
public:
  /// Its operands are unpacked, and `define` packs its results.
  HloOp(Converter &c, Operation *op);

  bool isValid() const { return valid; }
  /// Reports `problem` unless `condition` holds; returns `isValid()`.
  bool check(bool condition, const Twine &problem);

  int64_t getInteger(StringRef name, std::optional<int64_t> fallback = {});
  /// A list of any length; empty if absent.
  Shape getList(StringRef name);
  /// A list of `count` values, each at least `least`; absent gives `fallback`s.
  Shape getList(StringRef name, int64_t count, int64_t least,
                std::optional<int64_t> fallback = {});
  /// A list inside a structured attribute's text.
  Shape getField(StringRef text, StringRef name);
  /// The `padding` attribute's two columns.
  std::pair<Shape, Shape> getPadding(int64_t count);
  /// Checks that `dims` are distinct dimensions of `tensor`.
  bool checkDims(ArrayRef<int64_t> dims, Value tensor);

  Type getResultElementType(unsigned result = 0);
  /// The shape in operand `position`, or else the result's declared one.
  FailureOr<Shape> getResultShape(std::optional<unsigned> position = {});
  /// An integer operand, as i64.
  Value getIndices(unsigned position);

  /// The integers that the user's attribute `name` gives, or else the constant
  /// `tensor`'s. None if neither tells.
  std::optional<Shape> findIntegers(StringRef name, Value tensor);

  LogicalResult define(ValueRange values);

  Converter &c;
  TensorBuilder &b;
  Operation *op;
  SmallVector<Value> operands;

private:
  bool valid = true;
};

/// Runs a region of ops on rank-0 tensors as scalar code. If it cannot, says so
/// through the converter, sets `failed`, and returns zeros of `resultTypes`.
SmallVector<Value> emitRegion(Converter &c, ImplicitLocOpBuilder &b,
                              Region &region, ValueRange arguments,
                              TypeRange resultTypes, bool &failed);

/// The scalar code of an elementwise op, or null if it is not one or does not
/// apply to these types.
Value emitElementwise(ImplicitLocOpBuilder &b, Operation *op, ValueRange x);

/// A matmul's `precision` attribute.
StringAttr getPrecision(HloOp &op);

struct Handler {
  LogicalResult (*convert)(HloOp &);
  /// The least number of operands.
  unsigned operandCount;
  /// Whether it takes types that generated kernels do not, such as complex
  /// numbers, and so checks them itself.
  bool checksTypes = false;
};
using HandlerTable = llvm::StringMap<Handler>;

void addShapeHandlers(HandlerTable &table);
void addIndexingHandlers(HandlerTable &table);
void addReductionHandlers(HandlerTable &table);
void addMatmulHandlers(HandlerTable &table);
void addNormalizationHandlers(HandlerTable &table);
void addAttentionHandlers(HandlerTable &table);
void addGroupedMatmulHandlers(HandlerTable &table);
void addRandomHandlers(HandlerTable &table);
void addForeignKernelHandlers(HandlerTable &table);

} // namespace mlir::prof::hlo

#endif // PROF_LIB_CONVERSION_STABLEHLO_HLOOP_H
