"""Part of h5py's `h5t`: the types that `get_type` gives and `dtype=` takes."""

import re as _re

from esker._h5 import types as _types
from esker._h5.dtypes import *  # noqa: F403
from esker._h5.types import *  # noqa: F403
from esker._native.hdf5 import ElementType as _ElementType

C_S1 = _types.type_id(_ElementType.c_string(1, False, _types.STR_NULLTERM))


def __getattr__(name: str) -> _types.TypeID:
    """The predefined numbers, such as `STD_I32BE`, `STD_B8LE`, `IEEE_F64LE` and `COMPLEX_IEEE_F32LE`."""
    found = _re.fullmatch(r"(STD_[IUB](?:8|16|32|64)|(?:COMPLEX_)?IEEE_F(?:16|32|64))(LE|BE)", name)
    if found is None:
        raise AttributeError(f"module 'esker.h5t' has no attribute {name!r}")
    family = found[1].rstrip("0123456789")
    kind, size = family[-1].lower().replace("b", "u"), int(found[1][len(family) :]) // 8
    number = _types.py_create(f"{'<' if found[2] == 'LE' else '>'}{kind}{size}")._type
    if family == "STD_B":
        return _types.type_id(number.as_bitfield())
    return _types.type_id(number.as_complex() if family.startswith("COMPLEX") else number)
