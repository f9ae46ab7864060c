// DEFINE: %{options} = device=h100 cluster=dgx-h100
// RUN: prof-opt %s --auto-shard="mesh=data:8 %{options}" 2> %t.report | tee %t.mlir | FileCheck %s
// RUN: FileCheck %s --check-prefix=REPORT < %t.report
// A second search keeps the first one's annotations, and takes its mesh.
// RUN: prof-opt %t.mlir --auto-shard="%{options}" 2>&1 | FileCheck %s --check-prefix=REPORT

// CHECK: mhlo.num_partitions = 8
// CHECK: sdy.mesh @mesh = <["data"=8]>
// Megatron's split: columns, then rows, and one reduction.
// CHECK: func.func @main(
// CHECK-SAME: tensor<8192x32768xbf16> {sdy.sharding = #sdy.sharding<@mesh, [{}, {"data"}]>}
// CHECK-SAME: tensor<32768x8192xbf16> {sdy.sharding = #sdy.sharding<@mesh, [{"data"}, {}]>}
// CHECK: sdy.sharding_constraint %{{.*}} <@mesh, [{}, {"data"}]> : tensor<64x32768xbf16>
// REPORT: Plan: data=8 (tensor)
// REPORT: 8192x32768 [{}, {"data"}] tensor
func.func @main(%x: tensor<64x8192xbf16>, %up: tensor<8192x32768xbf16>, %down: tensor<32768x8192xbf16>) -> tensor<64x8192xbf16> {
  %0 = stablehlo.dot_general %x, %up, contracting_dims = [1] x [0] : (tensor<64x8192xbf16>, tensor<8192x32768xbf16>) -> tensor<64x32768xbf16>
  %1 = call @activate(%0) : (tensor<64x32768xbf16>) -> tensor<64x32768xbf16>
  %2 = stablehlo.dot_general %1, %down, contracting_dims = [1] x [0] : (tensor<64x32768xbf16>, tensor<32768x8192xbf16>) -> tensor<64x8192xbf16>
  return %2 : tensor<64x8192xbf16>
}

// CHECK: func.func private @activate(
func.func private @activate(%x: tensor<64x32768xbf16>) -> tensor<64x32768xbf16> {
  %0 = stablehlo.tanh %x : tensor<64x32768xbf16>
  return %0 : tensor<64x32768xbf16>
}

// RUN: not prof-opt %s --auto-shard="%{options}" 2>&1 | FileCheck %s --check-prefix=NO-MESH
// NO-MESH: give mesh=, such as data:8,model:4, or devices=
// RUN: not prof-opt %s --auto-shard="mesh=a:2,a:4 %{options}" 2>&1 | FileCheck %s --check-prefix=TWICE
// TWICE: is not distinct names with sizes
// RUN: not prof-opt %s --auto-shard="mesh=a:2,b:2,c:2,d:2,e:2 %{options}" 2>&1 | FileCheck %s --check-prefix=AXES
// AXES: has more than 4 axes
// RUN: not prof-opt %s --auto-shard="mesh=data:8 device=h100" 2>&1 | FileCheck %s --check-prefix=NO-CLUSTER
// NO-CLUSTER: there is no cluster
// RUN: not prof-opt %t.mlir --auto-shard="mesh=data:4 %{options}" 2>&1 | FileCheck %s --check-prefix=OTHER
// OTHER: its sharding is on the mesh (data=8), and the search is on (data=4)
// RUN: sed 's/= stablehlo.tanh %%x : .*/= "sdy.sharding_constraint"(%%x) : (tensor<64x32768xbf16>) -> tensor<64xbf16>/; s/return %%0/return %%x/' %s \
// RUN:   | not prof-opt --auto-shard="mesh=data:8 %{options}" 2>&1 | FileCheck %s --check-prefix=INVALID
// INVALID: it has tensor<64xbf16> in place of tensor<64x32768xbf16>
// RUN: not prof-opt %s --auto-shard="mesh=data:8 device-memory-gib=0.1 %{options}" 2>&1 | FileCheck %s --check-prefix=SMALL
// RUN: prof-opt %s --auto-shard="mesh=data:8 device-memory-gib=0.17 %{options}" 2>&1 | FileCheck %s --check-prefix=TIGHT
// TIGHT: Fits: unknown
// The weights take 128 MiB on each device, and cuBLAS's workspace 32.
// SMALL: no plan fits: {{.*}} needs 16{{.*}} MiB on each device, {{.*}} at least 13 of these
