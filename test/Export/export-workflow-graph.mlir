// RUN: prof-opt %inputs/step.mlir --measure-op-cost="%{stored}" -o %t
// RUN: prof-opt %t --export-workflow-graph | FileCheck %s
// CHECK: bgcolor="transparent", layout="dot"{{.*}}total_us="12.0
// CHECK: <b>forward/dense/dot_general</b>{{.*}}83.3%
// CHECK: <b>tanh</b>{{.*}}fused
// CHECK: <b>add</b>{{.*}}16.7%

// RUN: prof-opt %t --export-workflow-graph="background=white engine=neato max-nodes=2 data-links=true" | FileCheck %s --check-prefix=FOLDED --implicit-check-not='n2 ['
// FOLDED: bgcolor="white", layout="neato"
// FOLDED: <b>backward/act
// RUN: prof-opt %t --export-workflow-graph=focus=act | FileCheck %s --check-prefix=FOCUS --implicit-check-not=dot_general
// FOCUS: <b>tanh</b>

// RUN: prof-opt %t --export-workflow-graph > %t.group
// RUN: prof-opt %t --export-workflow-graph=color=heat | not diff -q %t.group -

// RUN: prof-opt %t --export-workflow-graph=file=%t.svg -o /dev/null
// RUN: FileCheck %s --check-prefix=SVG < %t.svg
// SVG: <svg
// SVG: dense/dot_general

// RUN: not prof-opt %t --export-workflow-graph="file=%t.gif engine=pen background=a;b max-nodes=0" 2>&1 | FileCheck %s --check-prefix=RANGE
// RANGE: error: a graph's file ends in .dot, .svg, .png or .pdf, not in .gif
// RANGE: error: engine=pen is not one of
// RANGE: error: background is a colour
// RANGE: error: max-nodes must be at least 1
