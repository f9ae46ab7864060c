// Each of four devices waits for the one before it: 4 * 100 + 3 * 10.
// RUN: sed 's/PAIRS/dense<[[0, 1], [1, 2], [2, 3]]> : tensor<3x2xi64>/; s/SENT/%1/' %s \
// RUN:   | prof-opt --estimate-step="file=- format=json" | FileCheck %s --check-prefix=CHAIN
// CHAIN: "step_time_us": 430.0
// CHAIN-COUNT-4: "rank":

// In a ring, nobody can start.
// RUN: sed 's/PAIRS/dense<[[0, 1], [1, 0]]> : tensor<2x2xi64>/; s/SENT/%1/' %s \
// RUN:   | not prof-opt --estimate-step 2>&1 | FileCheck %s --check-prefix=RING
// RING: error: the ranks deadlock: stablehlo.recv at {{.*}}:20:{{[0-9]+}} on rank 0 waits for stablehlo.send at {{.*}}:22:{{[0-9]+}} on rank 1

// Unless what it sends is its own.
// RUN: sed 's/PAIRS/dense<[[0, 1], [1, 0]]> : tensor<2x2xi64>/; s/SENT/%x/' %s \
// RUN:   | prof-opt --estimate-step="overlap=none file=- format=json" | FileCheck %s --check-prefix=OWN
// OWN: "step_time_us": 110.0

!t = tensor<8xf32>
module attributes {mhlo.num_partitions = 4 : i32} {
func.func @main(%x: !t, %token: !stablehlo.token) -> (!t, !stablehlo.token) {
  %0:2 = "stablehlo.recv"(%token) {channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, source_target_pairs = PAIRS, prof.given_us = 0.0} : (!stablehlo.token) -> (!t, !stablehlo.token)
  %1 = stablehlo.tanh %0#0 {prof.given_us = 100.0} : !t
  %2 = "stablehlo.send"(SENT, %0#1) {channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, source_target_pairs = PAIRS, prof.given_us = 10.0} : (!t, !stablehlo.token) -> !stablehlo.token
  return %1, %2 : !t, !stablehlo.token
}
}
