// RUN: kernelc-opt --split-input-file --carry-floats-as-bits %s | FileCheck %s

// CHECK-LABEL: kc.func @faithful_moves(
// CHECK: arith.select {{.*}} : i16
// CHECK: arith.select {{.*}} : f32
// CHECK: arith.select {{.*}} : i64
kc.func @faithful_moves(%c: i1, %a: bf16, %b: f32, %d: f64) {
  %one = arith.constant 1.0 : bf16
  %two = arith.constant 2.0 : f32
  %three = arith.constant 3.0 : f64
  %x = arith.select %c, %a, %one : bf16
  %y = arith.select %c, %b, %two : f32
  %z = arith.select %c, %d, %three : f64
  kc.return %x, %y, %z : bf16, f32, f64
}

// -----

// CHECK-LABEL: kc.func @loose_moves(
// CHECK: %[[PICKED:.*]] = arith.select {{.*}} : i32
// CHECK: %[[FLOAT:.*]] = kc.bitcast %[[PICKED]] : i32 to f32
// CHECK: %[[ROOT:.*]] = kc.math sqrt raw{{ ?}}(%[[FLOAT]])
// CHECK: %[[BITS:.*]] = kc.bitcast %[[ROOT]] : f32 to i32
// CHECK: kc.return %[[PICKED]], %[[BITS]]
module attributes {kc.target = #kc.target<"loose-floats">} {
  kc.func @loose_moves(%c: i1, %a: f32, %b: f32) {
    %x = arith.select %c, %a, %b : f32
    %y = kc.math sqrt raw(%x) : (f32) -> f32
    kc.return %x, %y : f32, f32
  }
}
