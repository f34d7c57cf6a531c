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

def KC_TileTransposeOp : KC_Op<"tile_transpose", [Pure]> {
  let summary = "Names a tile with its rows and columns exchanged";
  let description = [{ Stands directly in the body of a kernel, and its operand is a kc.matrix. }];
  let arguments = (ins KC_Tile:$tile);
  let results = (outs KC_Tile:$result);
  let assemblyFormat = "$tile attr-dict `:` qualified(type($tile)) `to` qualified(type($result))";
  let hasVerifier = 1;
}

// Moves the part that starts at (row, column) of a matrix in memory. Element (r, c) of that matrix
// is `r * stride + c` elements after `start`, and all `rows` by `columns` of them exist. With a `step`,
// it is `origin + r * stride + c * step` elements after, in arithmetic that wraps at 32 bits.
class KC_TransferOp<string mnemonic, Type matrix> : KC_Op<mnemonic, [SameVariadicOperandSize]> {
  dag window = (ins matrix:$matrix, KC_Pointer:$start, I32:$rows, I32:$columns, I32:$stride,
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
  let arguments = window;
}

def KC_TileStoreOp : KC_TransferOp<"tile_store", KC_Accumulator> {
  let summary = "Writes an accumulator to memory, up to the edges";
  let description = [{ With `adds`, each element is added atomically, in that mode. }];
  let arguments = !con(window, (ins OptionalAttr<KC_Mode>:$adds));
}

def KC_TileOrAccumulator : AnyTypeOf<[KC_Tile, KC_Accumulator]>;

def KC_TileMmaOp : KC_Op<"tile_mma"> {
  let summary = "sums[i, j] += left[i, k] * right[j, k], for each k in turn";
  let arguments = (ins KC_Accumulator:$sums, KC_TileOrAccumulator:$left, KC_Tile:$right,
                       DefaultValuedAttr<KC_Mode, "Mode::precise">:$mode);
  let assemblyFormat = [{
    ($mode^)? `(` $sums `,` $left `,` $right `)` attr-dict `:` qualified(type($sums)) `,`
    qualified(type($left)) `,` qualified(type($right))
  }];
  let hasVerifier = 1;
}

def KC_TileReduceOp : KC_Op<"tile_reduce"> {
  let summary = "Combines each element of a vector with its row or column of an accumulator";
  let description = [{
    A line of `odd * 2^p` elements is cut into `odd` blocks, which are combined in order. What is
    left is folded in half until one value remains, and the vector's element is combined with that.
    Only mode `exact` must keep this order.
  }];
  let arguments = (ins KC_CollectiveKind:$kind, KC_Accumulator:$vector, KC_Accumulator:$source,
                       DefaultValuedAttr<KC_Mode, "Mode::precise">:$mode);
  let assemblyFormat = [{
    $kind ($mode^)? `(` $vector `,` $source `)` attr-dict `:` qualified(type($vector)) `,`
    qualified(type($source))
  }];
  let hasVerifier = 1;
}

def KC_TileMapOp : KC_Op<"tile_map", [SingleBlock, NoTerminator]> {
  let summary = "Runs its body once for each position of a tile or an accumulator";
  let description = [{
    The other matrices have the first one's shape, or are vectors of it, which are only read. The
    body's arguments are the row, the column, and for each matrix a cell: local memory that holds
    just that element. Which work-item runs it is up to the lowering.

    With a `run` above 1, the body serves that many neighbouring columns, and each cell holds them
    all. Its second argument is then the first column over `run`.
  }];
  let arguments = (ins Variadic<KC_TileOrAccumulator>:$matrices,
                       DefaultValuedAttr<I32Attr, "1">:$run);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$matrices `:` qualified(type($matrices)) $region attr-dict";
  let hasVerifier = 1;
}

def KC_TileElementOp : KC_Op<"tile_element"> {
  let summary = "Reads any element of a tile, or zero past its edges";
  let description = [{ Stands in a kc.tile_map that does not write the tile. }];
  let arguments = (ins KC_Tile:$tile, I32:$row, I32:$column);
  let results = (outs KC_Scalar:$result);
  let assemblyFormat = [{
    $tile `[` $row `,` $column `]` attr-dict `:` qualified(type($tile)) `to` type($result)
  }];
  let hasVerifier = 1;
}
