// The instructions that tile operations are lowered to, and that code generators only spell.
//
// Few files need them, so Ops.td does not include this file and the precompiled header does not
// hold it. The rest of the compiler asks `hardwareFamilyOf`, or for an operation's effects.

#ifndef KERNELC_HARDWARE_TD
#define KERNELC_HARDWARE_TD

include "Dialect.td"

// Asynchronous copies and products that have started, and the groups that they are committed in.
def KC_InFlight : Resource<"::kernelc::kc::InFlightResource">;
// What the hardware knows of a thread: its position, and how many registers it has.
def KC_ThreadState : Resource<"::kernelc::kc::ThreadStateResource">;

defvar joinsQueue = MemoryEffects<[MemRead<KC_InFlight>, MemWrite<KC_InFlight>]>;
// No access to any memory may move across the operation.
defvar ordersMemory = MemoryEffects<[MemRead, MemWrite, MemRead<KC_InFlight>,
                                     MemWrite<KC_InFlight>]>;

class KC_Holds<string what, string condition> : PredOpTrait<what, CPred<condition>>;
class KC_PointsTo<string operand, string getter, string space>
    : KC_Holds<"`" # operand # "` is an address in " # space # " memory",
               "pointsTo(" # getter # "(), Space::" # space # ")">;
class KC_Between<int least, int most>
    : ConfinedAttr<I32Attr, [IntMinValue<least>, IntMaxValue<most>]>;

def KC_Sum : AnyTypeOf<[F32, I32]>;
def KC_Factor : TypeAttrOf<AnyTypeOf<[F16, BF16, F8E4M3FN, F8E5M2, I8]>>;
def KC_KeepsTypes : KC_Holds<"the results have the types of the operands",
                             "llvm::equal(getOperandTypes(), getResultTypes())">;

class KC_InFamily<string family>
    : ParamNativeOpTrait<"InFamily", "::kernelc::HardwareFamily::" # family> {
  let cppNamespace = "::kernelc::kc";
}

class KC_HardwareOp<string family, string mnemonic, list<Trait> traits>
    : KC_Op<mnemonic, !listconcat(traits, [KC_InFamily<family>])>;

class KC_PlainInstruction<string family, string mnemonic, Trait effects>
    : KC_HardwareOp<family, mnemonic, [effects]> {
  let assemblyFormat = "attr-dict";
}

class KC_SpecialRegister<string family, string mnemonic>
    : KC_PlainInstruction<family, mnemonic, MemoryEffects<[MemRead<KC_ThreadState>]>> {
  let results = (outs I32:$result);
}

//===------------------------------------------------------------------------------------------===//
// Launches that overlap (griddepcontrol)
//===------------------------------------------------------------------------------------------===//

def KC_AwaitEarlierOp : KC_PlainInstruction<"Overlap", "await_earlier", ordersMemory> {
  let summary = "Waits until the launches before this one have ended, and their stores show";
}

def KC_AdmitLaterOp : KC_PlainInstruction<"Overlap", "admit_later", ordersMemory> {
  let summary = "Lets the next launch start, once every group has come this far";
}

//===------------------------------------------------------------------------------------------===//
// Asynchronous copies (cp.async)
//===------------------------------------------------------------------------------------------===//

def KC_AsyncCopyOp : KC_HardwareOp<"AsyncCopy", "async_copy", [
    joinsQueue, KC_PointsTo<"to", "getTo", "shared">, KC_PointsTo<"from", "getFrom", "input">]> {
  let summary = "Starts to copy 16 bytes to shared memory, with zeros after the first `bytes`";
  let arguments = (ins Arg<KC_Pointer, "", [MemWrite]>:$to, Arg<KC_Pointer, "", [MemRead]>:$from,
                       I32:$bytes);
  let assemblyFormat = "$to `,` $from `,` $bytes attr-dict";
}

