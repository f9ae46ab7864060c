// Version 1 kept a kernel's kind, and two flags, inside its summary and its key.
// RUN: prof-db export %inputs/costs-v1.txt | diff %inputs/costs.txt -
// RUN: prof-db export %inputs/costs.txt | diff %inputs/costs.txt -
// Version 2 had no shapes.
// RUN: prof-db export %inputs/costs-v2.txt | diff %inputs/costs.txt -
// RUN: prof-db list %inputs/costs-v1.txt | FileCheck %s

// CHECK: 48cae7564247b900 10.000 us {{.*}} [isolated cache=hhh]
// CHECK: 48cae7564247b900 70.000 us {{.*}} [isolated cache=hhh, libraries off]
// CHECK: d000000000000001 {{.*}} -> 1x6x6x4xbf16 [isolated cache=hhh, refused by the library]
