// RUN: prof-opt %s --convert-to-prof=optimize=false --mlir-print-debuginfo -o %t
// RUN: FileCheck %s --check-prefix=BEFORE --implicit-check-not=prof.fusion < %t
// RUN: prof-opt %t --prof-fuse | FileCheck %s --implicit-check-not=prof.fusion
// RUN: prof-opt %t --prof-fuse=eager=true | FileCheck %s --check-prefix=EAGER --implicit-check-not=prof.fusion

// The four passes together are what lowering does.
// RUN: prof-opt %t --prof-simplify --prof-fuse --prof-merge --prof-in-place --mlir-print-debuginfo=false -o %t.steps
// RUN: prof-opt %s --convert-to-prof --mlir-print-debuginfo=false | diff %t.steps -

// BEFORE: #prof.origin<1,
// CHECK: prof.fusion
// CHECK: math.tanh
// CHECK: prof.reduce
// EAGER: prof.fusion
// EAGER: math.tanh
// EAGER: prof.fusion
// EAGER: prof.reduce
func.func @main(%x: tensor<8x4xf32>, %zero: tensor<f32>) -> tensor<8xf32> {
  %0 = stablehlo.tanh %x : tensor<8x4xf32>
  %1 = stablehlo.reduce(%0 init: %zero) applies stablehlo.add across dimensions = [1] : (tensor<8x4xf32>, tensor<f32>) -> tensor<8xf32>
  return %1 : tensor<8xf32>
}
