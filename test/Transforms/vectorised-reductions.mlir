// RUN: rm -f %t.db
// RUN: prof-opt %s --measure-op-cost="device=cpu job-file=%t.jobs ceilings=false db=%t.db" -o /dev/null
// RUN: FileCheck %s --input-file %t.jobs --implicit-check-not=masked.gather

// Per-example gradient norms. The reshape hides that the folded loop walks
// along the rows of %a, which are therefore loaded as whole vectors.
// CHECK: load <16 x float>
func.func @main(%a: tensor<32x64xf32>, %b: tensor<32x24xf32>) -> tensor<32xf32> {
  %outer = stablehlo.dot_general %b, %a, batching_dims = [0] x [0], contracting_dims = [] x []
    : (tensor<32x24xf32>, tensor<32x64xf32>) -> tensor<32x24x64xf32>
  %squares = stablehlo.multiply %outer, %outer : tensor<32x24x64xf32>
  %flat = stablehlo.reshape %squares : (tensor<32x24x64xf32>) -> tensor<32x1536xf32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %sums = stablehlo.reduce(%flat init: %zero) applies stablehlo.add across dimensions = [1]
    : (tensor<32x1536xf32>, tensor<f32>) -> tensor<32xf32>
  return %sums : tensor<32xf32>
}
