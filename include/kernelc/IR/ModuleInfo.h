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

// The references below stay valid, and unchanged, for as long as the context lives.

const Signature &signatureOf(kc::KernelOp kernel);

/// The default layout until one is set.
const Layout &layoutOf(kc::KernelOp kernel);
void setLayout(kc::KernelOp kernel, Layout layout);

/// On a module. A test can invent one: `kc.target = #kc.target<"int64 f64" {groupSize = 1024}>`.
constexpr llvm::StringLiteral kTargetAttr = "kc.target";

/// A device with no features until one is set.
const Capabilities &capabilitiesOf(mlir::ModuleOp module);
/// Leaves out the names of the target and its architecture: passes must not depend on them.
void setCapabilities(mlir::ModuleOp module, Capabilities capabilities);
/// Adds the capabilities in a test's list, such as "int64 f64". An unknown name is an error.
mlir::LogicalResult addFeatures(Capabilities &capabilities, llvm::StringRef names,
                                llvm::function_ref<mlir::InFlightDiagnostic()> emitError);

/// `kc.aligned` and `kc.aliases = [[0, 2]]` on the module.
Specialization specializationOf(mlir::ModuleOp module);
void setSpecialization(mlir::ModuleOp module, const Specialization &specialization);

/// The name that the user gave a value, or "". It is a NameLoc around the value's location.
llvm::StringRef nameOf(mlir::Value value);
void setName(mlir::Value value, llvm::StringRef name);

/// Text in a signature or a layout reaches callers as UTF-8, though a file's name need not be.
std::string withValidUTF8(llvm::StringRef text);

/// The IR type of a scalar in a register: signless, and i1 for bool.
mlir::Type typeOf(mlir::MLIRContext *context, Scalar scalar);
Scalar scalarOf(mlir::Type type, bool isSigned);

} // namespace kernelc
