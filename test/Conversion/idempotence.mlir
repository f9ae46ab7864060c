// The lowered program is itself a valid input, with the same kernels.
// RUN: prof-opt %s --convert-to-prof -o %t
// RUN: prof-opt %t --convert-to-prof | diff %t -
// RUN: prof-opt %t --measure-op-cost=strict=true --export-op-costs=format=json | FileCheck %s

// CHECK: "op":"prof.fused_matmul"{{.*}}"executions":3,"flops":128,{{.*}}"source":"measured"
// CHECK: "op":"prof.fusion"{{.*}}"executions":3,{{.*}}"source":"measured"
func.func @main(%a: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %three = arith.constant 3 : index
  %0 = scf.for %i = %zero to %three step %one iter_args(%x = %a) -> tensor<4x4xf32> {
    %1 = stablehlo.dot %x, %a : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
    %2 = stablehlo.tanh %1 : tensor<4x4xf32>
    scf.yield %2 : tensor<4x4xf32>
  }
  return %0 : tensor<4x4xf32>
}
