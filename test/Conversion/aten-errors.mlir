// RUN: prof-opt %s --split-input-file --verify-diagnostics --measure-op-cost=device=h100

module attributes {pytorch.recording = {version = 2, device = "cuda"}} {
  // expected-error @+1 {{a version that this prof does not read}}
  func.func @main(%x: memref<4xf32> {pytorch.storage = 0}) {
    "pytorch.rank"(%x) {number = 0, count = 1} : (memref<4xf32>) -> ()
    return
  }
}

// -----

module attributes {pytorch.recording = {version = 1, device = "cuda"}} {
  func.func @main(%x: memref<4xf32> {pytorch.storage = 0}) {
    "pytorch.rank"(%x) {number = 0, count = 1} : (memref<4xf32>) -> ()
    // expected-error @+1 {{one of its storages for each result}}
    %0 = "pytorch.aten.neg"(%x) {} : (memref<4xf32>) -> memref<4xf32>
    return
  }
}

// -----

module attributes {pytorch.recording = {version = 1, device = "cuda"}} {
  func.func @main(%x: memref<4xf32> {pytorch.storage = 0}) {
    "pytorch.rank"(%x) {number = 0, count = 1} : (memref<4xf32>) -> ()
    "pytorch.free"() {frees = [0]} : () -> ()
    // expected-error @+1 {{a storage that has been freed}}
    %0 = "pytorch.aten.neg"(%x) {tags = ["pointwise"], storages = array<i64: 1>} : (memref<4xf32>) -> memref<4xf32>
    return
  }
}

// -----

module attributes {pytorch.recording = {version = 1, device = "cuda"}} {
  func.func @main(%x: memref<4xf32> {pytorch.storage = 0}) {
    "pytorch.rank"(%x) {number = 0, count = 1} : (memref<4xf32>) -> ()
    // expected-error @+1 {{its argument 'mat2' must be a tensor}}
    %0 = "pytorch.aten.mm"(%x) {arguments = {self = "%0", mat2 = "%7"}, storages = array<i64: 1>} : (memref<4xf32>) -> memref<4xf32>
    return
  }
}

// -----

module attributes {pytorch.recording = {version = 1, device = "cuda"}} {
  func.func @main(%x: memref<4xf32> {pytorch.storage = 0}) {
    "pytorch.rank"(%x) {number = 0, count = 1} : (memref<4xf32>) -> ()
    // expected-error @+1 {{one of the module's pytorch.groups}}
    "pytorch.c10d.send"(%x) {collective = "send", group = 3, bytes = 16} : (memref<4xf32>) -> ()
    return
  }
}

// -----

module attributes {pytorch.recording = {version = 1, device = "cuda"}} {
  func.func @main() {
    // expected-error @+1 {{it cannot have results}}
    %0 = "pytorch.rank"() {number = 0, count = 1, storages = array<i64: 3>} : () -> memref<f32>
    return
  }
}
