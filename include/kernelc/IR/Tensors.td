// Tensors, which are buffers whose parameter has a shape. Ops.td includes this file. A view of a
// tensor exists only in the front end: these operations speak of the parameter's own dimensions.

def KC_ShapeOp : KC_Op<"shape", [Pure]> {
  let summary = "One of the ShapeWords of a tensor: a size, or half of a stride or of the origin";
  let arguments = (ins KC_Memory:$tensor, I32Attr:$part);
  let results = (outs I32:$result);
  let assemblyFormat = "$tensor `,` $part attr-dict `:` qualified(type($tensor))";
  let hasVerifier = 1;
}

def KC_ElementOp : KC_Op<"element", [Pure]> {
  let summary = "The number of an element in its tensor's span";
  let description = [{
    That may need more than 32 bits, so the result can only be an index of an access to the tensor.
    It means nothing if a coordinate is outside its dimension.
  }];
  let arguments = (ins KC_Memory:$tensor, Variadic<I32>:$coordinates);
  let results = (outs I32:$result);
  let assemblyFormat = "$tensor `[` $coordinates `]` attr-dict `:` qualified(type($tensor))";
  let hasVerifier = 1;
}

def KC_PositionOp : KC_Op<"position", [Pure]> {
  let summary = "This work-item's coordinate in the tensor whose shape is the grid";
  let arguments = (ins I32Attr:$dimension);
  let results = (outs I32:$result);
  let assemblyFormat = "$dimension attr-dict";
  let hasVerifier = 1;
}
