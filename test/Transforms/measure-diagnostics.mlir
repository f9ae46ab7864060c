// DEFINE: %{options} =
// DEFINE: %{fails} = not prof-opt %inputs/step.mlir --measure-op-cost="%{options}" 2>&1 | FileCheck %s

// REDEFINE: %{options} = timeout=0
// RUN: %{fails} --check-prefix=BUDGET
// BUDGET: error: time-budget, memory-budget and timeout must be above 0

// REDEFINE: %{options} = job-file=%t execute=in-graph
// RUN: %{fails} --check-prefix=GRAPH
// GRAPH: error: a job file holds isolated kernels

// REDEFINE: %{options} = gpu-arch=sm_90
// RUN: %{fails} --check-prefix=ARCH
// ARCH: error: gpu-arch applies only to a job file

// REDEFINE: %{options} = job-file=%t
// RUN: %{fails} --check-prefix=AUTO
// AUTO: error: job-file= needs device= to be a kind (cpu, cuda{{.*}}) or the name of a stored device

// REDEFINE: %{options} = cache=tepid
// RUN: %{fails} --check-prefix=CACHE
// CACHE: error: cache=tepid is not one of program, cold, warm

// REDEFINE: %{options} = batch-size=-1
// RUN: %{fails} --check-prefix=BATCH
// BATCH: error: batch-size cannot be negative

// REDEFINE: %{options} = trip-count=-2
// RUN: %{fails} --check-prefix=TRIPS
// TRIPS: error: trip-count cannot be negative

// REDEFINE: %{options} = element-type=i8
// RUN: %{fails} --check-prefix=TYPE
// TYPE: error: element-type=i8 is not one of f16, bf16, f32, f64

// REDEFINE: %{options} = device=cuda:first
// RUN: %{fails} --check-prefix=NUMBER
// NUMBER: error: device 'cuda:first' is malformed; a GPU is cuda:0, cuda:1 and so on

// REDEFINE: %{options} = %{stored} device=other
// RUN: %{fails} --check-prefix=OTHER
// OTHER: error: there are no stored times for device 'other'; the database has lab

// REDEFINE: %{options} = device=h100 db=%t.absent
// RUN: %{fails} --check-prefix=ABSENT
// ABSENT: error: the cost database '{{.*}}' does not exist

// REDEFINE: %{options} = device=xla fusion=none
// RUN: %{fails} --check-prefix=XLA
// XLA: error: with device=xla, XLA compiles and runs the whole module, so fusion=none does not apply

// REDEFINE: %{options} = device=cpu timeout=0.2 worker='sleep 5'
// RUN: %{fails} --check-prefix=SILENT
// SILENT: error: {{.*}}worker

// RUN: prof-opt %inputs/step.mlir --measure-op-cost="ceilings=false db=%inputs/costs.txt" 2>&1 | FileCheck %s --check-prefix=TEXT
// TEXT: note: using the CPU, as
// TEXT: warning: the database is exported text, so new times are not saved in it

// RUN: prof-opt %inputs/step.mlir --measure-op-cost="%{stored} batch-size=4" 2>&1 | FileCheck %s --check-prefix=UNUSED
// UNUSED: warning: batch-size has no effect

// RUN: not prof-opt %inputs/step.mlir --measure-op-cost="%{stored}" --estimate-step=entry=other 2>&1 | FileCheck %s --check-prefix=ENTRY
// ENTRY: error: the module's costs are for 'main'
