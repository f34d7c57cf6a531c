// RUN: kernelc-opt --merge-shifts %s | FileCheck %s

// CHECK-LABEL: kc.func @moved_byte(
// CHECK-SAME: %[[WORD:.*]]: i32)
// CHECK: %[[MOVED:.*]] = kc.math shl raw{{ ?}}(%[[WORD]], %c12_i32
// CHECK: %[[FIELD:.*]] = arith.andi %[[MOVED]], %c133169152_i32
// CHECK: kc.return %[[FIELD]]
kc.func @moved_byte(%w: i32) {
  %c8 = arith.constant 8 : i32
  %c20 = arith.constant 20 : i32
  %c127 = arith.constant 127 : i32
  %down = kc.math shr_u raw(%w, %c8) : (i32, i32) -> i32
  %code = arith.andi %down, %c127 : i32
  %up = kc.math shl raw(%code, %c20) : (i32, i32) -> i32
  kc.return %up : i32
}

// The first shift has to stay, so merging would add an operation.
// CHECK-LABEL: kc.func @needed_anyway(
// CHECK-NOT: arith.andi
kc.func @needed_anyway(%w: i32) {
  %c8 = arith.constant 8 : i32
  %down = kc.math shr_u raw(%w, %c8) : (i32, i32) -> i32
  %up = kc.math shl raw(%down, %c8) : (i32, i32) -> i32
  kc.return %down, %up : i32, i32
}
