// RUN: prof-opt %s --convert-to-prof | prof-opt | FileCheck %s
// RUN: prof-opt %s --measure-op-cost=device=h100 --fit-comm-cost=cluster=dgx-h100 -o %t.mlir 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// RUN: FileCheck %s --check-prefix=COST < %t.mlir
// RUN: prof-opt %t.mlir --estimate-step="format=json file=-" | FileCheck %s --check-prefix=STEP
// RUN: prof-opt %t.mlir --export-workflow-graph=data-links=true | FileCheck %s --check-prefix=GRAPH
// RUN: not prof-opt %t.mlir --estimate-step=pipeline-stages=2 2>&1 | FileCheck %s --check-prefix=STAGES
// RUN: not prof-opt %s --measure-op-cost="device=h100 libraries=false" 2>&1 | FileCheck %s --check-prefix=LIBRARIES
// RUN: not prof-run %s --time 2>&1 | FileCheck %s --check-prefix=WHOLE

// UNKNOWN: pytorch.aten.linalg_qr x1: prof has no rule for it
// STAGES: the pipeline needs 2 layers
// LIBRARIES: libraries=false does not apply
// WHOLE: PyTorch
// GRAPH: 128x128xbf16, 32

// The weights, the product, and 4 bytes that take a block of 512.
// STEP: "peak_memory_bytes": 66048
module attributes {pytorch.recording = {version = 1, device = "cuda", compute_capability = 90, world_size = 2},
                   pytorch.groups = [dense<[[0, 1]]> : tensor<1x2xi64>]} {
  func.func @main(%w: memref<128x64xbf16> {pytorch.storage = 0, pytorch.role = "parameters"}) {
    "pytorch.rank"(%w) {number = 0, count = 2} : (memref<128x64xbf16>) -> ()

    // CHECK-NOT: aten.t
    // COST: pytorch.aten.t"{{.*}}run_time_us = 0.0
    %t = "pytorch.aten.t"(%w) {view = true, storages = array<i64: 0>} : (memref<128x64xbf16>) -> memref<64x128xbf16, strided<[1, 64]>>

    // CHECK: prof.launch "aten.mm 128x64xbf16, 64x128xbf16 -> 128x128xbf16"
    // COST: pytorch.aten.mm"{{.*}}flops = 2097152{{.*}}source = "modelled"
    %p = "pytorch.aten.mm"(%w, %t) {arguments = {self = "%0", mat2 = "%1"}, storages = array<i64: 1>} : (memref<128x64xbf16>, memref<64x128xbf16, strided<[1, 64]>>) -> memref<128x128xbf16>

    // CHECK: prof.collective
    %r = "pytorch.c10d.allreduce_"(%p) {collective = "all_reduce", group = 0, bytes = 32768, own_stream = 1, event = 2, writes = [0], storages = array<i64: 1>} : (memref<128x128xbf16>) -> memref<128x128xbf16>
    "pytorch.wait"() {event = 2} : () -> ()

    // Half of each row is read.
    %half = "pytorch.aten.slice"(%r) {view = true, storages = array<i64: 1>} : (memref<128x128xbf16>) -> memref<128x64xbf16, strided<[128, 1]>>
    // COST: pytorch.aten.neg"{{.*}}bytes = 32768
    %n = "pytorch.aten.neg"(%half) {arguments = {self = "%0"}, tags = ["pointwise"], storages = array<i64: 2>} : (memref<128x64xbf16, strided<[128, 1]>>) -> memref<128x64xbf16>

    // COST: pytorch.aten.linalg_qr"{{.*}}source = "unknown"
    %q = "pytorch.aten.linalg_qr"(%n) {arguments = {A = "%0"}, storages = array<i64: 3>, frees = [1, 2]} : (memref<128x64xbf16>) -> memref<f32>
    return
  }
}
