// RUN: kernelc-opt %s | kernelc-opt | FileCheck %s

// CHECK: kc.func @twice(%{{.*}}: f32)
kc.func @twice(%x: f32) {
  // CHECK: kc.math add raw fast(
  %sum = kc.math add raw fast(%x, %x) : (f32, f32) -> f32
  kc.return %sum : f32
}

kc.kernel @k(%x: !kc.memory<input>, %y: !kc.memory<global>, %lanes: vector<4xi32>,
             %mask: vector<4xi1>) attributes {signature = {}} {
  %i = kc.id global_id 0
  %n = kc.length %x : !kc.memory<input>
  // CHECK: kc.in_bounds signed
  %ok = kc.in_bounds signed %i, %n : i32
  // CHECK: kc.load %{{.*}}[%{{.*}} * 272 + 16] if %{{.*}} align 16 : !kc.memory<input>, bf16
  %a = kc.load %x[%i * 272 + 16] if %ok align 16 : !kc.memory<input>, bf16
  // CHECK: kc.load %{{.*}}[%{{.*}} * 8 + <%{{.*}}> * 4] if <%{{.*}}> : {{.*}}, vector<4xi4>
  %b = kc.load %x[%i * 8 + <%lanes> * 4] if <%mask> : !kc.memory<input>, vector<4xi4>
  // CHECK: kc.convert saturate %{{.*}} : bf16 to signed i8
  %c = kc.convert saturate %a : bf16 to signed i8
  // CHECK: kc.store %{{.*}}, %{{.*}}[0] : !kc.memory<global>, i8
  kc.store %c, %y[0] : !kc.memory<global>, i8
  // CHECK: kc.atomic cas(%{{.*}}, %{{.*}}) %{{.*}}[64]
  %d = kc.atomic cas(%i, %n) %y[64] : !kc.memory<global>, i32
  // CHECK: kc.atomic addf exact(
  %e = kc.atomic addf exact(%a) %y[32] : !kc.memory<global>, bf16
  // CHECK: kc.collective subgroup shuffle_xor(
  %f = kc.collective subgroup shuffle_xor(%d, %i) : i32 to i32
  // CHECK: kc.report failure "{}"(
  kc.report failure "{}"(%f : i32)
}
