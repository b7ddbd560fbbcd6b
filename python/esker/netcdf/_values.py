"""Reading and writing a variable's values."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from ._characters import chartostring, stringtochar
from ._conventions import Array
from ._types import ATOMIC, CHAR, CompoundType, EnumType

if TYPE_CHECKING:
    from esker._native.netcdf import NcRegion

    from ._entry import Entry

_CHARACTER = ATOMIC[CHAR]


class MisfitError(IndexError, ValueError, RuntimeError):
    """A write does not fit its variable. netCDF4-python raises one of these three, depending on the index."""


def read(entry: Entry, key: Any) -> Any:
    if entry.stored is None:
        return _read_lists(entry, key)
    values = entry.handle.read(key, entry.ndim, entry.stored)
    user = entry.user
    if entry.dtype is not entry.stored:
        values = values.astype(entry.dtype, copy=False)
    if isinstance(user, CompoundType):
        if entry.chartostring and values.dtype.names:
            values = values.view(user.dtype_view)
        return values[()] if entry.ndim else values
    if not (entry.mask or entry.scale or entry.chartostring):
        return values[()] if entry.ndim and not values.ndim else values

    conventions = entry.conventions
    if entry.scale and conventions.is_unsigned and values.dtype.kind == "i":
        values = values.view(values.dtype.str.replace("i", "u"))
    if entry.chartostring and conventions.encoding is not None and _is_whole_strings(entry, key, values):
        return chartostring(values, conventions.encoding)
    if entry.ndim and not values.ndim:
        # One element is a scalar, and so has the native byte order.
        values = values.astype(values.dtype.newbyteorder("="), copy=False) if entry.mask else values[()]
    found = conventions.masked(values, entry.always_mask) if entry.mask else values
    if entry.scale and conventions.is_packed and user is None:
        return conventions.unpacked(found)
    return found


def _is_whole_strings(entry: Entry, key: Any, values: Array) -> bool:
    if values.dtype != _CHARACTER or not values.ndim:
        return False
    last = entry.handle.locate(key, entry.ndim, None).axes[-1]
    return isinstance(last, tuple) and last[1] == entry.handle.shape()[-1]


def _read_lists(entry: Entry, key: Any) -> Any:
    region, dtype, conventions = entry.handle.locate(key, entry.ndim, None), entry.dtype, entry.conventions
    items: list[Any]
    if dtype is str:
        encoding = conventions.encoding or "utf-8"
        items = [text.partition(b"\0")[0].decode(encoding) for text in entry.handle.read_lists(region, 1)]
    else:
        items = [
            np.frombuffer(item, dtype).copy() for item in entry.handle.read_lists(region, dtype.itemsize)
        ]
        if entry.scale and conventions.is_packed:
            items = [conventions.unpacked(item) for item in items]
    if not region.shape:
        return items[0]
    values = np.fromiter(items, object, len(items)).reshape(region.shape)
    return np.flip(values, region.reversed).copy() if region.reversed else values


def _arrange(values: Array, region: NcRegion) -> Array:
    """One value for each place, in the file's order."""
    shape = region.shape
    if values.size != math.prod(shape):
        if values.ndim == 1 == len(region.counts) and values.size != 1:
            raise MisfitError(
                f"size of data array does not conform to slice: {values.size} values for {shape}"
            )
        try:
            values = np.broadcast_to(values, region.counts)
        except ValueError:
            values = np.broadcast_to(values, shape)
    return np.ascontiguousarray(np.flip(values.reshape(shape), region.reversed) if shape else values)


def write(entry: Entry, key: Any, given: Any) -> None:
    if not entry.ndim and np.asarray(key).dtype.kind in "iu":
        raise IndexError("a scalar variable takes no integer index: use v[...] = value")
    if entry.stored is None:
        _write_lists(entry, key, given)
        return
    user, dtype, conventions = entry.user, entry.dtype, entry.conventions
    if entry.chartostring and conventions.encoding is not None and dtype == _CHARACTER:
        given = _as_characters(entry, given, conventions.encoding)
    if isinstance(user, CompoundType) and dtype.names:
        values = _as_structures(user, given)
    else:
        values = given
        if not isinstance(given, (np.ndarray, np.generic)):
            exact = not (entry.scale and conventions.is_packed) or dtype.kind not in "iuf"
            # Only packing brings such numbers into the range of an integer type.
            wide = not exact and (dtype.kind != "f" or conventions.offset is not None)
            values = np.array(given, np.float64 if wide else dtype)
        if isinstance(user, EnumType):
            values = np.ma.filled(values)
            if not np.isin(values, np.array(list(user.enum_dict.values()), dtype)).all():
                raise ValueError("trying to assign illegal value to Enum variable")
        elif user is None:
            values = conventions.rounded(values)
            if entry.scale:
                values = conventions.packed(values)
    try:
        entry.handle.write(key, entry.ndim, np.asarray(values, entry.stored, order="C"), _arrange)
    except IndexError as error:
        raise MisfitError(*error.args) from None


def _as_characters(entry: Entry, given: Any, encoding: str) -> Any:
    texts = np.asarray(given)
    if not entry.ndim or texts.dtype.kind not in "SU":
        return given
    if texts.dtype == _CHARACTER and not isinstance(given, bytes):
        return given
    length = entry.handle.shape()[-1] or None
    return stringtochar(texts, encoding, length).reshape(*texts.shape, -1 if length is None else length)


def _as_structures(compound: CompoundType, given: Any) -> Array:
    """A field that is a row of characters may be given as that, or as a string."""
    if not isinstance(given, (np.ndarray, np.generic)):
        given = np.array(given, compound.dtype_view).view(compound.dtype)
    values = np.asarray(given)
    if not values.dtype.names or values.dtype == compound.dtype:
        return values
    return compound._converted(values)


def _write_lists(entry: Entry, key: Any, given: Any) -> None:
    dtype, conventions = entry.dtype, entry.conventions
    kind = given.dtype.kind if isinstance(given, np.ndarray) else None
    is_one = kind is None if dtype is str else kind != "O"
    if is_one:
        values = np.empty((), object)
        values[()] = given
    elif kind in ("S", "U") and isinstance(given, np.ma.MaskedArray):
        raise TypeError("masked arrays cannot be assigned by VLEN str slices")
    elif kind not in ("S", "U", "O"):
        raise TypeError("only numpy string, unicode or object arrays can be assigned to VLEN str var slices")
    else:
        values = np.asarray(given, object)
    region = entry.handle.locate(key, entry.ndim, values.shape)
    if is_one and region.shape:
        raise IndexError("data can only be assigned to VLEN variables using integer indices")

    def text(item: Any) -> bytes:
        if not isinstance(item, (str, bytes)):
            raise TypeError(f"a string variable cannot hold a {type(item).__name__}")
        encoded = item.encode(conventions.encoding or "utf-8") if isinstance(item, str) else item
        return encoded.partition(b"\0")[0]

    def numbers(item: Any) -> bytes:
        array = np.asanyarray(item)
        if entry.scale and (is_one or conventions.is_packed):
            array = conventions.packed(array)
        if array.dtype != dtype:
            raise TypeError(f"wrong data type: should be {dtype}, got {array.dtype}")
        return np.asarray(array, dtype.newbyteorder("=")).tobytes()

    items = list(map(text if dtype is str else numbers, _arrange(values, region).ravel().tolist()))
    if items:
        entry.handle.write_lists(region, items, 1 if dtype is str else dtype.itemsize)
