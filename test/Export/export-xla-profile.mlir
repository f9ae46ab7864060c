// RUN: prof-opt %inputs/scheduled.hlo --measure-op-cost=device=h100 -o %t.mlir
// RUN: prof-opt %t.mlir --fit-comm-cost=cluster=dgx-h100 --export-xla-profile -o /dev/null | FileCheck %s

// A collective's time is on its start, a kernel has its name from before
// rematerialisation, and a counted loop's condition never runs.
// CHECK: costs { name: "all-reduce-start" cost_us: {{[1-9][0-9.]*}} }
// CHECK-NEXT: costs { name: "gemm" cost_us: {{[1-9][0-9.]*}} }
// CHECK-NEXT: costs { name: "loop_tanh_fusion" cost_us: {{[1-9][0-9.]*}} }
// CHECK-NEXT: costs { name: "loop_add_fusion" cost_us: {{[0-9.]+}} }
// CHECK-NEXT: costs { name: "loop_compare_fusion" cost_us: 0.000 }
// CHECK-NOT: costs

// RUN: not prof-opt %t.mlir --export-xla-profile 2>&1 | FileCheck %s --check-prefix=CLUSTER
// RUN: not prof-opt %inputs/scheduled.hlo --export-xla-profile 2>&1 | FileCheck %s --check-prefix=COSTS
// RUN: not prof-opt %inputs/step.mlir --export-xla-profile 2>&1 | FileCheck %s --check-prefix=SCHEDULE
// CLUSTER: run --fit-comm-cost first
// COSTS: run --measure-op-cost first
// SCHEDULE: give the HLO from after optimisation
