// In each step of 100 us, the matmul takes 30, the tanh 5 and `my_ring` 20.
// DEFINE: %{options} =
// DEFINE: %{import} = prof-opt %inputs/step.mlir --measure-op-cost="%{stored}" --import-trace="files=%inputs/trace.json %{options}"

// RUN: %{import} --export-op-costs=format=json 2>&1 | FileCheck %s
// CHECK: note: matched 63.6% of the device time, to 2 ops
// CHECK: "total_us":37.0
// CHECK: "op":"stablehlo.dot",{{.*}}"run_time_us":30.0,{{.*}}"source":"traced",{{.*}}"timer":"trace"
// CHECK: "op":"stablehlo.tanh",{{.*}}"run_time_us":5.0,{{.*}}"source":"traced"
// CHECK: "op":"stablehlo.add",{{.*}}"run_time_us":2.0,{{.*}}"source":"measured"

// The tanh has no kernel of prof's, so its time joins that of its fusion.
// RUN: %{import} --estimate-step="gap-us=1 quiet=true" | FileCheck %s --check-prefix=STEP
// STEP: prof.step_time_us = 3.900000e+01

// RUN: %{import} --measure-op-cost="%{stored}" | FileCheck %s --check-prefix=KEPT
// KEPT: source = "traced", {{.*}}untraced_us = 1.000000e+01
// RUN: %{import} --measure-op-cost=device=h100 2>&1 | FileCheck %s --check-prefix=DROPPED --implicit-check-not='"traced"'
// DROPPED: warning: the module's traced times are for another device, and are dropped

// RUN: %{import} --export-step-breakdown | FileCheck %s --check-prefix=RECORDED
// RECORDED: mean 0.100 0.055 0.000 0.000
// RUN: %{import} --export-step-breakdown=from=predicted | FileCheck %s --check-prefix=PREDICTED
// PREDICTED: mean 0.037 0.037

// REDEFINE: %{options} = collective-kernels=my_ring input-events=fetch per-device=true
// RUN: %{import} --export-step-breakdown -o %t | FileCheck %s --check-prefix=PATTERNS
// PATTERNS: mean 0.100 0.035 0.000 0.020 {{[0-9.]+ +[0-9.]+}} 0.009
// RUN: grep 'per_device = true' %t

// REDEFINE: %{options} = step-marker=exchange
// RUN: %{import} --export-step-breakdown | FileCheck %s --check-prefix=MARKER
// MARKER: {{^}}exchange 0.100 0.055

// RUN: not prof-opt %inputs/step.mlir --import-trace 2>&1 | FileCheck %s --check-prefix=NONE
// NONE: error: give the traces with files=TRACE,TRACE
// RUN: sed 's/ loc(.*//' %inputs/step.mlir | prof-opt --import-trace=files=%inputs/trace.json 2>&1 | FileCheck %s --check-prefix=NAMES
// NAMES: warning: no op has a name to match events by
// RUN: not prof-opt %inputs/step.mlir --export-step-breakdown=from=recorded 2>&1 | FileCheck %s --check-prefix=UNRECORDED
// UNRECORDED: error: the module has no recorded step
