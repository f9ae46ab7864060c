// RUN: prof-opt %inputs/step.mlir --measure-op-cost="%{stored}" -o %t

// RUN: prof-opt %t --estimate-step="gap-us=1 quiet=true" 2>&1 | FileCheck %s --check-prefix=GAP --implicit-check-not=Peak
// GAP: prof.step_time_us = 1.400000e+01

// RUN: prof-opt %t --estimate-step=device-memory-gib=0.00001 2>&1 | FileCheck %s --check-prefix=MEMORY
// The arguments' 10,240 bytes, a result of 4,096, and a workspace as large as the
// matmul's operands.
// MEMORY: warning: the step exceeds device memory: it needs 24.00 KiB (24576 bytes)

// RUN: sed 's/^module attributes {/&mhlo.num_replicas = 1000000, /' %t | not prof-opt --estimate-step=pipeline-stages=2 2>&1 | FileCheck %s --check-prefix=DEVICES
// DEVICES: the pipeline is past the limit of 1048576 devices

// RUN: prof-opt %t --estimate-step="trace=%inputs/trace.json file=-" | FileCheck %s --check-prefix=COMPARED
// COMPARED: {{[Rr]}}ecorded

// RUN: not prof-opt %t --estimate-step="gap-us=-2 device-memory-gib=-1 overlap=some" 2>&1 | FileCheck %s --check-prefix=RANGE
// RANGE: error: overlap=some is not one of
// RANGE: error: launch-us and gap-us cannot be negative
// RANGE: error: device-memory-gib is out of range

// RUN: prof-opt %inputs/step.mlir --pass-pipeline='builtin.module(prof-predict{%{stored}})' | FileCheck %s --check-prefix=PIPELINE
// PIPELINE: prof.step_time_us = 1.240000e+01

// An op that needs five kernels pays five gaps.
// RUN: prof-opt %s --measure-op-cost=device=h100 --estimate-step="gap-us=1000 file=- format=json" | FileCheck %s --check-prefix=FIVE
// FIVE: "step_time_us": 5{{0[01][0-9]\.}}
func.func @main(%x: tensor<8x4xf32>, %w: tensor<4xf32>) -> tensor<8x4xf32> {
  %0:3 = "stablehlo.batch_norm_training"(%x, %w, %w) {epsilon = 1.0e-5 : f32, feature_index = 1 : i64} : (tensor<8x4xf32>, tensor<4xf32>, tensor<4xf32>) -> (tensor<8x4xf32>, tensor<4xf32>, tensor<4xf32>)
  return %0#0 : tensor<8x4xf32>
}
