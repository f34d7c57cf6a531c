// RUN: kernelc-opt --share-calls %s | FileCheck %s
// RUN: kernelc-opt --share-calls --features=f64 %s | not grep scf.for
// RUN: kernelc-opt --share-calls --features=serial %s | not grep scf.for

// Without `f64` each routine is large, and there is one copy of it.
// CHECK-LABEL: kc.func @chain(
// CHECK: scf.for
// CHECK: kc.math sin
// CHECK: kc.math pow
// CHECK-NOT: kc.math {{sin|pow}}
// CHECK: kc.math mul
// CHECK-NOT: kc.math {{sin|pow}}
// CHECK: kc.return
kc.func @chain(%x: f64) {
  %a = kc.math sin(%x) : (f64) -> f64
  %b = kc.math mul(%a, %x) : (f64, f64) -> f64
  %c = kc.math pow(%b, %a) : (f64, f64) -> f64
  %d = kc.math sin(%c) : (f64) -> f64
  %e = kc.math pow(%d, %b) : (f64, f64) -> f64
  kc.return %e, %a : f64, f64
}

// CHECK-LABEL: kc.func @all_different(
// CHECK-NOT: scf.for
kc.func @all_different(%x: f64) {
  %a = kc.math sin(%x) : (f64) -> f64
  %b = kc.math cos(%a) : (f64) -> f64
  kc.return %b : f64
}
