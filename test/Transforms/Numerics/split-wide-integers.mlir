// RUN: kernelc-opt --split-wide-integers %s | FileCheck %s --implicit-check-not=i64

// CHECK-LABEL: kc.func @add(
// CHECK-SAME: %[[A:[a-z0-9]+]]: i32, %{{.*}}: i32, %[[B:[a-z0-9]+]]: i32, %{{.*}}: i32)
// CHECK: %[[LOW:.*]] = arith.addi %[[A]], %[[B]]
// CHECK: arith.cmpi ult, %[[LOW]], %[[A]]
kc.func @add(%a: i64, %b: i64) {
  %r = arith.addi %a, %b : i64
  kc.return %r : i64
}

// CHECK-LABEL: kc.func @signed_less(
// CHECK: arith.cmpi ult
// CHECK: arith.cmpi slt
kc.func @signed_less(%a: i64, %b: i64) {
  %r = arith.cmpi slt, %a, %b : i64
  kc.return %r : i1
}

// CHECK-LABEL: kc.func @through_a_branch(
// CHECK: scf.if {{.*}} -> (i32, i32)
// CHECK: kc.math mul_hi_u
kc.func @through_a_branch(%c: i1, %a: i64) {
  %r = scf.if %c -> (i64) {
    %square = arith.muli %a, %a : i64
    scf.yield %square : i64
  } else {
    scf.yield %a : i64
  }
  kc.return %r : i64
}

// CHECK-LABEL: kc.func @bits_of_doubles(
// CHECK: kc.bitcast {{.*}} : vector<2xf64> to vector<4xi32>
// CHECK: kc.shuffle {{.*}} [0, 2]
// CHECK: kc.shuffle {{.*}} [1, 3]
kc.func @bits_of_doubles(%v: vector<2xf64>) {
  %r = kc.bitcast %v : vector<2xf64> to vector<2xi64>
  kc.return %r : vector<2xi64>
}
