// RUN: kernelc-opt --canonicalize-nans %s | FileCheck %s --implicit-check-not=isnan
// RUN: kernelc-opt --canonicalize-nans --canonicalize-nans %s | FileCheck %s --implicit-check-not=isnan

// CHECK-LABEL: kc.func @once_per_chain(
// CHECK: %[[SUM:.*]] = kc.math add
// CHECK: %[[NAN:.*]] = arith.constant 0x7FC00000
// CHECK: %[[TEST:.*]] = kc.math isnan{{ ?}}(%[[SUM]])
// CHECK: arith.select %[[TEST]], %[[NAN]], %[[SUM]]
kc.func @once_per_chain(%a: f32, %b: f32) {
  %p = kc.math mul exact(%a, %b) : (f32, f32) -> f32
  %s = kc.math add exact(%p, %b) : (f32, f32) -> f32
  kc.return %s : f32
}

// CHECK-LABEL: kc.func @other_modes(
kc.func @other_modes(%a: f32) {
  %s = kc.math add(%a, %a) : (f32, f32) -> f32
  kc.return %s : f32
}

// CHECK-LABEL: kc.func @after_the_loop(
// CHECK: scf.yield
// CHECK: isnan
kc.func @after_the_loop(%a: f32, %n: i32) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %zero = arith.constant 0.0 : f32
  %r = scf.for unsigned %i = %c0 to %n step %c1 iter_args(%sum = %zero) -> (f32) : i32 {
    %next = kc.math add exact(%sum, %a) : (f32, f32) -> f32
    scf.yield %next : f32
  }
  kc.return %r : f32
}

// The argument's NaN is a copy, and keeps its bits.
// CHECK-LABEL: kc.func @before_meeting_a_copy(
// CHECK: isnan
// CHECK: %[[SETTLED:.*]] = arith.select
// CHECK: arith.select %{{.*}}, %[[SETTLED]], %{{.*}}
kc.func @before_meeting_a_copy(%c: i1, %a: f32) {
  %s = kc.math add exact(%a, %a) : (f32, f32) -> f32
  %r = arith.select %c, %s, %a : f32
  kc.return %r : f32
}

// Lanes and threads pass a NaN on unseen, even beside one that has to keep its bits.
// CHECK-LABEL: kc.func @moves(
// CHECK: kc.math sub
// CHECK: kc.math isnan
kc.func @moves(%a: f32, %v: vector<2xf32>) {
  %one = arith.constant 1 : i32
  %p = kc.math mul exact(%a, %a) : (f32, f32) -> f32
  %sent = kc.bitcast %p : f32 to i32
  %word = kc.collective subgroup shuffle_xor(%sent, %one) : i32 to i32
  %other = kc.bitcast %word : i32 to f32
  %mixed = kc.insert %other, %v[%one] : vector<2xf32>
  %r = kc.math sub exact(%mixed, %v) : (vector<2xf32>, vector<2xf32>) -> vector<2xf32>
  kc.return %r : vector<2xf32>
}
