// RUN: kernelc-opt --scalarize-vectors %s | FileCheck %s

// CHECK-LABEL: kc.func @through_a_loop(
// CHECK-SAME: %{{.*}}: i32, %{{.*}}: i32, %{{.*}}: i32)
// CHECK: scf.for {{.*}} -> (i32, i32)
// CHECK-COUNT-2: arith.muli {{.*}} : i32
// CHECK: kc.return {{.*}} : i32, i32
kc.func @through_a_loop(%v: vector<2xi32>, %n: i32) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %r = scf.for unsigned %i = %c0 to %n step %c1 iter_args(%a = %v) -> (vector<2xi32>) : i32 {
    %p = arith.muli %a, %v : vector<2xi32>
    scf.yield %p : vector<2xi32>
  }
  kc.return %r : vector<2xi32>
}

// Bytes that were cut from a word are that word again.
// CHECK-LABEL: kc.func @bytes_and_back(
// CHECK-SAME: %[[LOW:[a-z0-9]+]]: i32, %[[HIGH:[a-z0-9]+]]: i32)
// CHECK: kc.return %[[HIGH]], %[[LOW]]
kc.func @bytes_and_back(%w: vector<2xi32>) {
  %bytes = kc.bitcast %w : vector<2xi32> to vector<8xi8>
  %swapped = kc.shuffle %bytes, %bytes [4, 5, 6, 7, 0, 1, 2, 3] : vector<8xi8> to vector<8xi8>
  %words = kc.bitcast %swapped : vector<8xi8> to vector<2xi32>
  kc.return %words : vector<2xi32>
}

// CHECK-LABEL: kc.func @halves_to_f64(
// CHECK-NOT: i64
// CHECK: kc.bitcast {{.*}} : vector<2xi32> to f64
kc.func @halves_to_f64(%v: vector<4xi16>) {
  %r = kc.bitcast %v : vector<4xi16> to f64
  kc.return %r : f64
}

// CHECK-LABEL: kc.func @variable_lane(
// CHECK-COUNT-3: arith.select
// CHECK-NOT: arith.select
kc.func @variable_lane(%v: vector<4xf32>, %i: i32) {
  %r = kc.extract %v[%i] : vector<4xf32>
  kc.return %r : f32
}
