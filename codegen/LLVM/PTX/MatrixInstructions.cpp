// The PTX of the instructions in Hardware.td, as inline assembly that LLVM neither moves nor
// removes.

#include "MatrixInstructions.h"

#include "PTXTranslator.h"
#include "kernelc/IR/Hardware.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/IntrinsicsNVPTX.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;

namespace kernelc::codegen {
namespace {

constexpr unsigned kSharedSpace = 3;

/// "{$first, …}".
std::string registerList(size_t first, size_t count) {
  auto names = map_range(seq(first, first + count), [](size_t n) { return "$" + utostr(n); });
  return "{" + join(names, ", ") + "}";
}

StringRef spellingOf(mlir::Type element) {
  return TypeSwitch<mlir::Type, StringRef>(element)
      .Case([](mlir::Float16Type) { return "f16"; })
      .Case([](mlir::BFloat16Type) { return "bf16"; })
      .Case([](mlir::Float8E4M3FNType) { return "e4m3"; })
      .Case([](mlir::Float8E5M2Type) { return "e5m2"; })
      .Default(StringRef("s8"));
}

unsigned depthOf(mlir::Type element) { return 256 / element.getIntOrFloatBitWidth(); }

StringRef sumTypeOf(mlir::Type element) { return element.isInteger() ? "s32" : "f32"; }

/// Of the result and the two factors.
std::string typesOf(mlir::Type element) {
  return formatv("{0}.{1}.{1}", sumTypeOf(element), spellingOf(element));
}

/// For one lane of a warp that arrives together. Told so in this way, the driver's compiler keeps
/// the operands in uniform registers.
std::string once(const std::string &instruction) {
  return "{\n\t.reg .pred elected;\n\telect.sync _|elected, 0xffffffff;\n\t@elected " +
         instruction + "\n\t}";
}

class Speller {
public:
  Speller(IRBuilderBase &b, mlir::Operation *op) : b(b), op(op) {}

  /// The results are $0 on, and then come the operands. The last `tied` of those are the results'
  /// own registers, and have no number.
  SmallVector<Value *> emit(const std::string &text, ArrayRef<Value *> operands, size_t tied = 0) {
    SmallVector<Type *> results;
    SmallVector<std::string> constraints;
    for (mlir::Type type : op->getResultTypes()) {
      results.push_back(type.isF32() ? b.getFloatTy() : b.getInt32Ty());
      constraints.push_back(type.isF32() ? "=f" : "=r");
    }
    SmallVector<Value *> arguments;
    for (auto [index, operand] : enumerate(operands)) {
      Value *argument = arguments.emplace_back(asInteger(operand));
      if (size_t firstTied = operands.size() - tied; index >= firstTied)
        constraints.push_back(utostr(index - firstTied));
      else
        constraints.emplace_back(argument->getType()->isFloatTy()       ? "f"
                                 : argument->getType()->isIntegerTy(64) ? "l"
                                                                        : "r");
    }
    constraints.emplace_back("~{memory}");

    Type *result = results.empty()       ? b.getVoidTy()
                   : results.size() == 1 ? results.front()
                                         : StructType::get(b.getContext(), results);
    auto *type = FunctionType::get(result, map_to_vector(arguments, std::mem_fn(&Value::getType)),
                                   /*isVarArg=*/false);
    CallInst *call = b.CreateCall(
        InlineAsm::get(type, text, join(constraints, ","), /*hasSideEffects=*/true), arguments);
    call->setConvergent();
    call->setDoesNotThrow();
    return map_to_vector(seq<unsigned>(results.size()), [&](unsigned index) {
      return results.size() == 1 ? call : b.CreateExtractValue(call, index);
    });
  }

  SmallVector<Value *> warpProduct(mlir::Type element, ArrayRef<Value *> inputs) {
    return emit(formatv("mma.sync.aligned.m16n8k{0}.row.col.{1}.{2} {3}, {4}, {5}, {6};",
                        depthOf(element), typesOf(element), sumTypeOf(element), registerList(0, 4),
                        registerList(4, 4), registerList(8, 2), registerList(10, 4)),
                inputs);
  }

  SmallVector<Value *> warpgroupProduct(kc::WarpgroupMmaOp product, ArrayRef<Value *> inputs) {
    const mlir::Type element = product.getElement();
    const size_t count = product.getNumResults();
    SmallVector<Value *> operands(inputs);
    const size_t right = product.getLeft() ? 1 : product.getLeftRegisters().size();
    if (product.getLeft())
      operands[0] = describe(inputs[0], product.getLeftRowBytes(), product.getLeftPanelBytes());
    operands[right] =
        describe(inputs[right], product.getRightRowBytes(), product.getRightPanelBytes());

    // Whether to add to the sums, the signs of float factors, and which 16-bit tiles to transpose.
    SmallVector<StringRef> options = {product.getSums().empty() || product.getReplaces() ? "0"
                                                                                         : "1"};
    if (!element.isInteger())
      options.append({"1", "1"});
    if (depthOf(element) == 16) {
      if (product.getLeft())
        options.push_back(product.getLeftPanelBytes() != 0 ? "1" : "0");
      options.push_back(product.getRightPanelBytes() != 0 ? "1" : "0");
    }
    return emit(formatv("wgmma.mma_async.sync.aligned.m64n{0}k{1}.{2} {3}, {4}, ${5}, {6};",
                        product.getColumns(), depthOf(element), typesOf(element),
                        registerList(0, count),
                        product.getLeft() ? "$" + utostr(count) : registerList(count, right),
                        count + right, join(options, ", ")),
                operands, product.getSums().size());
  }

