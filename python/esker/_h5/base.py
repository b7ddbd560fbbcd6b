"""What groups, datasets and named types share."""

from __future__ import annotations

import posixpath
from typing import TYPE_CHECKING, Any

from esker._h5.attrs import AttributeManager
from esker._h5.ids import FileID, ObjectID
from esker._h5.origin import Origin
from esker._h5.selections import RegionMaker
from esker._h5.types import TypeID
from esker._native.hdf5 import Reference

if TYPE_CHECKING:
    from esker._h5.dtypes import Dtype
    from esker._h5.files import File
    from esker._h5.group import Group


def decoded(name: bytes) -> Any:
    """A name as `str`, or as `bytes` if it is not UTF-8."""
    try:
        return name.decode()
    except UnicodeDecodeError:
        return name


def encoded(name: str | bytes) -> bytes:
    if not isinstance(name, str | bytes):
        raise TypeError(f"A name should be string or bytes, not {type(name)}")
    return name.encode() if isinstance(name, str) else name


def _reopen(location: str, options: dict[str, Any], name: str | None) -> HLObject:
    from esker._h5.files import File

    file = File(location, **options)
    found: HLObject = file if name is None else file[name]
    return found


class HLObject:
    """An object in a file."""

    _id: ObjectID

    @property
    def id(self) -> ObjectID:
        return self._id

    @property
    def file(self) -> File:
        from esker._h5.files import File

        if not self._id.valid:
            raise ValueError("the object's file is closed")
        return File(FileID(self._id._handle.file.root()))

    @property
    def name(self) -> Any:
        """The object's path, or `None` if it has none."""
        handle = getattr(self._id, "_handle", None)
        return handle.name() if handle is not None and handle.valid else None

    @property
    def parent(self) -> Group:
        if (name := self.name) is None:
            raise ValueError("an anonymous object has no parent")
        parent: Group = self.file[posixpath.dirname(name)]
        return parent

    @property
    def attrs(self) -> AttributeManager:
        return AttributeManager(self)

    @property
    def ref(self) -> Reference:
        return self._id._handle.reference()

    @property
    def regionref(self) -> RegionMaker:
        """Makes references to parts of a dataset: `dataset.regionref[2:5]`."""
        return RegionMaker(self._id._handle)

    def _quoted_name(self) -> str:
        name = self.name
        return "(anonymous)" if name is None else f'"{posixpath.basename(name)}"'

    def __bool__(self) -> bool:
        return self._id.valid

    def __eq__(self, other: object) -> bool:
        return self._id == other._id if isinstance(other, HLObject) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._id)

    def __reduce__(self) -> tuple[Any, ...]:
        """Whoever unpickles the object opens its file again, at the last commit."""
        if not self:
            raise TypeError("a closed object cannot be pickled")
        file, is_file = self._id._handle.file, isinstance(self._id, FileID)
        origin = Origin.of(file)
        if file.writable or origin.location is None or (name := self.name) is None:
            raise TypeError("an object can be pickled only if its file was opened by name, in mode 'r'")
        return _reopen, (origin.location, origin.arguments(), None if is_file else name)


class Datatype(HLObject):
    """A type that has a name in a file. `group[name] = dtype` makes one."""

    _id: TypeID

    def __init__(self, bind: TypeID) -> None:
        if not isinstance(bind, TypeID):
            raise ValueError(f"{bind} is not a TypeID")
        self._id = bind

    @property
    def dtype(self) -> Dtype:
        return self._id.dtype

    def __repr__(self) -> str:
        if not self:
            return "<Closed HDF5 named type>"
        return f"<HDF5 named type {self._quoted_name()} (dtype {self.dtype.str})>"
