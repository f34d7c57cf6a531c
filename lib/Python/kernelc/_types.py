"""The language's types, and how NumPy's correspond to them."""

from __future__ import annotations

import enum
import functools
import math
import numbers
import operator
from collections.abc import Mapping, Sequence, Set
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike, NDArray

from kernelc import _native
from kernelc._errors import ArgumentError, checked, require

if TYPE_CHECKING:
    from kernelc._module import Module


class SupportsDLPack(Protocol):
    def __dlpack_device__(self) -> Any: ...


#: The language's name for a type ("bf16", "f32x4"), or a NumPy or PyTorch dtype.
TypeLike = str | DTypeLike

SCALARS: dict[str, np.dtype[Any]] = {
    "bool": np.dtype(np.bool_),
    "i4": np.dtype(ml_dtypes.int4),
    "u4": np.dtype(ml_dtypes.uint4),
    **{f"{kind}{8 * size}": np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)},
    "f4e2m1": np.dtype(ml_dtypes.float4_e2m1fn),
    "f8e8m0": np.dtype(ml_dtypes.float8_e8m0fnu),
    "f8e4m3": np.dtype(ml_dtypes.float8_e4m3fn),
    "f8e5m2": np.dtype(ml_dtypes.float8_e5m2),
    "f16": np.dtype(np.float16),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "f32": np.dtype(np.float32),
    "f64": np.dtype(np.float64),
}
# PyTorch spells its types as NumPy does. A dtype in the other byte order prints as ">f4".
_BY_NUMPY_NAME = {str(numpy): name for name, numpy in SCALARS.items()}
_BY_NUMPY_NAME["float4_e2m1fn_x2"] = "f4e2m1"
#: The vectors that complex numbers are.
COMPLEX: dict[str, np.dtype[Any]] = {"f32x2": np.dtype("c8"), "f64x2": np.dtype("c16")}
_BY_NUMPY_NAME |= {str(numpy): name for name, numpy in COMPLEX.items()}
#: The key in the metadata of a struct's dtype, under which it has the language's name for it.
_STRUCT = "kernelc"
_LISTS = (list, tuple, range)


class Kind(enum.IntEnum):
    BOOL = 0
    SIGNED = 1
    UNSIGNED = 2
    FLOAT = 3
    VECTOR = 4
    ARRAY = 5
    STRUCT = 6


class Member(NamedTuple):
    name: str
    type: str
    bit_offset: int


class Type(NamedTuple):
    name: str
    kind: Kind
    bits: int
    members: tuple[Member, ...]

    @property
    def lane(self) -> Type:
        """What is left of a vector or an array when all its dimensions are taken off."""
        is_sequence = self.kind in (Kind.VECTOR, Kind.ARRAY)
        return _parse(self.members[0].type).lane if is_sequence else self


@functools.cache
def _parse(text: str) -> Type:
    require(text, str, "a type's name is a str")
    name, kind, bits, members = _native.type_info(text)
    return Type(name, Kind(kind), bits, tuple(Member(*member) for member in members))


def _spell(numpy: np.dtype[Any]) -> str:
    if numpy.subdtype:
        return "".join(f"[{size}]" for size in numpy.shape) + _spell(numpy.base)
    if numpy.metadata and (name := numpy.metadata.get(_STRUCT)) and numpy == dtype(name):
        return str(name)
    if numpy.names:
        return "Record{" + ",".join(f"{name}:{_spell(numpy[name])}" for name in numpy.names) + "}"
    if not numpy.isnative:
        raise ArgumentError(
            f"{numpy} has another byte order than this machine; "
            "convert the array with astype(array.dtype.newbyteorder())"
        )
    if str(numpy) not in _BY_NUMPY_NAME:
        raise ArgumentError(f"the language has no type for {numpy}")
    return _BY_NUMPY_NAME[str(numpy)]


def in_native_order(numpy: np.dtype[Any]) -> np.dtype[Any]:
    # `isnative` does not look into a field that is an array.
    return numpy if numpy.isnative and not numpy.names else numpy.newbyteorder("=")


