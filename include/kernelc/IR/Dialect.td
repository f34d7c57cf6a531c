// The kc dialect with its types and attributes: what the definitions of its operations share.

#ifndef KERNELC_DIALECT_TD
#define KERNELC_DIALECT_TD

include "Enums.td"
include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def KC_Dialect : Dialect {
  let name = "kc";
  let cppNamespace = "::kernelc::kc";
  let summary = "Kernels with a defined result for every operation";
  let dependentDialects = ["mlir::arith::ArithDialect", "mlir::scf::SCFDialect"];
  let useDefaultTypePrinterParser = 1;
  let useDefaultAttributePrinterParser = 1;
  let hasConstantMaterializer = 1;
  let extraClassDeclaration = [{
  private:
    void registerAttributes();
    void registerHardwareOperations();
  }];
}

def KC_Memory : TypeDef<KC_Dialect, "Memory"> {
  let mnemonic = "memory";
  let summary = "untyped memory: a buffer, or an array in shared, local or constant storage";
  let parameters = (ins EnumParameter<KC_Space>:$space);
  let assemblyFormat = "`<` $space `>`";
}

def KC_Scalar : AnyTypeOf<[AnySignlessInteger, AnyFloat]>;
def KC_Vector : FixedVectorOfRankAndType<[1], [KC_Scalar]>;
def KC_Value : AnyTypeOf<[KC_Scalar, KC_Vector]>;
def KC_Mask : AnyTypeOf<[I1, FixedVectorOfRankAndType<[1], [I1]>]>;
def KC_Index : AnyTypeOf<[I32, FixedVectorOfRankAndType<[1], [I32]>]>;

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

// Holds one of the structs that the compiler shares with the runtime. The context keeps one copy of
// each value for as long as it lives, so reading it copies nothing.
class KC_StructAttr<string name, string text, string struct> : AttrDef<KC_Dialect, name> {
  let mnemonic = text;
  let parameters = (ins AttrParameter<"::kernelc::" # struct, "",
                                      "const ::kernelc::" # struct # " &">:$value);
  let hasCustomAssemblyFormat = 1;
}

def KC_Signature : KC_StructAttr<"Signature", "signature", "Signature"> {
  let summary = "the parameters, grid and requirements of a kernel";
}

def KC_Layout : KC_StructAttr<"Layout", "layout", "Layout"> {
  let summary = "how to bind and dispatch a lowered kernel";
}

def KC_Target : KC_StructAttr<"Target", "target", "Capabilities"> {
  let summary = "the features and limits of the device that a module is lowered for";
}

class KC_Op<string mnemonic, list<Trait> traits = []> : Op<KC_Dialect, mnemonic, traits>;

#endif
