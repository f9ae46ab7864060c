// RUN: prof-opt %inputs/step.mlir --measure-op-cost="%{stored}" --export-report | FileCheck %s --ignore-case
// CHECK: <!doctype html>
// CHECK: "dense/dot_general"