def KC_AsyncCommitOp : KC_PlainInstruction<"AsyncCopy", "async_commit", joinsQueue> {
  let summary = "Closes a batch of asynchronous copies";
}

def KC_AsyncWaitOp : KC_HardwareOp<"AsyncCopy", "async_wait", [ordersMemory]> {
  let summary = "Waits until at most `pending` batches of copies are unfinished";
  let arguments = (ins ConfinedAttr<I32Attr, [IntNonNegative]>:$pending);
  let assemblyFormat = "$pending attr-dict";
}

//===------------------------------------------------------------------------------------------===//
// Warp products (ldmatrix and mma.sync). A warp is a subgroup, and a product is 32 bytes deep.
//===------------------------------------------------------------------------------------------===//

def KC_LoadMatricesOp : KC_HardwareOp<"Warp", "load_matrices", [
    KC_PointsTo<"row", "getRow", "shared">, KC_Holds<"it has 4 results", "getNumResults() == 4">]> {
  let summary = "Loads four matrices of 8 rows by 16 bytes; each lane names one row";
  let description = [{
    Lane `l` gets pair `l % 4` of the 16-bit elements in row `l / 4` of each matrix, or with
    `transposed`, in column `l / 4`.
  }];
  let arguments = (ins Arg<KC_Pointer, "", [MemRead]>:$row, UnitAttr:$transposed);
  let results = (outs Variadic<I32>:$matrices);
  let assemblyFormat = "(`transposed` $transposed^)? $row attr-dict `:` type($matrices)";
}

// The whole warp must reach it together, so it is not speculatable.
def KC_WarpMmaOp : KC_HardwareOp<"Warp", "warp_mma", [AttrSizedOperandSegments, NoMemoryEffect]> {
  let summary = "Adds a product of `element`s to 16 by 8 sums, all in registers";
  let arguments = (ins Variadic<I32>:$left, Variadic<I32>:$right, Variadic<KC_Sum>:$sums,
                       KC_Factor:$element);
  let results = (outs Variadic<KC_Sum>:$totals);
  let assemblyFormat = [{
    `(` $left `)` `(` $right `)` `(` $sums `)` `of` $element attr-dict `:`
    functional-type($sums, $totals)
  }];
  let hasVerifier = 1;
}

//===------------------------------------------------------------------------------------------===//
// Warpgroup products (wgmma). A warpgroup is four subgroups.
//===------------------------------------------------------------------------------------------===//

def KC_PinOp : KC_HardwareOp<"Warpgroup", "pin", [MemoryEffects<[MemRead<KC_InFlight>]>]> {
  let summary = "Copies a word to a register of its own, at this point and no sooner";
  let arguments = (ins I32:$input);
  let results = (outs I32:$result);
  let assemblyFormat = "$input attr-dict";
}

def KC_PairMathOp : KC_HardwareOp<"Warpgroup", "pair_math", [
    Pure, KC_Holds<"it is add, sub, mul or mul_add, with as many inputs as that takes",
                   "!getInputs().empty() && getInputs().size() == inputsOfPairMath(getKind())">]> {
  let summary = "Computes with words that hold two floats each, and rounds each result once";
  let arguments = (ins KC_MathKind:$kind, Variadic<I32>:$inputs,
                       TypeAttrOf<AnyTypeOf<[F16, BF16]>>:$element);
  let results = (outs I32:$result);
  let assemblyFormat = "$kind `(` $inputs `)` `of` $element attr-dict";
}

def KC_PickBytesOp : KC_HardwareOp<"Warpgroup", "pick_bytes", [Pure]> {
  let summary = "Makes a word of any bytes of two others, which the digits of `picks` number";
  let description = [{ Hexadecimal digit n of `picks` is from 0 to 7, and gives byte n. }];
  let arguments = (ins I32:$low, I32:$high, I32:$picks);
  let results = (outs I32:$result);
  let assemblyFormat = "$low `,` $high `by` $picks attr-dict";
}

