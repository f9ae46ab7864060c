// RUN: prof-opt %s --split-input-file --convert-to-prof=optimize=false --prof-simplify --prof-fuse --prof-in-place | FileCheck %s --implicit-check-not='{in_place}'

// CHECK-LABEL: @donated
// CHECK: prof.fusion(%arg0, {{.*}} {in_place}
func.func @donated(%x: tensor<8xf32> {tf.aliasing_output = 0 : i32}, %part: tensor<2xf32>, %at: tensor<i32>) -> tensor<8xf32> {
  %0 = stablehlo.dynamic_update_slice %x, %part, %at : (tensor<8xf32>, tensor<2xf32>, tensor<i32>) -> tensor<8xf32>
  return %0 : tensor<8xf32>
}

// -----

// CHECK-LABEL: @kept
// CHECK: prof.scatter
func.func @kept(%x: tensor<8xf32>, %part: tensor<2xf32>, %at: tensor<i32>) -> tensor<8xf32> {
  %0 = stablehlo.dynamic_update_slice %x, %part, %at : (tensor<8xf32>, tensor<2xf32>, tensor<i32>) -> tensor<8xf32>
  return %0 : tensor<8xf32>
}
