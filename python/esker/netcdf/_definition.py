"""From `createVariable`'s arguments to a variable in the file, and back."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from esker._h5.filters import SZIP_CODINGS
from esker._native.hdf5 import BLOSC_METHODS, FILTERS

from ._entry import COMPLEX_DIMENSION, complex_of, is_complex_axis
from ._types import (
    ATOMIC,
    STRING,
    STRINGS,
    CompoundType,
    Dtype,
    EnumType,
    UserType,
    atomic_id,
    default_fillvals,
    visible_types,
)

if TYPE_CHECKING:
    from esker._native.netcdf import NcDimension

    from ._dataset import Dataset

BLOSC, FLETCHER32, SHUFFLE, SZIP = (FILTERS[name] for name in ("blosc", "fletcher32", "shuffle", "szip"))
_LEVELLED = {"zlib": FILTERS["deflate"], "zstd": FILTERS["zstd"], "bzip2": FILTERS["bzip2"]}
_BLOSC_METHODS = [f"blosc_{name.removeprefix('blosc')}" for name in BLOSC_METHODS]
_ATOMIC_CODES = {dtype.str[1:]: np.dtype(dtype.str) for dtype in ATOMIC.values() if dtype.kind in "iuf"}

Filters = list[tuple[int, list[int]]]


def compression_filters(
    compression: str | None, level: int, shuffle: bool, szip_coding: str, szip_pixels: int, blosc_shuffle: int
) -> Filters:
    if not compression or not level:
        return []
    if compression == "szip":
        if szip_coding not in SZIP_CODINGS:
            raise ValueError("unknown szip coding ('ec' or 'nn' supported)")
        return [(SZIP, [SZIP_CODINGS[szip_coding], int(szip_pixels)])]
    # Zstandard has negative levels, and a filter's parameters are unsigned.
    stored_level = int(level) & 0xFFFFFFFF
    if compression in _BLOSC_METHODS:
        return [(BLOSC, [0, 0, 0, 0, stored_level, int(blosc_shuffle), _BLOSC_METHODS.index(compression)])]
    if compression not in _LEVELLED:
        raise ValueError(f"Unsupported value for compression kwarg: {compression!r}")
    shuffling: Filters = [(SHUFFLE, [])] if shuffle and compression == "zlib" else []
    return [*shuffling, (_LEVELLED[compression], [stored_level])]


def describe_filters(filters: Filters) -> dict[str, Any]:
    stored = dict(filters)
    found: dict[str, Any] = dict.fromkeys(["zlib", "szip", "zstd", "bzip2", "blosc"], False)
    found |= {"shuffle": SHUFFLE in stored, "complevel": 0, "fletcher32": FLETCHER32 in stored}
    for name, number in _LEVELLED.items():
        if parameters := stored.get(number):
            found[name], found["complevel"] = True, parameters[0] - (parameters[0] >> 31 << 32)
    if len(blosc := stored.get(BLOSC, [])) == 7 and blosc[6] < len(_BLOSC_METHODS):
        found["blosc"], found["complevel"] = (
            {"compressor": _BLOSC_METHODS[blosc[6]], "shuffle": blosc[5]},
            blosc[4],
        )
    if len(szip := stored.get(SZIP, [])) >= 2:
        found["szip"] = {
            "coding": "nn" if szip[0] & SZIP_CODINGS["nn"] else "ec",
            "pixels_per_block": szip[1],
        }
    return found


def checked_chunks(chunks: Sequence[int], axes: Sequence[NcDimension], contiguous: bool) -> list[int]:
    if contiguous:
        raise ValueError("cannot specify chunksizes for a contiguous dataset")
    if len(chunks) != len(axes):
        raise ValueError("chunksizes must be a sequence with the same length as dimensions")
    if any(not axis.is_unlimited() and chunk > axis.size() for chunk, axis in zip(chunks, axes, strict=True)):
        raise ValueError("chunksize cannot exceed dimension size")
    return [int(chunk) for chunk in chunks]


def checked_quantize(digits: int, mode: str) -> tuple[int, str]:
    if mode not in ("BitGroom", "GranularBitRound", "BitRound"):
        raise ValueError(
            f"'quantize_mode' must be 'BitGroom', 'GranularBitRound' or 'BitRound', got '{mode}'"
        )
    return int(digits), mode


def resolve_type(group: Dataset, datatype: Any, endian: str) -> UserType | Dtype:
    """One of this file's types, or a dtype."""
    if type(datatype) is str and endian == "native" and datatype in _ATOMIC_CODES:
        return _ATOMIC_CODES[datatype]
    model = group._session.data_model
    if endian not in ("little", "big", "native"):
        raise ValueError(f"'endian' keyword argument must be 'little', 'big' or 'native', got '{endian}'")
    if endian != "native" and model.startswith("NETCDF3"):
        raise RuntimeError(f"only endian='native' allowed for NETCDF3 files, got '{endian}'")
    if isinstance(datatype, UserType) and datatype.dtype is not str:
        return _own_type(group, datatype)
    dtype = np.dtype(str if isinstance(datatype, UserType) else datatype)
    if dtype.kind in "UT" or (dtype.kind == "S" and dtype.itemsize > 1):
        if model != "NETCDF4":
            raise ValueError(
                "Variable length strings are only supported for the NETCDF4 format. "
                "In other formats, store characters along one more dimension: see stringtochar."
            )
        return STRINGS
    if dtype.kind == "c" and dtype.itemsize <= 16:
        if not group._session.auto_complex:
            raise ValueError(f"complex datatypes ({dtype}) are only supported with `auto_complex=True`")
    elif atomic_id(dtype) is None:
        raise TypeError(f"Illegal primitive data type: netCDF has no {dtype}")
    stated = {"<": "little", ">": "big", "=": sys.byteorder}.get(dtype.byteorder)
    if stated not in (None, sys.byteorder if endian == "native" else endian):
        warnings.warn("endian-ness of dtype and endian kwarg do not match, using endian kwarg", stacklevel=4)
    return dtype


