// RUN: prof-opt %s --convert-to-prof | FileCheck %s --check-prefix=LOWERED
// RUN: prof-opt %s --measure-op-cost=strict=true --export-op-costs=format=json | FileCheck %s

// LOWERED: prof.fused_matmul
// LOWERED: prof.contract
// LOWERED: prof.fusion
// LOWERED-NOT: prof.fusion

// Costs return to the TOSA ops, not to what they were lowered through.
// CHECK: "op":"tosa.const"{{.*}}"source":"free"
// CHECK-NEXT: "op":"tosa.matmul"{{.*}}"flops":48,{{.*}}"source":"measured"
// CHECK-NEXT: "op":"tosa.add"{{.*}}"source":"fused"
// CHECK-NEXT: "op":"tosa.tanh"{{.*}}"source":"fused"
func.func @main(%x: tensor<1x2x3xf32>, %w: tensor<1x3x4xf32>, %bias: tensor<1x1x4xf32>) -> tensor<1x2x4xf32> {
  %zero = "tosa.const"() <{values = dense<0.0> : tensor<1xf32>}> : () -> tensor<1xf32>
  %0 = tosa.matmul %x, %w, %zero, %zero : (tensor<1x2x3xf32>, tensor<1x3x4xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x2x4xf32>
  %1 = tosa.add %0, %bias : (tensor<1x2x4xf32>, tensor<1x1x4xf32>) -> tensor<1x2x4xf32>
  %2 = tosa.tanh %1 : (tensor<1x2x4xf32>) -> tensor<1x2x4xf32>
  return %2 : tensor<1x2x4xf32>
}
