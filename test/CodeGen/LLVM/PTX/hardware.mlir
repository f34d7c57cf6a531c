// RUN: kernelc-opt %s --print-code --target=ptx --arch=sm_90 -o /dev/null | FileCheck %s
// test_ptxas.py assembles it too.

// CHECK: It is movable
kc.kernel @k(%x: !kc.memory<input>, %y: !kc.memory<global>) attributes {
    signature = {name = "k", group = [128, 1, 1],
                 parameters = [{name = "x", kind = "buffer", type = "u8"},
                               {name = "y", kind = "mutablebuffer", type = "u8"}]},
    layout = {bindings = [0, 1], threads = 128, canPair = true,
              tensors = [{start = 0, rows = 1, columns = 1, stride = 1, isMovable = true}]}} {
  %s = kc.alloc 16384 {kc.align = 1024 : i32} : !kc.memory<shared>
  %p = kc.address %s[0] : !kc.memory<shared>, vector<4xi32>
  %row = arith.constant 3 : i32
  %column = arith.constant 64 : i32
  %shift = arith.constant 5 : i32

  // CHECK-DAG: mov.b32 [[ROW:%r[0-9]+]], 3;
  // CHECK-DAG: mov.b32 [[COLUMN:%r[0-9]+]], 64;
  // CHECK-DAG: mov.b32 [[SHIFT:%r[0-9]+]], 5;
  // CHECK: cp.async.bulk.tensor.5d{{.*}}, {[[COLUMN]], [[ROW]], [[SHIFT]], 0x40000000, 1}], [{{.*}}];
  kc.tma_copy %p, %p from 0 [%row, %column] shift %shift
  // CHECK: cp.async.bulk.tensor.5d{{.*}}.multicast::cluster {{.*}}], 3;
  kc.tma_copy multicast %p, %p from 0 [%row, %column] shift %shift
  // CHECK: barrier.arrive 2, 256;
  kc.partial_barrier only_arrives 2 among 256
  // CHECK: ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16
  %m:4 = kc.load_matrices transposed %p : i32, i32, i32, i32

  %a:4 = kc.warpgroup_fence (%m#0, %m#1, %m#2, %m#3) : (i32, i32, i32, i32) -> (i32, i32, i32, i32)
  // CHECK: m64n8k16.f32.f16.f16 {{[{].*[}]}}, %rd{{[0-9]+}}, %rd{{[0-9]+}}, 0, 1, 1, 1, 0;
  %b:4 = kc.warpgroup_mma columns 8 row_bytes 64, 32 panel_bytes 2048, 0 %p, %p () of f16
      : () -> (f32, f32, f32, f32)
  // CHECK: m64n8k16.f32.bf16.bf16 {{[{].*[}], [{].*[}]}}, %rd{{[0-9]+}}, 1, 1, 1, 1;
  %c:4 = kc.warpgroup_mma columns 8 row_bytes 0, 128 panel_bytes 0, 4096
      registers (%a#0, %a#1, %a#2, %a#3), %p (%b#0, %b#1, %b#2, %b#3) of bf16
      : (f32, f32, f32, f32) -> (f32, f32, f32, f32)
  // CHECK: m64n8k32.f32.e4m3.e4m3 {{[{].*[}], [{].*[}]}}, %rd{{[0-9]+}}, 1, 1, 1;
  %d:4 = kc.warpgroup_mma columns 8 row_bytes 0, 128 panel_bytes 0, 0
      registers (%a#0, %a#1, %a#2, %a#3), %p (%c#0, %c#1, %c#2, %c#3) of f8E4M3FN
      : (f32, f32, f32, f32) -> (f32, f32, f32, f32)
  // CHECK: m64n8k32.s32.s8.s8 {{[{].*[}], [{].*[}]}}, %rd{{[0-9]+}}, 0;
  %e:4 = kc.warpgroup_mma columns 8 row_bytes 0, 128 panel_bytes 0, 0
      registers (%a#0, %a#1, %a#2, %a#3), %p () of i8 : () -> (i32, i32, i32, i32)
  kc.warpgroup_commit
  %done:2 = kc.warpgroup_wait 0 (%d#0, %e#0) : (f32, i32) -> (f32, i32)
  kc.store %done#0, %y[0] : !kc.memory<global>, f32
  kc.store %done#1, %y[32] : !kc.memory<global>, i32
}