  SmallVector<Value *> tmaCopy(kc::TmaCopyOp copy, ArrayRef<Value *> inputs, Value *map) {
    SmallVector<Value *> operands = {map};
    append_range(operands, inputs);
    // A multicast has a mask of groups.
    return emit(
        once(formatv("cp.async.bulk.tensor.{0}d.shared::cluster.global"
                     ".mbarrier::complete_tx::bytes{1} [$1], {2}, [$2]{3};",
                     copy.getShift() ? 5 : 2, copy.getMulticast() ? ".multicast::cluster" : "",
                     placeInMap(3, copy.getShift()), copy.getMulticast() ? ", 3" : "")),
        operands);
  }

  /// The same lane is always elected, so each store is a batch of that lane's.
  SmallVector<Value *> tmaStore(kc::TmaStoreOp store, ArrayRef<Value *> inputs, Value *map) {
    SmallVector<Value *> operands = {map};
    append_range(operands, inputs);
    return emit(
        "bar.warp.sync 0xffffffff;\n\t" +
            once(formatv("cp.async.bulk.tensor.{0}d.global.shared::cta.bulk_group {1}, [$1];",
                         store.getShift() ? 5 : 2, placeInMap(2, store.getShift()))) +
            "\n\tcp.async.bulk.commit_group;",
        operands);
  }

private:
  /// The map is $0, and the row, the column and any shift are the operands from `row` on. The
  /// fastest coordinate comes first. A movable map has two more dimensions, whose fixed coordinates
  /// lead to its start: see docs/internals/abi.md.
  static std::string placeInMap(unsigned row, mlir::Value shift) {
    return formatv("[$0, {{${0}, ${1}{2}}]", row + 1, row,
                   shift ? formatv(", ${0}, 0x40000000, 1", row + 2).str() : "");
  }

  /// An address in shared memory has 32 bits.
  Value *asInteger(Value *value) {
    if (!value->getType()->isPointerTy())
      return value;
    const bool isShared = value->getType()->getPointerAddressSpace() == kSharedSpace;
    return b.CreatePtrToInt(value, b.getIntNTy(isShared ? 32 : 64));
  }

  /// The matrix descriptor of a swizzled tile. In units of 16 bytes, it has the address from bit 0,
  /// the distance between panels from bit 16 (1 unless the operand is transposed), and that between
  /// groups of eight rows from bit 32. The top two bits name the swizzle: 1, 2 and 3 are for 128,
  /// 64 and 32 bytes.
  Value *describe(Value *pointer, uint64_t rowBytes, unsigned panelBytes) {
    APInt offset(b.GetInsertBlock()->getDataLayout().getIndexTypeSizeInBits(pointer->getType()), 0);
    pointer =
        pointer->stripAndAccumulateConstantOffsets(b.GetInsertBlock()->getDataLayout(), offset,
                                                   /*AllowNonInbounds=*/true);
    Value *address = b.CreateAnd(b.CreateLShr(asInteger(pointer), 4), 0x3fff);
    const unsigned leading = panelBytes != 0 ? panelBytes / 16 : 1;
    Value *low = b.CreateAdd(address, b.getInt32(offset.getSExtValue() / 16 + (leading << 16)));
    const uint64_t swizzle = 8 - Log2_64(rowBytes);
    return b.CreateOr(b.CreateZExt(low, b.getInt64Ty()), swizzle << 62 | (8 * rowBytes / 16) << 32);
  }

