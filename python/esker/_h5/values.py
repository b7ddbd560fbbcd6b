"""What users give to be stored, as arrays that the native module takes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from esker._h5.dtypes import check_string_dtype, check_vlen_dtype, ref_dtype, regionref_dtype, string_dtype
from esker._native.hdf5 import Reference, RegionReference

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from esker._h5.dtypes import Array, Dtype

TEXT = string_dtype()
_HOLDERS = {str: TEXT, bytes: string_dtype("ascii"), Reference: ref_dtype, RegionReference: regionref_dtype}


class Empty:
    """The value of a dataset or an attribute that has a type but no shape."""

    shape = None
    size = None

    def __init__(self, dtype: DTypeLike) -> None:
        self.dtype = np.dtype(dtype)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Empty) and bool(self.dtype == other.dtype)

    def __repr__(self) -> str:
        return f"Empty(dtype={self.dtype!r})"


def _item_type(data: Any) -> type | None:
    """The one type of everything in nested lists or in an untagged array of objects."""
    if isinstance(data, np.ndarray):
        untagged = data.dtype.kind == "O" and check_vlen_dtype(data.dtype) is None
        types: set[type | None] = set(map(type, data.flat)) if untagged else set()
    elif isinstance(data, list | tuple):
        types = set(map(type, data))
        if any(issubclass(kind, list | tuple | np.ndarray) for kind in types if kind):
            types = set(map(_item_type, data))
    else:
        return type(data)
    return types.pop() if len(types) == 1 else None


def storable(dtype: DTypeLike) -> Dtype:
    """The dtype itself, except that NumPy's strings of variable length are HDF5's."""
    dtype = np.dtype(dtype)
    return TEXT if dtype.kind == "T" else dtype


def retagged(given: Dtype, stored: Dtype) -> Dtype:
    """`given`, where each object means what the object of that name in `stored` means."""
    if not given.hasobject:
        return given
    if given.subdtype:
        return np.dtype((retagged(given.base, stored.base), given.shape))
    if given.names is None:
        return stored.base if stored.base.kind == "O" else given
    assert given.fields is not None
    formats = [retagged(given[n], stored[n]) if n in (stored.names or ()) else given[n] for n in given.names]
    offsets = [given.fields[name][1] for name in given.names]
    return np.dtype(
        {"names": given.names, "formats": formats, "offsets": offsets, "itemsize": given.itemsize}
    )


def element_dtype(array: Array, stored: Dtype) -> Dtype:
    """The dtype of one element in `array`, whose last axes are part of it if `stored` is an array type."""
    dtype = retagged(array.dtype, stored.base)
    return np.dtype((dtype, stored.shape)) if stored.shape else dtype


def _encoded(data: Any, dtype: Dtype) -> Array:
    """Strings for a dtype of fixed length, which NumPy would encode as ASCII."""
    text = np.asarray(data, dtype=object)
    if not all(isinstance(item, str) for item in text.flat):
        raise TypeError("a missing value cannot be stored as a string")
    return np.array([item.encode() for item in text.flat], dtype).reshape(text.shape)


def _is_text_for(data: Any, dtype: Dtype) -> bool:
    if dtype.kind != "S":
        return False
    if isinstance(data, np.ndarray) and data.dtype.kind == "T":
        return True
    return check_string_dtype(dtype) == ("utf-8", dtype.itemsize) and _item_type(data) is str


def as_array(data: Any, dtype: Dtype) -> Array:
    """Data for elements of `dtype`. Numbers keep their own type, since HDF5 clips where NumPy wraps."""
    if _is_text_for(data, dtype):
        return _encoded(data, dtype)
    if isinstance(data, np.ndarray):
        kind = data.dtype.kind
        if dtype.kind != "O" and kind != "O" and (dtype.base.kind != "V" or kind == "V"):
            return np.asarray(data, order="C")
    return np.asarray(data, dtype.base, order="C")


def is_numpy_text(data: Any) -> bool:
    """Whether it is an array of `StringDType` that the native module can read as it is."""
    return (
        type(data) is np.ndarray
        and data.dtype.kind == "T"
        and data.flags.c_contiguous
        and not hasattr(data.dtype, "na_object")
    )


def for_new_object(data: Any, dtype: Dtype | None) -> tuple[Array, Dtype]:
    """The data of a new dataset or attribute, and the dtype to store it as."""
    if dtype is None:
        dtype = _HOLDERS.get(_item_type(data))  # type: ignore[arg-type]
        if dtype is None:
            data = np.asarray(data, order="C")
            dtype = storable(data.dtype)
    return as_array(data, dtype), dtype


def _lists(value: Any, items: Any, dtype: Dtype) -> Array:
    """Elements of variable length. The last axis of a regular array runs along each."""
    try:
        regular = np.asarray(value, items)
    except (ValueError, TypeError):
        if isinstance(value, np.ndarray):
            return np.asarray(value, dtype, order="C")
        rows, shape = list(value), (len(value),)
    else:
        regular = np.atleast_1d(regular)
        shape = regular.shape[:-1]
        rows = [regular[index] for index in np.ndindex(shape)]
    lists = np.empty(len(rows), dtype)
    for n, row in enumerate(rows):
        lists[n] = row
    return lists.reshape(shape)


def _fields(value: Any, stored: Dtype, names: list[str]) -> Array:
    """A structured array that holds no other fields than `names`."""
    if stored.names is None:
        raise TypeError("Illegal slicing argument (not a compound dataset)")
    if missing := [name for name in names if name not in stored.names]:
        raise ValueError(f"the dataset's type has no field {', '.join(map(repr, missing))}")
    if len(names) == 1 and names[0] not in (getattr(getattr(value, "dtype", None), "names", None) or ()):
        field = stored[names[0]]
        column = as_array(value, field)
        holder = np.dtype([(names[0], element_dtype(column, field))])
        rows = np.empty(column.shape[: max(0, column.ndim - field.ndim)], holder)
        rows[names[0]] = column
        return rows
    if getattr(value, "dtype", np.dtype(bool)).names is None:
        value = np.asarray(value, stored)
    given = [name for name in value.dtype.names if name in names]
    return np.asarray(np.asarray(value)[given], [(name, value.dtype[name]) for name in given], order="C")


def for_assignment(value: Any, stored: Dtype, names: list[str]) -> tuple[Array, Dtype]:
    """The right side of `dataset[...] = value`, and the dtype of its elements."""
    items = check_vlen_dtype(stored)
    if names:
        array = _fields(value, stored, names)
    elif items is not None and items is not str and items is not bytes:
        array = _lists(value, items, stored)
    else:
        array = as_array(value, stored)
    if stored.shape and array.shape[-stored.ndim :] != stored.shape:
        raise TypeError(f"each element has the shape {stored.shape}, in which {array.shape} does not end")
    return array, element_dtype(array, stored)
