// DEFINE: %{step} = prof-opt --estimate-step="gap-us=0 file=- format=json" 2>&1 | FileCheck %s
// RUN: prof-opt %inputs/step.mlir --measure-op-cost="%{stored}" -o %t
// RUN: FileCheck %s --check-prefix=TABLE < %t
// TABLE: prof.kernels = [{cache = "hhh", computed_in = "tf32", from = "measured", id = "48cae7564247b900", kind = "matmul", median_us = 1.000000e+01
// TABLE-SAME: {cache = "hh", from = "measured", id = "e94c00c0c5449f77", kind = "elementwise", least_us = 1.000000e+00 : f64, median_us = 2.000000e+00

// RUN: cat %t | %{step} -DUS=12.0 -DLOWER=false
// CHECK: "step_time_us": [[US]],
// CHECK-NEXT: "lower_bound": [[LOWER]]

// With no table, or a damaged one, the ops' times serve.
// RUN: sed 's/prof.kernels/other.kernels/' %t | %{step} -DUS=12.0 -DLOWER=false
// RUN: sed 's/median_us = /median_us = -/g' %t | %{step} -DUS=12.0 -DLOWER=false

// So does a time that was changed by hand, or removed.
// RUN: sed 's/prof.run_time_us = 1.000000e+01/prof.run_time_us = 30.0/' %t | %{step} -DUS=32.0 -DLOWER=false
// RUN: sed 's/, prof.run_time_us = 1.000000e+01 : f64//' %t | %{step} -DUS=2.0 -DLOWER=true

// New ops are costed from the table if it has their kernel, and otherwise not.
// DEFINE: %{edit} = %3 = stablehlo.optimization_barrier %2 : tensor<64x16xf32>\n%4 = stablehlo.tanh %3 : tensor<64x16xf32>\n%5 = stablehlo.add %4, %4 : tensor<64x16xf32>\nreturn %5
// RUN: sed 's/return %2/%{edit}/' %t | %{step} -DUS=14.0 -DLOWER=false
// RUN: sed 's/return %2/%{edit}/' %t | prof-opt --export-op-costs=format=json | grep '"total_us":14.0'
// RUN: sed 's/return %2/%{edit}/; s/add %4/multiply %4/' %t | %{step} -DUS=12.0 -DLOWER=true
