// Inside a host of four, every collective takes 10 us and 1 us per 1000 bytes.
// Across two hosts with a device each, it takes ten times as long.
// RUN: split-file %s %t
// DEFINE: %{fit} = --fit-comm-cost=cluster=%t/cluster.json
// DEFINE: %{json} = --export-op-costs=format=json

// RUN: prof-opt %t/hlo.mlir %{fit} %{json} -o %t/out.mlir | FileCheck %s --check-prefix=HLO
// RUN: FileCheck %s --check-prefix=ATTRS < %t/out.mlir
// RUN: prof-opt %t/hlo.mlir --convert-to-prof %{fit} %{json} | FileCheck %s --check-prefix=TIMES
// RUN: prof-opt %t/out.mlir --measure-op-cost=device=h100 %{json} | FileCheck %s --check-prefixes=TIMES,WHOLE
// RUN: prof-opt %t/hlo.mlir --measure-op-cost %{fit} %{json} 2>%t/log | FileCheck %s --check-prefixes=TIMES,PART
// RUN: FileCheck %s --check-prefix=MIXED < %t/log
// RUN: prof-opt %t/hlo.mlir --fit-comm-cost="cluster=%t/cluster.json device-map=0,1,2,3,0,1,2,3" %{json} | FileCheck %s --check-prefix=MAP
// RUN: not prof-opt %t/hlo.mlir --fit-comm-cost="cluster=%t/cluster.json device-map=0,0" 2>&1 | FileCheck %s --check-prefix=SHORT
// RUN: prof-opt %t/replicas.mlir %{fit} %{json} | FileCheck %s --check-prefix=REPLICAS
// RUN: prof-opt %t/parts.mlir %{fit} %{json} | FileCheck %s --check-prefix=PARTS
// RUN: prof-opt %t/shard.mlir %{fit} %{json} | FileCheck %s --check-prefix=SHARD

// WHOLE: "unknown_ops":0
// PART: "lower_bound":true
// TIMES: "run_time_us":18.0
// TIMES: "run_time_us":26.0
// TIMES: "run_time_us":260.0
// MIXED: warning: the ops were timed on a cpu device and the collectives on a gpu
// MAP: all_reduce{{.*}}"basis":"4x1, extrapolated from all_reduce on 2x1, swept with the network to itself"
// SHORT: error: device-map has 2 devices, and this op uses device
// ATTRS: prof.cluster = {curves = [{bytes = array<i64: 1000, 101000>, collective = "all_reduce"
// ATTRS: func.func @main{{.*}}prof.run_time_us = 3.580000e+02
// ATTRS: stablehlo.negate %{{[0-9]+}} :

//--- cluster.json
{"format": "prof-cluster", "version": 1, "kind": "gpu", "device": "X", "ranks_per_host": 4, "curves": [
{"collective": "all_reduce", "hosts": 1, "ranks_per_host": 4, "method": "single", "points": [[1000, 11], [101000, 111]]},
{"collective": "all_gather", "hosts": 1, "ranks_per_host": 4, "method": "single", "points": [[1000, 11], [101000, 111]]},
{"collective": "reduce_scatter", "hosts": 1, "ranks_per_host": 4, "method": "single", "points": [[1000, 11], [101000, 111]]},
{"collective": "send_recv", "hosts": 1, "ranks_per_host": 4, "method": "single", "points": [[1000, 11], [101000, 111]]},
{"collective": "all_reduce", "hosts": 2, "ranks_per_host": 1, "method": "single", "points": [[1000, 110], [101000, 1110]]}]}

