// RUN: prof-opt %s --measure-op-cost -o %t

// An op that was fused into a changed one has lost its time too.
// RUN: sed 's/stablehlo.tanh/stablehlo.sine/' %t | prof-opt --export-op-costs=format=json | FileCheck %s --check-prefix=ROOT
// ROOT: "op":"stablehlo.exponential"{{.*}}"run_time_us":null{{.*}}"reason":"stale: the op that held

// RUN: sed 's/prof.trip_count = 3/prof.trip_count = 9/' %t | prof-opt --export-op-costs=format=json | FileCheck %s --check-prefix=TRIPS
// TRIPS: "uncounted_loops":0,"lower_bound":false
// TRIPS: "op":"stablehlo.negate"{{.*}}"executions":9,

// A given op that was dead counts once something needs it.
// RUN: prof-opt %s --measure-op-cost=results=0 | prof-opt --measure-op-cost --export-op-costs=format=json | FileCheck %s --check-prefix=REVIVED
// REVIVED: "op":"vendor.op"{{.*}}"run_time_us":7.0,"executions":1,

// RUN: sed 's/^    -> \(.*\) {$/-> \1 attributes {prof.given_us = 1.0} {/' %s | not prof-opt --measure-op-cost 2>&1 | FileCheck %s --check-prefix=FUNCTION
// FUNCTION: error: {{.*}}prof.given_us

func.func @main(%a: tensor<4xf32>, %go: tensor<i1>)
    -> (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) {
  %0 = stablehlo.exponential %a : tensor<4xf32>
  %1 = stablehlo.tanh %0 : tensor<4xf32>
  %2 = "vendor.op"(%a) {prof.given_us = 7.0} : (tensor<4xf32>) -> tensor<4xf32>
  %3 = stablehlo.while(%x = %a) : tensor<4xf32> attributes {prof.trip_count = 3}
  cond {
    stablehlo.return %go : tensor<i1>
  } do {
    %next = stablehlo.negate %x : tensor<4xf32>
    stablehlo.return %next : tensor<4xf32>
  }
  return %1, %2, %3 : tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
}
