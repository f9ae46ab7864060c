// On the log's 4 ranks, an all-reduce takes 10 us and 1 us a KiB.
// DEFINE: %{options} =
// DEFINE: %{fit} = prof-opt %s --fit-comm-cost="%{options}" --export-op-costs=format=json 2>&1

// REDEFINE: %{options} = sweeps=%inputs/all-reduce.log collective=all_reduce
// RUN: %{fit} | FileCheck %s
// CHECK: "run_time_us":14.0,{{.*}}"source":"measured",{{.*}}"basis":"1x4, measured

// REDEFINE: %{options} = sweeps=all_reduce=%inputs/all-reduce.log ranks-per-host=3 link-latency-us=5 link-gbytes-per-s=1
// RUN: %{fit} | FileCheck %s --check-prefix=LINK
// LINK: warning: the mesh does not match the cluster: its 4 devices do not fill whole hosts of 3
// LINK: "source":"modelled",{{.*}}"basis":"2x3,

// REDEFINE: %{options} = cluster=a sweeps=b ranks-per-host=-1 link-latency-us=5
// RUN: not %{fit} | FileCheck %s --check-prefix=RANGE
// RANGE: error: give cluster= or sweeps=, not both
// RANGE: error: ranks-per-host must be at least 1
// RANGE: error: link-latency-us and link-gbytes-per-s go together

module attributes {mhlo.num_replicas = 4 : i32} {
  func.func @main(%x: tensor<1024xf32>) -> tensor<1024xf32> {
    %0 = "stablehlo.all_reduce"(%x) ({
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      %sum = stablehlo.add %a, %b : tensor<f32>
      stablehlo.return %sum : tensor<f32>
    }) {replica_groups = dense<[[0, 1, 2, 3]]> : tensor<1x4xi64>} : (tensor<1024xf32>) -> tensor<1024xf32>
    return %0 : tensor<1024xf32>
  }
}
