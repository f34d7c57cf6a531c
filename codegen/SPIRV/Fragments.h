// Spells fragments and their instructions with SPV_KHR_cooperative_matrix.

#pragma once

#include "Storage.h"

namespace kernelc::shader {

/// A variable of the current function, which must not have begun its code.
Id declareFragment(ModuleWriter &writer, kc::FragmentType type);

/// Gives the result, or 0 if there is none.
Id emitFragmentInstruction(ModuleWriter &writer, Storage &storage, kc::HardwareOp op,
                           llvm::ArrayRef<Id> inputs);

} // namespace kernelc::shader
