// The facts that travel with a module as attributes, read and written as the runtime's structs.
// A module holds one kernel and the functions that it calls.

#pragma once

#include "kernelc/ABI/Program.h"
#include "kernelc/IR/Dialect.h"

namespace kernelc {

/// A context with the dialects loaded and no threads of its own.
std::unique_ptr<mlir::MLIRContext> createContext();

/// Checks what the verifier cannot: that the module has exactly one kernel, and only operations
/// and types that kernelc defines. For IR that comes from outside.
mlir::LogicalResult verifyInput(mlir::ModuleOp module);

kc::KernelOp kernelOf(mlir::ModuleOp module);

/// JSON is how attributes and the runtime's structs meet.
std::string toJson(mlir::Attribute attribute);

Signature signatureOf(kc::KernelOp kernel);
mlir::DictionaryAttr toAttribute(mlir::MLIRContext *context, const Signature &signature);

/// The default layout until one is set.
Layout layoutOf(kc::KernelOp kernel);
void setLayout(kc::KernelOp kernel, const Layout &layout);

/// `kc.features = "int64 f64 …"` and `kc.limits = {groupSize = 1024, …}` on the module, so that a
/// test can invent a target. The target's name is left out: passes must not depend on it.
Capabilities capabilitiesOf(mlir::ModuleOp module);
void setCapabilities(mlir::ModuleOp module, const Capabilities &capabilities);

/// `kc.aligned` and `kc.aliases = [[0, 2]]` on the module.
Specialization specializationOf(mlir::ModuleOp module);
void setSpecialization(mlir::ModuleOp module, const Specialization &specialization);

/// The name that the user gave a value, or "". It is a NameLoc around the value's location.
llvm::StringRef nameOf(mlir::Value value);
void setName(mlir::Value value, llvm::StringRef name);

/// The IR type of a scalar in a register: signless, and i1 for bool.
mlir::Type typeOf(mlir::MLIRContext *context, Scalar scalar);
Scalar scalarOf(mlir::Type type, bool isSigned);

} // namespace kernelc
