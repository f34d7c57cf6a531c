// RUN: kernelc-opt --lower-numbers %s | FileCheck %s --implicit-check-not='{{[ x(](i8|i16|i64|f64|bf16|f8E4M3FN)[ ,)>]}}' --implicit-check-not=vector

// A target that has nothing but 32-bit words gets nothing else.
// CHECK-LABEL: kc.func @everything(
// CHECK: kc.call @{{.*}}soft_div
// CHECK: kc.return {{.*}} : i32, i32{{$}}
module attributes {kc.target = #kc.target<"loose-floats">} {
  kc.func @everything(%codes: vector<2xf8E4M3FN>, %counts: vector<2xi64>) {
    %x = kc.convert %codes : vector<2xf8E4M3FN> to vector<2xf64>
    %n = kc.convert %counts : signed vector<2xi64> to vector<2xf64>
    %q = kc.math div(%x, %n) : (vector<2xf64>, vector<2xf64>) -> vector<2xf64>
    %r = kc.convert %q : vector<2xf64> to vector<2xbf16>
    kc.return %r : vector<2xbf16>
  }
}
