// The text is in its canonical form, so printing it must change nothing.
// RUN: grep -v '^//' %s | grep . > %t
// RUN: prof-opt %t | prof-opt | grep . | diff -b %t -
// RUN: prof-opt %t --mlir-print-op-generic | prof-opt | grep . | diff -b %t -

module {
  sdy.mesh @mesh = <["x"=2, "y"=4]>
  sdy.mesh @ordered = <["x"=8], device_ids=[7, 6, 5, 4, 3, 2, 1, 0]> {note = "kept"}
  sdy.mesh @maximal = <[], device_ids=[3]>
  sdy.mesh @empty = <[]>
  func.func @annotations(%arg0: tensor<8x8xf32>, %arg1: tensor<8x8xf32>, %arg2: tensor<8x8xf32>) {
    %0 = sdy.constant dense<1.000000e+00> : tensor<4xf32>
    %1 = sdy.sharding_constraint %arg0 <@mesh, [{"x", ?}p1, {"y":(1)2}], replicated={"y":(2)2}> : tensor<8x8xf32>
    %2 = sdy.reshard %arg0 <mesh<["z"=8]>, [{"z"}, {}]> : tensor<8x8xf32>
    sdy.sharding_group %arg0 group_id=3 : tensor<8x8xf32>
    %3 = sdy.propagation_barrier %arg0 allowed_direction=NONE : tensor<8x8xf32>
    %4 = sdy.propagation_barrier %arg0 allowed_direction=FORWARD : tensor<8x8xf32>
    %5 = sdy.propagation_barrier %arg0 allowed_direction=BACKWARD : tensor<8x8xf32>
    %6 = sdy.data_flow_edge %arg1 sharding=<@mesh, [{"x"}, {}]> : tensor<8x8xf32>
    %7 = sdy.func_data_flow_edge %arg2 : tensor<8x8xf32>
    %8 = stablehlo.tanh %arg0 {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{"x"}, {}]>]>, sdy.sharding_rule = #sdy.op_sharding_rule<([i, j])->([i, j]) {i=8, j=8}>} : tensor<8x8xf32>
    return
  }
  func.func @computations(%arg0: tensor<8x8xf32>) {
    %0 = sdy.manual_computation(%arg0) in_shardings=[<@mesh, [{"x"}, {}]>] out_shardings=[<@mesh, [{"x"}, {}]>] manual_axes={"x"} (%arg1: tensor<4x8xf32>) {
      sdy.return %arg1 : tensor<4x8xf32>
    } {note = "kept"} : (tensor<8x8xf32>) -> tensor<8x8xf32>
    sdy.manual_computation() in_shardings=[] out_shardings=[] manual_axes={} () {
      sdy.return
    } : () -> ()
    %1 = sdy.named_computation<"plain">(%arg0) (%arg1: tensor<8x8xf32>) {
      sdy.return %arg1 : tensor<8x8xf32>
    } : (tensor<8x8xf32>) -> tensor<8x8xf32>
    %2 = sdy.named_computation<"sharded">(%arg0) in_shardings=[<@mesh, [{"x"}, {}]>] out_shardings=[<@mesh, [{"x"}, {}]>] (%arg1: tensor<8x8xf32>) {
      sdy.return %arg1 : tensor<8x8xf32>
    } : (tensor<8x8xf32>) -> tensor<8x8xf32>
    return
  }
  func.func @collectives(%arg0: tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}, {}]>}, %arg1: tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {}]>}) {
    %0 = sdy.all_gather [{"x"}, {}] %arg0 out_sharding=<@mesh, [{}, {}]> : tensor<8x8xf32>
    %1 = sdy.all_slice [{"x"}, {}] %arg1 out_sharding=<@mesh, [{"x"}, {}]> : tensor<8x8xf32>
    %2 = sdy.all_reduce {"y"} %arg0 out_sharding=<@mesh, [{"x"}, {}]> : tensor<8x8xf32>
    %3 = sdy.all_reduce {} %arg0 out_sharding=<@mesh, [{"x"}, {}]> : tensor<8x8xf32>
    %4 = sdy.reduce_scatter [{"x"}, {}] %arg1 out_sharding=<@mesh, [{"x"}, {}]> : tensor<8x8xf32>
    %5 = sdy.all_to_all [{"x"}: 0->1] %arg0 out_sharding=<@mesh, [{}, {"x"}]> : tensor<8x8xf32>
    %6 = sdy.collective_permute %arg0 out_sharding=<@mesh, [{"y":(1)2}, {}]> : tensor<8x8xf32>
    %7 = sdy.sharded_to_unreduced [{"x"}, {}] %arg0 out_sharding=<@mesh, [{}, {}], unreduced={"x"}> : tensor<8x8xf32>
    %8 = sdy.replicated_to_unreduced {"y"} %arg1 out_sharding=<@mesh, [{}, {}], unreduced={"y"}> : tensor<8x8xf32>
    return
  }
}
