#ifndef PROF_DIALECT_IR_PROFBASE_TD
#define PROF_DIALECT_IR_PROFBASE_TD

include "mlir/IR/OpBase.td"

def Prof_Dialect : Dialect {
  let name = "prof";
  let cppNamespace = "::mlir::prof";
  let summary = "Tensor programs as a device runs them";
  let description = [{
    Every source dialect is lowered to these ops. Tensors have static shapes
    and are dense and row-major. Integers are signless: signedness lives in the
    scalar ops.

    After fusion, each op at the top level of a function, loop or branch is one
    of these:

    | Kind | Ops |
    |---|---|
    | A kernel launch | An op with `KernelOpInterface`, such as `fusion`, `contract` or `conv` |
    | A collective | `collective`, which is costed; `exchange`, which a rank runs |
    | Free | `constant`, `undefined`, `reshape`, `shard`, `barrier` |
    | Control flow | `while`, `case` |
    | Not understood | `opaque` |

    The other ops then occur only inside a `fusion`.
  }];
  let useDefaultAttributePrinterParser = 1;
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::func::FuncDialect",
    "::mlir::math::MathDialect"
  ];
}

#endif // PROF_DIALECT_IR_PROFBASE_TD