def resolve(given: TypeLike) -> Type:
    """A string is always the language's name: "i8" has 8 bits, not NumPy's 8 bytes."""
    if isinstance(given, str):
        return _parse(given)
    if given is None:
        raise ArgumentError("None is not a type")
    if (name := str(given).removeprefix("torch.")) in _BY_NUMPY_NAME:
        return _parse(_BY_NUMPY_NAME[name])
    if str(given).startswith("torch."):
        raise ArgumentError(f"the language has no type for {given}")
    return _parse(_spell(np.dtype(given)))


@checked
def dtype(type: TypeLike, module: Module | None = None) -> np.dtype[Any]:
    """The NumPy dtype of one element. A struct's has the same fields at the same offsets.

    With `module`, the type may be named as in its source: "Block", or "Pair<f16>".
    """
    if module is not None:
        return named_dtype(module._resolve(type))
    resolved = resolve(type)
    if not resolved.members:
        return SCALARS[resolved.name]
    if resolved.kind != Kind.STRUCT:
        element = dtype(resolved.members[0].type)
        return np.dtype((element.base, (len(resolved.members), *element.shape)))
    formats = []
    for member in resolved.members:
        field = _parse(member.type)
        if field.bits % 8 or member.bit_offset % 8:
            return np.dtype((np.void, resolved.bits // 8))
        # NumPy cannot pack 4-bit values, so such a field is seen as its bytes.
        packed = np.dtype((np.uint8, (field.bits // 8,)))
        formats.append(packed if field.lane.bits == 4 else dtype(field.name))
    return np.dtype(
        {
            "names": [member.name for member in resolved.members],
            "formats": formats,
            "offsets": [member.bit_offset // 8 for member in resolved.members],
            "itemsize": resolved.bits // 8,
        }
    )


def named_dtype(type: Type) -> np.dtype[Any]:
    """Its dtype, from which `resolve` gets a struct's name back."""
    plain = dtype(type.name)
    if type.lane.kind != Kind.STRUCT:
        return plain
    named = np.dtype(plain.base, metadata={_STRUCT: type.lane.name})
    return np.dtype((named, plain.shape)) if plain.shape else named


def refuse_masked(value: Any) -> None:
    """A kernel cannot see a mask, and would use the values under it."""
    # Asking for np.ma would import it.
    is_masked = hasattr(value, "filled") and np.ma.isMaskedArray(value)
    if is_masked and np.ma.getmaskarray(value).ravel().view(np.bool_).any():
        raise ArgumentError("the array has masked elements; pass filled() or compressed() of it")


def _scalar_bits(value: Any, type: Type) -> int:
    if isinstance(value, (str, bytes, complex, np.complexfloating)):
        raise ArgumentError(f"{type.name} takes a real number, not {value!r}")
    if type.kind == Kind.FLOAT:
        return _native.float_encode(type.name, float(value))
    is_integer = isinstance(value, (np.bool_, ml_dtypes.int4, ml_dtypes.uint4))
    number = int(value) if is_integer else operator.index(value)
    lowest = -(1 << type.bits - 1) if type.kind == Kind.SIGNED else 0
    if not lowest <= number < (2 if type.kind == Kind.BOOL else lowest + (1 << type.bits)):
        raise ArgumentError(f"{number} does not fit in {type.name}")
    return number % (1 << type.bits)


def _by_name(value: Any, type: Type) -> Any:
    """Fields that have names go by them, whatever their order."""
    if type.kind != Kind.STRUCT:
        return value
    if isinstance(value, (np.void, np.ndarray)) and value.dtype.names and value.ndim == 0:
        return {name: value[name] for name in value.dtype.names}
    fields = getattr(value, "_fields", ()) if isinstance(value, tuple) else ()
    # A named tuple with names of its own is just a sequence.
    return value._asdict() if set(fields) & {member.name for member in type.members} else value


def _bits(value: Any, type: Type) -> int:
    refuse_masked(value)
    if not type.members:
        return _scalar_bits(value, type)
    value = _by_name(value, type)
    if isinstance(value, Set):
        raise ArgumentError(f"a set has no order to give the members of {type.name}")
    if isinstance(value, Mapping):
        if set(value) != {member.name for member in type.members}:
            names = ", ".join(map(str, value))
            raise ArgumentError(f"{type.name} does not have just the fields {names}")
        value = [value[member.name] for member in type.members]
    elif isinstance(value, (complex, np.complexfloating)) and type.name in COMPLEX:
        value = [value.real, value.imag]
    elif isinstance(value, numbers.Number) and type.kind != Kind.STRUCT:
        value = [value] * len(type.members)
    if len(value) != len(type.members):
        raise ArgumentError(f"{type.name} has {len(type.members)} members, not {len(value)}")
    return sum(
        _bits(item, _parse(member.type)) << member.bit_offset
        for item, member in zip(value, type.members, strict=True)
    )


def encode(value: Any, type: Type) -> bytes:
    """One element from a number, a sequence, a mapping of fields, or its bytes."""
    size = (type.bits + 7) // 8
    if isinstance(getattr(value, "_handle", None), _native.Buffer):
        raise ArgumentError(
            f"{type.name} is passed by value, and cannot be a Buffer; download() it, or declare "
            "a tensor with a named size, such as [n]f32"
        )
    if isinstance(value, np.void) and value.dtype == dtype(type.name):
        value = value.tobytes()
    if not isinstance(value, bytes):
        return _bits(value, type).to_bytes(size, "little")
    if len(value) != size:
        raise ArgumentError(f"{type.name} has {size} bytes, not {len(value)}")
    return value


def packages_of(kind: type) -> set[str]:
    """Those that define a class and its bases."""
    return {base.__module__.partition(".")[0] for base in kind.__mro__}


def to_numpy(values: Any) -> NDArray[Any]:
    """Any library's array, on the host."""
    refuse_masked(values)
    if isinstance(values, np.ndarray):
        return np.asarray(values)
    packages = packages_of(type(values)) if hasattr(values, "__dlpack__") else set()
    if "torch" in packages:
        from kernelc import _torch

        return _torch.to_numpy(values)
    if "cupy" in packages:
        return np.asarray(values.get())
    is_only_dlpack = packages and not hasattr(values, "__array__")
    return np.from_dlpack(values) if is_only_dlpack else np.asarray(values)


def _unnest(values: Any, type: Type) -> tuple[Any, tuple[int, ...]]:
    """The elements of a list, and its shape. Only lists of scalars can be nested for that."""
    shape = [len(values)]
    while not type.members and values and isinstance(values[0], _LISTS):
        shape.append(len(values[0]))
        if any(not isinstance(row, _LISTS) or len(row) != shape[-1] for row in values):
            raise ArgumentError("the rows of a nested list must have one length")
        values = [value for row in values for value in row]
    return values, tuple(shape)


def to_memory(values: Any, type: Type) -> tuple[NDArray[np.uint8], tuple[int, ...]]:
    """The bytes and the shape in elements, from an array of just that type, a list, or bytes."""
    if isinstance(values, _LISTS):
        values, shape = _unnest(values, type)
        data = np.frombuffer(b"".join(encode(value, type) for value in values), np.uint8)
        return (_pack_nibbles(data) if type.bits == 4 else data), shape
    if isinstance(values, (bytes, bytearray, memoryview)):
        data = np.frombuffer(values, np.uint8)
        if (bits := 8 * data.size) % type.bits:
            raise ArgumentError(
                f"{bits} bits are no multiple of the {type.bits} in one {type.name}"
            )
        return data, (bits // type.bits,)
    array, wanted = to_numpy(values), dtype(type.name).base
    if array.dtype.kind == "c" and type.name in COMPLEX:
        array = np.stack([array.real, array.imag], axis=-1)
    if in_native_order(array.dtype) != wanted:
        raise ArgumentError(f"the array holds {array.dtype}, but {type.name} needs {wanted}")
    shape = tuple(_native.fold_lanes(array.shape, type.name))
    data = np.ascontiguousarray(array, wanted).reshape(-1).view(np.uint8)
    return (_pack_nibbles(data) if type.lane.bits == 4 else data), shape


def from_memory(data: NDArray[np.uint8], type: Type, shape: Sequence[int]) -> NDArray[Any]:
    element = dtype(type.name)
    if type.lane.bits == 4:
        lanes = math.prod(shape) * type.bits // 4
        data = np.stack([data & 15, data >> 4], axis=1).reshape(-1)[:lanes]
    return data.view(element.base).reshape(*shape, *element.shape)


def _pack_nibbles(data: NDArray[np.uint8]) -> NDArray[np.uint8]:
    packed: NDArray[Any] = data[0::2] & 15
    packed[: data.size // 2] |= data[1::2] << 4
    return packed
