"""Part of h5py's `h5t`: the types that `get_type` gives and `dtype=` takes."""

import re as _re

from esker._h5 import types as _types
from esker._h5.dtypes import *  # noqa: F403
from esker._h5.types import *  # noqa: F403
from esker._native.hdf5 import ElementType as _ElementType

C_S1 = _types.type_id(_ElementType.c_string(1, False, _types.STR_NULLTERM))

_NATIVE = {
    **{f"{sign}INT{bits}": f"{sign.lower()}int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)},
    **{"FLOAT16": "float16", "FLOAT": "float32", "DOUBLE": "float64", "LDOUBLE": "longdouble"},
}


def __getattr__(name: str) -> _types.TypeID:
    """The predefined numbers, such as `STD_I32BE`, `STD_B8LE`, `NATIVE_INT16` and `COMPLEX_IEEE_F32LE`."""
    if (native := _re.fullmatch(r"NATIVE_(\w+?)(_COMPLEX)?", name)) and native[1] in _NATIVE:
        number = _types.py_create(_NATIVE[native[1]])._type
        return _types.type_id(number.as_complex() if native[2] else number)
    found = _re.fullmatch(r"(STD_[IUB](?:8|16|32|64)|(?:COMPLEX_)?IEEE_F(?:16|32|64))(LE|BE)", name)
    if found is None:
        raise AttributeError(f"module 'esker.h5t' has no attribute {name!r}")
    family = found[1].rstrip("0123456789")
    kind, size = family[-1].lower().replace("b", "u"), int(found[1][len(family) :]) // 8
    number = _types.py_create(f"{'<' if found[2] == 'LE' else '>'}{kind}{size}")._type
    if family == "STD_B":
        return _types.type_id(number.as_bitfield())
    return _types.type_id(number.as_complex() if family.startswith("COMPLEX") else number)
