#include "prof/Codegen/LibraryCalls.h"
#include "prof/Codegen/TargetBackend.h"

namespace mlir::prof::codegen {

Value LibraryLowering::lower(GroupedMatmulOp op) {
  // A group may have any number of rows, so no type that needs aligned sizes
  // will do. Floats always have a library.
  LibraryTypes types = *target.backend->chooseLibraryTypes(
      op, target, /*depth=*/1, /*columns=*/1);
  if (types.substitute)
    substitute = types.substitute;
  Value lhs = b.convert(op.getLhs(), types.lhs),
        rhs = b.convert(op.getRhs(), types.rhs);
  auto product = cast<GroupedMatmulOp>(b.clone(*op));
  product->setOperands({lhs, rhs, op.getSizes()});
  product.getResult().setType(op.getType().clone(types.result));

  GroupedShape shape = op.getGroupedShape();
  worker::GemmCall gemm{.typeA = types.getName(types.lhs),
                        .typeB = types.getName(types.rhs),
                        .typeC = getTypeName(types.result),
                        .m = shape.sumsRows ? shape.k : shape.rows,
                        .n = shape.n,
                        .k = shape.sumsRows ? shape.rows : shape.k,
                        .transposeA = shape.sumsRows,
                        .transposeB = op.getTransposed(),
                        .lda = shape.k,
                        .ldb = op.getTransposed() ? shape.k : shape.n,
                        .ldc = shape.n,
                        .batch = {{shape.groups}}};
  (shape.sumsRows ? gemm.batch[0].strideC : gemm.batch[0].strideB) =
      shape.k * shape.n;
  LibraryCall &call =
      calls[product] = {{worker::GroupedGemmCall{
                            gemm, op.getAssumedSizes().vec(), shape.sumsRows}},
                        {lhs, rhs, product}};
  if (inputs == KernelInputs::Real)
    call.tensors.push_back(op.getSizes());
  return b.convert(product, getElementType(op));
}

} // namespace mlir::prof::codegen
