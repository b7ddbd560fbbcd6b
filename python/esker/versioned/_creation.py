"""Adding a dataset to a staged version."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from esker._h5 import values
from esker._h5.dataset import Dataset
from esker._h5.filters import guess_chunk
from esker._h5.group import Group
from esker._h5.selections import as_shape, chunk_slices
from esker.versioned._dataset import DatasetWrapper
from esker.versioned._version import Version, raw_data

if TYPE_CHECKING:
    from esker._h5.dtypes import Dtype
    from esker._h5.selections import Shape

DEFAULT_CHUNK_SIZE = 4096
FILTER_SETTINGS = ("compression", "compression_opts", "scaleoffset", "shuffle", "fletcher32")
#: The attributes by which a version's dataset finds its chunks.
_LAYOUT_ATTRIBUTES = ("chunks", "raw_data")


def filter_settings(dataset: Any) -> dict[str, Any]:
    """The keywords that would give a new dataset the same filters."""
    settings = {name: getattr(dataset, name) for name in FILTER_SETTINGS}
    plugins = [(int(name), options) for name, options in dataset._filters.items() if name.isdigit()]
    if plugins and settings["compression"] in (None, "unknown"):
        settings["compression"], settings["compression_opts"] = plugins[0]
    return settings


def chunk_shape(chunks: Any, shape: Shape, dtype: Dtype) -> Shape:
    if chunks is False:
        raise ValueError("a versioned dataset must have chunks")
    if chunks is None or chunks is True:
        return (DEFAULT_CHUNK_SIZE,) if len(shape) == 1 else guess_chunk(shape, None, dtype.itemsize)
    if len(found := as_shape(chunks)) != len(shape):
        raise ValueError(f"shape and chunk_size must have the same dimensionality: {shape}, {found}")
    return found


def make_pattern(owner: Group, dtype: Dtype, chunks: Shape, fillvalue: Any, **filters: Any) -> Dataset:
    """An empty dataset with no name, for what all versions of a dataset share."""
    if dtype.hasobject:
        # versioned-hdf5 could not add a version to it.
        if fillvalue not in (None, 0, "", b""):
            raise ValueError("Non-default fillvalue not supported for variable length strings and lists")
        fillvalue = None
    elif fillvalue is not None:
        fillvalue = np.asarray(fillvalue).astype(dtype.base)
    if isinstance(compression := filters.get("compression"), int) and compression < 0:
        raise ValueError(f"{compression} is an invalid filter number")
    rest = chunks[1:]
    return owner.create_dataset(
        None, (0, *rest), dtype, chunks=chunks, maxshape=(None, *rest), fillvalue=fillvalue, **filters
    )


def _check_shape(shape: Shape | None) -> Shape:
    if shape is None:
        raise NotImplementedError("Empty datasets are not supported.")
    if not shape:
        raise NotImplementedError("Scalar datasets are not implemented.")
    return shape


def create(
    version: Version, path: bytes, shape: Any, dtype: Any, data: Any, **settings: Any
) -> DatasetWrapper:
    """What is not given is as in the earlier versions of a dataset at `path`, if there are any."""
    stage, earlier = version.staging(), raw_data(version.history, path)
    dtype = None if dtype is None else values.storable(dtype)
    if isinstance(data, values.Empty):
        _check_shape(None)
    if data is not None:
        data, dtype = values.for_new_object(data, dtype)
        given = data.shape[: data.ndim - dtype.ndim]
        if shape is not None and as_shape(shape) != given:
            raise ValueError(f"data.shape {given} does not match the shape {shape}")
        shape = given
    elif shape is None:
        raise TypeError("Either shape or data must be specified")
    shape = _check_shape(as_shape(shape))
    if dtype is None:
        dtype = np.dtype(float) if earlier is None else earlier.dtype
    elif dtype.kind == "O" and dtype.metadata is None:
        dtype = values.TEXT
    chunks, fillvalue = settings.pop("chunks", None), settings.pop("fillvalue", None)
    if earlier is not None:
        chunks = earlier.chunks if chunks is None or chunks is True else chunks
        fillvalue = (
            earlier.fillvalue
            if fillvalue is None and dtype == earlier.dtype and not dtype.hasobject
            else fillvalue
        )
        if settings.get("compression") in ("gzip", "szip") and settings["compression"] == earlier.compression:
            settings.setdefault("compression_opts", earlier.compression_opts)
    pattern = make_pattern(version.owner, dtype, chunk_shape(chunks, shape, dtype), fillvalue, **settings)
    if data is not None:
        data = np.asarray(data, dtype.base, order="C")
    if (replaced := stage.replace_dataset(path, pattern.id._handle, shape)) is not None:
        version.set_aside(path, replaced)
    version.patterns[path] = pattern if earlier is None else earlier
    dataset = DatasetWrapper(version, path)
    if data is not None:
        try:
            dataset._write_block([range(length) for length in shape], data)
        except BaseException:
            stage.detach(path).abandon()
            raise
    return dataset


def _refill(old: DatasetWrapper, data: Any) -> DatasetWrapper:
    """Replaces a dataset with one of other values, keeping its attributes and, where it can, its storage."""
    version, path, settings = old._version, old._path, {}
    array, dtype = values.for_new_object(data, None)
    if raw_data(version.history, path) is None:
        settings = filter_settings(old)
        settings["chunks"] = old.chunks if array.ndim == old.ndim else None
        settings["fillvalue"] = old.fillvalue if dtype == old.dtype and not dtype.hasobject else None
    new = create(version, path, None, dtype, array, **settings)
    copy_attributes(old, new, _LAYOUT_ATTRIBUTES)
    return new


def assign(version: Version, path: bytes, source: Any) -> DatasetWrapper:
    """Stores an array, or a copy of a dataset with its attributes."""
    if not isinstance(source, Dataset | DatasetWrapper):
        if version.staging().is_group(path) is False:
            return _refill(DatasetWrapper(version, path), source)
        if raw_data(version.history, path) is not None:
            return create(version, path, None, None, source)
        array, dtype = values.for_new_object(source, None)
        return create(
            version,
            path,
            None,
            dtype,
            array,
            chunks=guess_chunk(_check_shape(array.shape), None, dtype.itemsize),
        )
    if isinstance(source, DatasetWrapper) and (source._version, source._path) == (version, path):
        return source
    shape, settings = _check_shape(source.shape), {}
    fillvalue = None if source.dtype.hasobject else source.fillvalue
    if raw_data(version.history, path) is None:
        settings = {"chunks": source.chunks, "fillvalue": fillvalue, **filter_settings(source)}
    copy = create(version, path, shape, source.dtype, None, **settings)
    if isinstance(source, DatasetWrapper) and np.array_equal(source.fillvalue, copy.fillvalue):
        pieces = source._occupied()
    else:
        pieces = chunk_slices(shape, _slab(copy.chunks, shape), None)
    for piece in pieces:
        copy[piece] = source[piece]
    copy_attributes(source, copy, _LAYOUT_ATTRIBUTES)
    return copy


def _slab(chunks: Shape, shape: Shape) -> Shape:
    """Whole chunks, about a million elements of them."""
    slab = list(chunks)
    for axis in reversed(range(len(slab))):
        slab[axis] *= max(1, min(-(-shape[axis] // chunks[axis]), (1 << 20) // math.prod(slab)))
    return tuple(slab)


def copy_attributes(source: Any, target: Any, left_out: tuple[str, ...] = ()) -> None:
    for name, value in source.attrs.items():
        if name not in left_out:
            target.attrs.create(name, value, dtype=source.attrs.get_id(name).dtype)
