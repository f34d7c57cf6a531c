// RUN: kernelc-opt %s --split-input-file --verify-diagnostics --check-kernel

kc.kernel @k(%x: !kc.memory<input>, %n: i32, %f: f32) attributes {signature = {}} {
  %tile = kc.alloc 1024 : !kc.memory<shared>
  %p = kc.address %tile[0] : !kc.memory<shared>, vector<4xi32>
  %q = kc.address %x[0] : !kc.memory<input>, vector<4xi32>
  // expected-error @+1 {{`to` is an address in shared memory}}
  kc.async_copy %q, %p, %n
}

// -----

kc.kernel @k(%x: !kc.memory<input>, %n: i32, %f: f32) attributes {signature = {}} {
  %tile = kc.alloc 1024 : !kc.memory<shared>
  %p = kc.address %tile[0] : !kc.memory<shared>, vector<4xi32>
  // expected-error @+1 {{it has 4 results}}
  %m:2 = kc.load_matrices %p : i32, i32
}

// -----

kc.kernel @k(%x: !kc.memory<input>, %n: i32, %f: f32) attributes {signature = {}} {
  // expected-error @+1 {{needs 4 registers of the left matrix}}
  %s:4 = kc.warp_mma (%n, %n) (%n, %n) (%f, %f, %f, %f) of f16
      : (f32, f32, f32, f32) -> (f32, f32, f32, f32)
}

// -----

kc.kernel @k(%x: !kc.memory<input>, %n: i32, %f: f32) attributes {signature = {}} {
  // expected-error @+1 {{i32 for integers}}
  %s:4 = kc.warp_mma (%n, %n, %n, %n) (%n, %n) (%f, %f, %f, %f) of i8
      : (f32, f32, f32, f32) -> (f32, f32, f32, f32)
}

// -----

kc.kernel @k(%x: !kc.memory<input>, %n: i32, %f: f32) attributes {signature = {}} {
  %tile = kc.alloc 1024 : !kc.memory<shared>
  %p = kc.address %tile[0] : !kc.memory<shared>, vector<4xi32>
  // expected-error @+1 {{gives 8 sums}}
  %s:4 = kc.warpgroup_mma columns 16 row_bytes 32, 32 panel_bytes 0, 0 %p, %p () of f16
      : () -> (f32, f32, f32, f32)
}

// -----

kc.kernel @k(%x: !kc.memory<input>, %n: i32, %f: f32) attributes {signature = {}} {
  %tile = kc.alloc 1024 : !kc.memory<shared>
  %p = kc.address %tile[0] : !kc.memory<shared>, vector<4xi32>
  // expected-error @+1 {{needs rows of 32, 64 or 128 bytes}}
  %s:4 = kc.warpgroup_mma columns 8 row_bytes 32, 48 panel_bytes 0, 0 %p, %p () of f16
      : () -> (f32, f32, f32, f32)
}

// -----

kc.kernel @k(%x: !kc.memory<input>, %n: i32) attributes {signature = {}} {
  %tile = kc.alloc 1024 : !kc.memory<shared>
  %p = kc.address %tile[0] : !kc.memory<shared>, vector<4xi32>
  // expected-error @+1 {{either a left tile or 4 registers}}
  %s:4 = kc.warpgroup_mma columns 8 row_bytes 32, 32 panel_bytes 0, 0 registers (%n, %n), %p ()
      of f16 : () -> (f32, f32, f32, f32)
}

// -----

kc.kernel @k(%x: !kc.memory<input>, %n: i32) attributes {signature = {}} {
  %tile = kc.alloc 1024 : !kc.memory<shared>
  %p = kc.address %tile[0] : !kc.memory<shared>, vector<4xi32>
  // expected-error @+1 {{either a left tile or 4 registers}}
  %s:4 = kc.warpgroup_mma columns 8 row_bytes 32, 32 panel_bytes 0, 0 %p registers (%n), %p ()
      of f16 : () -> (f32, f32, f32, f32)
}

// -----

kc.kernel @k(%x: !kc.memory<input>, %n: i32) attributes {signature = {}} {
  %tile = kc.alloc 1024 : !kc.memory<shared>
  %p = kc.address %tile[0] : !kc.memory<shared>, vector<4xi32>
  // expected-error @+1 {{cannot transpose registers}}
  %s:4 = kc.warpgroup_mma columns 8 row_bytes 32, 32 panel_bytes 512, 0 registers (%n, %n, %n, %n),
      %p () of f16 : () -> (f32, f32, f32, f32)
}

// -----

kc.kernel @k(%x: !kc.memory<input>, %n: i32) attributes {signature = {}} {
  %tile = kc.alloc 1024 : !kc.memory<shared>
  %p = kc.address %tile[0] : !kc.memory<shared>, vector<4xi32>
  // expected-error @+1 {{only 16-bit elements}}
  %s:4 = kc.warpgroup_mma columns 8 row_bytes 32, 32 panel_bytes 0, 512 %p, %p ()
      of f8E5M2 : () -> (f32, f32, f32, f32)
}

