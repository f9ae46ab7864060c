// DEFINE: %{options} =
// DEFINE: %{rows} = prof-opt %inputs/step.mlir --measure-op-cost="%{stored} %{options}" --export-op-costs=format=json 2>&1 | FileCheck %s

// RUN: %{rows} --check-prefix=PLAIN
// PLAIN: "total_us":12.0
// PLAIN: "op":"stablehlo.dot",{{.*}}"run_time_us":10.0,{{.*}}"source":"measured",{{.*}}"compute_type":"tf32"
// PLAIN: "op":"stablehlo.tanh",{{.*}}"run_time_us":0.0,{{.*}}"source":"fused","kernel":"e94c00c0c5449f77"
// Its 8,192 bytes take 1 us at the copy ceiling.
// PLAIN: "op":"stablehlo.add",{{.*}}"run_time_us":2.0,{{.*}}"source":"measured",{{.*}}"roofline_share":0.5,

// REDEFINE: %{options} = libraries=false ceilings=false
// RUN: %{rows} --check-prefix=GENERATED
// GENERATED: "total_us":72.0
// GENERATED: "op":"stablehlo.add",{{.*}}"roofline_share":null

// REDEFINE: %{options} = cache=cold
// RUN: %{rows} --check-prefix=COLD
// COLD: "op":"stablehlo.dot",{{.*}}"source":"interpolated",{{.*}}timed as isolated cache=hhh and not as isolated cache=ccc
// COLD: "op":"stablehlo.add",{{.*}}"run_time_us":4.0,{{.*}}"source":"measured"

// The tanh and the sum are then kernels that were never timed.
// REDEFINE: %{options} = fusion=none
// RUN: %{rows} --check-prefix=ALIKE
// ALIKE: "op":"stablehlo.tanh",{{.*}}"source":"interpolated",{{.*}}2 kernels of its kind and about its size
// REDEFINE: %{options} = fusion=none estimate=false
// RUN: %{rows} --check-prefix=MISSING
// MISSING: warning: {{.*}}2 ops have an unknown cost{{.*}}its kernel is not in the database, and execute=never
// MISSING: "total_us":10.0

// A kernel that the library refused is timed, but only as a stand-in.
// RUN: sed '3s/}$/,"refused":true}/; 3s/"noisy":false/"noisy":true/' %inputs/costs.txt > %t.txt
// REDEFINE: %{options} = db=%t.txt
// RUN: %{rows} --check-prefix=REFUSED
// REFUSED: note: contract {{.*}} (refused by the library) is timed as generated code
// REFUSED: note: 83% of the total comes from noisy samples
// REFUSED: "op":"stablehlo.dot",{{.*}}"source":"modelled"

// In a host, notes are remarks.
// RUN: %if !sanitizers %{ mlir-opt %inputs/step.mlir --load-dialect-plugin=%plugin --load-pass-plugin=%plugin \
// RUN:   --pass-pipeline='builtin.module(measure-op-cost{%{stored} db=%t.txt})' 2>&1 | FileCheck %s --check-prefix=HOST %}
// HOST: remark: 83% of the total comes from noisy samples

// A job file holds only what is missing, unless all is to be timed again.
// RUN: sed 's/"codegen":"1"/"codegen":"2","target":"sm_80"/' %inputs/costs.txt > %t.txt
// RUN: prof-opt %inputs/step.mlir --measure-op-cost="device=lab db=%t.txt job-file=%t.jobs ceilings=false fusion=none" 2>&1 | FileCheck %s --check-prefix=JOBS
// JOBS: note: 1 kernel is stored for lab
// JOBS: note: wrote 2 kernels and 0 ceilings
// RUN: prof-opt %inputs/step.mlir --measure-op-cost="device=lab db=%t.txt job-file=%t.jobs ceilings=false fusion=none refresh=true seed=77" 2>&1 | FileCheck %s --check-prefix=AGAIN
// AGAIN: note: wrote 3 kernels and 0 ceilings
// RUN: grep -c '"seed":77' %t.jobs | grep -x 3
