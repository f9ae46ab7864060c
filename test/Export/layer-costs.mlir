// RUN: prof-opt %s --measure-op-cost -o %t.mlir
// RUN: prof-opt %t.mlir --export-layer-costs="top=2" | FileCheck %s
// RUN: prof-opt %t.mlir --export-layer-costs="format=csv depth=1" | FileCheck %s --check-prefix=OUTER

//      CHECK: Total: at least 0.023 ms
//      CHECK: share time (us) unknown ops layer
// CHECK-NEXT: 69.6% 16.00 0 b/c
// CHECK-NEXT: 17.4% 4.00 1 a/y
// CHECK-NEXT: ... and 1 more

//      OUTER: layer,time_us,unknown_ops,forward_us,recompute_us,backward_us
// OUTER-NEXT: b,16.0,0,16.0,0.0,0.0
// OUTER-NEXT: a,7.0,1,0.0,0.0,0.0
//  OUTER-NOT: ,

func.func @main(%0: tensor<4xf32>) -> tensor<4xf32> {
  %1 = "vendor.op"(%0) {prof.given_us = 1.0} : (tensor<4xf32>) -> tensor<4xf32> loc("a/x/f")
  %2 = "vendor.op"(%1) {prof.given_us = 2.0} : (tensor<4xf32>) -> tensor<4xf32> loc("a/x/g")
  %3 = "vendor.op"(%2) {prof.given_us = 4.0} : (tensor<4xf32>) -> tensor<4xf32> loc("a/y/f")
  %4 = "vendor.op"(%3) {prof.given_us = 16.0} : (tensor<4xf32>) -> tensor<4xf32> loc("jvp(b/c)/f")
  %5 = "vendor.op"(%4) : (tensor<4xf32>) -> tensor<4xf32> loc("a/y/g")
  return %5 : tensor<4xf32>
}
