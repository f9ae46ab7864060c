// The text is in its canonical form, so printing it must change nothing.
// RUN: grep -v '^//' %s | grep . > %t
// RUN: prof-opt %t | prof-opt | grep . | diff -b %t -
// RUN: prof-opt %t --mlir-print-op-generic | prof-opt | grep . | diff -b %t -

module {
  func.func @unary(%arg0: tensor<4xf32>, %arg1: tensor<4xcomplex<f32>>) {
    %0 = chlo.acos %arg0 : tensor<4xf32> -> tensor<4xf32>
    %1 = chlo.acosh %arg0 : tensor<4xf32> -> tensor<4xf32>
    %2 = chlo.asin %arg0 : tensor<4xf32> -> tensor<4xf32>
    %3 = chlo.asinh %arg0 : tensor<4xf32> -> tensor<4xf32>
    %4 = chlo.atan %arg0 : tensor<4xf32> -> tensor<4xf32>
    %5 = chlo.atanh %arg0 : tensor<4xf32> -> tensor<4xf32>
    %6 = chlo.bessel_i1e %arg0 : tensor<4xf32> -> tensor<4xf32>
    %7 = chlo.cosh %arg0 : tensor<4xf32> -> tensor<4xf32>
    %8 = chlo.digamma %arg0 : tensor<4xf32> -> tensor<4xf32>
    %9 = chlo.erf %arg0 : tensor<4xf32> -> tensor<4xf32>
    %10 = chlo.erf_inv %arg0 : tensor<4xf32> -> tensor<4xf32>
    %11 = chlo.erfc %arg0 : tensor<4xf32> -> tensor<4xf32>
    %12 = chlo.lgamma %arg0 : tensor<4xf32> -> tensor<4xf32>
    %13 = chlo.sinh %arg0 : tensor<4xf32> -> tensor<4xf32>
    %14 = chlo.square %arg0 : tensor<4xf32> -> tensor<4xf32>
    %15 = chlo.tan %arg0 : tensor<4xf32> -> tensor<4xf32>
    %16 = chlo.is_inf %arg0 : tensor<4xf32> -> tensor<4xi1>
    %17 = chlo.is_neg_inf %arg0 : tensor<4xf32> -> tensor<4xi1>
    %18 = chlo.is_pos_inf %arg0 : tensor<4xf32> -> tensor<4xi1>
    %19 = chlo.conj %arg1 : tensor<4xcomplex<f32>> -> tensor<4xcomplex<f32>>
    %20 = chlo._asin_acos_kernel %arg1 : tensor<4xcomplex<f32>> -> tensor<4xcomplex<f32>>
    return
  }
  func.func @binary(%arg0: tensor<4xf32>, %arg1: tensor<4xi32>) {
    %0 = chlo.next_after %arg0, %arg0 : tensor<4xf32>, tensor<4xf32> -> tensor<4xf32>
    %1 = chlo.polygamma %arg0, %arg0 : tensor<4xf32>, tensor<4xf32> -> tensor<4xf32>
    %2 = chlo.zeta %arg0, %arg0 : tensor<4xf32>, tensor<4xf32> -> tensor<4xf32>
    %3 = chlo.mulhi %arg1, %arg1 : tensor<4xi32>, tensor<4xi32> -> tensor<4xi32>
    return
  }
  func.func @broadcasting(%arg0: tensor<4xf32>, %arg1: tensor<f32>, %arg2: tensor<4xi32>, %arg3: tensor<i1>) {
    %0 = chlo.broadcast_add %arg0, %arg1 : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
    %1 = chlo.broadcast_atan2 %arg0, %arg1 : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
    %2 = chlo.broadcast_divide %arg0, %arg1 : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
    %3 = chlo.broadcast_maximum %arg0, %arg1 : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
    %4 = chlo.broadcast_minimum %arg0, %arg1 : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
    %5 = chlo.broadcast_multiply %arg0, %arg1 : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
    %6 = chlo.broadcast_next_after %arg0, %arg1 : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
    %7 = chlo.broadcast_polygamma %arg0, %arg1 : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
    %8 = chlo.broadcast_power %arg0, %arg1 : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
    %9 = chlo.broadcast_remainder %arg0, %arg1 : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
    %10 = chlo.broadcast_subtract %arg0, %arg1 : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
    %11 = chlo.broadcast_zeta %arg0, %arg1 : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
    %12 = chlo.broadcast_and %arg2, %arg2 {broadcast_dimensions = array<i64: 0>} : (tensor<4xi32>, tensor<4xi32>) -> tensor<4xi32>
    %13 = chlo.broadcast_or %arg2, %arg2 {broadcast_dimensions = array<i64: 0>} : (tensor<4xi32>, tensor<4xi32>) -> tensor<4xi32>
    %14 = chlo.broadcast_xor %arg2, %arg2 {broadcast_dimensions = array<i64: 0>} : (tensor<4xi32>, tensor<4xi32>) -> tensor<4xi32>
    %15 = chlo.broadcast_shift_left %arg2, %arg2 {broadcast_dimensions = array<i64: 0>} : (tensor<4xi32>, tensor<4xi32>) -> tensor<4xi32>
    %16 = chlo.broadcast_shift_right_arithmetic %arg2, %arg2 {broadcast_dimensions = array<i64: 0>} : (tensor<4xi32>, tensor<4xi32>) -> tensor<4xi32>
    %17 = chlo.broadcast_shift_right_logical %arg2, %arg2 {broadcast_dimensions = array<i64: 0>} : (tensor<4xi32>, tensor<4xi32>) -> tensor<4xi32>
    %18 = chlo.broadcast_compare %arg0, %arg1 {comparison_direction = #chlo<comparison_direction LT>} : (tensor<4xf32>, tensor<f32>) -> tensor<4xi1>
    %19 = chlo.broadcast_complex %arg0, %arg1 : (tensor<4xf32>, tensor<f32>) -> tensor<4xcomplex<f32>>
    %20 = chlo.broadcast_select %arg3, %arg0, %arg1 : (tensor<i1>, tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
    return
  }
  func.func @others(%arg0: tensor<4xf32>, %arg1: tensor<f32>, %arg2: tensor<4x2xf32>, %arg3: tensor<3x2x2xf32>, %arg4: tensor<3xi32>) {
    %0 = chlo.constant dense<1.000000e+00> : tensor<4xf32>
    %1 = "chlo.constant_like"(%arg0) <{value = 1.000000e+00 : f32}> : (tensor<4xf32>) -> tensor<4xf32>
    %2:2 = chlo.top_k(%arg0, k = 2) : tensor<4xf32> -> (tensor<2xf32>, tensor<2xi32>)
    %3 = "chlo.ragged_dot"(%arg2, %arg3, %arg4) <{ragged_dot_dimension_numbers = #chlo.ragged_dot<lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [1], lhs_ragged_dimensions = [0], rhs_group_dimensions = [0]>}> : (tensor<4x2xf32>, tensor<3x2x2xf32>, tensor<3xi32>) -> tensor<4x2xf32>
    return
  }
}
