// RUN: prof-opt %inputs/step.mlir --measure-op-cost="%{stored}" -o %t
// RUN: prof-opt %t --export-phase-breakdown | FileCheck %s
// CHECK: forward 83.3% 0.010
// CHECK: backward 16.7% 0.002

// RUN: prof-opt %t --export-phase-breakdown="rules=dp-sgd plain-sgd=true format=csv" | FileCheck %s --check-prefix=RULES
// RULES: add_noise

// RUN: not prof-opt %t --export-phase-breakdown=plain-sgd=maybe 2>&1 | FileCheck %s --check-prefix=CHOICE
// CHOICE: error: plain-sgd=maybe is not one of auto, true, false
// RUN: not prof-opt %inputs/step.mlir --export-phase-breakdown 2>&1 | FileCheck %s --check-prefix=BARE
// BARE: error: the module has no costs
// RUN: sed 's/ loc(.*//' %inputs/step.mlir | not prof-opt --export-phase-breakdown 2>&1 | FileCheck %s --check-prefix=NAMES
// NAMES: error: phases are found by name scopes, and no op has one
// RUN: prof-opt %inputs/step.mlir --measure-op-cost="%{stored} fusion=none estimate=false" --export-phase-breakdown 2>&1 | FileCheck %s --check-prefix=PART
// PART: warning: the phases are lower bounds: 2 ops have no cost
