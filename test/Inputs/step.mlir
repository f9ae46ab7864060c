// costs.txt has its kernel's parts: a matmul of 10 us and a fusion of 2 us.
func.func @main(%x: tensor<64x32xf32>, %w: tensor<32x16xf32>) -> tensor<64x16xf32> {
  %0 = stablehlo.dot %x, %w : (tensor<64x32xf32>, tensor<32x16xf32>) -> tensor<64x16xf32> loc("jit(step)/jvp(dense)/dot_general")
  %1 = stablehlo.tanh %0 : tensor<64x16xf32> loc("jit(step)/transpose(jvp(act))/tanh")
  %2 = stablehlo.add %1, %1 : tensor<64x16xf32> loc("jit(step)/transpose(jvp(act))/add")
  return %2 : tensor<64x16xf32>
}
