// RUN: split-file %s %t

// The all-reduce takes 30, and 20 of work that does not need it comes too late
// in the program to hide it.
// RUN: prof-opt %t/overlap.mlir --estimate-step=overlap=program-order 2>%t/report | FileCheck %s --check-prefix=ORDER
// ORDER: prof.step = {critical_path_us = 4.500000e+01 : f64, exposed_communication_us = 3.000000e+01
// ORDER-SAME: prof.step_time_us = 6.500000e+01
// RUN: FileCheck %s --check-prefix=REPORT < %t/report
// REPORT: Step: 0.065 ms, with overlap=program-order
// REPORT: Critical path: 0.045 ms in 3 ops
// RUN: prof-opt %t/overlap.mlir --estimate-step -o %t/hidden.mlir
// RUN: prof-opt %t/hidden.mlir --export-step-breakdown=format=csv | FileCheck %s --check-prefix=HIDDEN
// HIDDEN: predicted,{{.*}},0,0.045,0.035,0.0,0.01,0.0,0.0,0.0,0.0,0.0,0.0
// RUN: prof-opt %t/overlap.mlir --estimate-step="overlap=program-order launch-us=50 file=- format=json" | FileCheck %s --check-prefix=HOST
// HOST: "step_time_us": 220.0
// RUN: prof-opt %t/hidden.mlir --strip-op-cost | FileCheck %s --check-prefix=STRIPPED
// STRIPPED-NOT: prof.{{step|peak}}

//--- overlap.mlir
func.func @main(%x: tensor<8xf32>) -> (tensor<8xf32>, tensor<8xf32>) {
  %0 = stablehlo.tanh %x {prof.given_us = 10.0} : tensor<8xf32>
  %1 = "stablehlo.all_reduce"(%0) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %s = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %s : tensor<f32>
  }) {replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>, prof.given_us = 30.0} : (tensor<8xf32>) -> tensor<8xf32>
  %2 = stablehlo.negate %1 {prof.given_us = 5.0} : tensor<8xf32>
  %3 = stablehlo.abs %x {prof.given_us = 20.0} : tensor<8xf32>
  return %2, %3 : tensor<8xf32>, tensor<8xf32>
}

// A billion trips are not listed one by one, and the breakdown still adds up.
// RUN: prof-opt %t/loop.mlir --estimate-step --export-step-breakdown=format=csv -o %t/loop.out | FileCheck %s --check-prefix=LONG
// LONG: predicted,{{.*}},0,3000000.0,3000000.0,
// RUN: FileCheck %s --check-prefix=LOOP < %t/loop.out
// LOOP: prof.step_time_us = 3.000000e+09

//--- loop.mlir
func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %end = arith.constant 1000000000 : index
  %0 = scf.for %i = %zero to %end step %one iter_args(%y = %x) -> tensor<8xf32> {
    %1 = stablehlo.tanh %y {prof.given_us = 3.0} : tensor<8xf32>
    scf.yield %1 : tensor<8xf32>
  }
  return %0 : tensor<8xf32>
}

// Weights, a gradient and new weights, which take the old ones' place if they may.
// RUN: prof-opt %t/memory.mlir --measure-op-cost=device=h100 --estimate-step 2>&1 | FileCheck %s --check-prefix=KEPT
// KEPT: warning: the step exceeds device memory: it needs 96.00 GiB (103079215104 bytes), and the device has 79.19 GiB
// KEPT: prof.peak_memory_bytes = 103079215104
// RUN: sed 's/%w: !t/& {tf.aliasing_output = 0 : i32}/' %t/memory.mlir \
// RUN:   | prof-opt --measure-op-cost=device=h100 --estimate-step 2>&1 | FileCheck %s --check-prefix=DONATED
// DONATED-NOT: warning
// DONATED: prof.peak_memory_bytes = 68719476736

//--- memory.mlir
!t = tensor<65536x131072xf32>
func.func @main(%w: !t, %g: !t) -> !t {
  %0 = stablehlo.subtract %w, %g : !t
  return %0 : !t
}

// RUN: prof-opt %t/gaps.mlir --measure-op-cost=device=h100 --estimate-step 2>&1 | FileCheck %s --check-prefix=GAPS
// GAPS: warning: the step is a lower bound: 1 ops have no cost
// GAPS: Step: at least
// 2 us, and 256 MiB at 88% of 64 GB/s.
// GAPS: Copies: 4.768 ms
// GAPS: lower_bound = true
// RUN: not prof-opt %t/gaps.mlir --estimate-step 2>&1 | FileCheck %s --check-prefix=BARE
// BARE: error: the module has no costs