// -----

kc.kernel @k(%x: !kc.memory<input>, %n: i32) attributes {signature = {}} {
  %tile = kc.alloc 1024 : !kc.memory<shared>
  %p = kc.address %tile[0] : !kc.memory<shared>, vector<4xi32>
  // expected-error @+1 {{panels of a multiple of 16 rows}}
  %s:4 = kc.warpgroup_mma columns 8 row_bytes 32, 32 panel_bytes 256, 0 %p, %p ()
      of f16 : () -> (f32, f32, f32, f32)
}

// -----

kc.kernel @k(%x: !kc.memory<input>, %n: i32) attributes {signature = {}} {
  %tile = kc.alloc 1024 : !kc.memory<shared>
  %p = kc.address %tile[0] : !kc.memory<shared>, vector<4xi32>
  // expected-error @+1 {{fill whole panels}}
  %s:4 = kc.warpgroup_mma columns 24 row_bytes 32, 32 panel_bytes 0, 512 %p, %p ()
      of f16 : () -> (f32, f32, f32, f32)
}

// -----

kc.kernel @k(%x: !kc.memory<input>, %n: i32) attributes {signature = {}} {
  %tile = kc.alloc 1024 : !kc.memory<shared>
  %p = kc.address %tile[0] : !kc.memory<shared>, vector<4xi32>
  // expected-error @+1 {{a multiple of 16 columns}}
  %s:4 = kc.warpgroup_mma columns 40 row_bytes 32, 32 panel_bytes 0, 0 %p, %p ()
      of i8 : () -> (f32, f32, f32, f32)
}

// -----

kc.kernel @k(%x: !kc.memory<input>, %n: i32)
    attributes {signature = {},
                layout = {tensors = [{start = 0, rows = 1, columns = 1, stride = 1}]}} {
  %tile = kc.alloc 1024 : !kc.memory<shared>
  %p = kc.address %tile[0] : !kc.memory<shared>, vector<4xi32>
  // expected-error @+1 {{needs a shift if}}
  kc.tma_copy %p, %p from 0 [%n, %n] shift %n
}

// -----

kc.kernel @k(%x: !kc.memory<input>, %n: i32)
    attributes {signature = {},
                layout = {tensors = [{start = 0, rows = 1, columns = 1, stride = 1, isMovable = true}]}} {
  %tile = kc.alloc 1024 : !kc.memory<shared>
  %p = kc.address %tile[0] : !kc.memory<shared>, vector<4xi32>
  // expected-error @+1 {{needs a shift if}}
  kc.tma_copy %p, %p from 0 [%n, %n]
}

// -----

kc.kernel @k(%x: !kc.memory<input>, %n: i32, %f: f32) attributes {signature = {}} {
  // expected-error @+1 {{the results have the types of the operands}}
  %s = kc.warpgroup_wait 0 (%f) : (f32) -> i32
}

// -----

kc.kernel @k(%x: !kc.memory<input>, %n: i32, %f: f32) attributes {signature = {}} {
  %tile = kc.alloc 1024 : !kc.memory<shared>
  %p = kc.address %tile[0] : !kc.memory<shared>, vector<4xi32>
  // expected-error @+1 {{names no tensor map}}
  kc.tma_copy %p, %p from 0 [%n, %n]
}

// -----

kc.kernel @k(%x: !kc.memory<input>, %n: i32, %f: f32) attributes {signature = {}} {
  %q = kc.address %x[0] : !kc.memory<input>, vector<4xi32>
  // expected-error @+1 {{`barrier` is an address in shared memory}}
  kc.mbarrier_wait %q, %n
}

// -----

kc.kernel @k(%x: !kc.memory<input>, %n: i32, %f: f32) attributes {signature = {}} {
  // expected-error @+1 {{attribute 'number' failed to satisfy}}
  kc.partial_barrier 0 among 128
}

// -----

kc.kernel @k(%x: !kc.memory<input>, %n: i32, %f: f32) attributes {signature = {}} {
  // expected-error @+1 {{the count is a multiple of 8}}
  kc.set_registers 60 from 168
}

// -----

kc.kernel @k(%x: !kc.memory<input>, %n: i32, %f: f32) attributes {signature = {}} {
  %sum = kc.matrix : !kc.fragment<sum, f32, 16, 8>
  %left = kc.matrix : !kc.fragment<left, f16, 16, 16>
  %right = kc.matrix : !kc.fragment<right, f16, 16, 16>
  // expected-error @+1 {{shapes make no product}}
  kc.fragment_mma lanes 32 %sum, %left, %right
      : !kc.fragment<sum, f32, 16, 8>, !kc.fragment<left, f16, 16, 16>, !kc.fragment<right, f16, 16, 16>
}

// -----

kc.kernel @k() attributes {signature = {}} {
  // expected-error @+1 {{belongs to IR that is already lowered}}
  kc.async_commit
}
