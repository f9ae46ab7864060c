// RUN: prof-opt %s --convert-to-prof=optimize=false --mlir-print-debuginfo -o %t
// RUN: prof-opt %t --prof-simplify --prof-fuse --prof-merge | prof-opt | FileCheck %s
// RUN: prof-opt %t --prof-simplify --prof-fuse=eager=true --prof-merge=eager=true \
// RUN:   | FileCheck %s --check-prefix=EAGER --implicit-check-not=prof.norm --implicit-check-not=prof.fused_matmul

// CHECK: prof.fused_matmul(%arg1, %arg0)
// CHECK:   arith.sitofp
// CHECK:   prof.contract
// CHECK: prof.norm({{.*}}) {length = 16 : i64, rows = 8 : i64}
// CHECK:   prof.reduce
// CHECK:   arith.divf
// EAGER: prof.contract
!rows = tensor<8x16xf32>
func.func @main(%x: !rows, %w: tensor<16x16xi8>) -> !rows {
  %wide = stablehlo.convert %w : (tensor<16x16xi8>) -> tensor<16x16xf32>
  %y = stablehlo.dot %x, %wide : (!rows, tensor<16x16xf32>) -> !rows
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %sums = stablehlo.reduce(%y init: %zero) applies stablehlo.add across dimensions = [1] : (!rows, tensor<f32>) -> tensor<8xf32>
  %spread = stablehlo.broadcast_in_dim %sums, dims = [0] : (tensor<8xf32>) -> !rows
  %shares = stablehlo.divide %y, %spread : !rows
  return %shares : !rows
}
