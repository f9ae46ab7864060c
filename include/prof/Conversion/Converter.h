#ifndef PROF_CONVERSION_CONVERTER_H
#define PROF_CONVERSION_CONVERTER_H

#include "prof/Conversion/DeviceGroups.h"
#include "prof/Conversion/Lowering.h"
#include "prof/Dialect/IR/ConstantEvaluator.h"
#include "prof/Dialect/IR/TensorBuilder.h"

#include <map>

#include "mlir/IR/SymbolTable.h"

namespace mlir::prof {

/// The type that stands for `type` in a lowered program. Integers lose their
/// sign, an index is an i64, and scalars and memrefs become tensors.
Type lowerType(Type type);

bool hasUnsignedElements(Type type);

/// Whether the tensor's elements are only stored, moved and converted: i4,
/// f4E2M1FN and f8E8M0FNU. It is lowered to a tensor of bytes, with 4-bit
/// elements two to a byte along the last dimension.
bool isStoredAsBytes(Type type);

/// Builds the lowered program from a site tree, without changing the source.
///
/// Each op's handler reads its operands with `get`, builds with `b`, and ends
/// with `define`. It fails through `unsupported`, which costs only that op, or
/// `invalid`, which is the user's error. Result shapes are inferred from the
/// operands, since the declared ones may be dynamic.
class Converter {
public:
  Converter(LoweredProgram &program, const LoweringOptions &options,
            Block &target);

  /// Converts one of a container's blocks at the insertion point. A tuple takes
  /// as many of `arguments` as it has leaves.
  LogicalResult convertBody(const CallSite::Body &body, ValueRange arguments);

  /// Converts an op as part of the current site.
  LogicalResult convertOp(Operation *op);

  Value get(Value source) { return values.find(source)->second.front(); }
  /// Flattens tuples.
  SmallVector<Value> get(ValueRange sources);
  /// The leaves of one element of a tuple.
  ArrayRef<Value> getElement(Value tuple, size_t position);
  bool isConverted(Value source) const { return values.contains(source); }
  LogicalResult bind(ValueRange sources, ValueRange lowered);
  LogicalResult define(Operation *op, ValueRange lowered);

  /// The values of a constant integer operand, or none.
  std::optional<Shape> getIntegers(Value source);
  /// The result's declared shape, if that is static.
  FailureOr<Shape> getDeclaredShape(Value result);

  /// Fails as `unsupported` if no kernel computes on one of the op's types.
  LogicalResult checkTypes(Operation *op);
  LogicalResult unsupported(const Twine &reason);
  LogicalResult invalid(const Twine &problem);

  /// Makes later reads of the memref see `contents`.
  LogicalResult store(Value memref, Value contents);

  TensorBuilder b;
  LoweredProgram &program;
  const LoweringOptions &options;
  /// What has been written to global memrefs, which outlives the function.
  SmallVector<Value> globalWrites;
  /// The latest contents of each `ml_program.global`, by its name.
  DenseMap<Attribute, Value> globals;
  DeviceGroups deviceGroups;
  SymbolTableCollection symbols;
  /// The lowering of each distinct TOSA op, as a function.
  llvm::StringMap<OwningOpRef<Operation *>> tosaLowerings;

private:
  LogicalResult convertLeaf(CallSiteId id);
  void defineOpaque(Operation *op);

  DenseMap<Value, SmallVector<Value, 1>> values;
  /// For a tuple's type, how many leaves come before each element, and then
  /// all.
  DenseMap<Type, SmallVector<size_t, 0>> leafOffsets;
  /// Hashes of the lowerings that have been verified.
  DenseSet<size_t> verified;
  std::string unsupportedReason;
  CallSiteId current = 0;
  bool sawInvalidOp = false;
};

// One per kind of source op.
LogicalResult convertContainer(Converter &converter, CallSiteId id);
LogicalResult convertStablehloOp(Converter &converter, Operation *op);
/// If the composite is attention that one kernel can do, that kernel's result;
/// otherwise null. Its body must have been converted.
Value convertAttentionComposite(Converter &converter, const CallSite &site);
LogicalResult convertXlaOp(Converter &converter, Operation *op);
LogicalResult convertXlaKernel(Converter &converter, CallSiteId id);
LogicalResult convertLinalgOp(Converter &converter, Operation *op);
LogicalResult convertTensorOp(Converter &converter, Operation *op);
LogicalResult convertArithOp(Converter &converter, Operation *op);
LogicalResult convertTosaOp(Converter &converter, Operation *op);
LogicalResult convertTmTensorOp(Converter &converter, Operation *op);
LogicalResult convertMlProgramOp(Converter &converter, Operation *op);
/// With tuples flattened.
SmallVector<Type> lowerResultTypes(Operation *op);

LogicalResult convertCollective(Converter &c, Operation *op);
/// For a rank that runs the collective. `devices` may be null.
LogicalResult convertToExchanges(Converter &c, Operation *op,
                                 DenseIntElementsAttr devices);
/// Cuts the rank's part out of each operand of a manual computation, or gathers
/// each of its results.
FailureOr<SmallVector<Value>> crossManualBoundary(Converter &c, Operation *op,
                                                  ValueRange values,
                                                  bool enters);
LogicalResult convertBufferOp(Converter &converter, Operation *op);

/// Whether `convertBufferOp` is the op's handler.
bool isBufferOp(Operation *op);

/// A `prof.constant` for a source constant of any spelling.
FailureOr<Value> convertConstant(Converter &converter, Attribute value);

/// Applies a scalar `arith` or `math` op to tensors of `shape`.
FailureOr<SmallVector<Value>> liftScalarOp(Converter &converter, Operation *op,
                                           ValueRange tensors,
                                           ArrayRef<int64_t> shape);

/// The same op on scalars, with index made i64; none for an op that is not one
/// of `arith` or `math`.
SmallVector<Value> cloneAsScalarOp(ImplicitLocOpBuilder &b, Operation *op,
                                   ValueRange operands);

/// Retypes a freshly converted program's floats, and counts its sites' bytes
/// again. Reports an error if an op cannot take the type.
LogicalResult changeElementType(LoweredProgram &program, FloatType type);

} // namespace mlir::prof

#endif // PROF_CONVERSION_CONVERTER_H
