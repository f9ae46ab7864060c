// RUN: split-file %s %t
// RUN: prof-opt %t/good.mlir --convert-to-prof | prof-opt | FileCheck %s --check-prefix=OPS
// RUN: prof-opt %t/good.mlir --measure-op-cost="device=h100 strict=true" --export-op-costs=format=json | FileCheck %s
// RUN: prof-opt %t/good.mlir --measure-op-cost="device=cpu ceilings=false" 2>&1 | FileCheck %s --check-prefix=CPU
// RUN: not prof-opt %t/bad.mlir --convert-to-prof 2>&1 | FileCheck %s --check-prefix=BAD

// OPS: prof.fft %arg0 {lengths = array<i64: 1024>} : (tensor<4096x1024xf32>) -> tensor<4096x513xcomplex<f32>>
// OPS: prof.fft %0 {inverse, lengths = array<i64: 1024>}

// 4,096 real transforms of 1,024 points are 4096 x 2.5 x 1024 x 10 FLOPs. Their
// 33,587,200 bytes take longer: 11.393 us at 88% of 3,350 GB/s, after a launch of 1.5.
// CHECK-COUNT-2: "op":"stablehlo.fft",{{.*}}"run_time_us":12.893,"executions":1,"flops":104857600,"bytes":33587200,"source":"modelled"
// CHECK: "op":"stablehlo.fft",{{.*}}"flops":1920,"bytes":1024,"source":"modelled"

// CPU: warning: 3 ops have an unknown cost{{.*}}fft runs only in a library, and none has it on this CPU
// BAD: error: invalid 'stablehlo.fft': {{.*}}needs the signal's last sizes as its lengths

//--- good.mlir
!signal = tensor<4096x1024xf32>
!spectrum = tensor<4096x513xcomplex<f32>>
!image = tensor<8x8xcomplex<f32>>
func.func @main(%x: !signal, %y: !image) -> (!signal, !image) {
  %0 = stablehlo.fft %x, type = RFFT, length = [1024] : (!signal) -> !spectrum
  %1 = stablehlo.fft %0, type = IRFFT, length = [1024] : (!spectrum) -> !signal
  %2 = stablehlo.fft %y, type = FFT, length = [8, 8] : (!image) -> !image
  return %1, %2 : !signal, !image
}

//--- bad.mlir
func.func @main(%x: tensor<8xcomplex<f32>>) -> tensor<8xcomplex<f32>> {
  %0 = stablehlo.fft %x, type = FFT, length = [4] : (tensor<8xcomplex<f32>>) -> tensor<8xcomplex<f32>>
  return %0 : tensor<8xcomplex<f32>>
}
