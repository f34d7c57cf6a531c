// RUN: kernelc-opt --split-input-file --promote-narrow-integers %s | FileCheck %s

// CHECK-LABEL: kc.func @wraps(
// CHECK: %[[SUM:.*]] = arith.addi {{.*}} : i32
// CHECK: %[[MASK:.*]] = arith.constant 255
// CHECK: arith.andi %[[SUM]], %[[MASK]]
kc.func @wraps(%a: i8, %b: i8) {
  %r = arith.addi %a, %b : i8
  kc.return %r : i8
}

// CHECK-LABEL: kc.func @signed_field(
// CHECK-SAME: %[[WORD:.*]]: i32)
// CHECK: %[[TOP:.*]] = kc.math shl raw{{ ?}}(%[[WORD]], %c16_i32)
// CHECK: %[[FIELD:.*]] = kc.math shr_s raw{{ ?}}(%[[TOP]], %c24_i32)
// CHECK: kc.return %[[FIELD]]
kc.func @signed_field(%w: i32) {
  %c8 = arith.constant 8 : i32
  %shifted = kc.math shr_u raw(%w, %c8) : (i32, i32) -> i32
  %byte = arith.trunci %shifted : i32 to i8
  %r = arith.extsi %byte : i8 to i32
  kc.return %r : i32
}

// -----

// SIMD units have lanes of 8 bits, but not of 4.
// CHECK-LABEL: kc.func @nibbles(
// CHECK-NOT: i4
// CHECK: kc.shuffle {{.*}} [0, 2, 1, 3] : vector<2xi8> to vector<4xi8>
// CHECK-NOT: i4
module attributes {kc.target = #kc.target<"serial">} {
  kc.func @nibbles(%v: vector<2xi8>) {
    %r = kc.bitcast %v : vector<2xi8> to vector<4xi4>
    kc.return %r : vector<4xi4>
  }
}
