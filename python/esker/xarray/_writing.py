"""Writing datasets and trees."""

from __future__ import annotations

import math
import numbers
import os
import warnings
from collections.abc import Hashable, Iterable, Mapping
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
import xarray
from xarray.backends import DummyFileManager
from xarray.backends.api import DATAARRAY_NAME, DATAARRAY_VARIABLE
from xarray.backends.common import ArrayWriter
from xarray.backends.locks import get_write_lock
from xarray.backends.netCDF4_ import NetCDF4ArrayWrapper

from esker import netcdf
from esker._native import cluster

from ._appending import append
from ._drafts import drafted, publish
from ._sources import location
from ._store import Store, get_dask_scheduler
from ._times import with_room

_ATTRIBUTE_TYPES = (str, bytes, numbers.Number, np.ndarray, np.number, list, tuple)
# How much of an append comes from a cluster at once.
_BATCH_BYTES = 256 << 20


class _Part(NamedTuple):
    """What goes into one group."""

    group: str
    dataset: xarray.Dataset
    encoding: Mapping[Any, Any]
    unlimited: set[Hashable]


def _check_name(name: object, what: str, allowed: str = "a string") -> None:
    if not isinstance(name, str):
        raise TypeError(f"Invalid name for {what}: {name!r} must be {allowed}")
    if not name:
        raise ValueError(f"Invalid name for {what} '': a string must be length 1 or greater")


def _part(group: str, dataset: xarray.Dataset, encoding: Mapping[Any, Any] | None, unlimited: Any) -> _Part:
    """Refuses what it can before the file is touched."""
    for name in dataset.variables:
        if name is not None:
            _check_name(name, "variable", "a string or None")
    for attributes in (dataset.attrs, *(variable.attrs for variable in dataset.variables.values())):
        for name, value in attributes.items():
            _check_name(name, "attr")
            if not isinstance(value, _ATTRIBUTE_TYPES) or isinstance(value, bool):
                raise TypeError(f"Invalid value for attr {name!r}: netCDF cannot hold {value!r}")
    asked = dataset.encoding.get("unlimited_dims", ()) if unlimited is None else unlimited
    names = {asked} if isinstance(asked, str) or not isinstance(asked, Iterable) else set(asked)
    if unknown := names - set(dataset.dims):
        origin = "dataset.encoding" if unlimited is None else "unlimited_dims-kwarg"
        message = (
            f"Unlimited dimension(s) {unknown} declared in '{origin}' are not among the dataset's dimensions"
        )
        if unlimited is not None:
            raise ValueError(message)
        warnings.warn(message, stacklevel=4)
    return _Part(group, dataset, encoding or {}, names - {None})


def _parts(data: Any, group: str, encoding: Any, unlimited: Any, inherit: bool) -> list[_Part]:
    if isinstance(data, xarray.DataArray):
        if data.name is None or data.name in data.coords or data.name in data.dims:
            named = {} if data.name is None else {DATAARRAY_NAME: data.name}
            data = data.to_dataset(name=DATAARRAY_VARIABLE).assign_attrs(named)
        else:
            data = data.to_dataset()
    if isinstance(data, xarray.Dataset):
        return [_part(group, data, encoding, unlimited)]
    if not isinstance(data, xarray.DataTree):
        raise TypeError(f"to_netcdf writes a Dataset, a DataArray or a DataTree, not {type(data).__name__}")
    encoding, unlimited = encoding or {}, unlimited or {}
    if unknown := set(encoding) - set(data.groups):
        raise ValueError(f"unexpected encoding group name(s) provided: {unknown}")
    return [
        _part(
            group if node is data else f"{group}/{node.relative_to(data)}",
            node.to_dataset(inherit=inherit or node is data),
            encoding.get(node.path),
            unlimited.get(node.path),
        )
        for node in data.subtree
    ]


def _check_not_source(parts: list[_Part], path: str) -> None:
    """Afterwards the dataset would read the new file as if it were the old."""
    for part in parts:
        for name, variable in part.dataset.variables.items():
            source = variable.encoding.get("source", "")
            lazy = not variable._in_memory and os.path.exists(source) and os.path.exists(path)
            if lazy and os.path.samefile(source, path):
                raise PermissionError(
                    f"{name!r} is still to be read from {path}: load it first, or write another file"
                )


def _define(root: Store, parts: list[_Part], append_dim: str | None) -> ArrayWriter:
    """Writes everything but the values of dask arrays."""
    writer = ArrayWriter()
    # Every group must be measured before any grows, since they may share the dimension.
    stores = [root.get_child_store(part.group) for part in parts]
    ends = [store.records(append_dim) if append_dim else None for store in stores]
    for store, part, end in zip(stores, parts, ends, strict=True):
        if append_dim is not None and end is not None and store.ds.variables:
            append(store, part.dataset, part.encoding, append_dim, end, writer)
        else:
            unlimited = part.unlimited | ({append_dim} & set(part.dataset.dims))
            dataset, encoding = part.dataset, part.encoding
            if append_dim is not None:
                dataset, encoding = with_room(dataset, encoding, append_dim, store.format == "NETCDF4")
            dataset.dump_to_store(store, writer=writer, encoding=encoding, unlimited_dims=unlimited)
    return writer


