#ifndef PROF_DIALECT_TRANSFORMS_PASSES_TD
#define PROF_DIALECT_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

// The steps of lowering, on functions of `prof` ops such as
// `--convert-to-prof=optimize=false` gives.
class Prof_Pass<string name> : Pass<name, "::mlir::func::FuncOp"> {
  let dependentDialects = ["::mlir::prof::ProfDialect"];
}

defvar eagerOption =
  Option<"eager", "eager", "bool", "false",
         "Merge only ops of one origin, as `fusion=none` does">;

def ProfSimplify : Prof_Pass<"prof-simplify"> {
  let summary = "Merge equal `prof` ops, and fold views into what reads them";
  let description = [{
    Also drops dead ops and empty tensors, and takes unchanged values out of
    loops. A transpose that feeds a `prof.contract` becomes a change of its
    labels, and the contract's origin lists the transpose's as `merged`.
  }];
  let options = [eagerOption];
}

def ProfFuse : Prof_Pass<"prof-fuse"> {
  let summary = "Group `prof` ops into kernels";
  let description = [{
    Wraps every loop op in a `prof.fusion`. A cheap value is computed again in
    each kernel that needs it, and a costly one is stored. A matmul that sums
    over nothing is a multiplication like any other.
  }];
  let options = [eagerOption];
}

def ProfMerge : Prof_Pass<"prof-merge"> {
  let summary = "Merge fused `prof` kernels into norms and fused matmuls";
  let description = [{
    The fusions of a softmax or a norm become one `prof.norm`. A matmul takes in
    the fusions that slice or convert its operands, and an elementwise one that
    alone reads its result, and becomes a `prof.fused_matmul`. A fusion that
    only multiplies by one is dropped, and a value that a loop hands on at
    another position is copied.
  }];
  let options = [eagerOption];
}

def ProfInPlace : Prof_Pass<"prof-in-place"> {
  let summary = "Let `prof` kernels overwrite what nothing else needs";
  let description = [{
    Marks a fused scatter `in_place` if its input is not used later, and copies
    what a loop or a loop nest may not overwrite. Only arguments with
    `jax.buffer_donor` or `tf.aliasing_output` may be overwritten.
  }];
}

#endif // PROF_DIALECT_TRANSFORMS_PASSES_TD
