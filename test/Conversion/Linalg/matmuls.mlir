// RUN: prof-opt %s --split-input-file --convert-to-prof | FileCheck %s

// CHECK-LABEL: @generic_matmul_into_zeros
// CHECK-NEXT: prof.contract %arg0, %arg1
// CHECK-NEXT: return
func.func @generic_matmul_into_zeros(%a: tensor<2x3xf32>, %b: tensor<4x3xf32>) -> tensor<2x4xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<2x4xf32>
  %init = linalg.fill ins(%zero : f32) outs(%empty : tensor<2x4xf32>) -> tensor<2x4xf32>
  %0 = linalg.generic {
      indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>],
      iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%a, %b : tensor<2x3xf32>, tensor<4x3xf32>) outs(%init : tensor<2x4xf32>) {
  ^bb0(%x: f32, %y: f32, %sum: f32):
    %1 = arith.mulf %x, %y : f32
    %2 = arith.addf %sum, %1 : f32
    linalg.yield %2 : f32
  } -> tensor<2x4xf32>
  return %0 : tensor<2x4xf32>
}

// -----

// CHECK-LABEL: @matmul_into_a_bias
// CHECK: prof.fused_matmul(%arg0, %arg1)
// CHECK: prof.contract %[[A:.*]], %[[A]]
// CHECK: arith.addf
func.func @matmul_into_a_bias(%a: tensor<4x4xf32>, %bias: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %0 = linalg.matmul ins(%a, %a : tensor<4x4xf32>, tensor<4x4xf32>) outs(%bias : tensor<4x4xf32>) -> tensor<4x4xf32>
  return %0 : tensor<4x4xf32>
}

// -----

// CHECK-LABEL: @generic_convolution
// CHECK: prof.conv %arg0, %arg1 {{.*}}filter_dilations = array<i64: 3>{{.*}}strides = array<i64: 2>
func.func @generic_convolution(%x: tensor<2x13x2xf32>, %w: tensor<3x2x5xf32>, %init: tensor<2x4x5xf32>) -> tensor<2x4x5xf32> {
  %0 = linalg.generic {
      indexing_maps = [affine_map<(n, p, o, k, i) -> (n, p * 2 + k * 3, i)>, affine_map<(n, p, o, k, i) -> (k, i, o)>, affine_map<(n, p, o, k, i) -> (n, p, o)>],
      iterator_types = ["parallel", "parallel", "parallel", "reduction", "reduction"]}
      ins(%x, %w : tensor<2x13x2xf32>, tensor<3x2x5xf32>) outs(%init : tensor<2x4x5xf32>) {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %1 = arith.mulf %a, %b : f32
    %2 = arith.addf %sum, %1 : f32
    linalg.yield %2 : f32
  } -> tensor<2x4x5xf32>
  return %0 : tensor<2x4x5xf32>
}

// -----

// CHECK-LABEL: @max_plus_is_no_product
// CHECK-NOT: prof.contract
// CHECK: prof.reduce
func.func @max_plus_is_no_product(%a: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %0 = linalg.generic {
      indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
      iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%a, %a : tensor<4x4xf32>, tensor<4x4xf32>) outs(%a : tensor<4x4xf32>) {
  ^bb0(%x: f32, %y: f32, %best: f32):
    %1 = arith.addf %x, %y : f32
    %2 = arith.maximumf %best, %1 : f32
    linalg.yield %2 : f32
  } -> tensor<4x4xf32>
  return %0 : tensor<4x4xf32>
}
