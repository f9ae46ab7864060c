// RUN: prof-opt %inputs/step.mlir --measure-op-cost="%{stored}" --export-timeline | FileCheck %s
// CHECK: "name":"stablehlo.dot",{{.*}}"ts":0.200,"dur":10.000
// CHECK: "name":"stablehlo.add",{{.*}}"ts":10.400,"dur":2.000

// RUN: prof-opt %inputs/step.mlir --import-trace=files=%inputs/trace.json -o %t
// RUN: prof-opt %t --export-timeline="from=recorded rank=0" | FileCheck %s --check-prefix=RECORDED
// RECORDED: "name":"gemm",{{.*}}"dur":30.000
// RUN: not prof-opt %t --export-timeline=rank=3 2>&1 | FileCheck %s --check-prefix=RANK
// RANK: error: {{.*}} has no rank 3
