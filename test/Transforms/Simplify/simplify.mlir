// RUN: kernelc-opt %s --simplify | FileCheck %s

// CHECK-LABEL: @ranges
// CHECK: %[[TRUE:.*]] = arith.constant true
// CHECK: kc.return %[[TRUE]]
kc.func @ranges(%x: i32) {
  %c7 = arith.constant 7 : i32
  %r = kc.math rem_u(%x, %c7) : (i32, i32) -> i32
  %below = arith.cmpi ult, %r, %c7 : i32
  kc.return %below : i1
}

// The sum may wrap, so this is not always true.
// CHECK-LABEL: @wrapping
// CHECK: arith.cmpi
kc.func @wrapping(%x: i32) {
  %c1 = arith.constant 1 : i32
  %next = arith.addi %x, %c1 : i32
  %above = arith.cmpi uge, %next, %c1 : i32
  kc.return %above : i1
}

// CHECK-LABEL: @known_condition
// CHECK-NOT: scf.if
// CHECK: arith.select %arg0, %arg1, %arg3
kc.func @known_condition(%c: i1, %a: i32, %b: i32, %d: i32) {
  %r = scf.if %c -> i32 {
    %inner = arith.select %c, %a, %b : i32
    scf.yield %inner : i32
  } else {
    scf.yield %d : i32
  }
  kc.return %r : i32
}

// CHECK-LABEL: @dead_cycle
// CHECK: scf.for {{.*}} -> (f32)
// CHECK-NOT: arith.muli
kc.func @dead_cycle(%n: i32, %x: f32) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %r:2 = scf.for unsigned %i = %c0 to %n step %c1 iter_args(%dead = %n, %live = %x) -> (i32, f32) : i32 {
    %square = arith.muli %dead, %dead : i32
    %sum = kc.math add(%live, %x) : (f32, f32) -> f32
    scf.yield %square, %sum : i32, f32
  }
  kc.return %r#1 : f32
}

// CHECK-LABEL: @rounding_stays
// CHECK-COUNT-2: kc.convert
kc.func @rounding_stays(%x: f32) {
  %narrow = kc.convert %x : f32 to bf16
  %wide = kc.convert %narrow : bf16 to f32
  kc.return %wide : f32
}

// CHECK-LABEL: @short_division
// CHECK: kc.math div_u({{.*}}) : (i32, i32) -> i32
// CHECK: kc.math div_u({{.*}}) : (i64, i64) -> i64
kc.func @short_division(%x: i32, %y: i32, %z: i64) {
  %a = arith.extui %x : i32 to i64
  %b = arith.extui %y : i32 to i64
  %short = kc.math div_u(%a, %b) : (i64, i64) -> i64
  %long = kc.math div_u(%short, %z) : (i64, i64) -> i64
  kc.return %long : i64
}
