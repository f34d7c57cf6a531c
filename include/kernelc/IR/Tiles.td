// The part of the kc dialect that multiplies matrices: the operations of the language, which a
// whole group runs together, and the instructions that they are lowered to. Ops.td includes it.

class KC_MatrixType<string name, string text> : TypeDef<KC_Dialect, name> {
  let mnemonic = text;
  let parameters = (ins "mlir::Type":$element, "unsigned":$rows, "unsigned":$columns);
  let assemblyFormat = "`<` $element `,` $rows `,` $columns `>`";
}

def KC_Tile : KC_MatrixType<"Tile", "tile"> {
  let summary = "an operand of a product, in shared memory; its columns are summed over";
}

def KC_Accumulator : KC_MatrixType<"Accumulator", "accumulator"> {
  let summary = "a matrix that is spread over the registers of a group";
}

def KC_Fragment : TypeDef<KC_Dialect, "Fragment"> {
  let mnemonic = "fragment";
  let summary = "a matrix in the registers of a hardware subgroup, in a layout of the driver's";
  let parameters = (ins EnumParameter<KC_FragmentRole>:$role, "mlir::Type":$element,
                        "unsigned":$rows, "unsigned":$columns);
  let assemblyFormat = "`<` $role `,` $element `,` $rows `,` $columns `>`";
}

def KC_Pointer : TypeDef<KC_Dialect, "Pointer"> {
  let mnemonic = "pointer";
  let summary = "the result of kc.address, which is never selected or carried";
}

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
// is `r * stride + c` elements after `start`, and all `rows` by `columns` of them exist.
class KC_TransferOp<string mnemonic, Type matrix> : KC_Op<mnemonic> {
  let arguments = (ins matrix:$matrix, KC_Pointer:$start, I32:$rows, I32:$columns, I32:$stride,
                       I32:$row, I32:$column);
  let assemblyFormat = [{
    $matrix `,` $start `[` $rows `,` $columns `]` `stride` $stride `at` `[` $row `,` $column `]`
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

def KC_HardwareOp : KC_Op<"hardware"> {
  let summary = "An instruction that only lowered tiles use";
  let description = [{
    With `matrix.warp.*`. A warp is a subgroup, and a product is 32 bytes deep.

    | async_copy (to, from, bytes)  | Starts to copy 16 bytes to shared memory: zeros after `bytes` |
    | async_commit                  | Closes a batch of such copies |
    | async_wait [n]                | Until at most n batches are unfinished |
    | load_matrices (row) -> 4      | Four 8 by 16-byte matrices; each lane names one row |
    | warp_mma (4, 2, 4) -> 4       | 16 by 8 sums of `element`: left, right, and the sums so far |

    With `matrix.warpgroup`. A warpgroup is four subgroups. A signal is 8 bytes of shared memory
    that change phase once all arrivals, and all expected bytes, have come. A whole subgroup
    reaches tensor_copy and signal_expect together, and they happen once for it.

    | warpgroup_fence (n) -> n      | Hands registers to the products that follow |
    | warpgroup_mma [columns, row bytes] (left, right, sums) -> sums | Starts a product of 64 rows from swizzled tiles; with no sums given, from zero |
    | warpgroup_commit              | Closes a batch of such products |
    | warpgroup_wait [n] (m) -> m   | Until at most n batches are unfinished; hands registers back |
    | proxy_fence                   | Shows this thread's shared stores to products and tensor copies |
    | tensor_copy [map, to both] (to, signal, row, column) | Starts to copy a box of that entry of the layout's `tensors`, here or to both groups of the cluster |
    | signal_init (signal, arrivals) | |
    | signal_arrive (signal, group?) | At this group's signal, or at that of the cluster's group 0 or 1 |
    | signal_expect [bytes] (signal) | Also arrives |
    | signal_wait (signal, parity)  | Until the phase of that parity is over |
    | partial_barrier [number, threads] | A barrier among that many threads; number 0 is kc.barrier's |
    | set_registers [to, from]      | Changes a warpgroup's registers per thread |
    | resident_groups -> 1          | The hardware groups of a persistent launch |
    | cluster_size -> 1             | 2 if this launch pairs its hardware groups, else 1 |
    | cluster_barrier               | Waits for every thread of both, and shows them new signals |

    With `matrix.cooperative.*`. The operands are fragments, and rows are a stride of 16-byte units
    apart; those of a `right` fragment are its columns.

    | fragment_subgroup, fragment_lane -> 1 | This thread's place among those that share fragments |
    | fragment_load [stride] (fragment, from), fragment_store [stride] (fragment, to) | |
    | fragment_mma [lanes] (sum, left, right) | |
  }];
  let arguments = (ins KC_HardwareKind:$kind, Variadic<AnyType>:$inputs,
                       DefaultValuedOptionalAttr<DenseI32ArrayAttr, "{}">:$constants,
                       OptionalAttr<TypeAttr>:$element);
  let results = (outs Variadic<KC_Scalar>);
  let assemblyFormat = [{
    $kind ($constants^)? `(` $inputs `)` (`of` $element^)? attr-dict `:`
    functional-type($inputs, results)
  }];
}
