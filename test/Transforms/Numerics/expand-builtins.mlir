// RUN: kernelc-opt --split-input-file --expand-builtins %s | FileCheck %s

module attributes {kc.target = #kc.target<"min_s.i32">} {
  // CHECK-LABEL: kc.func @listed_or_not(
  // CHECK: kc.math min_s
  // CHECK-NOT: kc.math max_s
  // CHECK: arith.cmpi sgt
  kc.func @listed_or_not(%a: i32, %b: i32) {
    %low = kc.math min_s(%a, %b) : (i32, i32) -> i32
    %high = kc.math max_s(%a, %b) : (i32, i32) -> i32
    kc.return %low, %high : i32, i32
  }

  // CHECK-LABEL: kc.func @constant_operands(
  // CHECK-NOT: arith.select
  // CHECK: kc.math div_s raw
  // CHECK: kc.math shl raw{{ ?}}(%{{.*}}, %c1_i32
  kc.func @constant_operands(%a: i32) {
    %c33 = arith.constant 33 : i32
    %q = kc.math div_s(%a, %c33) : (i32, i32) -> i32
    %r = kc.math shl(%q, %c33) : (i32, i32) -> i32
    kc.return %r : i32
  }

  // CHECK-LABEL: kc.func @lane_by_lane(
  // CHECK-NOT: {{kc.convert|kc.extract|scf.if}}
  // CHECK: arith.trunci {{.*}} : vector<8xi32> to vector<8xi16>
  kc.func @lane_by_lane(%v: vector<8xf32>) {
    %r = kc.convert %v : vector<8xf32> to vector<8xbf16>
    kc.return %r : vector<8xbf16>
  }

  // A big routine is emitted once.
  // CHECK-LABEL: kc.func @software_doubles(
  // CHECK-COUNT-2: kc.call @[[ADD:.*soft_add[^(]*]](
  // CHECK: kc.func @[[ADD]](
  // CHECK-NOT: kc.func
  kc.func @software_doubles(%a: f64, %b: f64) {
    %s = kc.math add(%a, %b) : (f64, f64) -> f64
    %t = kc.math sub fast(%s, %b) : (f64, f64) -> f64
    kc.return %t : f64
  }
}

// -----

// CHECK-LABEL: module
module attributes {kc.target = #kc.target<"raw.convert.f16.f32 mul.f32">} {
  // CHECK-LABEL: kc.func @nan_is_visible(
  // CHECK: kc.convert raw
  // CHECK: arith.select
  kc.func @nan_is_visible(%h: f16) {
    %r = kc.convert %h : f16 to f32
    kc.return %r : f32
  }

  // CHECK-LABEL: kc.func @nan_is_not(
  // CHECK-NEXT: kc.convert raw
  // CHECK-NEXT: kc.math mul
  kc.func @nan_is_not(%h: f16, %scale: f32) {
    %f = kc.convert %h : f16 to f32
    %r = kc.math mul(%f, %scale) : (f32, f32) -> f32
    kc.return %r : f32
  }
}

// -----

module attributes {kc.target = #kc.target<"loose-floats contracts opaque.f32">} {
  // CHECK-LABEL: kc.func @comparisons(
  // CHECK-NOT: kc.math lt
  // CHECK-DAG: %[[A:.*]] = kc.bitcast %arg0 : f32 to i32
  // CHECK-DAG: %[[B:.*]] = kc.bitcast %arg1 : f32 to i32
  // CHECK: arith.cmpi slt, %[[A]], %[[B]]
  // CHECK-NOT: kc.math lt
  // CHECK: kc.math lt raw fast
  // CHECK-NOT: kc.math lt
  kc.func @comparisons(%a: f32, %b: f32) {
    %sure = kc.math lt(%a, %b) : (f32, f32) -> i1
    %quick = kc.math lt fast(%a, %b) : (f32, f32) -> i1
    kc.return %sure, %quick : i1, i1
  }

  // CHECK-LABEL: kc.func @small_integer(
  // CHECK-NEXT: arith.extsi
  // CHECK-NEXT: kc.convert raw
  // CHECK-NEXT: kc.return
  kc.func @small_integer(%q: i8) {
    %wide = arith.extsi %q : i8 to i32
    %r = kc.convert %wide : signed i32 to f32
    kc.return %r : f32
  }

  // CHECK-LABEL: kc.func @exact_product(
  // CHECK: kc.math mul raw
  // CHECK: kc.math opaque
  // CHECK: scf.if
  // CHECK: kc.call @{{.*}}soft_mul
  kc.func @exact_product(%a: f32, %b: f32) {
    %r = kc.math mul exact(%a, %b) : (f32, f32) -> f32
    kc.return %r : f32
  }
}
