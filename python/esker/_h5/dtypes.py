"""The dtypes for what NumPy has no type of its own for. They carry the same metadata as h5py's."""

from __future__ import annotations

import codecs
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from esker._h5.config import CONFIG
from esker._native.hdf5 import Reference, RegionReference

if TYPE_CHECKING:
    from typing import TypeAlias

    from numpy.typing import DTypeLike

    Dtype: TypeAlias = np.dtype[Any]
    Array: TypeAlias = np.ndarray[Any, Any]

__all__ = [
    "check_complex_dtype",
    "check_dtype",
    "check_enum_dtype",
    "check_opaque_dtype",
    "check_ref_dtype",
    "check_string_dtype",
    "check_vlen_dtype",
    "complex_compat_dtype",
    "enum_dtype",
    "opaque_dtype",
    "ref_dtype",
    "regionref_dtype",
    "special_dtype",
    "string_dtype",
    "string_info",
    "vlen_dtype",
]


class string_info(NamedTuple):
    encoding: str
    length: int | None


def _tagged(base: Any, **metadata: Any) -> Dtype:
    tagged: Dtype = np.dtype(base, metadata=metadata)
    return tagged


def _tag(dtype: Dtype, key: str) -> Any:
    return (getattr(dtype, "metadata", None) or {}).get(key)


ref_dtype = _tagged("O", ref=Reference)
regionref_dtype = _tagged("O", ref=RegionReference)


def vlen_dtype(basetype: Any) -> Dtype:
    """Elements that are each a list of `basetype`, of any length."""
    return _tagged("O", vlen=basetype)


def string_dtype(encoding: str = "utf-8", length: int | None = None) -> Dtype:
    """Strings of `length` bytes, or of any length."""
    try:
        encoding = codecs.lookup(encoding).name
    except LookupError:
        raise ValueError(f"Invalid encoding {encoding!r}: it is 'utf-8' or 'ascii'") from None
    if encoding not in ("utf-8", "ascii"):
        raise ValueError(f"Invalid encoding {encoding!r}: it is 'utf-8' or 'ascii'")
    if length is None:
        return vlen_dtype(str if encoding == "utf-8" else bytes)
    if not isinstance(length, int | np.integer):
        raise TypeError(f"length is an integer or None, not {length!r}")
    return _tagged(f"S{length}", h5py_encoding=encoding)


def enum_dtype(values_dict: Mapping[str, int], basetype: DTypeLike = np.uint8) -> Dtype:
    """Integers that have names."""
    if np.dtype(basetype).kind not in "iu":
        raise TypeError("an enumeration's base is an integer type")
    return _tagged(basetype, enum=values_dict)


def opaque_dtype(np_dtype: DTypeLike) -> Dtype:
    """Stores a dtype that HDF5 lacks, such as `datetime64`, as bytes that are tagged with its name."""
    dtype = np.dtype(np_dtype)
    if dtype.fields is not None or dtype.subdtype is not None or dtype.hasobject:
        raise TypeError(f"{dtype} cannot be opaque: it has fields, axes or objects")
    if dtype.itemsize == 0:
        raise TypeError("an opaque dtype needs a size")
    return _tagged(dtype, h5py_opaque=True)


def complex_compat_dtype(complex_dtype: DTypeLike, names: tuple[str, str] = ("r", "i")) -> Dtype:
    """The pair of fields that has the layout of a complex dtype."""
    dtype = np.dtype(complex_dtype)
    if dtype.kind != "c":
        raise TypeError(f"{dtype} is not complex")
    part = f"{dtype.byteorder}f{dtype.itemsize // 2}"
    real, imaginary = names
    return np.dtype([(real, part), (imaginary, part)])


def check_vlen_dtype(dt: Dtype) -> Any:
    """The items' type if elements vary in length, and otherwise `None`."""
    return _tag(dt, "vlen")


def check_string_dtype(dt: Dtype) -> string_info | None:
    """The encoding and length if elements are strings."""
    items = _tag(dt, "vlen")
    if items is str or dt.kind == "T":
        return string_info("utf-8", None)
    if items is bytes:
        return string_info("ascii", None)
    return string_info(_tag(dt, "h5py_encoding") or "ascii", dt.itemsize) if dt.kind == "S" else None


def check_enum_dtype(dt: Dtype) -> dict[str, int] | None:
    """The value of each name if elements are an enumeration."""
    values: dict[str, int] | None = _tag(dt, "enum")
    return values


def check_ref_dtype(dt: Dtype) -> type[Reference] | None:
    """`Reference` or `RegionReference` if elements are references."""
    kind: type[Reference] | None = _tag(dt, "ref")
    return kind


def check_opaque_dtype(dt: Dtype) -> bool:
    return bool(_tag(dt, "h5py_opaque"))


def check_complex_dtype(dt: Dtype, names: tuple[str, str] | None = None) -> Dtype | None:
    """The complex dtype that has the layout of `dt`, if there is one."""
    if dt.kind == "c":
        return dt
    names = names or CONFIG.complex_names
    if dt.names != tuple(names) or dt[0].kind != "f" or dt[0].itemsize < 4:
        return None
    candidate = np.dtype(f"{dt[0].byteorder}c{2 * dt[0].itemsize}")
    return candidate if complex_compat_dtype(candidate, names) == dt else None


def special_dtype(**kind: Any) -> Dtype:
    """The older spelling of `vlen_dtype`, `enum_dtype` and the reference dtypes."""
    match list(kind.items()):
        case [("vlen", items)]:
            return vlen_dtype(items)
        case [("enum", (base, values))]:
            return enum_dtype(values, base)
        case [("ref", cls)] if cls in (Reference, RegionReference):
            return ref_dtype if cls is Reference else regionref_dtype
        case [("ref", _)]:
            raise ValueError("ref is Reference or RegionReference")
    raise TypeError("special_dtype takes one of vlen=type, enum=(type, values) and ref=class")


def check_dtype(**kind: Dtype) -> Any:
    """The older spelling of the `check_*_dtype` functions."""
    match list(kind.items()):
        case [(("vlen" | "enum" | "ref") as key, dtype)]:
            return _tag(dtype, key)
    raise TypeError("check_dtype takes one of vlen, enum and ref")
