// RUN: kernelc-opt --speculate-exact --simplify --features='loose-floats special-values' %s \
// RUN:   | FileCheck %s --check-prefixes=CHECK,KEPT
// RUN: kernelc-opt --speculate-exact --simplify --features=loose-floats %s \
// RUN:   | FileCheck %s --check-prefixes=CHECK,LOST
// RUN: kernelc-opt --speculate-exact --features=ieee %s | not grep raw
// RUN: kernelc-opt --speculate-exact --features='loose-floats loose-rounding.f32' %s | not grep raw

// The factors are checked together and the addend alone, and that covers the product. One branch
// does both operations again.
// CHECK-LABEL: kc.func @one_branch(
// CHECK: kc.math mul raw exact
// CHECK: kc.math add raw exact
// KEPT-COUNT-2: arith.cmpi
// LOST-COUNT-4: arith.cmpi
// CHECK-NOT: arith.cmpi
// CHECK: scf.if
// CHECK-NEXT: kc.math mul exact
// CHECK-NEXT: kc.math add exact
// CHECK-NOT: scf.if
kc.func @one_branch(%a: f32, %b: f32, %c: f32) {
  %r = kc.math mul_add exact(%a, %b, %c) : (f32, f32, f32) -> f32
  kc.return %r : f32
}

// Integers cannot come near either end of the range.
// CHECK-LABEL: kc.func @known_ranges(
// CHECK-NOT: scf.if
// CHECK: kc.return
kc.func @known_ranges(%i: i32, %j: i32) {
  %a = kc.convert %i : signed i32 to f32
  %b = kc.convert %j : signed i32 to f32
  %p = kc.math mul exact(%a, %b) : (f32, f32) -> f32
  %s = kc.math sub exact(%p, %a) : (f32, f32) -> f32
  kc.return %s : f32
}

// A subnormal changes nothing beside 1, so only overflow is left to check.
// CHECK-LABEL: kc.func @absorbed(
// KEPT-NOT: scf.if
// LOST: scf.if
// CHECK: kc.return
kc.func @absorbed(%a: f32) {
  %one = arith.constant 1.0 : f32
  %s = kc.math add exact(%a, %one) : (f32, f32) -> f32
  kc.return %s : f32
}

// A long math function is not copied, and what is ready on either side of it shares a branch.
// CHECK-LABEL: kc.func @around_a_function(
// CHECK: scf.if {{.*}} -> (f32, f32)
// CHECK-COUNT-2: kc.math log
// CHECK-NOT: kc.math log
// CHECK: scf.if
// CHECK-NOT: {{kc.math log|scf.if}}
kc.func @around_a_function(%a: f32, %b: f32) {
  %x = kc.math mul exact(%a, %a) : (f32, f32) -> f32
  %e = kc.math log exact(%x) : (f32) -> f32
  %y = kc.math mul exact(%b, %b) : (f32, f32) -> f32
  %f = kc.math log exact(%y) : (f32) -> f32
  %r = kc.math mul exact(%e, %f) : (f32, f32) -> f32
  kc.return %r : f32
}

// A sum that starts at +0 is never -0, so the signs of its terms are not tracked.
// CHECK-LABEL: kc.func @accumulator(
// CHECK-NOT: arith.xori
// CHECK: kc.return
kc.func @accumulator(%a: f32, %b: f32, %n: i32) {
  %zero = arith.constant 0.0 : f32
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %sum = scf.for unsigned %i = %c0 to %n step %c1 iter_args(%s = %zero) -> f32 : i32 {
    %next = kc.math mul_add exact(%a, %b, %s) : (f32, f32, f32) -> f32
    scf.yield %next : f32
  }
  kc.return %sum : f32
}

// On the slow path a loop runs one copy of each routine, and a difference is a sum.
// CHECK-LABEL: kc.func @shared_routines(
// CHECK: scf.if
// CHECK: scf.for
// CHECK: kc.math mul exact
// CHECK: kc.math add exact
// CHECK: kc.math exp exact
// CHECK-NOT: kc.math {{(mul|add|sub|exp) exact}}
// CHECK: kc.return
kc.func @shared_routines(%a: f32, %b: f32, %c: f32) {
  %p = kc.math mul exact(%a, %b) : (f32, f32) -> f32
  %s = kc.math add exact(%p, %c) : (f32, f32) -> f32
  %e = kc.math exp exact(%s) : (f32) -> f32
  %q = kc.math mul exact(%e, %b) : (f32, f32) -> f32
  %d = kc.math sub exact(%q, %a) : (f32, f32) -> f32
  kc.return %d : f32
}
