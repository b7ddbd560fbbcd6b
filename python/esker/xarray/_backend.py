"""The entry point."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import urlsplit

import xarray
from xarray.backends import BackendEntrypoint, StoreBackendEntrypoint

from esker import netcdf

from ._sources import is_file_object, location
from ._store import Store

_SIGNATURES = (b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF\r\n\x1a\n")
_DECODERS = (
    "mask_and_scale",
    "decode_times",
    "concat_characters",
    "decode_coords",
    "drop_variables",
    "use_cftime",
    "decode_timedelta",
)


def _store(
    source: Any,
    *,
    group: str | None = None,
    mode: str = "r",
    format: str = "NETCDF4",
    clobber: bool = True,
    diskless: bool = False,
    persist: bool = False,
    auto_complex: bool | None = None,
    lock: Any = None,
    autoclose: bool = False,
) -> Store:
    """Takes the netcdf4 engine's options."""
    options = {"format": format, "clobber": clobber, "diskless": diskless, "persist": persist}
    return Store.of(source, mode, group, lock, autoclose, auto_complex=bool(auto_complex), **options)


def _decoded(store: Store, decoders: dict[str, Any]) -> xarray.Dataset:
    try:
        return StoreBackendEntrypoint().open_dataset(store, **decoders)
    except BaseException:
        store.close()
        raise


def _take_decoders(options: dict[str, Any]) -> dict[str, Any]:
    return {name: options.pop(name) for name in _DECODERS if name in options}


def _paths(group: netcdf.Dataset, path: PurePosixPath) -> Iterator[PurePosixPath]:
    yield path
    for name, child in group.groups.items():
        yield from _paths(child, path / name)


class EskerBackendEntrypoint(BackendEntrypoint):
    """Gives the datasets that `engine="netcdf4"` gives. Reads are lazy, take no lock, and pickle."""

    description = "Open netCDF and HDF5 files, local or remote, with Esker"
    supports_groups = True
    open_dataset_parameters = ("filename_or_obj", *_DECODERS)

    def guess_can_open(self, filename_or_obj: Any) -> bool:
        if isinstance(filename_or_obj, (bytes, memoryview)):
            return bytes(filename_or_obj[:8]).startswith(_SIGNATURES)
        if is_file_object(filename_or_obj):
            position = filename_or_obj.tell()
            filename_or_obj.seek(0)
            start = filename_or_obj.read(8)
            filename_or_obj.seek(position)
            return isinstance(start, bytes) and start.startswith(_SIGNATURES)
        if not isinstance(filename_or_obj, (str, os.PathLike)):
            return False
        name = location(filename_or_obj)
        if "://" in name:
            name = urlsplit(name).path
        elif os.path.isfile(name):
            with open(name, "rb") as file:
                return file.read(8).startswith(_SIGNATURES)
        return name.lower().endswith((".nc", ".nc4", ".cdf"))

    def open_dataset(
        self, filename_or_obj: Any, *, drop_variables: str | Iterable[str] | None = None, **options: Any
    ) -> xarray.Dataset:
        decoders = {"drop_variables": drop_variables, **_take_decoders(options)}
        return _decoded(_store(filename_or_obj, **options), decoders)

    def open_groups_as_dict(
        self, filename_or_obj: Any, *, drop_variables: str | Iterable[str] | None = None, **options: Any
    ) -> dict[str, xarray.Dataset]:
        decoders = {"drop_variables": drop_variables, **_take_decoders(options)}
        top = _store(filename_or_obj, **options)
        # Below a chosen group, the names are relative to it.
        start = PurePosixPath("." if options.get("group") else "/")
        return {
            str(path): _decoded(
                top.get_child_store(str(path.relative_to(start))) if path != start else top, decoders
            )
            for path in list(_paths(top.ds, start))
        }

    def open_datatree(
        self, filename_or_obj: Any, *, drop_variables: str | Iterable[str] | None = None, **options: Any
    ) -> xarray.DataTree:
        groups = self.open_groups_as_dict(filename_or_obj, drop_variables=drop_variables, **options)
        try:
            tree = xarray.DataTree.from_dict(groups)
        except BaseException:
            next(iter(groups.values())).close()
            raise
        for path, dataset in groups.items():
            tree[path].set_close(dataset._close)
        return tree
