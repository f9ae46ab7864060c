// RUN: rm -f %t.*.db
// RUN: prof-opt %s --measure-op-cost="memory-budget=1 db=%t.memory.db" | FileCheck %s -DSOURCE=interpolated
// RUN: prof-opt %s --measure-op-cost="time-budget=0.000001 db=%t.time.db" | FileCheck %s -DSOURCE=interpolated
// RUN: prof-opt %s --measure-op-cost="db=%t.whole.db" | FileCheck %s -DSOURCE=measured

// The work is always that of the whole op.
// CHECK: stablehlo.dot {{.*}} flops = 33554432 : i64{{.*}} source = "[[SOURCE]]"
// CHECK: stablehlo.tanh {{.*}} source = "fused"
// CHECK: stablehlo.sine {{.*}} source = "[[SOURCE]]"
func.func @main(%a: tensor<4096x64xf32>, %b: tensor<64x64xf32>) -> (tensor<4096x64xf32>, tensor<4096x64xf32>) {
  %0 = stablehlo.dot %a, %b : (tensor<4096x64xf32>, tensor<64x64xf32>) -> tensor<4096x64xf32>
  %1 = stablehlo.tanh %0 : tensor<4096x64xf32>
  %2 = stablehlo.sine %a : tensor<4096x64xf32>
  return %1, %2 : tensor<4096x64xf32>, tensor<4096x64xf32>
}
