// RUN: kernelc-opt --pair-exponentials %s | FileCheck %s --check-prefixes=CHECK,PAIRED
// RUN: kernelc-opt --pair-exponentials --features=close-estimates %s \
// RUN:   | FileCheck %s --check-prefixes=CHECK,ESTIMATED

// CHECK-LABEL: kc.func @exact(
// CHECK: kc.math exp
// CHECK-NOT: kc.math exp
kc.func @exact(%a: f32, %b: f32) {
  %top = kc.math max exact(%a, %b) : (f32, f32) -> f32
  %x = kc.math sub exact(%a, %top) : (f32, f32) -> f32
  %e = kc.math exp exact(%x) : (f32) -> f32
  %y = kc.math sub exact(%b, %top) : (f32, f32) -> f32
  %f = kc.math exp exact(%y) : (f32) -> f32
  kc.return %e, %f : f32, f32
}

// From the hardware's estimate, an exp costs little more than the selects would.
// CHECK-LABEL: kc.func @precise(
// PAIRED: kc.math exp
// ESTIMATED-COUNT-2: kc.math exp
// CHECK-NOT: kc.math exp
kc.func @precise(%a: f32, %b: f32) {
  %top = kc.math max(%a, %b) : (f32, f32) -> f32
  %x = kc.math sub(%a, %top) : (f32, f32) -> f32
  %e = kc.math exp(%x) : (f32) -> f32
  %y = kc.math sub(%b, %top) : (f32, f32) -> f32
  %f = kc.math exp(%y) : (f32) -> f32
  kc.return %e, %f : f32, f32
}

// CHECK-LABEL: kc.func @another_term(
// CHECK-COUNT-2: kc.math exp
kc.func @another_term(%a: f32, %b: f32, %c: f32) {
  %top = kc.math max exact(%a, %b) : (f32, f32) -> f32
  %x = kc.math sub exact(%a, %top) : (f32, f32) -> f32
  %e = kc.math exp exact(%x) : (f32) -> f32
  %y = kc.math sub exact(%c, %top) : (f32, f32) -> f32
  %f = kc.math exp exact(%y) : (f32) -> f32
  kc.return %e, %f : f32, f32
}
