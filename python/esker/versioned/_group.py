"""A version's group, in a file that can be written."""

from __future__ import annotations

import posixpath
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np

from esker._atomic import atomic
from esker._h5.base import Datatype
from esker._h5.group import Group
from esker._h5.ids import GroupID
from esker._h5.links import ExternalLink, HardLink, SoftLink
from esker._h5.selections import as_shape
from esker.versioned import _creation
from esker.versioned._dataset import DatasetWrapper
from esker.versioned._version import Attributes, Member


class InMemoryGroup(Member, Group):
    """It can be changed until its version is committed."""

    @property
    def _id(self) -> GroupID:  # type: ignore[override]
        found: GroupID = self._version.identifier(self._path)
        return found

    @property
    def parent(self) -> Group:
        return InMemoryGroup(self._version, posixpath.dirname(self._path)) if self._path else super().parent

    @property
    def versioned_root(self) -> InMemoryGroup:
        return InMemoryGroup(self._version)

    @property
    def attrs(self) -> Attributes:
        return Attributes(self, is_dataset=False)

    def _locate(self, name: Any) -> bytes | None:
        """The path from the version's group, unless `name` leads out of the version."""
        if not isinstance(name, str | bytes):
            raise TypeError(f"a name is str or bytes, not {type(name).__name__}")
        path = _encoded(name)
        if path.startswith(b"/"):
            root = _encoded(self._version.absolute(b"")) + b"/"
            if not (path + b"/").startswith(root):
                return None
            path = path[len(root) :]
        elif self._path:
            path = self._path + b"/" + path
        return b"/".join(part for part in path.split(b"/") if part not in (b"", b"."))

    def _place(self, name: Any) -> bytes:
        """The path for a member that is to be made."""
        self._version.staging()
        if not (path := self._locate(name)):
            raise ValueError(f"{name!r} does not name a member of version {self._version.name!r}")
        return path

    def _member(self, path: bytes | None) -> InMemoryGroup | DatasetWrapper | None:
        version = self._version
        if path is None:
            return None
        if version.stage is not None:
            is_group = version.stage.is_group(path)
        else:
            is_group = (
                isinstance(version.stored(path), Group) if not path or path in version.stored(b"") else None
            )
        return (
            None
            if is_group is None
            else InMemoryGroup(version, path)
            if is_group
            else DatasetWrapper(version, path)
        )

    def __getitem__(self, name: Any) -> Any:
        if (member := self._member(self._locate(name))) is None:
            raise KeyError(f"{name!r} is not in {self.name}")
        return member

    def get(  # type: ignore[override]
        self, name: Any, default: Any = None, getclass: bool = False, getlink: bool = False
    ) -> Any:
        if (member := self._member(self._locate(name))) is None:
            return default
        found = HardLink() if getlink else member
        return type(found) if getclass else found

    def __contains__(self, name: Any) -> bool:
        return self._member(self._locate(name)) is not None

    def __iter__(self) -> Iterator[Any]:
        stage = self._version.stage
        return iter(self._version.stored(self._path) if stage is None else stage.names(self._path))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __setitem__(self, name: str | bytes, obj: Any) -> None:
        """Stores an array, or a copy of a dataset or a group. A dataset of that name is replaced."""
        path = self._place(name)
        if isinstance(obj, SoftLink | ExternalLink | Datatype):
            raise TypeError(f"a version holds groups and datasets, and no {type(obj).__name__}")
        if not isinstance(obj, Group):
            _creation.assign(self._version, path, obj)
            return
        # Listed first, since the copy may lie inside the original.
        members: list[tuple[Any, Any]] = []
        obj.visititems(lambda *member: members.append(member))
        copy = self.create_group(name)
        _creation.copy_attributes(obj, copy)
        for inner, member in members:
            if isinstance(member, Group):
                _creation.copy_attributes(member, copy.create_group(inner))
            else:
                copy[inner] = member

    def __delitem__(self, name: str | bytes) -> None:
        stage, path = self._version.staging(), self[name]._path
        self._version.set_aside(path, stage.detach(path))

    def create_group(
        self, name: str | bytes | None, track_order: bool | None = None, **kwds: Any
    ) -> InMemoryGroup:
        _warn_of_ignored({"track_order": track_order or None, **kwds})
        path = self._place(name)
        self._version.staging().create_group(path)
        return InMemoryGroup(self._version, path)

    def create_dataset(  # type: ignore[override]
        self,
        name: str | bytes,
        shape: Any = None,
        dtype: Any = None,
        data: Any = None,
        fillvalue: Any = None,
        chunks: Any = None,
        **kwds: Any,
    ) -> DatasetWrapper:
        """Makes a dataset, in place of any of that name. It can always be resized.

        The other keywords are `compression`, `compression_opts`, `shuffle`, `fletcher32` and `scaleoffset`.
        """
        path = self._place(name)
        filters = {key: kwds.pop(key) for key in _creation.FILTER_SETTINGS if key in kwds}
        if isinstance(limit := kwds.get("maxshape"), tuple) and set(limit) == {None}:
            del kwds["maxshape"]
        _warn_of_ignored(kwds)
        return _creation.create(
            self._version, path, shape, dtype, data, chunks=chunks, fillvalue=fillvalue, **filters
        )

    def _file_of(self, name: Any) -> Any:
        return self._version.owner._file_of(None)

    @atomic
    def require_dataset(
        self, name: str | bytes, shape: Any, dtype: Any, exact: bool = False, **kwds: Any
    ) -> Any:
        found = self.get(name)
        if not isinstance(found, DatasetWrapper):
            return super().require_dataset(name, shape, dtype, exact, **kwds)
        if found.shape != as_shape(shape) and "maxshape" not in kwds:
            raise TypeError(f"Shapes do not match: the dataset has {found.shape}, not {shape}")
        if not (dtype == found.dtype if exact else np.can_cast(dtype, found.dtype)):
            raise TypeError(f"the dataset holds {found.dtype}, which does not serve for {dtype}")
        return found

    def create_dataset_like(self, name: Any, other: Any, **kwupdate: Any) -> Any:
        settings = {key: getattr(other, key) for key in ("shape", "dtype", "chunks")}
        settings["fillvalue"] = None if other.dtype.hasobject else other.fillvalue
        return self.create_dataset(name, **settings | _creation.filter_settings(other) | kwupdate)

    def create_virtual_dataset(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise NotImplementedError("a version cannot hold a virtual dataset of your own")

    def copy(
        self, source: Any, dest: Any, name: str | bytes | None = None, *options: bool, **flags: bool
    ) -> None:
        """Copies a dataset or a group to a path, or into a group of a staged version."""
        if any(options) or any(flags.values()):
            raise NotImplementedError("copying in a version has no options")
        original = self[source] if isinstance(source, str | bytes) else source
        if isinstance(dest, Group) and not isinstance(dest, InMemoryGroup):
            raise NotImplementedError("a version's members can only be copied into a version")
        group, path = (
            (dest, name or posixpath.basename(original.name)) if isinstance(dest, Group) else (self, dest)
        )
        if path in group:
            raise ValueError(f"name already exists: {path!r}")
        group[path] = original

    def move(self, source: str | bytes, dest: str | bytes) -> None:
        old, new = self._place(source), self._place(dest)
        if new.startswith(old + b"/"):
            raise ValueError("a group cannot be moved into itself")
        if old != new:
            self.copy(source, dest)
            self._version.staging().detach(old).abandon()
            self._version.redirect(old, new)

    def _below(self) -> Iterator[Any]:
        """The paths from here, depth first. As in h5py, one that is not UTF-8 is bytes."""
        pending = sorted(map(_encoded, self), reverse=True)
        while pending:
            path = pending.pop()
            try:
                name: str | bytes = path.decode()
            except UnicodeDecodeError:
                name = path
            yield name
            if isinstance(member := self.get(path), InMemoryGroup):
                pending += (path + b"/" + inner for inner in sorted(map(_encoded, member), reverse=True))

    def visit(self, func: Callable[[Any], Any]) -> Any:
        return next((result for result in map(func, self._below()) if result is not None), None)

    visit_links = visit

    def visititems_links(self, func: Callable[[Any, Any], Any]) -> Any:
        return self.visit(lambda name: func(name, HardLink()))

    def datasets(self) -> dict[str, DatasetWrapper]:
        """Every dataset below this group, by its path."""
        return {path: member for path in self._below() if isinstance(member := self[path], DatasetWrapper)}

    def __bool__(self) -> bool:
        return bool(self._version.owner)

    def __repr__(self) -> str:
        if not self:
            return "<Closed InMemoryGroup>"
        if self._version.stage is None:
            return f'<{"Abandoned" if self._version.abandoned else "Committed"} InMemoryGroup "{self.name}">'
        return f'<InMemoryGroup "{self.name}" ({len(self)} members)>'


def _encoded(name: str | bytes) -> bytes:
    return name.encode(errors="surrogateescape") if isinstance(name, str) else name


def _warn_of_ignored(keywords: dict[str, Any]) -> None:
    for name in [name for name, value in keywords.items() if value is not None]:
        warnings.warn(f"The {name} parameter is currently ignored for versioned datasets.", stacklevel=3)
