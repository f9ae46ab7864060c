// RUN: rm -f %t.db
// RUN: prof-opt %s --measure-op-cost="device=cpu db=%t.db" -o %t.mlir
// RUN: FileCheck %s --check-prefixes=CHECK,FUSED < %t.mlir
// RUN: prof-opt %s --measure-op-cost="device=cpu execute=in-graph db=%t.db" | FileCheck %s --check-prefixes=CHECK,FUSED

// A second run replaces the first one's results.
// RUN: prof-opt %t.mlir --measure-op-cost="device=cpu fusion=none db=%t.db" | FileCheck %s --check-prefixes=CHECK,EAGER
// RUN: prof-opt %s --measure-op-cost="device=cpu execute=never db=%t.db" -o %t.stored
// RUN: prof-opt %t.mlir --measure-op-cost="device=cpu execute=never db=%t.db" | diff %t.stored -

// Only attributes were added.
// RUN: prof-opt %s -o %t.original
// RUN: prof-opt %t.mlir --strip-op-cost | diff %t.original -

// CHECK: module attributes {prof.device = {ceilings = {copy_bytes_per_s = {{.*}}, kind = "cpu"
// CHECK-NEXT: func.func @main{{.*}} attributes {prof.run_time_us = {{.*}} : f64}
func.func @main(%a: tensor<2x3xf32>, %b: tensor<3x4xf32>, %z: tensor<f32>) -> tensor<f32> {
  // CHECK-NEXT: stablehlo.dot {{.*}}bytes = 104 : i64, {{.*}} executions = 1 : i64, {{.*}} flops = 48 : i64{{.*}} samples = {{.*}} source = "measured", spread = {{.*}} prof.run_time_us = {{[1-9]|0\.0*[1-9]}}
  %0 = stablehlo.dot %a, %b : (tensor<2x3xf32>, tensor<3x4xf32>) -> tensor<2x4xf32>
  // CHECK-NEXT: stablehlo.reshape {{.*}} source = "free"}, prof.run_time_us = 0.000000e+00
  %1 = stablehlo.reshape %0 : (tensor<2x4xf32>) -> tensor<8xf32>
  // CHECK-NEXT: stablehlo.sine {{.*}} executions = 0 : i64{{.*}} source = "free"}
  %dead = stablehlo.sine %1 : tensor<8xf32>
  // FUSED-NEXT: stablehlo.negate {{.*}} kernel = [[KERNEL:"[^"]+"]], source = "fused"}, prof.run_time_us = 0.000000e+00
  // FUSED-NEXT: stablehlo.reduce{{.*}} kernel = [[KERNEL]]{{.*}} source = "measured"
  // EAGER-NEXT: stablehlo.negate {{.*}} source = "measured"
  // EAGER-NEXT: stablehlo.reduce{{.*}} source = "measured"
  %2 = stablehlo.negate %1 : tensor<8xf32>
  %3 = stablehlo.reduce(%2 init: %z) across dimensions = [0] : (tensor<8xf32>, tensor<f32>) -> tensor<f32>
   reducer(%x: tensor<f32>, %y: tensor<f32>) {
    // CHECK: reducer
    // CHECK-NOT: prof.
    %4 = stablehlo.add %x, %y : tensor<f32>
    stablehlo.return %4 : tensor<f32>
  }
  return %3 : tensor<f32>
}
