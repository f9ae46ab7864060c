// Users' modules and databases hold these hashes, so they must never change. The values are
// those of format version 1.
// RUN: prof-opt %s --measure-op-cost=device=h100 | FileCheck %s
// RUN: prof-opt %s --mlir-print-op-generic | prof-opt --measure-op-cost=device=h100 | FileCheck %s

// CHECK: fingerprint = "dc9ceeeec39115c1"
// CHECK: fingerprint = "3976f6206805bab8"
// CHECK-SAME: kernel = "68050f6d60e1a49f"
// CHECK: fingerprint = "fe1c10e0dc5b1a8b"
// CHECK-SAME: kernel = "366a516a6aea7a1e"
// CHECK: fingerprint = "4b77a18ffeff7c23"
// CHECK-SAME: kernel = "366a516a6aea7a1e"
// CHECK: fingerprint = "c5b9f5b409d1d701"
// CHECK-SAME: kernel = "5f54640fd0edce32"
// CHECK: fingerprint = "94ec1473609ca8a1"
// CHECK-SAME: kernel = "8a52ae3ec68a8429"
// CHECK: fingerprint = "da1a1df9a2959ef6"
// CHECK-SAME: kernel = "1cf8f7a1d6f1b67c"
// CHECK: fingerprint = "d8f16b00a931f4e7"
// CHECK-SAME: kernel = "a36224c52409de9b"

!m = tensor<32x64xf32>
func.func @main(%x: !m, %w: tensor<64x64xf32>, %image: tensor<1x4x8x8xbf16>,
                %filter: tensor<4x4x3x3xbf16>, %rows: tensor<8x1xi32>, %keys: tensor<128xi32>)
    -> (tensor<32xf32>, tensor<1x4x6x6xbf16>, tensor<8x64xf32>, tensor<128xi32>, !m) {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0], precision = [HIGHEST, HIGHEST]
      : (!m, tensor<64x64xf32>) -> !m
  %1 = stablehlo.tanh %0 : !m
  %2 = stablehlo.reduce(%1 init: %zero) applies stablehlo.add across dimensions = [1]
      : (!m, tensor<f32>) -> tensor<32xf32>
  %3 = stablehlo.convolution(%image, %filter) dim_numbers = [b, f, 0, 1]x[o, i, 0, 1]->[b, f, 0, 1],
      window = {} {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
      : (tensor<1x4x8x8xbf16>, tensor<4x4x3x3xbf16>) -> tensor<1x4x6x6xbf16>
  %4 = "stablehlo.gather"(%w, %rows) <{slice_sizes = array<i64: 1, 64>,
      dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0],
                                            start_index_map = [0], index_vector_dim = 1>}>
      : (tensor<64x64xf32>, tensor<8x1xi32>) -> tensor<8x64xf32>
  %5 = "stablehlo.sort"(%keys) <{dimension = 0 : i64}> ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %less = stablehlo.compare LT, %a, %b, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %less : tensor<i1>
  }) : (tensor<128xi32>) -> tensor<128xi32>
  %6 = linalg.add ins(%x, %0 : !m, !m) outs(%x : !m) -> !m
  return %2, %3, %4, %5, %6 : tensor<32xf32>, tensor<1x4x6x6xbf16>, tensor<8x64xf32>, tensor<128xi32>, !m
}
