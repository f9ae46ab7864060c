// RUN: prof-opt %inputs/scheduled.hlo | FileCheck %s
// RUN: gzip -c %inputs/scheduled.hlo | prof-opt | FileCheck %s

// What prof-opt prints, it reads again.
// RUN: prof-opt %inputs/scheduled.hlo | prof-opt | FileCheck %s

// CHECK: module @jit_step attributes {mhlo.num_partitions = 8 : i32, xla.schedule = {
// CHECK: func.func @main(%{{.*}}: tensor<4096x4096xbf16> {tf.aliasing_output = 0 : i32}
// CHECK: %[[START:.*]] = "stablehlo.all_reduce"
// CHECK: replica_groups = dense<{{\[\[}}0, 1, 2, 3, 4, 5, 6, 7]]>
// CHECK: stablehlo.while
// CHECK-SAME: trip_count = 3
// CHECK: "xla.kernel"
// CHECK: stablehlo.dot_general
// CHECK: workspace_bytes = 4194304 : i64, xla.name = "gemm"
// CHECK: "xla.kernel"
// CHECK: stablehlo.multiply
// CHECK-NEXT: stablehlo.tanh
// CHECK: xla.name = "loop_tanh_fusion"
// CHECK: "xla.done"(%[[START]])
