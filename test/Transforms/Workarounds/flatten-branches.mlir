// RUN: kernelc-opt --flatten-branches --split-input-file %s | FileCheck %s

// CHECK-LABEL: kc.func @too_deep(
// CHECK-SAME: %[[A:[a-z0-9]+]]: i1, %[[B:[a-z0-9]+]]: i1,
// CHECK: %[[BOTH:.*]] = arith.andi %[[A]], %[[B]]
// CHECK: %[[SQUARE:.*]] = scf.if %[[BOTH]]
// CHECK-NEXT: arith.muli
// CHECK: %[[INNER:.*]] = arith.select %[[B]], %[[SQUARE]],
// CHECK: arith.select %[[A]], %[[INNER]],
module attributes {kc.target = #kc.target<"" {nesting = 2}>} {
  kc.func @too_deep(%a: i1, %b: i1, %x: i32) {
    %r = scf.if %a -> i32 {
      %inner = scf.if %b -> i32 {
        %square = arith.muli %x, %x : i32
        scf.yield %square : i32
      } else {
        scf.yield %x : i32
      }
      scf.yield %inner : i32
    } else {
      scf.yield %x : i32
    }
    kc.return %r : i32
  }
}

// -----

// CHECK-LABEL: kc.func @at_the_limit(
// CHECK-NEXT: scf.if
// CHECK-NEXT: arith.muli
// CHECK-NOT: arith.select
module attributes {kc.target = #kc.target<"" {nesting = 2}>} {
  kc.func @at_the_limit(%a: i1, %x: i32) {
    %r = scf.if %a -> i32 {
      %square = arith.muli %x, %x : i32
      scf.yield %square : i32
    } else {
      scf.yield %x : i32
    }
    kc.return %r : i32
  }
}
