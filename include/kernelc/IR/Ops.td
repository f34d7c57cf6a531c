// The operations of the kc dialect: what upstream MLIR lacks or defines differently.
// docs/internals/ir.md lists the arith and scf operations that go with them, and the form that each
// stage of the pipeline leaves.

#ifndef KERNELC_OPS_TD
#define KERNELC_OPS_TD

include "Dialect.td"
include "mlir/IR/OpAsmInterface.td"
include "mlir/IR/SymbolInterfaces.td"

//===------------------------------------------------------------------------------------------===//
// Kernels and functions
//===------------------------------------------------------------------------------------------===//

def KC_KernelOp : KC_Op<"kernel", [IsolatedFromAbove, Symbol, SingleBlock, NoTerminator,
                                   HasParent<"mlir::ModuleOp">]> {
  let summary = "One instance of a kernel";
  let description = [{
    The body has one argument per parameter: a value, or memory. Once the launch is lowered, the
    kernel has a `layout` too, and the arguments are its bindings. In text, both attributes are
    dictionaries with the keys that a bundle's index uses.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, KC_Signature:$signature,
                       OptionalAttr<KC_Layout>:$layout);
  let regions = (region SizedRegion<1>:$region);
  let hasCustomAssemblyFormat = 1;
  let hasVerifier = 1;
}

def KC_FuncOp : KC_Op<"func", [IsolatedFromAbove, Symbol, SingleBlock,
                               HasParent<"mlir::ModuleOp">]> {
  let summary = "A pure function of scalars and vectors that is not inlined";
  let arguments = (ins SymbolNameAttr:$sym_name);
  let regions = (region SizedRegion<1>:$region);
  let hasCustomAssemblyFormat = 1;
  let hasVerifier = 1;
  let extraClassDeclaration = [{ mlir::ValueRange getReturned(); }];
}

def KC_ReturnOp : KC_Op<"return", [Pure, Terminator, HasParent<"FuncOp">]> {
  let summary = "Ends a function";
  let arguments = (ins Variadic<KC_Value>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

def KC_CallOp : KC_Op<"call", [NoMemoryEffect, DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Calls a function";
  let arguments = (ins FlatSymbolRefAttr:$callee, Variadic<KC_Value>:$inputs);
  let results = (outs Variadic<KC_Value>);
  let assemblyFormat = "$callee `(` $inputs `)` attr-dict `:` functional-type($inputs, results)";
}

def KC_IdOp : KC_Op<"id", [Pure]> {
  let summary = "The position of this work-item, or the size of the grid";
  let arguments = (ins KC_IdKind:$kind, ConfinedAttr<I32Attr, [IntNonNegative, IntMaxValue<2>]>:$dim);
  let results = (outs I32:$result);
  let assemblyFormat = "$kind $dim attr-dict";
}

def KC_SetGridOp : KC_Op<"set_grid", [HasParent<"KernelOp">]> {
  let summary = "Gives the grid of a kernel that reads it from a buffer";
  let description = [{ What stands before it depends on no id, and has no effect. }];
  let arguments = (ins I32:$x, I32:$y, I32:$z);
  let assemblyFormat = "$x `,` $y `,` $z attr-dict";
}

def KC_WordOp : KC_Op<"word", [Pure]> {
  let summary = "A word of the launch's parameter block";
  let arguments = (ins I32Attr:$index);
  let results = (outs I32:$result);
  let assemblyFormat = "$index attr-dict";
}

//===------------------------------------------------------------------------------------------===//
// Arithmetic
//===------------------------------------------------------------------------------------------===//

def KC_MathOp : KC_Op<"math", [Pure]> {
  let summary = "A lane-wise operation with the result that the language defines";
  let description = [{
    All operands have one type, except for the i32 exponent of `ldexp`. With `raw`, this is the
    target's own instruction instead, whatever it gives in the corner cases; only the prelude and
    the passes ask for that.
  }];
  let arguments = (ins KC_MathKind:$kind, Variadic<KC_Value>:$inputs,
                       DefaultValuedAttr<KC_Mode, "Mode::precise">:$mode, UnitAttr:$raw);
  let results = (outs KC_Value:$result);
  let assemblyFormat = [{
    $kind (`raw` $raw^)? ($mode^)? `(` $inputs `)` attr-dict `:` functional-type($inputs, $result)
  }];
  let hasVerifier = 1;
  let hasFolder = 1;
}

def KC_ConvertOp : KC_Op<"convert", [Pure]> {
  let summary = "`T(x)` or `saturate<T>(x)`, lane by lane";
  let description = [{
    `from_signed` and `to_signed` apply to integer types. A plain conversion between integers is an
    arith operation instead. `raw` is as for `kc.math`.
  }];
  let arguments = (ins KC_Value:$input, UnitAttr:$from_signed, UnitAttr:$to_signed,
                       UnitAttr:$saturate, UnitAttr:$raw);
  let results = (outs KC_Value:$result);
  let assemblyFormat = [{
    (`raw` $raw^)? (`saturate` $saturate^)? $input attr-dict `:`
    (`signed` $from_signed^)? type($input) `to` (`signed` $to_signed^)? type($result)
  }];
  let hasVerifier = 1;
  let hasFolder = 1;
}

def KC_BitcastOp : KC_Op<"bitcast", [Pure]> {
  let summary = "The same bits as another type of the same size; lane 0 is lowest";
  let arguments = (ins KC_Value:$input);
  let results = (outs KC_Value:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `to` type($result)";
  let hasVerifier = 1;
  let hasFolder = 1;
}

//===------------------------------------------------------------------------------------------===//
// Vectors
//===------------------------------------------------------------------------------------------===//

def KC_SplatOp : KC_Op<"splat", [Pure, TypesMatchWith<"input is a lane", "result", "input",
                                                      "mlir::getElementTypeOrSelf($_self)">]> {
  let summary = "A vector with the same value in each lane";
  let arguments = (ins KC_Scalar:$input);
  let results = (outs KC_Vector:$result);
  let assemblyFormat = "$input attr-dict `:` type($result)";
  let hasFolder = 1;
}

def KC_BuildOp : KC_Op<"build", [Pure]> {
  let summary = "A vector from its lanes";
  let arguments = (ins Variadic<KC_Scalar>:$lanes);
  let results = (outs KC_Vector:$result);
  let assemblyFormat = "$lanes attr-dict `:` functional-type($lanes, $result)";
  let hasVerifier = 1;
  let hasFolder = 1;
}

def KC_ExtractOp : KC_Op<"extract", [Pure, TypesMatchWith<"result is a lane", "vector", "result",
                                                          "mlir::getElementTypeOrSelf($_self)">]> {
  let summary = "One lane; the index is taken modulo the lane count";
  let arguments = (ins KC_Vector:$vector, I32:$index);
  let results = (outs KC_Scalar:$result);
  let assemblyFormat = "$vector `[` $index `]` attr-dict `:` type($vector)";
  let hasFolder = 1;
}

def KC_InsertOp : KC_Op<"insert", [Pure, AllTypesMatch<["vector", "result"]>,
                                   TypesMatchWith<"value is a lane", "vector", "value",
                                                  "mlir::getElementTypeOrSelf($_self)">]> {
  let summary = "Replaces one lane; the index is taken modulo the lane count";
  let arguments = (ins KC_Scalar:$value, KC_Vector:$vector, I32:$index);
  let results = (outs KC_Vector:$result);
  let assemblyFormat = "$value `,` $vector `[` $index `]` attr-dict `:` type($vector)";
}

def KC_ShuffleOp : KC_Op<"shuffle", [Pure, AllTypesMatch<["first", "second"]>]> {
  let summary = "Picks lanes of two vectors, numbered one after the other";
  let arguments = (ins KC_Vector:$first, KC_Vector:$second, DenseI32ArrayAttr:$lanes);
  let results = (outs KC_Vector:$result);
  let assemblyFormat = "$first `,` $second $lanes attr-dict `:` type($first) `to` type($result)";
  let hasVerifier = 1;
  let hasFolder = 1;
}

def KC_SwizzleOp : KC_Op<"swizzle", [Pure, AllTypesMatch<["vector", "result"]>]> {
  let summary = "Picks lanes by unsigned variable indices; one out of range gives zero bits";
  let arguments = (ins KC_Vector:$vector, KC_Vector:$indices);
  let results = (outs KC_Vector:$result);
  let assemblyFormat = "$vector `[` $indices `]` attr-dict `:` type($vector) `,` type($indices)";
  let hasVerifier = 1;
}

def KC_MaskOp : KC_Op<"mask", [Pure]> {
  let summary = "Whether any or all lanes are true, or up to 32 of them as the bits of an i32";
  let arguments = (ins KC_MaskKind:$kind, FixedVectorOfRankAndType<[1], [I1]>:$input);
  let results = (outs AnyTypeOf<[I1, I32]>:$result);
  let assemblyFormat = "$kind $input attr-dict `:` type($input) `to` type($result)";
  let hasVerifier = 1;
  let hasFolder = 1;
}

//===------------------------------------------------------------------------------------------===//
// Memory
//===------------------------------------------------------------------------------------------===//

def KC_AllocOp : KC_Op<"alloc"> {
  let summary = "Shared or local memory, aligned to 16 bytes and initially unspecified";
  let description = [{ Stands directly in the body of a kernel or function. }];
  let arguments = (ins I64Attr:$bytes);
  let results = (outs Res<KC_Memory, "", [MemAlloc]>:$result);
  let assemblyFormat = "$bytes attr-dict `:` qualified(type($result))";
  let hasVerifier = 1;
}

def KC_TableOp : KC_Op<"table", [Pure]> {
  let summary = "Constant memory, given as little-endian words";
  let arguments = (ins DenseI32ArrayAttr:$words);
  let results = (outs KC_Memory:$result);
  let assemblyFormat = "$words attr-dict `:` qualified(type($result))";
  let hasVerifier = 1;
}

def KC_LengthOp : KC_Op<"length", [Pure]> {
  let summary = "The element count of a buffer parameter";
  let arguments = (ins KC_Memory:$buffer);
  let results = (outs I32:$result);
  let assemblyFormat = "$buffer attr-dict `:` qualified(type($buffer))";
  let hasVerifier = 1;
}

def KC_InBoundsOp : KC_Op<"in_bounds", [Pure]> {
  let summary = "Whether 0 <= index < length; the checker reports an access that this disables";
  let arguments = (ins AnySignlessInteger:$index, I32:$length, UnitAttr:$is_signed);
  let results = (outs I1:$result);
  let assemblyFormat = "(`signed` $is_signed^)? $index `,` $length attr-dict `:` type($index)";
}

def KC_AccessOpInterface : OpInterface<"AccessOpInterface"> {
  let cppNamespace = "::kernelc::kc";
  let description = [{
    An access to memory at `sum(indices[i] * strides[i]) + offset`, counted in bits. The indices
    are unsigned and the sum does not wrap. When `guard` is false nothing is touched, and a result
    is zero bits. A vector's lanes lie one after another, unless an index is a vector too: then each
    lane has its own address. A vector guard enables lanes one by one. `align` is a number of bits
    that the address is known to be a multiple of, or 0.

    Written `%memory[%i * 32 + %j * 8 + 16] if %guard`.
  }];
  let methods = [
    InterfaceMethod<"", "mlir::TypedValue<MemoryType>", "getMemory">,
    InterfaceMethod<"", "mlir::OperandRange", "getIndices">,
    InterfaceMethod<"", "llvm::ArrayRef<int64_t>", "getStrides">,
    InterfaceMethod<"", "uint64_t", "getOffset">,
    InterfaceMethod<"", "mlir::Value", "getGuard">,
    InterfaceMethod<"", "uint32_t", "getAlign">,
    InterfaceMethod<"", "mlir::Type", "getAccessType">,
    InterfaceMethod<"", "mlir::OpOperand &", "getMemoryMutable">,
    InterfaceMethod<"", "mlir::MutableOperandRange", "getIndicesMutable">,
    InterfaceMethod<"", "mlir::MutableOperandRange", "getGuardMutable">,
    InterfaceMethod<"", "void", "setStrides", (ins "llvm::ArrayRef<int64_t>":$strides)>,
    InterfaceMethod<"", "void", "setOffset", (ins "uint64_t":$offset)>,
    InterfaceMethod<"", "void", "setAlign", (ins "uint32_t":$align)>,
  ];
}

class KC_AccessOp<string mnemonic, list<MemoryEffect> effects>
    : KC_Op<mnemonic, [AttrSizedOperandSegments, KC_AccessOpInterface]> {
  dag address = (ins Arg<KC_Memory, "", effects>:$memory, Variadic<KC_Index>:$indices,
                     Optional<KC_Mask>:$guard, DenseI64ArrayAttr:$strides, I64Attr:$offset,
                     DefaultValuedAttr<I32Attr, "0">:$align);
  let hasCustomAssemblyFormat = 1;
  let hasVerifier = 1;
}

def KC_LoadOp : KC_AccessOp<"load", [MemRead]> {
  let summary = "Reads memory";
  let description = [{
    With `uniform`, the load is also a barrier, and its result is the same in the whole group in a
    way that a shading language's own uniformity analysis accepts.
  }];
  let arguments = !con(address, (ins UnitAttr:$uniform));
  let results = (outs KC_Value:$result);
  let extraClassDeclaration = [{ mlir::Type getAccessType() { return getType(); } }];
}

def KC_StoreOp : KC_AccessOp<"store", [MemWrite]> {
  let summary = "Writes memory, and disturbs no neighbour however small the value is";
  let arguments = !con((ins KC_Value:$value), address);
  let extraClassDeclaration = [{ mlir::Type getAccessType() { return getValue().getType(); } }];
}

def KC_AtomicOp : KC_AccessOp<"atomic", [MemRead, MemWrite]> {
  let summary = "A relaxed, device-wide atomic access that gives the old value";
  let description = [{
    `load` has no input, `cas` has the expected and then the new value, and the rest have one.
    `cas` compares bits and never fails spuriously. The result of `store` is unspecified.
  }];
  let arguments = !con((ins KC_AtomicKind:$kind, Variadic<KC_Value>:$inputs), address,
                       (ins DefaultValuedAttr<KC_Mode, "Mode::precise">:$mode));
  let results = (outs KC_Value:$result);
  let extraClassDeclaration = [{ mlir::Type getAccessType() { return getType(); } }];
}

//===------------------------------------------------------------------------------------------===//
// Cooperation and debugging
//===------------------------------------------------------------------------------------------===//

def KC_BarrierOp : KC_Op<"barrier"> {
  let summary = "Waits for the whole group, and orders its shared and buffer memory";
  let description = [{ With `shared_only`, buffer memory need not be ordered. }];
  let arguments = (ins UnitAttr:$shared_only);
  let assemblyFormat = "(`shared_only` $shared_only^)? attr-dict";
}

def KC_FenceOp : KC_Op<"fence"> {
  let summary = "Orders this work-item's accesses for the whole device";
  let assemblyFormat = "attr-dict";
}

def KC_CollectiveOp : KC_Op<"collective"> {
  let summary = "A reduction, scan or exchange that a whole group or subgroup reaches together";
  let description = [{
    `lane` is the source of a broadcast or shuffle, or the distance of a shuffle_xor, _up or _down.
    docs/internals/ir.md fixes the order of the additions.
  }];
  let arguments = (ins KC_Scope:$scope, KC_CollectiveKind:$kind, KC_Scalar:$input,
                       Optional<I32>:$lane, DefaultValuedAttr<KC_Mode, "Mode::precise">:$mode);
  let results = (outs KC_Scalar:$result);
  let assemblyFormat = [{
    $scope $kind ($mode^)? `(` $input (`,` $lane^)? `)` attr-dict `:` type($input) `to` type($result)
  }];
  let hasVerifier = 1;
}

def KC_ReportOp : KC_Op<"report"> {
  let summary = "A `print`, or with `failure` an `assert` that did not hold";
  let description = [{
    `format` has "{}" for each value. Bit i of `signed_values` says that integer value i is signed.
    The work-item carries on afterwards.
  }];
  let arguments = (ins StrAttr:$format, Variadic<KC_Scalar>:$values,
                       DefaultValuedAttr<I64Attr, "0">:$signed_values, UnitAttr:$failure);
  let assemblyFormat = [{
    (`failure` $failure^)? $format (`(` $values^ `:` type($values) `)`)? attr-dict
  }];
}

include "Tensors.td"
include "Tiles.td"

#endif
