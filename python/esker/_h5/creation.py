"""The arguments of `create_dataset`."""

from __future__ import annotations

import math
import os
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from esker._h5 import filters, plists, types, values
from esker._h5.config import H5pyDeprecationWarning
from esker._h5.dataset_id import DatasetID
from esker._h5.plists import FLAG_MANDATORY, FLAG_OPTIONAL, PropDCID
from esker._h5.selections import UNLIMITED, as_limit, as_shape
from esker._native.hdf5 import GroupHandle, can_decode, can_encode

if TYPE_CHECKING:
    from esker._h5.access import PropDAID
    from esker._h5.dtypes import Dtype
    from esker._h5.selections import Shape

_FILL_TIMES = {
    "alloc": plists.FILL_TIME_ALLOC,
    "never": plists.FILL_TIME_NEVER,
    "ifset": plists.FILL_TIME_IFSET,
}


def switch(value: Any, name: str) -> bool:
    """An argument that is true, false or not given."""
    if value not in (None, True, False):
        raise TypeError(f"{name} is True, False or None, not {value!r}")
    return bool(value)


def _compressor(compression: Any, options: Any, allow_unknown: bool) -> tuple[int, Any]:
    """The filter's number and parameters."""
    if hasattr(compression, "filter_id"):
        # By its attributes, since hdf5plugin's classes derive from h5py's.
        compression, options = compression.filter_id, compression.filter_options
    elif compression is True:
        compression = "gzip"
    elif isinstance(compression, int | np.integer) and 0 <= compression <= 9:
        if options is None:
            compression, options = "gzip", compression
        elif not isinstance(options, tuple):
            raise TypeError("compression is a gzip level already, so compression_opts cannot be one")
    match compression:
        case "gzip":
            if options is not None and options not in range(10):
                raise ValueError(f"a gzip level is an integer from 0 to 9, not {options!r}")
            return filters.NUMBERS["gzip"], [filters.DEFAULT_GZIP if options is None else options]
        case "lzf":
            if options is not None:
                raise ValueError("lzf has no options")
            return filters.NUMBERS["lzf"], []
        case "szip":
            coding, pixels = ("nn", 8) if options is None else options
            if coding not in filters.SZIP_CODINGS or pixels not in range(2, 33, 2):
                raise ValueError("szip's options are 'ec' or 'nn', and an even number from 2 to 32")
            return filters.NUMBERS["szip"], [filters.SZIP_CODINGS[coding], pixels]
        case int() | np.integer():
            if not 0 < compression < 1 << 16:
                raise ValueError(f"Invalid filter number: {compression}")
            if not allow_unknown and not can_encode(int(compression)):
                why = " for writing: Esker only reads it" if can_decode(int(compression)) else ""
                raise ValueError(f"Unknown compression filter number {compression}{why}")
            return int(compression), options
    raise ValueError(f'Compression filter "{compression}" is unavailable')


def _scale_offset(factor: Any, dtype: Dtype) -> list[int]:
    if factor < 0:
        raise ValueError("scaleoffset cannot be negative")
    if dtype.kind in "iu":
        return [2, 0 if factor is True else factor]
    if dtype.kind != "f":
        raise TypeError("scaleoffset is for integers and floats")
    if factor is True:
        raise ValueError("for floats, scaleoffset is the number of decimal digits to keep")
    return [0, factor]


def _add_external(plist: PropDCID, external: Any) -> None:
    for entry in [(external, 0, UNLIMITED)] if isinstance(external, str | bytes | os.PathLike) else external:
        if not isinstance(entry, tuple):
            raise TypeError("external is a path, or a list of (path, offset, size)")
        name, offset, size = entry
        plist.set_external(name, offset, size)


def _chunk_shape(chunks: Any, shape: Shape, limit: Shape) -> Shape:
    if chunks is False:
        raise TypeError("chunks is a shape, True or None")
    chunks = as_shape(chunks)
    if len(chunks) != len(shape):
        raise ValueError("'chunks' must have same rank as dataset shape")
    if any(chunk > most for chunk, most in zip(chunks, limit, strict=True)):
        raise ValueError(f"Chunk shape must not be greater than data shape: {chunks} does not fit in {shape}")
    return as_shape(chunks)