def to_netcdf(
    data: xarray.Dataset | xarray.DataArray | xarray.DataTree,
    path: str | os.PathLike[str] | None = None,
    mode: str | None = None,
    format: str | None = None,
    group: str | None = None,
    *,
    encoding: Mapping[Any, Any] | None = None,
    unlimited_dims: Any = None,
    compute: bool = True,
    auto_complex: bool | None = None,
    write_inherited_coords: bool = False,
    append_dim: str | None = None,
    durable: bool = False,
) -> Any:
    """Writes what xarray's `to_netcdf` methods write, in one commit. Without a path it returns the bytes.

    In mode "w", a file that exists is replaced only when the new one is whole.

    `mode="a"` adds variables to a file or overwrites them. With `append_dim`, the records go after the
    file's own along that unlimited dimension, in the file's encoding; a file that does not exist is made.

    With `compute=False` the definitions replace an old file at once, and it returns a dask `Delayed`. Then,
    and under a scheduler with several processes unless it appends, each block of a dask array is a commit.
    """
    mode = mode or ("w" if append_dim is None else "a")
    parts = _parts(data, group or "", encoding, unlimited_dims, write_inherited_coords)
    if append_dim is not None and not any(append_dim in part.dataset.dims for part in parts):
        raise ValueError(f"there is no dimension {append_dim!r} to append along")
    options: dict[str, Any] = {"auto_complex": bool(auto_complex), "durable": durable}
    options["format"] = (format or "NETCDF4").upper()
    chunked = any(
        variable.chunks is not None for part in parts for variable in part.dataset.variables.values()
    )
    elsewhere = chunked and get_dask_scheduler() in ("distributed", "multiprocessing")

    if path is None:
        if not compute:
            raise NotImplementedError("to_netcdf() with compute=False is not yet implemented without a path")
        if elsewhere:
            parts = [part._replace(dataset=part.dataset.compute()) for part in parts]
        file = netcdf.Dataset("<xarray-in-memory-write>", "w", memory=0, **options)
        return _write_at_once(file, mode, parts, append_dim)

    target = location(path)

    def write(path: str, **changes: Any) -> ArrayWriter | None:
        """Returns the blocks that are left for later."""
        file = netcdf.Dataset(path, mode, **options | changes)
        if compute and (append_dim is not None or not elsewhere):
            _write_at_once(file, mode, parts, append_dim, elsewhere)
            return None
        with file, file.transaction():
            writer = _define(Store(DummyFileManager(file), mode=mode), parts, append_dim)
        if compute:
            _write_blocks(writer, path, options | changes, compute)
        return None if compute else writer

    if mode != "w" or "://" in target or (os.path.exists(target) and not os.path.isfile(target)):
        left = write(target)
    else:
        _check_not_source(parts, target)
        cluster.Draft.check_unread(target)
        with drafted(target) as draft:
            left = write(os.fspath(draft.path), durable=False)
            publish(draft, durable)
    if left is None:
        return None
    import dask

    return dask.delayed(_nothing)(_write_blocks(left, target, options, compute))


def _write_at_once(
    file: netcdf.Dataset, mode: str, parts: list[_Part], append_dim: str | None, elsewhere: bool = False
) -> Any:
    with file:
        with file.transaction():
            writer = _define(Store(DummyFileManager(file), mode=mode), parts, append_dim)
            if elsewhere:
                _gather(writer)
            else:
                writer.sync()
        return file.close()


def _gather(writer: ArrayWriter) -> None:
    """Other processes compute the blocks, and this one writes them."""
    import dask
    from dask.array.core import slices_from_chunks

    batches: list[list[Any]] = [[]]
    size = 0
    for source, target, region in zip(writer.sources, writer.targets, writer.regions, strict=True):
        corner = [part.start for part in region] if region else [0] * source.ndim
        for block, parts in zip(source.to_delayed().flat, slices_from_chunks(source.chunks), strict=True):
            if size >= _BATCH_BYTES:
                batches, size = [*batches, []], 0
            where = tuple(slice(at + it.start, at + it.stop) for at, it in zip(corner, parts, strict=True))
            batches[-1].append((block, target, where))
            size += source.itemsize * math.prod(part.stop - part.start for part in parts)
    for batch in batches:
        for values, (_, target, where) in zip(dask.compute(*(it[0] for it in batch)), batch, strict=True):
            target[where] = values


def _write_blocks(writer: ArrayWriter, path: str, options: dict[str, Any], compute: bool) -> Any:
    """Each task opens the file at `path` in its turn, wherever it runs."""
    if writer.targets:
        with closing(Store.of(path, "a", None, get_write_lock(path), True, **options)) as root:
            writer.targets = [
                NetCDF4ArrayWrapper(target.variable_name, root.get_child_store(target.datastore._group))
                for target in writer.targets
            ]
    return writer.sync(compute=compute)


def _nothing(writes: object) -> None:
    pass
