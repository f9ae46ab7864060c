// Syntax that is newer than the jaxlib which the other files are compared with.
// RUN: grep -v '^//' %s | grep . > %t
// RUN: prof-opt %t | prof-opt | grep . | diff -b %t -
// RUN: prof-opt %t --mlir-print-op-generic | prof-opt | grep . | diff -b %t -

module {
  sdy.mesh @mesh = <["x"=2]>
  func.func @main(%arg0: tensor<4xf32>) {
    %0:2 = chlo.top_k(%arg0, k = 2, is_stable = false) : tensor<4xf32> -> (tensor<2xf32>, tensor<2xi32>)
    %1 = sdy.all_reduce max {"x"} %arg0 out_sharding=<@mesh, [{}]> : tensor<4xf32>
    return
  }
}