def KC_WarpgroupFenceOp : KC_HardwareOp<"Warpgroup", "warpgroup_fence",
                                        [joinsQueue, KC_KeepsTypes]> {
  let summary = "Hands registers to the products that follow";
  let arguments = (ins Variadic<KC_Sum>:$sums);
  let results = (outs Variadic<KC_Sum>:$handed);
  let assemblyFormat = "`(` $sums `)` attr-dict `:` functional-type($sums, $handed)";
}

def KC_WarpgroupMmaOp : KC_HardwareOp<"Warpgroup", "warpgroup_mma", [
    AttrSizedOperandSegments, joinsQueue, KC_PointsTo<"right", "getRight", "shared">]> {
  let summary = "Starts a product of 64 rows by `columns`, from swizzled tiles";
  let description = [{
    With no `sums`, the product starts from zero. So it does with `replaces`, in their registers.
    The results may be read only once they have passed through a `kc.warpgroup_wait`.

    A tile is cut into panels, each of which has `row_bytes` of every row. With `panel_bytes` of 0,
    an operand's rows run along K. Otherwise it is transposed: it is 16 rows of its tile, whose
    panels are `panel_bytes` apart. It then starts at a multiple of 16 rows, and either fills whole
    panels or lies inside one, at a multiple of its own width. Pointers ignore the swizzle.

    In place of `left`, each subgroup may give its 16 rows in `left_registers`, laid out as for
    `kc.warp_mma`. They must come from `kc.pin`s between the last wait and the
    `kc.warpgroup_fence`, or LLVM could compute them after the fence. In a loop, the next
    iteration's must not be computed until this product's `kc.warpgroup_wait`: ptxas removes the
    pins, and would overwrite registers that the product still reads.
  }];
  let arguments = (ins Arg<Optional<KC_Pointer>, "", [MemRead]>:$left,
                       Variadic<I32>:$left_registers, Arg<KC_Pointer, "", [MemRead]>:$right,
                       Variadic<KC_Sum>:$sums, KC_Between<8, 256>:$columns,
                       I32Attr:$left_row_bytes, I32Attr:$right_row_bytes,
                       I32Attr:$left_panel_bytes, I32Attr:$right_panel_bytes, KC_Factor:$element,
                       UnitAttr:$replaces);
  let results = (outs Variadic<KC_Sum>:$totals);
  let assemblyFormat = [{
    `columns` $columns `row_bytes` $left_row_bytes `,` $right_row_bytes
    `panel_bytes` $left_panel_bytes `,` $right_panel_bytes
    ($left^)? (`registers` `(` $left_registers^ `)`)? `,` $right (`replaces` $replaces^)?
    `(` $sums `)` `of` $element attr-dict `:` functional-type($sums, $totals)
  }];
  let hasVerifier = 1;
}

def KC_WarpgroupCommitOp : KC_PlainInstruction<"Warpgroup", "warpgroup_commit", joinsQueue> {
  let summary = "Closes a batch of warpgroup products";
}

def KC_WarpgroupWaitOp : KC_HardwareOp<"Warpgroup", "warpgroup_wait",
                                       [ordersMemory, KC_KeepsTypes]> {
  let summary = "Waits until at most `pending` batches are unfinished, and hands registers back";
  let arguments = (ins Variadic<KC_Sum>:$sums, ConfinedAttr<I32Attr, [IntNonNegative]>:$pending);
  let results = (outs Variadic<KC_Sum>:$handed);
  let assemblyFormat = "$pending `(` $sums `)` attr-dict `:` functional-type($sums, $handed)";
}

def KC_ProxyFenceOp : KC_PlainInstruction<"Warpgroup", "proxy_fence", ordersMemory> {
  let summary = "Shows this thread's shared stores to warpgroup products and to TMA";
}

