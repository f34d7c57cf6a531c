// RUN: kernelc-opt --loop-over-lanes %s | FileCheck %s
// RUN: kernelc-opt --loop-over-lanes --features=f64 %s | FileCheck %s --check-prefix=PLAIN
// RUN: kernelc-opt --loop-over-lanes --features=serial %s | FileCheck %s --check-prefix=PLAIN

// Without `f64` the routine is large, and there is one copy of it.
// CHECK: scf.for
// CHECK: kc.math sin{{.*}} -> f64
// CHECK-NOT: kc.math sin
// PLAIN-NOT: scf.for
// PLAIN: kc.math sin{{.*}} -> vector<4xf64>
kc.func @software_sin(%v: vector<4xf64>) {
  %r = kc.math sin(%v) : (vector<4xf64>) -> vector<4xf64>
  kc.return %r : vector<4xf64>
}