//--- hlo.mlir
!x = tensor<1000xf32>
module attributes {mhlo.num_partitions = 8 : i32} {
  sdy.mesh @mesh = <["data"=2, "model"=4]>
  func.func @main(%x: !x) -> (!x, !x) {
    // Both operands count.
    // HLO: all_reduce{{.*}}"run_time_us":18.0,"executions":1,{{.*}}"source":"interpolated"
    %0:2 = "stablehlo.all_reduce"(%x, %x) <{channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, replica_groups = dense<[[0, 1, 2, 3], [4, 5, 6, 7]]> : tensor<2x4xi64>, use_global_device_ids}> ({
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      stablehlo.return %a : tensor<f32>
    }) : (!x, !x) -> (!x, !x)
    // A gather's size is its result's, and a scatter's its operand's.
    // HLO: all_gather{{.*}}"run_time_us":26.0,{{.*}}"bytes":16000
    %1 = "stablehlo.all_gather"(%0#0) <{all_gather_dim = 0 : i64, replica_groups = #stablehlo.replica_group_mesh_axes<mesh = @mesh, axes = [#stablehlo.axis_ref<name = "model">]>}> : (!x) -> tensor<4000xf32>
    // HLO: reduce_scatter{{.*}}"run_time_us":26.0
    %2 = "stablehlo.reduce_scatter"(%1) <{channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, replica_groups = dense<[[0, 1, 2, 3], [4, 5, 6, 7]]> : tensor<2x4xi64>, scatter_dimension = 0 : i64, use_global_device_ids}> ({
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      stablehlo.return %a : tensor<f32>
    }) : (tensor<4000xf32>) -> !x
    // Four groups share the network that one had in the sweep: 100 + 4 * 40.
    // HLO: all_reduce{{.*}}"run_time_us":260.0,{{.*}}"source":"modelled"{{.*}}"low_us":140.0
    %3 = "stablehlo.all_reduce"(%2) <{channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, replica_groups = dense<[[0, 4], [1, 5], [2, 6], [3, 7]]> : tensor<4x2xi64>, use_global_device_ids}> ({
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      stablehlo.return %a : tensor<f32>
    }) : (!x) -> !x
    // HLO: collective_permute{{.*}}"run_time_us":14.0,{{.*}}"basis":"1x4
    %4 = "stablehlo.collective_permute"(%3) <{channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, source_target_pairs = dense<[[0, 1], [1, 2], [2, 3], [3, 0], [4, 5], [5, 6], [6, 7], [7, 4]]> : tensor<8x2xi64>}> : (!x) -> !x
    // HLO: all_to_all{{.*}}"source":"free"
    %5 = "stablehlo.all_to_all"(%4) <{channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, concat_dimension = 0 : i64, replica_groups = dense<[[0], [1]]> : tensor<2x1xi64>, split_count = 1 : i64, split_dimension = 0 : i64}> : (!x) -> !x
    // HLO: collective_permute{{.*}}"run_time_us":14.0,{{.*}}"source":"given"
    %6 = "stablehlo.collective_permute"(%5) <{source_target_pairs = dense<[[0, 7]]> : tensor<1x2xi64>}> {prof.given_us = 14.0} : (!x) -> !x
    %7 = stablehlo.negate %6 : !x
    return %7, %0#1 : !x, !x
  }
}

//--- parts.mlir
module attributes {mhlo.num_partitions = 8 : i32} {
  sdy.mesh @plain = <["all"=8]>
  sdy.mesh @woven = <["all"=8], device_ids=[0, 4, 1, 5, 2, 6, 3, 7]>
  func.func @main(%x: tensor<8xf32>) -> (tensor<16xf32>, tensor<16xf32>, tensor<16xf32>) {
    // Devices 0 and 4, then 0 and 1, then 0 and 4 again.
    // PARTS: "basis":"2x1,
    %0 = "stablehlo.all_gather"(%x) <{all_gather_dim = 0 : i64, replica_groups = #stablehlo.replica_group_mesh_axes<mesh = @plain, axes = [#stablehlo.axis_ref<name = "all", sub_axis_info = (1)2>]>}> : (tensor<8xf32>) -> tensor<16xf32>
    // PARTS-NEXT: "basis":"1x2,
    %1 = "stablehlo.all_gather"(%x) <{all_gather_dim = 0 : i64, replica_groups = #stablehlo.replica_group_mesh_axes<mesh = @plain, axes = [#stablehlo.axis_ref<name = "all", sub_axis_info = (4)2>]>}> : (tensor<8xf32>) -> tensor<16xf32>
    // PARTS-NEXT: "basis":"2x1,
    %2 = "stablehlo.all_gather"(%x) <{all_gather_dim = 0 : i64, replica_groups = #stablehlo.replica_group_mesh_axes<mesh = @woven, axes = [#stablehlo.axis_ref<name = "all", sub_axis_info = (4)2>]>}> : (tensor<8xf32>) -> tensor<16xf32>
    return %0, %1, %2 : tensor<16xf32>, tensor<16xf32>, tensor<16xf32>
  }
}

//--- replicas.mlir
// With no channel, groups are of replicas, which lie four devices apart.
// REPLICAS: all_reduce{{.*}}"run_time_us":260.0
module attributes {mhlo.num_partitions = 4 : i32, mhlo.num_replicas = 2 : i32} {
  func.func @main(%x: tensor<1000xf32>) -> tensor<1000xf32> {
    %0 = "stablehlo.all_reduce"(%x) <{replica_groups = dense<> : tensor<0x0xi64>}> ({
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      stablehlo.return %a : tensor<f32>
    }) : (tensor<1000xf32>) -> tensor<1000xf32>
    return %0 : tensor<1000xf32>
  }
}

//--- shard.mlir
shard.grid @grid(shape = 2x4)
func.func @main(%x: tensor<1000xf32>) -> tensor<4000xf32> {
  // SHARD: shard.all_reduce{{.*}}"run_time_us":260.0
  %0 = shard.all_reduce %x on @grid grid_axes = [0] : tensor<1000xf32> -> tensor<1000xf32>
  // SHARD: shard.shift{{.*}}"run_time_us":14.0
  %1 = shard.shift %0 on @grid grid_axes = [1] shift_axis = 1 offset = -1 rotate : tensor<1000xf32> -> tensor<1000xf32>
  // SHARD: shard.broadcast{{.*}}"source":"modelled"{{.*}}derived from
  %2 = shard.broadcast %1 on @grid grid_axes = [1] root = [0] : (tensor<1000xf32>) -> tensor<1000xf32>
  // SHARD: shard.all_gather{{.*}}"run_time_us":26.0
  %3 = shard.all_gather %2 on @grid grid_axes = [1] gather_axis = 0 : tensor<1000xf32> -> tensor<4000xf32>
  return %3 : tensor<4000xf32>
}
