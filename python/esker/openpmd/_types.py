"""Element types and attribute values, between Python and the native module, where a type is a number."""

import math
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from esker._native.openpmd import TYPES

from ._enums import Datatype
from ._errors import ErrorWrongAPIUsage

STRING, CHAR, DOUBLE = map(TYPES.index, ("string", "char", "float64"))
DTYPES: list[np.dtype[Any]] = [
    np.dtype("int8" if code in (STRING, CHAR) else name) for code, name in enumerate(TYPES)
]
# Where two types have one dtype, the first stands for it.
CODES = {dtype: code for code, dtype in reversed(list(enumerate(DTYPES)))}

_DATATYPES = {
    Datatype.SCHAR: "int8",
    Datatype.CHAR: "char",
    Datatype.UCHAR: "uint8",
    Datatype.SHORT: "int16",
    Datatype.INT: "int32",
    Datatype.LONG: "int64",
    Datatype.LONGLONG: "int64",
    Datatype.USHORT: "uint16",
    Datatype.UINT: "uint32",
    Datatype.ULONG: "uint64",
    Datatype.ULONGLONG: "uint64",
    Datatype.FLOAT: "float32",
    Datatype.DOUBLE: "float64",
    Datatype.LONG_DOUBLE: "longdouble",
    Datatype.CFLOAT: "complex64",
    Datatype.CDOUBLE: "complex128",
    Datatype.CLONG_DOUBLE: "clongdouble",
    Datatype.STRING: "string",
    Datatype.BOOL: "bool",
}
_DOUBLE = struct.Struct("d")
# Such a long double fills 10 of its 16 bytes. NumPy leaves junk in the rest, which makes equal values differ.
_IS_X87 = np.finfo(np.longdouble).nmant == 63
# On macOS and Windows a long double is a double, while files from Linux hold the wider kind.
_TOO_WIDE = {TYPES.index(name) for name in ("longdouble", "clongdouble") if np.finfo(name).nmant == 52}

Encoded = tuple[int, bytes | Sequence[str], bool]


def code_of(dtype: Any) -> int:
    """Takes a `Datatype`, or whatever NumPy takes for a dtype."""
    if isinstance(dtype, Datatype):
        code = TYPES.index(_DATATYPES[dtype]) if dtype in _DATATYPES else None
    else:
        code = CODES.get(np.dtype(dtype).newbyteorder("="))
    if code is None:
        raise ErrorWrongAPIUsage(f"openPMD has no elements of type {dtype}")
    return CODES[DTYPES[code]] if code in _TOO_WIDE else code


def array_dtype(code: int) -> np.dtype[Any]:
    """The dtype that holds a dataset's elements as they are stored."""
    if code in _TOO_WIDE:
        raise TypeError(f"the elements are of type {TYPES[code]}, which NumPy lacks on this system")
    return DTYPES[code]


def _narrowed(sign_and_exponent: int, mantissa: int) -> float:
    """The double that is nearest to a long double of x86."""
    exponent = sign_and_exponent & 0x7FFF
    try:
        size = math.ldexp(mantissa, exponent - 16383 - 63)
    except OverflowError:
        size = math.nan if exponent == 0x7FFF and mantissa != 1 << 63 else math.inf
    return -size if sign_and_exponent >> 15 else size


def datatype_of(code: int) -> Datatype:
    return next(datatype for datatype, name in _DATATYPES.items() if name == TYPES[code])


def determine_datatype(dtype: Any) -> Datatype:
    """The `Datatype` of a dtype, or of an array's elements."""
    return datatype_of(code_of(dtype.dtype if isinstance(dtype, np.ndarray) else dtype))


def encode(value: Any, dtype: Any = None) -> Encoded:
    """An attribute's type, its items, and whether they are a list."""
    if dtype is None and type(value) is float:
        return DOUBLE, _DOUBLE.pack(value), False
    if isinstance(value, str):
        is_character = dtype is not None and len(value.encode()) == 1 and np.dtype(dtype).itemsize == 1
        return (CHAR, value.encode(), False) if is_character else (STRING, [value], False)
    array = np.frombuffer(value, "u1") if isinstance(value, bytes | bytearray) else np.asarray(value)
    if array.dtype.kind == "U":
        if isinstance(value, list | tuple) and not all(isinstance(item, str) for item in value):
            raise TypeError("an attribute cannot hold both strings and numbers")
        return STRING, array.ravel().tolist(), array.ndim > 0
    if array.dtype.kind not in "biufc":
        raise TypeError(f"an attribute holds numbers or strings, not {value!r}")
    # openPMD-api has no lists of booleans.
    code = code_of(
        dtype if dtype is not None else "u1" if array.dtype == bool and array.ndim else array.dtype
    )
    items = array.astype(DTYPES[code], copy=False).tobytes()
    if _IS_X87 and DTYPES[code].char in "gG":
        items = b"".join(items[start : start + 10] + bytes(6) for start in range(0, len(items), 16))
    return code, items, array.ndim > 0


def decode(code: int, items: Any) -> list[Any]:
    """An attribute's items as Python's own numbers and strings."""
    if code == STRING:
        return list(items)
    if code == CHAR:
        return list(items.decode("latin-1"))
    if code in _TOO_WIDE:
        parts = [_narrowed(top, mantissa) for mantissa, top in struct.iter_unpack("<QH6x", items)]
        items = np.array(parts, np.longdouble).tobytes()
    array = np.frombuffer(items, DTYPES[code])
    return array.astype({"f": float, "c": complex}.get(array.dtype.kind, array.dtype)).tolist()  # type: ignore[no-any-return]
