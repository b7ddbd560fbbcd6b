"""Writing datasets and trees."""

from __future__ import annotations

import numbers
import os
import warnings
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray
from xarray.backends import DummyFileManager
from xarray.backends.api import DATAARRAY_NAME, DATAARRAY_VARIABLE
from xarray.backends.common import ArrayWriter
from xarray.backends.locks import get_write_lock

from esker import netcdf
from esker._native import cluster

from ._appending import append
from ._drafts import drafted, publish, publish_later, set_aside
from ._store import Store, get_dask_scheduler, location
from ._times import with_room

_ATTRIBUTE_TYPES = (str, bytes, numbers.Number, np.ndarray, np.number, list, tuple)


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
            append(store, part.dataset, append_dim, end, writer)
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

    With `compute=False` it returns a dask `Delayed`. Then, and under a scheduler with several processes, the
    definitions are one commit and each block of a dask array is another.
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

    def write(path: str, **changes: Any) -> Any:
        if compute and not elsewhere:
            return _write_at_once(netcdf.Dataset(path, mode, **options | changes), mode, parts, append_dim)
        return _write_in_blocks(path, mode, options | changes, parts, append_dim, compute)

    target = location(path)
    # Until a delayed write is computed, a file that is new shows its definitions.
    if mode != "w" or "://" in target or not (compute or os.path.exists(target)):
        writes = write(target)
        return None if compute else _delayed(_nothing, writes)
    _check_not_source(parts, target)
    cluster.Draft.check_unread(target)
    with drafted(target) as draft:
        writes = write(os.fspath(draft.path), durable=False)
        if chunked and not compute:
            return _delayed(publish_later, target, set_aside(draft), durable, writes)
        publish(draft, durable)
    return None if compute else _delayed(_nothing, writes)


def _write_at_once(file: netcdf.Dataset, mode: str, parts: list[_Part], append_dim: str | None) -> Any:
    with file:
        with file.transaction():
            _define(Store(DummyFileManager(file), mode=mode), parts, append_dim).sync()
        return file.close()


def _write_in_blocks(
    path: str, mode: str, options: dict[str, Any], parts: list[_Part], append_dim: str | None, compute: bool
) -> Any:
    """Each task opens the file in its turn, wherever it runs."""
    root = Store.of(path, mode, None, get_write_lock(path), **options)
    try:
        with root.ds.transaction():
            writer = _define(root, parts, append_dim)
    finally:
        root.close()
    for target in writer.targets:
        target.datastore.autoclose = True
    return writer.sync(compute=compute)


def _delayed(last: Callable[..., None], *arguments: Any) -> Any:
    import dask

    return dask.delayed(last)(*arguments)


def _nothing(writes: object) -> None:
    pass