//--- gaps.mlir
!t = tensor<67108864xf32>
func.func @main(%x: !t) -> (!t, !t) {
  %0 = stablehlo.custom_call @mystery(%x) : (!t) -> !t
  %1 = stablehlo.custom_call @annotate_device_placement(%x)
      {mhlo.frontend_attributes = {_xla_buffer_placement = "pinned_host"}} : (!t) -> !t
  return %0, %1 : !t, !t
}

// RUN: sed 's/, prof.given_us = 30.0//; s/{prof.given_us = 10.0}//' %t/overlap.mlir \
// RUN:   | prof-opt --measure-op-cost="device=cpu ceilings=false" \
// RUN:       --fit-comm-cost=cluster=%examples/auto-parallel/fast.json -o %t/mixed.mlir
// RUN: not prof-opt %t/mixed.mlir --estimate-step 2>&1 | FileCheck %s --check-prefix=MIXED
// MIXED: error: CPU op times and GPU collective times make no real step
// RUN: prof-opt %t/mixed.mlir --estimate-step=allow-mixed=true --export-step-breakdown

// RUN: not prof-opt %t/hidden.mlir --estimate-step=element-type=f64 2>&1 | FileCheck %s --check-prefix=OTHER
// OTHER: error: the module's costs are for another element-type

// The all-reduce is costed again for the type that the ops get.
// RUN: prof-opt %t/mixed.mlir --measure-op-cost="device=h100 element-type=f64" --export-op-costs=format=csv \
// RUN:   | FileCheck %s --check-prefix=RETYPED
// RETYPED: stablehlo.all_reduce,{{[^,]*}},,{{[^,]*}},1,0,64,

// RUN: prof-opt %t/overlap.mlir --export-op-costs | FileCheck %s --check-prefix=GIVEN
// GIVEN: Total: 0.065 ms

// The work cannot start before the barrier, which waits for the collective.
// RUN: prof-opt %t/barrier.mlir --estimate-step=overlap=latency-hiding | FileCheck %s --check-prefix=BARRIER
// BARRIER: prof.step_time_us = 2.000000e+02

//--- barrier.mlir
!t = tensor<8xf32>
func.func @main(%a: !t, %b: !t) -> (!t, !t) {
  %0 = "stablehlo.collective_permute"(%a)
      {source_target_pairs = dense<[[0, 1]]> : tensor<1x2xi64>, prof.given_us = 100.0} : (!t) -> !t
  %1:2 = stablehlo.optimization_barrier %0, %b : !t, !t
  %2 = stablehlo.tanh %1#1 {prof.given_us = 100.0} : !t
  return %1#0, %2 : !t, !t
}

// A loop that only communicates runs beside the compute.
// RUN: prof-opt %t/beside.mlir --estimate-step=overlap=latency-hiding | FileCheck %s --check-prefix=BESIDE
// BESIDE: exposed_communication_us = 1.000000e+02
// BESIDE-SAME: prof.step_time_us = 5.000000e+02

//--- beside.mlir
!t = tensor<8xf32>
func.func @main(%a: !t {jax.buffer_donor}, %b: !t {jax.buffer_donor}, %c: !t {jax.buffer_donor}) -> (!t, !t, !t) {
  %0:2 = "my.update"(%a, %b) {prof.given_us = 400.0} : (!t, !t) -> (!t, !t)
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %end = arith.constant 5 : index
  %1 = scf.for %i = %zero to %end step %one iter_args(%y = %c) -> !t {
    %2 = "stablehlo.collective_permute"(%y)
        {source_target_pairs = dense<[[0, 1]]> : tensor<1x2xi64>, prof.given_us = 100.0} : (!t) -> !t
    scf.yield %2 : !t
  }
  return %0#0, %0#1, %1 : !t, !t, !t
}

// A pass in between changes the program, so the one that was lowered is not reused.
// RUN: prof-opt %t/twice.mlir --estimate-step --cse --estimate-step | FileCheck %s --check-prefix=AFRESH
// AFRESH: prof.step_time_us = 1.000000e+01

//--- twice.mlir
func.func @main(%x: tensor<8xf32>) -> (tensor<8xf32>, tensor<8xf32>) {
  %0 = math.exp %x {prof.given_us = 10.0} : tensor<8xf32>
  %1 = math.exp %x {prof.given_us = 10.0} : tensor<8xf32>
  return %0, %1 : tensor<8xf32>, tensor<8xf32>
}