//===------------------------------------------------------------------------------------------===//
// What feeds warpgroups: TMA, mbarriers and clusters. An mbarrier is 8 bytes of shared memory that
// change phase once all arrivals, and all expected bytes, have come.
//===------------------------------------------------------------------------------------------===//

class KC_MbarrierOp<string mnemonic, list<Trait> traits = []>
    : KC_HardwareOp<"Warpgroup", mnemonic,
                    !listconcat(traits, [KC_PointsTo<"barrier", "getBarrier", "shared">])> {
  dag barrier = (ins Arg<KC_Pointer, "", [MemRead, MemWrite]>:$barrier);
}

def KC_TmaCopyOp : KC_MbarrierOp<"tma_copy", [joinsQueue, KC_PointsTo<"to", "getTo", "shared">]> {
  let summary = "Starts to copy a box of entry `map` of the layout's tensors";
  let description = [{
    With `multicast`, both groups of the cluster get it. A whole subgroup reaches the operation
    together, and it happens once. A movable map takes a `shift`, which moves the whole matrix by 16
    times as many bytes.
  }];
  let arguments = !con((ins Arg<KC_Pointer, "", [MemWrite]>:$to), barrier,
                       (ins I32:$row, I32:$column, Optional<I32>:$shift, I32Attr:$map,
                            UnitAttr:$multicast));
  let assemblyFormat = [{
    (`multicast` $multicast^)? $to `,` $barrier `from` $map `[` $row `,` $column `]`
    (`shift` $shift^)? attr-dict
  }];
  let hasVerifier = 1;
}

def KC_TmaPrefetchOp : KC_HardwareOp<"Warpgroup", "tma_prefetch", [joinsQueue]> {
  let summary = "Brings entry `map` of the layout's tensors near the copy engine";
  let arguments = (ins I32Attr:$map);
  let assemblyFormat = "$map attr-dict";
  let hasVerifier = 1;
}

def KC_TmaStoreOp : KC_HardwareOp<"Warpgroup", "tma_store", [
    ordersMemory, KC_PointsTo<"from", "getFrom", "shared">]> {
  let summary = "Starts to copy a box to entry `map` of the layout's tensors";
  let description = [{
    A whole subgroup reaches the operation together, once each lane has written its part of the box
    and run a `kc.proxy_fence`. It happens once. The other operands are those of `kc.tma_copy`.
  }];
  let arguments = (ins Arg<KC_Pointer, "", [MemRead]>:$from, I32:$row, I32:$column,
                       Optional<I32>:$shift, I32Attr:$map);
  let assemblyFormat = "$from `to` $map `[` $row `,` $column `]` (`shift` $shift^)? attr-dict";
  let hasVerifier = 1;
}

def KC_TmaStoreWaitOp : KC_HardwareOp<"Warpgroup", "tma_store_wait", [ordersMemory]> {
  let summary = "Has a subgroup wait until at most `pending` of its stores still read their boxes";
  let arguments = (ins ConfinedAttr<I32Attr, [IntNonNegative]>:$pending);
  let assemblyFormat = "$pending attr-dict";
}

def KC_MbarrierInitOp : KC_MbarrierOp<"mbarrier_init"> {
  let summary = "Sets how many arrivals end each phase";
  let arguments = !con(barrier, (ins I32:$arrivals));
  let assemblyFormat = "$barrier `,` $arrivals attr-dict";
}

def KC_MbarrierArriveOp : KC_MbarrierOp<"mbarrier_arrive", [ordersMemory]> {
  let summary = "Arrives at this group's mbarrier, or at that of the cluster's group `rank`";
  let arguments = !con(barrier, (ins Optional<I32>:$rank));
  let assemblyFormat = "$barrier (`in` $rank^)? attr-dict";
}

def KC_MbarrierExpectOp : KC_MbarrierOp<"mbarrier_expect", [ordersMemory]> {
  let summary = "Arrives, and has the phase wait for `bytes` of copies too";
  let description = [{ A whole subgroup reaches the operation together, and it happens once. }];
  let arguments = !con(barrier, (ins KC_Between<1, 1048575>:$bytes));
  let assemblyFormat = "$barrier `,` $bytes attr-dict";
}

