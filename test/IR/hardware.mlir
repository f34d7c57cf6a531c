// RUN: kernelc-opt %s | kernelc-opt | FileCheck %s
// RUN: kernelc-opt %s --simplify --combine-accesses | FileCheck %s --check-prefix=EFFECTS

// CHECK-LABEL: kc.kernel @text
kc.kernel @text(%x: !kc.memory<input>, %n: i32, %f: f32)
    attributes {signature = {},
                layout = {tensors = [{start = 0, rows = 1, columns = 1, stride = 1}], canPair = true}} {
  %tile = kc.alloc 1024 : !kc.memory<shared>
  %to = kc.address %tile[0] : !kc.memory<shared>, vector<4xi32>
  %from = kc.address %x[0] : !kc.memory<input>, vector<4xi32>
  // CHECK: kc.async_copy %{{.*}}, %{{.*}}, %
  kc.async_copy %to, %from, %n
  // CHECK: kc.async_wait 2
  kc.async_wait 2
  // CHECK: kc.warpgroup_mma columns 8 row_bytes 64, 64 panel_bytes 0, 0 {{.*}}() of bf16 : () -> (f32, f32, f32, f32)
  %sums:4 = kc.warpgroup_mma columns 8 row_bytes 64, 64 panel_bytes 0, 0 %to, %to () of bf16
      : () -> (f32, f32, f32, f32)
  // CHECK: kc.warpgroup_mma {{.*}} panel_bytes 0, 1024 registers(%{{.*}}), %{{.*}}() of f16
  %more:4 = kc.warpgroup_mma columns 8 row_bytes 0, 64 panel_bytes 0, 1024
      registers (%n, %n, %n, %n), %to () of f16 : () -> (f32, f32, f32, f32)
  // CHECK: kc.load_matrices transposed %
  %matrices:4 = kc.load_matrices transposed %to : i32, i32, i32, i32
  // CHECK: kc.warpgroup_wait 1{{.*}} : (f32) -> f32
  %done = kc.warpgroup_wait 1 (%sums#0) : (f32) -> f32
  // CHECK: kc.tma_copy multicast {{.*}} from 0[
  kc.tma_copy multicast %to, %to from 0 [%n, %n]
  // CHECK: kc.tma_store %{{.*}} to 0[
  kc.tma_store %to to 0 [%n, %n]
  // CHECK: kc.tma_store_wait 1
  kc.tma_store_wait 1
  // CHECK: kc.mbarrier_arrive %{{.*}} in %
  kc.mbarrier_arrive %to in %n
  // CHECK: kc.partial_barrier 1 among 256
  kc.partial_barrier 1 among 256
  // CHECK: kc.partial_barrier only_arrives 2 among 256
  kc.partial_barrier only_arrives 2 among 256
  // CHECK: kc.set_registers 56 from 168
  kc.set_registers 56 from 168
}

// Passes go by the effects. Equal products of registers are one, and accesses are joined across
// them, but not across a wait.
// EFFECTS-LABEL: kc.kernel @effects
// EFFECTS: kc.load %{{.*}}[0] {{.*}}vector<2xi32>
// EFFECTS: kc.warp_mma
// EFFECTS-NOT: kc.warp_mma
// EFFECTS: kc.load %{{.*}}[256] {{.*}}, i32
// EFFECTS-NEXT: kc.async_wait
// EFFECTS-NEXT: kc.load %{{.*}}[288] {{.*}}, i32
kc.kernel @effects(%x: !kc.memory<input>, %y: !kc.memory<global>) attributes {signature = {}} {
  %a = kc.load %x[0] : !kc.memory<input>, i32
  %first:4 = kc.warp_mma (%a, %a, %a, %a) (%a, %a) (%a, %a, %a, %a) of i8
      : (i32, i32, i32, i32) -> (i32, i32, i32, i32)
  %same:4 = kc.warp_mma (%a, %a, %a, %a) (%a, %a) (%a, %a, %a, %a) of i8
      : (i32, i32, i32, i32) -> (i32, i32, i32, i32)
  %b = kc.load %x[32] : !kc.memory<input>, i32
  kc.async_wait 1
  %c = kc.load %x[256] : !kc.memory<input>, i32
  kc.async_wait 0
  %d = kc.load %x[288] : !kc.memory<input>, i32
  kc.store %first#0, %y[0] : !kc.memory<global>, i32
  kc.store %same#1, %y[64] : !kc.memory<global>, i32
  kc.store %b, %y[128] : !kc.memory<global>, i32
  kc.store %c, %y[192] : !kc.memory<global>, i32
  kc.store %d, %y[256] : !kc.memory<global>, i32
}
