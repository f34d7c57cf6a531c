// The language's operations on tiles, which a whole group runs together. Ops.td includes this file,
// and Hardware.td has the instructions that they are lowered to.

def KC_AddressOp : KC_Op<"address", [AttrSizedOperandSegments, KC_AccessOpInterface, Pure]> {
  let summary = "Names a place for another operation to access; it has no guard";
  let arguments = (ins KC_Memory:$memory, Variadic<KC_Index>:$indices, Optional<KC_Mask>:$guard,
                       DenseI64ArrayAttr:$strides, I64Attr:$offset,
                       DefaultValuedAttr<I32Attr, "0">:$align, TypeAttr:$pointee);
  let results = (outs KC_Pointer:$result);
  let hasCustomAssemblyFormat = 1;
  let hasVerifier = 1;
  let extraClassDeclaration = [{ mlir::Type getAccessType() { return getPointee(); } }];
}

def KC_MatrixOp : KC_Op<"matrix"> {
  let summary = "Declares a tile, an accumulator or a fragment, initially unspecified";
  let description = [{ Stands directly in the body of a kernel. }];
  let results = (outs Res<AnyTypeOf<[KC_Tile, KC_Accumulator, KC_Fragment]>, "", [MemAlloc]>:$result);
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
  let hasVerifier = 1;
}

// Moves the part that starts at (row, column) of a matrix in memory. Element (r, c) of that matrix
// is `r * stride + c` elements after `start`, and all `rows` by `columns` of them exist. With a `step`,
// it is `origin + r * stride + c * step` elements after, in arithmetic that wraps at 32 bits.
class KC_TransferOp<string mnemonic, Type matrix> : KC_Op<mnemonic, [SameVariadicOperandSize]> {
  let arguments = (ins matrix:$matrix, KC_Pointer:$start, I32:$rows, I32:$columns, I32:$stride,
                       I32:$row, I32:$column, Optional<I32>:$step, Optional<I32>:$origin);
  let assemblyFormat = [{
    $matrix `,` $start `[` $rows `,` $columns `]` `stride` $stride `at` `[` $row `,` $column `]`
    (`step` $step^ `from` $origin)?
    attr-dict `:` qualified(type($matrix))
  }];
  let hasVerifier = 1;
}

def KC_TileLoadOp : KC_TransferOp<"tile_load", KC_Tile> {
  let summary = "Fills a tile from memory, converting floats, and with zeros past the edges";
}

def KC_TileStoreOp : KC_TransferOp<"tile_store", KC_Accumulator> {
  let summary = "Writes an accumulator to memory, up to the edges";
}

def KC_TileMmaOp : KC_Op<"tile_mma"> {
  let summary = "sums[i, j] += left[i, k] * right[j, k], for each k in turn";
  let arguments = (ins KC_Accumulator:$sums, KC_Tile:$left, KC_Tile:$right,
                       DefaultValuedAttr<KC_Mode, "Mode::precise">:$mode);
  let assemblyFormat = [{
    ($mode^)? `(` $sums `,` $left `,` $right `)` attr-dict `:` qualified(type($sums)) `,`
    qualified(type($left)) `,` qualified(type($right))
  }];
  let hasVerifier = 1;
}

def KC_TileMapOp : KC_Op<"tile_map", [SingleBlock, NoTerminator]> {
  let summary = "Runs its body once for each position of some accumulators of one shape";
  let description = [{
    The body's arguments are the row, the column, and for each accumulator local memory that holds
    just that element. Which work-item runs it is up to the lowering.
  }];
  let arguments = (ins Variadic<KC_Accumulator>:$accumulators);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$accumulators `:` qualified(type($accumulators)) $region attr-dict";
  let hasVerifier = 1;
}
