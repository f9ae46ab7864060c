// RUN: split-file %s %t

// Locations are printed only if the input had some.
// RUN: prof-opt %t/plain.mlir | FileCheck %s --implicit-check-not='loc('
// RUN: prof-opt %t/located.mlir | FileCheck %s --check-prefix=LOCATED
// CHECK: stablehlo.negate %arg0 : tensor<f32>
// LOCATED: stablehlo.negate {{.*}} loc([[LOC:#loc[0-9]*]])
// LOCATED: [[LOC]] = loc("layer0/neg")

// As editors on Windows save it.
// RUN: printf '\357\273\277' > %t/windows.mlir
// RUN: sed 's/$/\r/' %t/plain.mlir >> %t/windows.mlir
// RUN: prof-opt %t/windows.mlir | FileCheck %s
// RUN: iconv -f UTF-8 -t UTF-16 %t/plain.mlir | prof-opt | FileCheck %s

// RUN: not prof-opt %t/missing.mlir 2>&1 | FileCheck %s --check-prefix=MISSING
// RUN: not prof-opt %t/vhlo.mlir 2>&1 | FileCheck %s --check-prefix=VHLO
// RUN: not prof-opt %t/hlo.txt 2>&1 | FileCheck %s --check-prefix=HLO
// RUN: not prof-opt %t/old.mlir 2>&1 | FileCheck %s --check-prefix=OLD
// MISSING: error: {{.*}}missing.mlir
// VHLO: is a VHLO portable artifact{{.*}}Save it as StableHLO text
// HLO: cannot read '{{.*}}hlo.txt': line
// OLD: uses old syntax{{.*}}linalg.init_tensor is now tensor.empty

//--- plain.mlir
func.func @main(%a: tensor<f32>) -> tensor<f32> {
  %0 = stablehlo.negate %a : tensor<f32>
  return %0 : tensor<f32>
}

//--- located.mlir
func.func @main(%a: tensor<f32>) -> tensor<f32> {
  %0 = stablehlo.negate %a : tensor<f32> loc("layer0/neg")
  return %0 : tensor<f32>
}

//--- vhlo.mlir
vhlo.func_v1 @main() -> () {
}

//--- hlo.txt
HloModule jit_step

//--- old.mlir
%0 = linalg.init_tensor [4] : tensor<4xf32>
