// RUN: prof-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{must be static tensor}}
%0 = prof.undefined : tensor<?xf32>

// -----

%a = prof.undefined : tensor<4xf32>
// expected-error @+1 {{cannot turn 'tensor<4xf32>' into 'tensor<5xf32>'}}
%0 = prof.reshape %a : (tensor<4xf32>) -> tensor<5xf32>

// -----

%a = prof.undefined : tensor<4xf32>
// expected-error @+1 {{cannot change the element type}}
%0 = prof.reshape %a : (tensor<4xf32>) -> tensor<4xf64>

// -----

// expected-error @+1 {{needs an i64 result that has its dimension}}
%0 = prof.iota 1 : tensor<4xi64>

// -----

%a = prof.undefined : tensor<4xf32>
// expected-error @+1 {{reaches outside}}
%0 = prof.view %a {map = affine_map<(i) -> (i + 1)>} : (tensor<4xf32>) -> tensor<4xf32>

// -----

%a = prof.undefined : tensor<4xf32>
// expected-error @+1 {{needs one i64 start}}
%0 = prof.gather %a, %a {map = affine_map<(i) -> (0)>, start_dims = array<i64: 0>} : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>

// -----

%a = prof.undefined : tensor<4xf32>
// expected-error @+1 {{needs a scalar, and valid padding}}
%0 = prof.pad %a, %a {low = array<i64: 0>, interior = array<i64: 0>} : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>

// -----

%a = prof.undefined : tensor<4xf32>
// expected-error @+1 {{not the sum of its inputs'}}
%0 = prof.concat %a, %a {dimension = 0} : (tensor<4xf32>, tensor<4xf32>) -> tensor<9xf32>

// -----

%a = prof.undefined : tensor<4xf32>
// expected-error @+1 {{may hold only scalar arith and math ops}}
%0 = prof.map(%a) : (tensor<4xf32>) -> tensor<4xf32> {
^bb0(%x: f32):
  %y = "vendor.op"(%x) : (f32) -> f32
  prof.yield %y : f32
}

// -----

%a = prof.undefined : tensor<4xf32>
// expected-error @+1 {{needs results and initial values of the reduced shape}}
%0 = prof.reduce(%a, %a) {dimensions = array<i64: 0>} : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32> {
^bb0(%x: f32, %y: f32):
  prof.yield %y : f32
}

// -----

%a = prof.undefined : tensor<4xf32>
// expected-error @+1 {{needs a map of single, increasing dimensions}}
%0 = prof.scatter(%a, %a) {map = affine_map<(i) -> (3 - i)>, start_dims = array<i64>} : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32> {
^bb0(%x: f32, %y: f32):
  prof.yield %y : f32
}

// -----

%a = prof.undefined : tensor<2x3xf32>
// expected-error @+1 {{pairs dimensions of sizes 3 and 2}}
%0 = prof.contract %a, %a {lhs_labels = array<i64: 0, 2>, rhs_labels = array<i64: 2, 1>, result_labels = array<i64: 0, 1>} : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>

// -----

%a = prof.undefined : tensor<4xf32>
// expected-error @+1 {{must yield distinct results of loop ops}}
%0 = prof.fusion(%a) : (tensor<4xf32>) -> tensor<4xf32> {
^bb0(%x: tensor<4xf32>):
  prof.yield %x : tensor<4xf32>
}

// -----

%a = prof.undefined : tensor<4xf32>
// expected-error @+1 {{is in place only as a scatter}}
%0 = prof.fusion(%a) {in_place} : (tensor<4xf32>) -> tensor<4xf32> {
^bb0(%x: tensor<4xf32>):
  %y = prof.view %x {map = affine_map<(i) -> (3 - i)>} : (tensor<4xf32>) -> tensor<4xf32>
  prof.yield %y : tensor<4xf32>
}

// -----

func.func private @outside()

// expected-error @+1 {{cannot hold func.call}}
prof.loop_nest() : () -> () {
  func.call @outside() : () -> ()
  prof.yield
}

// -----

// expected-error @+1 {{needs a region that yields}}
prof.while() : () -> () {
  prof.yield
} do {
  prof.yield
}

// -----

%i = prof.undefined : tensor<i64>
// expected-error @+1 {{needs a tensor<i32>}}
prof.case %i : (tensor<i64>) -> () {
  prof.yield
}

// -----

func.func @unknown_collective(%x: tensor<4xf32>) {
  // expected-error @+1 {{failed to satisfy constraint: a kind of collective}}
  %0 = prof.collective "all_sort"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return
}
