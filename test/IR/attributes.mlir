// RUN: kernelc-opt %s | kernelc-opt | FileCheck %s
// RUN: kernelc-opt %s --mlir-print-op-generic | kernelc-opt | FileCheck %s

// CHECK: kc.target = #kc.target<"add_sat_s.vi8 f64 int64" {groupSize = 1024, sharedBytes = 16384,
module attributes {kc.target = #kc.target<"int64 add_sat_s.vi8 f64" {groupSize = 1024}>} {
  // A missing key has its default, and an unknown one is dropped.
  // CHECK: layout = {bindings = [4294967295], canPair = false,
  // CHECK-SAME: threads = 64 : i64, words = [{index = 2 : i64, part = 0 : i64, source = "grid"}]}
  // CHECK-SAME: signature = {grid = [], instance = "k", isGridFixed = false, mode = "precise", name = "k", parameters = [], requirements = []}
  kc.kernel @k() attributes {
    signature = {name = "k", later = 1},
    layout = {bindings = [4294967295], threads = 64, words = [{source = "grid", index = 2}]}
  } {
  }
}
