// Given times make the totals exact.
// RUN: split-file %s %t
// RUN: prof-opt %t/calls.mlir --measure-op-cost --export-op-costs=format=json -o %t/out.mlir | FileCheck %s --check-prefix=PATHS
// RUN: FileCheck %s --check-prefix=CALLS < %t/out.mlir
// RUN: prof-opt %t/branches.mlir --measure-op-cost --export-op-costs=format=json | FileCheck %s --check-prefix=BRANCHES
// RUN: prof-opt %t/uncounted.mlir --measure-op-cost --export-op-costs 2>&1 | FileCheck %s --check-prefix=UNCOUNTED
// RUN: not prof-opt %t/uncounted.mlir --measure-op-cost=strict=true
// RUN: prof-opt %t/uncounted.mlir --measure-op-cost="strict=true trip-count=4" --export-op-costs | FileCheck %s --check-prefix=COUNTED
// RUN: not prof-opt %t/recursive.mlir --measure-op-cost 2>&1 | FileCheck %s --check-prefix=RECURSIVE

//--- calls.mlir
// PATHS: "total_us":40.0,"unknown_ops":0
// PATHS-NEXT: "scope":"first/work","run_time_us":10.0,"executions":1,
// PATHS: "scope":"looped/work","run_time_us":10.0,"executions":3,

// CALLS: func.func @main{{.*}} {prof.run_time_us = 4.000000e+01
// CALLS: call @layer{{.*}}prof.run_time_us = 1.000000e+01
// CALLS: call @layer{{.*}}prof.run_time_us = 1.000000e+01
// CALLS: } {prof.run_time_us = 3.000000e+01
// CALLS: @work{{.*}}executions = 4 : i64
func.func @main(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = call @layer(%a) : (tensor<4xf32>) -> tensor<4xf32> loc("first")
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %three = arith.constant 3 : index
  %1 = scf.for %i = %zero to %three step %one iter_args(%x = %0) -> tensor<4xf32> {
    %2 = func.call @layer(%x) : (tensor<4xf32>) -> tensor<4xf32> loc("looped")
    scf.yield %2 : tensor<4xf32>
  }
  return %1 : tensor<4xf32>
}

func.func private @layer(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = stablehlo.custom_call @work(%a) {prof.given_us = 10} : (tensor<4xf32>) -> tensor<4xf32> loc("work")
  return %0 : tensor<4xf32>
}

//--- branches.mlir
// Ops that are alike keep their own costs.
// BRANCHES: "total_us":7.0,"unknown_ops":0
// BRANCHES-NEXT: "run_time_us":2.0,"executions":0,
// BRANCHES-NEXT: "run_time_us":7.0,"executions":1,
// BRANCHES-NEXT: "run_time_us":3.0,"executions":0,
func.func @main(%i: tensor<i32>) -> tensor<4xf32> {
  %0 = "stablehlo.case"(%i) ({
    %1 = stablehlo.custom_call @a() {prof.given_us = 2} : () -> tensor<4xf32>
    stablehlo.return %1 : tensor<4xf32>
  }, {
    %1 = stablehlo.custom_call @a() {prof.given_us = 7} : () -> tensor<4xf32>
    stablehlo.return %1 : tensor<4xf32>
  }, {
    %1 = stablehlo.custom_call @c() {prof.given_us = 3} : () -> tensor<4xf32>
    stablehlo.return %1 : tensor<4xf32>
  }) : (tensor<i32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

//--- uncounted.mlir
// UNCOUNTED: warning: the trip count of 1 loop is unknown
// UNCOUNTED: Total: at least 0.500 ms
// COUNTED: Total: 2.000 ms
func.func @main(%p: tensor<i1>) -> tensor<i1> {
  %0 = stablehlo.while(%x = %p) : tensor<i1> cond {
    stablehlo.return %x : tensor<i1>
  } do {
    %1 = stablehlo.custom_call @again(%x) {prof.given_us = 500} : (tensor<i1>) -> tensor<i1>
    stablehlo.return %1 : tensor<i1>
  }
  return %0 : tensor<i1>
}

//--- recursive.mlir
// RECURSIVE: error: this call is recursive
func.func @main(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = call @main(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
