"""A mapping from names to the objects in a file."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from esker._atomic import atomic
from esker._h5 import creation, values
from esker._h5.access import DATASET_KEYWORDS, PropDAID, take_dataset_access
from esker._h5.base import Datatype, HLObject, encoded
from esker._h5.config import CONFIG
from esker._h5.dataset import Dataset
from esker._h5.dataset_id import DatasetID
from esker._h5.external import Follower
from esker._h5.ids import GroupID
from esker._h5.links import ExternalLink, SoftLink, link_to
from esker._h5.mapping import Members
from esker._h5.origin import Origin
from esker._h5.selections import as_shape
from esker._h5.types import type_id
from esker._h5.vds import VirtualLayout
from esker._native.hdf5 import DatasetHandle, GroupHandle, Handle, Reference

_SETTINGS = (
    "shape",
    "dtype",
    "chunks",
    "compression",
    "compression_opts",
    "scaleoffset",
    "shuffle",
    "fletcher32",
)


def wrap(handle: Handle) -> Any:
    if isinstance(handle, DatasetHandle):
        return Dataset(DatasetID(handle))
    if isinstance(handle, GroupHandle):
        return Group(GroupID(handle))
    return Datatype(type_id(handle.named_type(), handle))


def _first(results: Iterable[Any]) -> Any:
    return next((result for result in results if result is not None), None)


class Group(HLObject, Members):
    """Names may be paths, as `str` or `bytes`. Groups that a new path lacks are made."""

    _id: GroupID

    def __init__(self, bind: GroupID) -> None:
        if not isinstance(bind, GroupID):
            raise ValueError(f"{bind} is not a GroupID")
        self._id = bind

    @property
    def id(self) -> GroupID:
        return self._id

    def __getitem__(self, name: str | bytes | Reference) -> Any:
        handle = self._id._handle
        return wrap(handle.dereference(name) if isinstance(name, Reference) else handle.open(name))

    def get(
        self,
        name: Any,
        default: Any = None,
        getclass: bool = False,
        getlink: bool = False,
        elink_mode: str | None = None,
        elink_locking: bool | str | None = None,
        elink_swmr: bool | None = None,
    ) -> Any:
        """The object at `name`, or its class, or the link that leads to it, or that link's class.

        With an `elink_*` argument, the files that external links name are opened afresh, as it says.
        """
        group, find = self, self.__getitem__
        try:
            if (elink_mode, elink_locking, elink_swmr) != (None, None, None):
                follower = Follower(self, elink_mode, elink_locking, elink_swmr)
                folder, name = posixpath.split(encoded(name).rstrip(b"/") or b"/.")
                group = follower.get(self, folder)
                find = partial(follower.get, group)
            if not (getclass or getlink):
                return find(name)
        except KeyError:
            return default
        if not isinstance(group, Group) or (target := group._id._handle.link(name)) is None:
            return default
        try:
            found = link_to(target) if getlink else find(name)
        except KeyError as error:
            raise RuntimeError(*error.args) from None
        return type(found) if getclass else found

    def __setitem__(self, name: str | bytes, obj: Any) -> None:
        """Links an object, adds a link, names a dtype, or stores data as a new dataset."""
        handle = self._id._handle
        if isinstance(obj, HLObject):
            handle.link_hard(name, obj._id._handle)
        elif isinstance(obj, SoftLink):
            handle.link_symbolic(name, None, obj.path)
        elif isinstance(obj, ExternalLink):
            handle.link_symbolic(name, os.fsencode(obj.filename), obj.path)
        elif isinstance(obj, np.dtype):
            handle.create_datatype(name, values.storable(obj))
        elif type(self).create_dataset is Group.create_dataset and self._create_plain(name, obj):
            pass
        elif name in self:
            raise OSError(f"name already exists: {name!r}")
        elif not name:
            raise ValueError("a name cannot be empty")
        else:
            handle.link_hard(name, self.create_dataset(None, data=obj)._id._handle)

    def _create_plain(self, name: str | bytes | None, data: Any) -> DatasetHandle | None:
        """Makes a dataset in one native call, if nothing about it is unusual."""
        return None if name is None or CONFIG.track_order else self._id._handle.create_plain(name, data)

    def _file_of(self, name: Any) -> Any:
        """That of the last group on the way to `name` that exists, which an external link may have led to."""
        folder = encoded(name).rstrip(b"/") if isinstance(name, (str, bytes)) else b""
        while folder := folder.rpartition(b"/")[0].rstrip(b"/"):
            if (found := self.get(folder)) is not None:
                return found._id._handle.file
        return self._id._handle.file

    @atomic
    def __delitem__(self, name: str | bytes) -> None:
        self._id._handle.unlink(name)

    def __contains__(self, name: Any) -> bool:
        handle = self._id._handle
        return handle.valid and handle.link(name) is not None

    def __iter__(self) -> Iterator[Any]:
        return iter(self._id._handle.names())

    def __len__(self) -> int:
        return self._id._handle.count()

    def create_group(
        self, name: str | bytes | None, track_order: bool | None = None, *, track_times: bool | None = False
    ) -> Group:
        ordered = CONFIG.track_order if track_order is None else track_order
        timed = creation.switch(track_times, "track_times")
        return Group(GroupID(self._id._handle.create_group(name, bool(ordered), timed)))

    def _create_if_absent(self, name: str | bytes, create: Callable[[], Any]) -> Any:
        """`None` if the name is taken, as it may be by another thread's `create_*` at the last moment."""
        try:
            return None if name in self else create()
        except ValueError:
            if name not in self:
                raise
        return None

    @atomic
    def require_group(self, name: str | bytes) -> Group:
        """Opens a group, or makes it."""
        made = self._create_if_absent(name, lambda: self.create_group(name))
        return self._as_group(self[name] if made is None else made)

    @staticmethod
    def _as_group(found: Any) -> Group:
        if not isinstance(found, Group):
            raise TypeError(f"Incompatible object ({type(found).__name__}) already exists")
        return found

    def create_dataset(
        self, name: str | bytes | None, shape: Any = None, dtype: Any = None, data: Any = None, **kwds: Any
    ) -> Dataset:
        """Makes a dataset.

        The keywords are `chunks`, `maxshape`, `compression`, `compression_opts`, `shuffle`, `fletcher32`,
        `scaleoffset`, `allow_unknown_filter`, `fillvalue`, `fill_time`, `external`, `track_times`,
        `track_order`, `dcpl`, `dapl`, `efile_prefix`, `virtual_prefix` and `rdcc_*`.
        """
        if shape is None and dtype is None and not kwds and (made := self._create_plain(name, data)):
            return Dataset(DatasetID(made))
        if CONFIG.track_order:
            kwds.setdefault("track_order", True)
        access, handle = self._take_access(kwds), self._id._handle
        try:
            return Dataset(creation.create_dataset(handle, name, shape, dtype, data, access, **kwds))
        except ValueError:
            if name and (folder := posixpath.dirname(encoded(name).rstrip(b"/"))) and folder in self:
                self._as_group(self[folder])
            raise

    def _take_access(self, keywords: dict[str, Any]) -> PropDAID | None:
        if keywords.keys().isdisjoint(DATASET_KEYWORDS):
            return None
        return take_dataset_access(keywords, Origin.of(self._id._handle.file).access)

    @atomic
    def require_dataset(
        self, name: str | bytes, shape: Any, dtype: Any, exact: bool = False, **kwds: Any
    ) -> Dataset:
        """Opens a dataset whose shape and dtype fit, or makes it."""
        made: Dataset | None = self._create_if_absent(
            name, lambda: self.create_dataset(name, shape, dtype, **kwds)
        )
        if made is not None:
            return made
        found = self[name]
        if not isinstance(found, Dataset):
            raise TypeError(f"Incompatible object ({type(found).__name__}) already exists")
        found.id._set_access(self._take_access(kwds))
        if found.shape != (None if shape is None else as_shape(shape)):
            if "maxshape" not in kwds:
                raise TypeError(f"Shapes do not match: the dataset has {found.shape}, not {shape}")
            if kwds["maxshape"] != found.maxshape:
                raise TypeError(f"Max shapes do not match: the dataset has {found.maxshape}")
        if not (dtype == found.dtype if exact else np.can_cast(dtype, found.dtype)):
            raise TypeError(f"the dataset holds {found.dtype}, which does not serve for {dtype}")
        return found

    def create_dataset_like(self, name: str | bytes | None, other: Dataset, **kwupdate: Any) -> Dataset:
        """Makes a dataset with another's settings, but not its values or attributes."""
        settings = {key: getattr(other, key) for key in (*_SETTINGS, "fillvalue")}
        plist = other.id.get_create_plist()
        settings.update(
            track_times=plist.get_obj_track_times(), track_order=plist.get_attr_creation_order() > 0
        )
        if other.maxshape != other.shape:
            settings["maxshape"] = other.maxshape
        return self.create_dataset(name, **settings | kwupdate)

    def create_virtual_dataset(
        self, name: str | bytes | None, layout: VirtualLayout, fillvalue: Any = None
    ) -> Dataset:
        handle = self._id._handle
        return Dataset(DatasetID(layout._create(handle, Origin.of(handle.file).filename, name, fillvalue)))

    @contextmanager
    def build_virtual_dataset(
        self, name: str | bytes, shape: Any, dtype: Any, maxshape: Any = None, fillvalue: Any = None
    ) -> Iterator[VirtualLayout]:
        """Gives a layout, from which the dataset is made at the end of the block."""
        layout = VirtualLayout(shape, dtype, maxshape)
        yield layout
        self.create_virtual_dataset(name, layout, fillvalue)

    @atomic
    def move(self, source: str | bytes, dest: str | bytes) -> None:
        if source != dest:
            self._id._handle.relink(source, dest)

    def copy(
        self,
        source: str | bytes | HLObject,
        dest: str | bytes | Group,
        name: str | bytes | None = None,
        shallow: bool = False,
        expand_soft: bool = False,
        expand_external: bool = False,
        expand_refs: bool = False,
        without_attrs: bool = False,
    ) -> None:
        """Copies an object to a path, or into a group of any file. Chunks are not decoded."""
        try:
            original = source if isinstance(source, HLObject) else self[source]
        except KeyError as error:
            raise RuntimeError(*error.args) from None
        if isinstance(dest, Group):
            group, path = dest, posixpath.basename(original.name) if name is None else name
        elif isinstance(dest, HLObject):
            raise TypeError("the destination is a path or a Group")
        else:
            group, path = self, dest
        flags = [bool(flag) for flag in (shallow, expand_soft, expand_external, expand_refs, without_attrs)]
        group._id._handle.copy_here(original._id._handle, path, flags)

    def visit(self, func: Callable[[Any], Any]) -> Any:
        """Calls `func(name)` once for each object below this group, until it returns something."""
        return _first(func(path) for path, _, first in self._id._handle.walk() if first)

    def visititems(self, func: Callable[[Any, Any], Any]) -> Any:
        """As `visit`, with `func(name, obj)`."""
        return self.visit(lambda name: func(name, self[name]))

    def visit_links(self, func: Callable[[Any], Any]) -> Any:
        """Calls `func(name)` for each link below this group, until it returns something."""
        return _first(func(path) for path, _, _ in self._id._handle.walk())

    def visititems_links(self, func: Callable[[Any, Any], Any]) -> Any:
        """As `visit_links`, with `func(name, link)`."""
        return _first(func(path, link_to(target)) for path, target, _ in self._id._handle.walk())

    def __repr__(self) -> str:
        if not self:
            return "<Closed HDF5 group>"
        name = "(anonymous)" if self.name is None else f'"{self.name}"'
        return f"<HDF5 group {name} ({len(self)} members)>"