def _own_type(group: Dataset, given: UserType) -> UserType:
    """A type of another file stands for its like in this one."""
    alike = [each for each in visible_types(group) if each._meaning() == given._meaning()]
    if not alike:
        root = group._lineage()[-1]
        everywhere = (each for other in root._descendants() for each in visible_types(other))
        alike = [each for each in everywhere if each._meaning() == given._meaning()]
    if not alike:
        raise ValueError(f"type {given.name} does not match any type that this file defines")
    found = max(alike, key=lambda each: (each.name == given.name, each._nc_type == given._nc_type))
    return given if (found._nc_type, found.name) == (given._nc_type, given.name) else found


def complex_storage(group: Dataset, dtype: Dtype) -> tuple[int, list[NcDimension]]:
    """The type id, and any further axis, that hold complex numbers in this file."""
    part = np.dtype(f"f{dtype.itemsize // 2}")
    if group._session.data_model == "NETCDF4":
        known = [
            each for each in visible_types(group) if complex_of(each) is not None and each.dtype[0] == part
        ]
        name = f"_PFNC_{'DOUBLE' if part.itemsize == 8 else 'FLOAT'}_COMPLEX_TYPE"
        return (known[0] if known else CompoundType(group, [("r", part), ("i", part)], name))._nc_type, []
    axes = [axis for _, axis in group._handle.dimensions() if is_complex_axis(axis)]
    return atomic_id(part) or 0, axes[:1] or [group._handle.add_dimension(COMPLEX_DIMENSION, 2)]


def fill_elements(datatype: UserType | Dtype, fill_value: Any) -> bytes | list[bytes] | None:
    """The value of `_FillValue`, if there is to be one."""
    if fill_value is None or fill_value is False:
        return None
    if isinstance(fill_value, str) and fill_value == "default":
        if isinstance(datatype, UserType):
            warnings.warn("WARNING: there is no default fill value for this data type", stacklevel=4)
            return None
        fill_value = default_fillvals[datatype.str[1:]]
    if isinstance(datatype, UserType):
        if datatype._nc_type == STRING:
            return [fill_value if isinstance(fill_value, bytes) else str(fill_value).encode()]
        if not isinstance(datatype, EnumType):
            raise AttributeError("cannot set _FillValue attribute for VLEN or compound variable")
        datatype = datatype.dtype
    element = np.array(fill_value, datatype.newbyteorder("="))
    if element.size != 1:
        raise AttributeError("NetCDF: Invalid argument: _FillValue must be one element")
    return element.tobytes()