def KC_MbarrierWaitOp : KC_MbarrierOp<"mbarrier_wait", [ordersMemory]> {
  let summary = "Waits until the phase of that parity is over";
  let arguments = !con(barrier, (ins I32:$parity));
  let assemblyFormat = "$barrier `,` $parity attr-dict";
}

def KC_PartialBarrierOp : KC_HardwareOp<"Warpgroup", "partial_barrier", [
    ordersMemory, KC_Holds<"whole subgroups take part", "getThreads() % 32 == 0">]> {
  let summary = "A barrier among that many threads; number 0 is kept for kc.barrier";
  let description = [{
    With `only_arrives`, a thread is counted and does not wait. A subgroup may add an `offset` to the
    number, which unlike a branch gives LLVM nowhere to sink earlier work to.
  }];
  let arguments = (ins KC_Between<1, 15>:$number, KC_Between<32, 1024>:$threads,
                       UnitAttr:$only_arrives, Optional<I32>:$offset);
  let assemblyFormat = [{
    (`only_arrives` $only_arrives^)? $number (`plus` $offset^)? `among` $threads attr-dict
  }];
  let builders = [OpBuilder<(ins "uint32_t":$number, "uint32_t":$threads), [{
    build($_builder, $_state, number, threads, false, mlir::Value());
  }]>];
}

def KC_SetRegistersOp : KC_HardwareOp<"Warpgroup", "set_registers", [
    MemoryEffects<[MemWrite<KC_ThreadState>]>,
    KC_Holds<"the count is a multiple of 8", "getCount() % 8 == 0">]> {
  let summary = "Changes the registers of each thread of a warpgroup, from their number at entry";
  let arguments = (ins KC_Between<24, 256>:$count, KC_Between<24, 256>:$at_entry);
  let assemblyFormat = "$count `from` $at_entry attr-dict";
}

def KC_ResidentGroupsOp : KC_SpecialRegister<"Warpgroup", "resident_groups"> {
  let summary = "The hardware groups of a persistent launch";
}

def KC_ClusterSizeOp : KC_SpecialRegister<"Warpgroup", "cluster_size"> {
  let summary = "2 if this launch pairs its hardware groups, else 1";
}

def KC_ClusterBarrierOp : KC_PlainInstruction<"Warpgroup", "cluster_barrier", ordersMemory> {
  let summary = "Waits for every thread of the cluster, and shows them new mbarriers";
}

//===------------------------------------------------------------------------------------------===//
// Cooperative matrices. In memory, rows are `stride` units of 16 bytes apart; those of a `right`
// fragment are its columns. With `transposed`, it is the other way round.
//===------------------------------------------------------------------------------------------===//

def KC_FragmentSubgroupOp : KC_SpecialRegister<"Cooperative", "fragment_subgroup"> {
  let summary = "The number of the hardware subgroup whose fragments this thread shares";
}

def KC_FragmentLaneOp : KC_SpecialRegister<"Cooperative", "fragment_lane"> {
  let summary = "This thread's place among those that share its fragments";
}

class KC_FragmentTransferOp<string mnemonic, MemoryEffect onFragment, MemoryEffect onMemory>
    : KC_HardwareOp<"Cooperative", mnemonic, [KC_PointsTo<"start", "getStart", "shared">]> {
  let arguments = (ins Arg<KC_Fragment, "", [onFragment]>:$fragment,
                       Arg<KC_Pointer, "", [onMemory]>:$start,
                       ConfinedAttr<I32Attr, [IntPositive]>:$stride, UnitAttr:$transposed);
  let assemblyFormat = [{
    (`transposed` $transposed^)? $fragment `,` $start `stride` $stride attr-dict `:` qualified(type($fragment))
  }];
}

