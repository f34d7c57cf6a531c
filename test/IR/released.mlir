// What `--emit ir` wrote in release 0.1 must stay valid input, with all that its signature says.

// RUN: kernelc-opt %s | FileCheck %s --check-prefix=TEXT
// TEXT: signature = {grid = {{\[\[}}"/", ["len", 1], 64], 2], group = [32, 2, 1], instance = "k", isGridFixed = false, mode = "precise"
// TEXT-SAME: kind = "buffer", name = "x", shape = [], type = "Pair{scale:f16,codes:[4]i8}"}
// TEXT-SAME: ["<", ["param", 2], "9007199254740993"]

// RUN: kernelc compile %s --target opencl | FileCheck %s --check-prefix=CODE
// CODE: The grid counts groups, and is ({{.*}} / 64, 2, 1) by default.
// CODE: Requires len(x) >= len(y) && limit < 9007199254740993.

#loc2 = loc("released.kc":4:10)
#loc3 = loc("released.kc":4:21)
#loc4 = loc("released.kc":4:35)
#loc11 = loc("x"(#loc2))
#loc12 = loc("y"(#loc3))
#loc13 = loc("limit"(#loc4))
module attributes {kc.version = 1 : i64} {
  kc.kernel @k(%x: !kc.memory<input> loc("x"(#loc2)), %y: !kc.memory<global> loc("y"(#loc3)), %limit: i64 loc("limit"(#loc4))) attributes {signature = {grid = [["/", ["len", 1], 64], 2], group = [32, 2, 1], instance = "k", mode = "precise", name = "k", parameters = [{kind = "buffer", name = "x", type = "Pair{scale:f16,codes:[4]i8}"}, {kind = "mutablebuffer", name = "y", type = "f32"}, {kind = "value", name = "limit", type = "u64"}], requirements = [{condition = ["&&", [">=", ["len", 0], ["len", 1]], ["<", ["param", 2], "9007199254740993"]], text = "len(x) >= len(y) && limit < 9007199254740993"}]}} {
    %0 = kc.length %x : !kc.memory<input> loc(#loc2)
    %1 = kc.length %y : !kc.memory<global> loc(#loc3)
    %2 = kc.id global_id 0 loc(#loc5)
    %3 = kc.in_bounds %2, %1 : i32 loc(#loc6)
    %4 = kc.id global_id 0 loc(#loc7)
    %5 = kc.in_bounds %4, %0 : i32 loc(#loc8)
    %6 = kc.load %x[%4 * 48] if %5 : !kc.memory<input>, f16 loc(#loc9)
    %7 = kc.convert %6 : f16 to f32 loc(#loc10)
    kc.store %7, %y[%2 * 32] if %3 : !kc.memory<global>, f32 loc(#loc6)
  } loc(#loc1)
} loc(#loc)
#loc = loc(unknown)
#loc1 = loc("released.kc":4:8)
#loc5 = loc("released.kc":5:5)
#loc6 = loc("released.kc":5:3)
#loc7 = loc("released.kc":5:27)
#loc8 = loc("released.kc":5:25)
#loc9 = loc("released.kc":5:41)
#loc10 = loc("released.kc":5:21)
