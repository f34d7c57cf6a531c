// Spells fragments and their instructions with SPV_KHR_cooperative_matrix.

#pragma once

#include "Storage.h"
#include "kernelc/IR/Hardware.h"

namespace kernelc::shader {

/// A variable of the current function, which must not have begun its code.
Id declareFragment(ModuleWriter &writer, kc::FragmentType type);

// Each takes the ids of the operation's operands.
void emitFragmentLoad(ModuleWriter &writer, Storage &storage, kc::FragmentLoadOp op, Id fragment,
                      Id start);
void emitFragmentStore(ModuleWriter &writer, Storage &storage, kc::FragmentStoreOp op, Id fragment,
                       Id start);
void emitFragmentProduct(ModuleWriter &writer, kc::FragmentMmaOp op, Id sum, Id left, Id right);

} // namespace kernelc::shader
