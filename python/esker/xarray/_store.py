"""One group of a file, as xarray's store."""

from __future__ import annotations

import io
import os
import posixpath
from typing import Any

import numpy as np
import xarray
from xarray.backends import BackendArray, CachingFileManager, NetCDF4DataStore, locks
from xarray.coding.strings import create_vlen_dtype
from xarray.core import indexing

from esker import netcdf
from esker._native.netcdf import NcFile
from esker.netcdf._session import Session

from ._sources import is_file_object, location

# Older releases of xarray keep it private.
get_dask_scheduler = vars(locks).get("get_dask_scheduler") or vars(locks)["_get_scheduler"]


class _Reader(netcdf.Dataset):
    """xarray's cache closes a file to make room, perhaps while another thread reads it. This one closes only
    when its last user lets go, so reads need no lock."""

    __slots__ = ()

    def close(self) -> None:
        pass


def _read_object(file: Any, mode: str, auto_complex: bool = False, **_: Any) -> _Reader:
    """The object stays open, since it is the caller's."""
    if mode != "r":
        raise ValueError(f"a file object can only be read, not opened in mode {mode!r}")
    if isinstance(file, io.TextIOBase):
        raise TypeError('a file object must give bytes: open it with "rb"')
    name = name if isinstance(name := getattr(file, "name", None), str) else "<file object>"
    session, reader = Session(NcFile.reading(file, name), name, None, None), _Reader.__new__(_Reader)
    session.auto_complex = auto_complex
    reader._adopt(session)
    return reader


class LazyArray(BackendArray):
    __slots__ = ("dtype", "name", "shape", "store")

    def __init__(self, store: Store, name: str, variable: netcdf.Variable) -> None:
        self.store, self.name, self.shape = store, name, variable.shape
        self.dtype = create_vlen_dtype(str) if variable.dtype is str else variable.dtype

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.OUTER, self._read)

    def _read(self, key: tuple[Any, ...]) -> Any:
        # The file may have grown since it was first opened.
        key = tuple(
            slice(*index.indices(length)) if isinstance(index, slice) and (index.step or 1) > 0 else index
            for index, length in zip(key, self.shape, strict=True)
        )
        with self.store.lock:
            return self.store.raw_variable(self.name)[key]


class Store(NetCDF4DataStore):
    """What is written, and how it is encoded, is left to xarray's own store for netCDF4-python."""

    __slots__ = ()

    def __init__(
        self,
        manager: Any,
        group: str | None = None,
        mode: str = "r",
        lock: Any = None,
        autoclose: bool = False,
    ) -> None:
        self._manager, self._group, self._mode = manager, group, mode
        self.lock, self.autoclose, self.is_remote = locks.ensure_lock(lock), autoclose, False
        dataset = self.ds
        self.format, self._filename = dataset.data_model, dataset.filepath()

    @classmethod
    def of(
        cls, source: Any, mode: str, group: str | None, lock: Any, autoclose: bool = False, **options: Any
    ) -> Store:
        """`options` are those of `Dataset`."""
        opener: Any = _Reader if mode == "r" else netcdf.Dataset
        if isinstance(source, (bytes, memoryview)):
            source, options["memory"] = "<xarray-in-memory-read>", bytes(source)
        elif is_file_object(source):
            opener = _read_object
        elif isinstance(source, (str, os.PathLike)):
            source = location(source)
        else:
            kind = type(source).__name__
            raise TypeError(f"the esker engine takes a path, a URL, an open file or bytes, not {kind}")
        manager = CachingFileManager(opener, source, mode=mode, kwargs=options)
        try:
            return cls(manager, group, mode, lock, autoclose)
        except BaseException:
            manager.close()
            raise

    def get_child_store(self, group: str) -> Store:
        path = posixpath.join(self._group or "", group)
        return Store(self._manager, path, self._mode, self.lock, self.autoclose)

    def _acquire(self, needs_lock: bool = True) -> Any:
        if self._group is not None and not isinstance(self._group, str):
            raise ValueError("group must be a string or None")
        group = self._manager.acquire()
        for name in filter(None, (self._group or "").split("/")):
            if self._mode == "r" and name not in group.groups:
                raise OSError(f"group not found: {name}")
            group = group.createGroup(name)
        return group

    def raw_variable(self, name: str) -> netcdf.Variable:
        """xarray does its own masking, scaling and joining of characters."""
        variable: netcdf.Variable = self.ds.variables[name]
        variable.set_auto_maskandscale(False)
        variable.set_auto_chartostring(False)
        return variable

    def records(self, name: str) -> int | None:
        """The length of the unlimited dimension that has this name here, if there is a dimension at all."""
        found = (group.dimensions.get(name) for group in self.ds._lineage())
        dimension = next((each for each in found if each is not None), None)
        if dimension is not None and not dimension.isunlimited():
            raise ValueError(f"cannot append along {name!r}, which is not an unlimited dimension")
        return None if dimension is None else len(dimension)

    def get_attrs(self) -> dict[str, Any]:
        attributes: dict[str, Any] = self.ds._attributes()
        return attributes

    def open_store_variable(self, name: str, var: netcdf.Variable) -> xarray.Variable:
        array, dimensions, attributes = LazyArray(self, name, var), var.dimensions, var._attributes()
        dtype, datatype = var.dtype, var.datatype
        if isinstance(datatype, netcdf.EnumType):
            dtype = np.dtype(dtype, metadata={"enum": datatype.enum_dict, "enum_name": datatype.name})
        if array.dtype.kind == "S" and "_FillValue" in attributes:
            attributes["_FillValue"] = np.bytes_(attributes["_FillValue"])

        encoding: dict[str, Any] = {"dtype": dtype, **(var.filters() or {})}
        if (chunks := var.chunking()) == "contiguous":
            encoding |= {"contiguous": True, "chunksizes": None}
        elif chunks is not None:
            preferred = dict(zip(dimensions, chunks, strict=True))
            encoding |= {"contiguous": False, "chunksizes": tuple(chunks), "preferred_chunks": preferred}
        if "least_significant_digit" in attributes:
            encoding["least_significant_digit"] = attributes.pop("least_significant_digit")
        encoding |= {"source": self._filename, "original_shape": array.shape}
        return xarray.Variable(dimensions, indexing.LazilyIndexedArray(array), attributes, encoding)
