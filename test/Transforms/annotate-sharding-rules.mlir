// RUN: prof-opt %s --annotate-sharding-rules | FileCheck %s
// The ops that Shardy has rules for are checked against it in test_sharding_rules.py.

func.func @main(%a: tensor<8x16xf32>, %b: tensor<16x32xf32>, %experts: tensor<4x16x32xf32>, %sizes: tensor<4xi32>,
                %row: tensor<1x16xf32>, %dynamic: tensor<?xf32>) {
  %empty = tensor.empty() : tensor<8x32xf32>
  // CHECK: linalg.matmul {{.*}}"([i, k], [k, j], [i, j])->([i, j]) {i=8, j=32, k=16} reduction={k}"
  %0 = linalg.matmul ins(%a, %b : tensor<8x16xf32>, tensor<16x32xf32>) outs(%empty : tensor<8x32xf32>) -> tensor<8x32xf32>
  // CHECK: tosa.add {{.*}}"([i, j], [k, j])->([i, j]) {i=8, j=16, k=1} need_replication={k}"
  %1 = tosa.add %a, %row : (tensor<8x16xf32>, tensor<1x16xf32>) -> tensor<8x16xf32>
  // CHECK: chlo.top_k{{.*}}"([i, j])->([i, k], [i, l]) {i=8, j=16, k=2, l=2} need_replication={j, k, l}"
  %2:2 = chlo.top_k(%a, k = 2) : tensor<8x16xf32> -> (tensor<8x2xf32>, tensor<8x2xi32>)
  // CHECK: prof.sharding_rule = "([i, k], [l, k, j], [m])->([i, j]) {i=8, j=32, k=16, l=4, m=4} reduction={k} need_replication={i, l, m}"
  %3 = "chlo.ragged_dot"(%a, %experts, %sizes) <{ragged_dot_dimension_numbers = #chlo.ragged_dot<
      lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [1], lhs_ragged_dimensions = [0], rhs_group_dimensions = [0]>}>
      : (tensor<8x16xf32>, tensor<4x16x32xf32>, tensor<4xi32>) -> tensor<8x32xf32>
  // CHECK: @mine{{.*}}prof.sharding_rule = "([i, jk])->([i, j]) {i=8, j=4, k=4} reduction={k}"
  %4 = stablehlo.custom_call @mine(%a) {sdy.sharding_rule = #sdy.op_sharding_rule<([i, jk])->([i, j]) {i=8, j=4, k=4} reduction={k}, custom>}
      : (tensor<8x16xf32>) -> tensor<8x4xf32>
  // An unknown call, an invalid op and a dynamic one have none.
  // CHECK-NOT: prof.sharding_rule
  %5 = stablehlo.custom_call @theirs(%a) : (tensor<8x16xf32>) -> tensor<8x16xf32>
  %6 = stablehlo.transpose %a, dims = [0, 5] : (tensor<8x16xf32>) -> tensor<8x16xf32>
  %7 = stablehlo.tanh %dynamic : tensor<?xf32>
  return
}
