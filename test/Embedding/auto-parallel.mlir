// DEFINE: %{plan} = auto-parallel-opt %examples/transformer_block.mlir --auto-parallel

// A block this small gains too little from a second H100.
// RUN: %{plan} 2>&1 | FileCheck %s --check-prefix=ONE
// ONE: 2 devices:
// ONE-NOT: 4 devices:
// ONE: sdy.mesh @mesh = <["data"=1]>

// RUN: %{plan}="device=t4 cluster=%examples/auto-parallel/fast.json devices=4 least-gain=1.2" 2>&1 | FileCheck %s --check-prefix=FOUR
// FOUR: weights['down']
// FOUR: mhlo.num_partitions = 4

// RUN: not %{plan}="device=h900" 2>&1 | FileCheck %s --check-prefix=NONE
// NONE: no stored times for device 'h900'
