// RUN: prof-opt %inputs/step.mlir --compare-backends="devices=h100,nowhere types=f32,bf16 run-iters=2 time-budget=1 format=csv" | FileCheck %s
// The backward ops are folded into the matmul.
// CHECK: device,type,libraries,forward_ms,backward_ms,total_ms,note
// CHECK-NEXT: h100,f32,on,0.003,0.000,0.003,100% estimated; computes in tf32
// CHECK-NEXT: h100,f32,off,,,,skipped: a description says nothing of generated matmuls
// CHECK-NEXT: h100,bf16,on,0.003,0.000,0.003,100% estimated
// CHECK: nowhere,f32,on,,,,{{.*}}skipped: device 'nowhere' is not available

// RUN: not prof-opt %inputs/step.mlir --compare-backends="types=i8 batch-size=-1" 2>&1 | FileCheck %s --check-prefix=RANGE
// RANGE: error: the type i8 is not one of
// RANGE: error: run-iters, time-budget or batch-size is out of range
// RUN: not prof-opt %inputs/step.mlir --compare-backends="devices=h100 db=%t.absent" 2>&1 | FileCheck %s --check-prefix=NONE
// NONE: error: every back end was skipped: the cost database