def create_dataset(
    group: GroupHandle,
    name: str | bytes | None,
    shape: Any,
    dtype: Any,
    data: Any,
    access: PropDAID | None,
    *,
    chunks: Any = None,
    maxshape: Any = None,
    compression: Any = None,
    compression_opts: Any = None,
    shuffle: bool | None = None,
    fletcher32: bool | None = None,
    scaleoffset: int | None = None,
    allow_unknown_filter: bool = False,
    fillvalue: Any = None,
    fill_time: str | None = None,
    external: Any = None,
    track_times: bool | None = None,
    track_order: bool | None = None,
    dcpl: PropDCID | None = None,
) -> DatasetID:
    dtype, stored = (None, None) if dtype is None else types.resolve(dtype)
    array = None
    if isinstance(data, values.Empty):
        dtype, shape = values.storable(data.dtype) if dtype is None else dtype, None
    elif data is not None:
        is_text = dtype is None and values.is_numpy_text(data)
        array, dtype = (data, values.TEXT) if is_text else values.for_new_object(data, dtype)
        shape = array.shape[: array.ndim - dtype.ndim] if shape is None else as_shape(shape)
        if math.prod(shape + dtype.shape) != array.size:
            raise ValueError(f"data of shape {array.shape} does not fill the shape {shape}")
    elif shape is not None:
        shape = as_shape(shape)
    elif dtype is None:
        raise TypeError("One of data, shape or dtype must be specified")
    if dtype is None:
        message = "a dataset with neither data nor dtype is deprecated: pass dtype='f4'"
        warnings.warn(message, H5pyDeprecationWarning, stacklevel=3)
        dtype = np.dtype("f4")

    plist = PropDCID() if dcpl is None else dcpl.copy()
    if scaleoffset is not None:
        if fletcher32:
            raise ValueError("fletcher32 cannot check what scaleoffset may change")
        plist.set_filter(filters.NUMBERS["scaleoffset"], FLAG_OPTIONAL, _scale_offset(scaleoffset, dtype))
    if shuffle:
        plist.set_filter(filters.NUMBERS["shuffle"], FLAG_OPTIONAL)
    if compression is not None:
        number, parameters = _compressor(compression, compression_opts, allow_unknown_filter)
        plist.set_filter(number, FLAG_OPTIONAL, parameters)
    elif compression_opts is not None:
        raise TypeError("compression_opts needs compression")
    if fletcher32:
        plist.set_filter(filters.NUMBERS["fletcher32"], FLAG_MANDATORY)
    if external is not None:
        _add_external(plist, external)
    if fillvalue is not None:
        plist.set_fill_value(fillvalue)
    if fill_time is not None:
        if fill_time not in _FILL_TIMES:
            raise ValueError(f"fill_time is 'alloc', 'never' or 'ifset', not {fill_time!r}")
        plist.set_fill_time(_FILL_TIMES[fill_time])
    if track_times is not None:
        plist.set_obj_track_times(switch(track_times, "track_times"))
    if track_order is not None:
        plist.set_attr_creation_order(switch(track_order, "track_order"))

    limit = shape
    if not shape:
        if chunks or maxshape or plist.get_nfilters():
            kind = "Empty" if shape is None else "Scalar"
            raise TypeError(f"{kind} datasets cannot be chunked, filtered or extended")
    else:
        if maxshape is not None:
            limit = (UNLIMITED,) * len(shape) if maxshape is True else as_limit(maxshape)
        if len(limit) != len(shape):
            raise ValueError("'maxshape' must have same rank as dataset shape")
        needs_chunks = plist.get_nfilters() or (maxshape is not None and not plist.get_external_count())
        if needs_chunks and chunks is False:
            raise ValueError("filters and maxshape need chunks")
        if chunks is True or (chunks is None and needs_chunks and plist.get_layout() != plists.CHUNKED):
            plist.set_chunk(filters.guess_chunk(shape, limit, dtype.itemsize))
        elif chunks is not None:
            plist.set_chunk(_chunk_shape(chunks, shape, limit))

    space = None if shape is None else (shape, limit)
    made = plist._create(group, name, dtype, dtype if stored is None else stored, space)
    identifier = DatasetID(made)._set_access(access)
    if array is not None:
        try:
            made.write((), array.reshape(shape + dtype.shape), values.element_dtype(array, dtype))
        except BaseException:
            if name is not None and made.valid:
                group.unlink(name)
            raise
    return identifier
