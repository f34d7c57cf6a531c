// Spells fragments and their instructions with SPV_KHR_cooperative_matrix and
// SPV_NV_cooperative_matrix2.

#pragma once

#include "Storage.h"
#include "kernelc/IR/Hardware.h"

namespace kernelc::shader {

/// A variable of the current function, which must not have begun its code.
Id declareFragment(ModuleWriter &writer, kc::FragmentType type);

/// The function that a kc.fragment_number or kc.fragment_reduce calls. No other may have begun.
Id emitFunctionOfFragment(ModuleWriter &writer, mlir::Operation *op);

// Each takes the ids of the operation's operands.
void emitFragmentLoad(ModuleWriter &writer, Storage &storage, kc::FragmentLoadOp op, Id fragment,
                      Id start);
void emitFragmentStore(ModuleWriter &writer, Storage &storage, kc::FragmentStoreOp op, Id fragment,
                       Id start);
void emitFragmentClear(ModuleWriter &writer, kc::FragmentClearOp op, Id fragment);
void emitFragmentProduct(ModuleWriter &writer, kc::FragmentMmaOp op, Id sum, Id left, Id right);
void emitFragmentPack(ModuleWriter &writer, kc::FragmentPackOp op, Id fragment,
                      llvm::ArrayRef<Id> elements);
Words emitFragmentUnpack(ModuleWriter &writer, kc::FragmentUnpackOp op, Id fragment);
void emitFragmentNumber(ModuleWriter &writer, kc::FragmentNumberOp op, Id fragment, Id function);
void emitFragmentReduce(ModuleWriter &writer, kc::FragmentReduceOp op, Id fragment, Id function);
void emitFragmentConvert(ModuleWriter &writer, kc::FragmentConvertOp op, Id left, Id sum);

} // namespace kernelc::shader
