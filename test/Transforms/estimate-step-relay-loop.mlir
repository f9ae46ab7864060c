// In a loop, the wait for the device before is not simulated, and the step says so.
// RUN: prof-opt %s --estimate-step 2>&1 | FileCheck %s
// CHECK: warning: the step is a lower bound: devices send {{.*}}their wait for each other has no time
// CHECK: Step: at least

!t = tensor<8xf32>
module attributes {mhlo.num_partitions = 3 : i32} {
func.func @main(%x: !t, %token: !stablehlo.token) -> (!t, !stablehlo.token) {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %end = arith.constant 4 : index
  %last:2 = scf.for %i = %zero to %end step %one iter_args(%y = %x, %turn = %token) -> (!t, !stablehlo.token) {
    %0:2 = "stablehlo.recv"(%turn) {channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, source_target_pairs = dense<[[0, 1], [1, 2]]> : tensor<2x2xi64>, prof.given_us = 0.0} : (!stablehlo.token) -> (!t, !stablehlo.token)
    %1 = stablehlo.tanh %0#0 {prof.given_us = 100.0} : !t
    %2 = "stablehlo.send"(%1, %0#1) {channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, source_target_pairs = dense<[[0, 1], [1, 2]]> : tensor<2x2xi64>, prof.given_us = 10.0} : (!t, !stablehlo.token) -> !stablehlo.token
    scf.yield %1, %2 : !t, !stablehlo.token
  }
  return %last#0, %last#1 : !t, !stablehlo.token
}
}
