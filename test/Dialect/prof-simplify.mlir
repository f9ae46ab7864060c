// RUN: prof-opt %s --split-input-file --verify-diagnostics --prof-simplify --mlir-print-debuginfo --mlir-print-local-scope | FileCheck %s --check-prefixes=CHECK,MERGED
// RUN: prof-opt %s --split-input-file --verify-diagnostics --prof-simplify=eager=true | FileCheck %s --check-prefixes=CHECK,EAGER

// Two views become one transpose, and that becomes the matmul's labels.
// CHECK-LABEL: @views
// MERGED-NEXT: prof.contract %arg0, %arg1 {lhs_labels = array<i64: 2, 0>{{.*}} loc(#prof.origin<3, loc("dot") merged [1, 2]>)
// EAGER-COUNT-2: prof.view
func.func @views(%a: tensor<3x2xf32>, %b: tensor<3x4xf32>) -> tensor<2x4xf32> {
  %0 = prof.view %a {map = affine_map<(i, j) -> (1 - i, j)>} : (tensor<3x2xf32>) -> tensor<2x2xf32>
  %1 = prof.view %a {map = affine_map<(i, j) -> (2 - j, i)>} : (tensor<3x2xf32>) -> tensor<2x3xf32> loc(#prof.origin<1, loc("first")>)
  %2 = prof.view %1 {map = affine_map<(i, j) -> (i, 2 - j)>} : (tensor<2x3xf32>) -> tensor<2x3xf32> loc(#prof.origin<2, loc("second")>)
  %3 = prof.contract %2, %b {lhs_labels = array<i64: 0, 2>, rhs_labels = array<i64: 2, 1>, result_labels = array<i64: 0, 1>}
      : (tensor<2x3xf32>, tensor<3x4xf32>) -> tensor<2x4xf32> loc(#prof.origin<3, loc("dot")>)
  return %3 : tensor<2x4xf32>
}

// -----

// CHECK-LABEL: @reshapes
// CHECK-NEXT: return %arg0
func.func @reshapes(%a: tensor<6xf32>) -> tensor<6xf32> {
  %0 = prof.reshape %a : (tensor<6xf32>) -> tensor<2x3xf32>
  %1 = prof.reshape %0 : (tensor<2x3xf32>) -> tensor<6xf32>
  return %1 : tensor<6xf32>
}

// -----

// CHECK-LABEL: @equal_ops
// MERGED: return %0, %0
// EAGER: return %0, %1
func.func @equal_ops() -> (tensor<4xi64>, tensor<4xi64>) {
  %0 = prof.iota 0 : tensor<4xi64>
  %1 = prof.iota 0 : tensor<4xi64>
  return %0, %1 : tensor<4xi64>, tensor<4xi64>
}

// -----

func.func @foreign(%a: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{is not a prof op; run --convert-to-prof=optimize=false first}}
  %0 = stablehlo.tanh %a : tensor<4xf32>
  return %0 : tensor<4xf32>
}
