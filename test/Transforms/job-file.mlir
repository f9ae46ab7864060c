// RUN: rm -f %t.db
// RUN: prof-opt %s --measure-op-cost="device=cpu job-file=%t.jobs ceilings=false db=%t.db" 2>&1 | FileCheck %s --check-prefix=WRITTEN
// WRITTEN: wrote 1 kernels
// WRITTEN: waits in the job file

// RUN: prof-worker-cpu --jobs %t.jobs --results %t.results
// A noisy record would be asked for again.
// RUN: sed -i 's/"noisy":true/"noisy":false/' %t.results
// RUN: prof-db merge %t.results --db %t.db
// RUN: prof-opt %s --measure-op-cost="device=cpu execute=never strict=true db=%t.db" | FileCheck %s
// RUN: prof-opt %s --measure-op-cost="device=cpu job-file=%t.rest ceilings=false db=%t.db" 2>&1 | FileCheck %s --check-prefixes=NOTHING,CHECK
// NOTHING: wrote 0 kernels
// CHECK: stablehlo.negate {{.*}}source = "measured"

// RUN: not prof-db merge %t.jobs --db %t.db 2>&1 | FileCheck %s --check-prefix=JOBS
// JOBS: is a job file
// RUN: not prof-worker-cpu --jobs %t.results --results %t.other 2>&1 | FileCheck %s --check-prefix=RESULTS
// RESULTS: results:1: this is not a job file
// RUN: head -c 400 %t.jobs > %t.cut
// RUN: not prof-worker-cpu --jobs %t.cut --results %t.other 2>&1 | FileCheck %s --check-prefix=CUT
// CUT: cut:2: this line is cut short

// RUN: prof-opt %s --measure-op-cost="device=cuda job-file=%t.gpu db=%t.db" -o /dev/null
// RUN: not prof-worker-cpu --jobs %t.gpu --results %t.other 2>&1 | FileCheck %s --check-prefix=KIND
// KIND: the jobs are for a cuda device
// RUN: not prof-opt %s --measure-op-cost="device=cuda job-file=%t.gpu gpu-arch=h100" 2>&1 | FileCheck %s --check-prefix=ARCH
// ARCH: gpu-arch 'h100' is not

func.func @main(%a: tensor<64xf32>) -> tensor<64xf32> {
  %0 = stablehlo.negate %a : tensor<64xf32>
  return %0 : tensor<64xf32>
}
