// RUN: prof-c-api-test %examples/auto-parallel/fast.json %inputs/cut-results.jsonl | FileCheck %s

// CHECK: error: there are no stored times for device 'h900'
// CHECK: warning: {{.*}}cut-results.jsonl:2: the last line is cut short
// CHECK: given: 7.000 given
// CHECK: whole: {{.*}} modelled the h100's matmul model
// CHECK: split: {{.*}} modelled
// CHECK: splitting is faster
// CHECK: impossible: unknown impossible sharding of operand 0{{.*}}3 devices
// 5 us, and 1.75 MiB at 400 GB/s.
// CHECK: all-reduce: 9.590 measured 1x8
// CHECK: reshard: 9.590 measured
// CHECK: to device: {{.*}} modelled
// CHECK: peer: {{.*}} modelled
// CHECK: bytes: 131072 of 85029158912
// CHECK: step: 7.000 longer than the matmul, with 4194304 bytes
// CHECK: error: 'h100' is a description