def KC_FragmentLoadOp : KC_FragmentTransferOp<"fragment_load", MemWrite, MemRead> {
  let summary = "Fills a fragment from shared memory";
}

def KC_FragmentStoreOp : KC_FragmentTransferOp<"fragment_store", MemRead, MemWrite> {
  let summary = "Writes a fragment to shared memory";
}

def KC_FragmentClearOp : KC_HardwareOp<"Cooperative", "fragment_clear", []> {
  let summary = "Sets each element of a sum to zero";
  let arguments = (ins Arg<KC_Fragment, "", [MemWrite]>:$fragment);
  let assemblyFormat = "$fragment attr-dict `:` qualified(type($fragment))";
}

def KC_FragmentMmaOp : KC_HardwareOp<"Cooperative", "fragment_mma", []> {
  let summary = "sum += left * right, on fragments that `lanes` threads share";
  let arguments = (ins Arg<KC_Fragment, "", [MemRead, MemWrite]>:$sum,
                       Arg<KC_Fragment, "", [MemRead]>:$left,
                       Arg<KC_Fragment, "", [MemRead]>:$right,
                       ConfinedAttr<I32Attr, [IntPositive]>:$lanes);
  let assemblyFormat = [{
    `lanes` $lanes $sum `,` $left `,` $right attr-dict `:` qualified(type($sum)) `,`
    qualified(type($left)) `,` qualified(type($right))
  }];
  let hasVerifier = 1;
}

// With `matrix.elements`. The driver says which of a sum's elements a thread has, and every sum of
// one shape gives it the same ones.

def KC_FragmentPackOp : KC_HardwareOp<"Cooperative", "fragment_pack", []> {
  let summary = "Sets this thread's elements of a sum";
  let arguments = (ins Arg<KC_Fragment, "", [MemWrite]>:$fragment, Variadic<KC_Sum>:$elements);
  let assemblyFormat = [{
    $fragment `(` $elements `)` attr-dict `:` qualified(type($fragment)) `from` type($elements)
  }];
}

def KC_FragmentUnpackOp : KC_HardwareOp<"Cooperative", "fragment_unpack", []> {
  let summary = "Gives this thread's elements of a sum";
  let arguments = (ins Arg<KC_Fragment, "", [MemRead]>:$fragment);
  let results = (outs Variadic<KC_Sum>:$elements);
  let assemblyFormat = "$fragment attr-dict `:` qualified(type($fragment)) `to` type($elements)";
}

def KC_FragmentNumberOp : KC_HardwareOp<"Cooperative", "fragment_number", []> {
  let summary = "Sets each element of a sum of i32 to its own number, counting by rows";
  let arguments = (ins Arg<KC_Fragment, "", [MemWrite]>:$fragment);
  let assemblyFormat = "$fragment attr-dict `:` qualified(type($fragment))";
}

def KC_FragmentReduceOp : KC_HardwareOp<"Cooperative", "fragment_reduce", []> {
  let summary = "Sets each element of a sum to the reduction of its row, or of its column";
  let description = [{ A minimum or maximum of floats is that of mode `fast`. }];
  let arguments = (ins KC_CollectiveKind:$kind, Arg<KC_Fragment, "", [MemRead, MemWrite]>:$fragment,
                       UnitAttr:$by_rows);
  let assemblyFormat = [{
    $kind (`by_rows` $by_rows^)? $fragment attr-dict `:` qualified(type($fragment))
  }];
}

def KC_FragmentConvertOp : KC_HardwareOp<"Cooperative", "fragment_convert", []> {
  let summary = "Makes a left operand of a sum of f32, whose values its type holds exactly";
  let arguments = (ins Arg<KC_Fragment, "", [MemWrite]>:$left, Arg<KC_Fragment, "", [MemRead]>:$sum);
  let assemblyFormat = "$left `,` $sum attr-dict `:` qualified(type($left)) `,` qualified(type($sum))";
}

#endif
