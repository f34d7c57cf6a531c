// RUN: kernelc-opt %s --split-input-file --verify-diagnostics --check-kernel

kc.func @narrow(%x: bf16) {
  // expected-error @+1 {{add is not defined on 'bf16'}}
  %sum = kc.math add(%x, %x) : (bf16, bf16) -> bf16
  kc.return
}

// -----

kc.func @arity(%x: f32) {
  // expected-error @+1 {{needs 3 operands}}
  %sum = kc.math fma(%x, %x) : (f32, f32) -> f32
  kc.return
}

// -----

kc.func @size(%x: f32) {
  // expected-error @+1 {{must keep the size}}
  %bits = kc.bitcast %x : f32 to i16
  kc.return
}

// -----

kc.func @lane(%v: vector<2xi32>) {
  // expected-error @+1 {{has no lane 4}}
  %w = kc.shuffle %v, %v [0, 4] : vector<2xi32> to vector<2xi32>
  kc.return
}

// -----

kc.kernel @read_only(%x: !kc.memory<input>, %v: i32) attributes {signature = {}} {
  // expected-error @+1 {{writes to read-only memory}}
  kc.store %v, %x[0] : !kc.memory<input>, i32
}

// -----

kc.kernel @upstream() attributes {signature = {name = "k", instance = "k", parameters = []}} {
  %i = kc.id global_id 0
  // expected-error @+1 {{is not part of kernelc's IR}}
  %q = arith.divui %i, %i : i32
  // expected-error @+1 {{needs a group kernel}}
  kc.barrier
}

// -----

// expected-error @+1 {{is recursive}}
kc.func @forever() {
  kc.call @forever() : () -> ()
  kc.return
}
kc.kernel @k() attributes {signature = {name = "k", instance = "k", parameters = []}} {
}