  IRBuilderBase &b;
  mlir::Operation *op;
};

} // namespace

mlir::FailureOr<SmallVector<Value *>> spellMatrixInstruction(IRBuilderBase &b, mlir::Operation *op,
                                                             ArrayRef<Value *> inputs,
                                                             ArrayRef<Value *> tensors) {
  Speller speller(b, op);
  auto emit = [&](const std::string &text, size_t tied = 0) {
    return speller.emit(text, inputs, tied);
  };
  auto read = [&](Intrinsic::ID specialRegister) {
    return SmallVector<Value *>{b.CreateIntrinsic(specialRegister, {})};
  };

  if (isa<kc::AwaitEarlierOp>(op))
    return emit("griddepcontrol.wait;");
  if (isa<kc::AdmitLaterOp>(op))
    return emit("griddepcontrol.launch_dependents;");

  if (isa<kc::AsyncCopyOp>(op))
    return emit("cp.async.cg.shared.global [$0], [$1], 16, $2;");
  if (isa<kc::AsyncCommitOp>(op))
    return emit("cp.async.commit_group;");
  if (auto wait = dyn_cast<kc::AsyncWaitOp>(op))
    return emit(formatv("cp.async.wait_group {0};", wait.getPending()));

  if (auto load = dyn_cast<kc::LoadMatricesOp>(op))
    return emit(formatv("ldmatrix.sync.aligned.m8n8.x4{0}.shared.b16 {1}, [$4];",
                        load.getTransposed() ? ".trans" : "", registerList(0, 4)));
  if (auto product = dyn_cast<kc::WarpMmaOp>(op))
    return speller.warpProduct(product.getElement(), inputs);

  if (isa<kc::PinOp>(op))
    return emit("mov.b32 $0, $1;");
  if (auto math = dyn_cast<kc::PairMathOp>(op)) {
    const StringRef name =
        math.getKind() == kc::MathKind::mul_add ? "fma" : stringifyMathKind(math.getKind());
    return SmallVector<Value *>{
        createInstruction(b, formatv("{0}.rn.{1}x2", name, spellingOf(math.getElement())).str(),
                          b.getInt32Ty(), inputs)};
  }
  if (isa<kc::PickBytesOp>(op))
    return SmallVector<Value *>{createInstruction(b, "prmt.b32", b.getInt32Ty(), inputs)};
  if (isa<kc::WarpgroupFenceOp>(op))
    return emit("wgmma.fence.sync.aligned;", inputs.size());
  if (auto product = dyn_cast<kc::WarpgroupMmaOp>(op))
    return speller.warpgroupProduct(product, inputs);
  if (isa<kc::WarpgroupCommitOp>(op))
    return emit("wgmma.commit_group.sync.aligned;");
  if (auto wait = dyn_cast<kc::WarpgroupWaitOp>(op))
    return emit(formatv("wgmma.wait_group.sync.aligned {0};", wait.getPending()), inputs.size());
  if (isa<kc::ProxyFenceOp>(op))
    return emit("fence.proxy.async.shared::cta;");

  if (auto copy = dyn_cast<kc::TmaCopyOp>(op))
    return speller.tmaCopy(copy, inputs, tensors[copy.getMap()]);
  if (auto prefetch = dyn_cast<kc::TmaPrefetchOp>(op))
    return speller.emit("prefetch.tensormap [$0];", tensors[prefetch.getMap()]);
  if (auto store = dyn_cast<kc::TmaStoreOp>(op))
    return speller.tmaStore(store, inputs, tensors[store.getMap()]);
  if (auto wait = dyn_cast<kc::TmaStoreWaitOp>(op))
    return emit(formatv("cp.async.bulk.wait_group.read {0};\n\tbar.warp.sync 0xffffffff;",
                        wait.getPending()));
  if (isa<kc::MbarrierInitOp>(op))
    return emit("mbarrier.init.shared::cta.b64 [$0], $1;");
  if (auto arrive = dyn_cast<kc::MbarrierArriveOp>(op))
    return emit(arrive.getRank() ? "{\n\t.reg .b32 theirs;\n"
                                   "\tmapa.shared::cluster.u32 theirs, $0, $1;\n"
                                   "\tmbarrier.arrive.shared::cluster.b64 _, [theirs];\n\t}"
                                 : "mbarrier.arrive.shared::cta.b64 _, [$0];");
  if (auto expect = dyn_cast<kc::MbarrierExpectOp>(op))
    return emit(once(
        formatv("mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], {0};", expect.getBytes())));
  if (isa<kc::MbarrierWaitOp>(op))
    return emit("{\n\t.reg .pred done;\nwaiting:\n"
                "\tmbarrier.try_wait.parity.shared::cta.b64 done, [$0], $1;\n"
                "\t@!done bra waiting;\n\t}");
  if (auto barrier = dyn_cast<kc::PartialBarrierOp>(op)) {
    const std::string text =
        formatv("barrier.{0} {1}, {2};", barrier.getOnlyArrives() ? "arrive" : "sync",
                inputs.empty() ? utostr(barrier.getNumber()) : "$0", barrier.getThreads());
    return inputs.empty()
               ? emit(text)
               : speller.emit(text, b.CreateAdd(inputs[0], b.getInt32(barrier.getNumber())));
  }
  if (auto trade = dyn_cast<kc::SetRegistersOp>(op))
    return emit(formatv("setmaxnreg.{0}.sync.aligned.u32 {1};",
                        trade.getCount() < trade.getAtEntry() ? "dec" : "inc", trade.getCount()));
  if (isa<kc::ResidentGroupsOp>(op))
    return read(Intrinsic::nvvm_read_ptx_sreg_nctaid_x);
  if (isa<kc::ClusterSizeOp>(op))
    return read(Intrinsic::nvvm_read_ptx_sreg_cluster_nctarank);
  if (isa<kc::ClusterBarrierOp>(op))
    return emit("barrier.cluster.arrive;\n\tbarrier.cluster.wait;");
  return mlir::failure();
}

} // namespace kernelc::codegen
