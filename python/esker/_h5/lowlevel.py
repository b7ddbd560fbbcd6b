"""The functions of h5py's low-level modules that open and make objects. Each is named for its module."""

from __future__ import annotations

from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from esker._h5.access import PropDAID
from esker._h5.attrs import AttrID
from esker._h5.dataset_id import DatasetID
from esker._h5.files import File
from esker._h5.group import wrap
from esker._h5.ids import FileID, GroupID, ObjectID
from esker._h5.opening import Image
from esker._h5.plists import PropDCID
from esker._h5.selections import SpaceID
from esker._h5.types import TypeID, resolve
from esker._native.hdf5 import DatasetHandle, GroupHandle, Reference

FILE_IMAGE_OPEN_RW = 1
TYPE_GROUP, TYPE_DATASET, TYPE_NAMED_DATATYPE = range(3)


class PropClassID(Enum):
    DATASET_CREATE = auto()
    DATASET_ACCESS = auto()


class ObjInfo(NamedTuple):
    """An object's address, its kind, and its count of hard links."""

    addr: int
    type: int
    rc: int


def h5a_open(loc: ObjectID, name: bytes) -> AttrID:
    return AttrID(loc, name)


def h5a_create(loc: ObjectID, name: bytes, tid: TypeID, space: SpaceID) -> AttrID:
    """Makes an attribute that holds zeros or empty strings, for `attrs.modify` to fill."""
    if loc._handle.has_attribute(name):
        raise OSError(f"the attribute {name!r} already exists")
    (dtype, stored), shape = resolve(tid), space.shape
    values = None
    if shape is not None:
        values = np.full(shape, b"", dtype) if dtype.kind == "O" else np.zeros(shape, dtype), dtype, shape
    loc._handle.set_attribute(name, values, stored)
    return AttrID(loc, name)


def h5d_open(loc: GroupID, name: bytes, dapl: PropDAID | None = None) -> DatasetID:
    if not isinstance(found := loc._handle.open(name), DatasetHandle):
        raise KeyError(f"{name!r} is not a dataset")
    return DatasetID(found)._set_access(dapl)


def h5d_create(
    loc: GroupID,
    name: bytes | None,
    tid: TypeID,
    space: SpaceID,
    dcpl: PropDCID | None = None,
    *,
    dapl: PropDAID | None = None,
) -> DatasetID:
    extent = None if space.shape is None else (space.shape, space.get_simple_extent_dims(True) or ())
    return DatasetID((dcpl or PropDCID())._create(loc._handle, name, *resolve(tid), extent))._set_access(dapl)


def h5f_open_file_image(image: Any, flags: int = 0) -> FileID:
    """Opens a copy of a file's bytes."""
    return File(Image(image), "r+" if flags & FILE_IMAGE_OPEN_RW else "r", "core").id


def h5o_get_info(loc: ObjectID, name: bytes | None = None) -> ObjInfo:
    handle = loc._handle
    if name is not None:
        if not isinstance(handle, GroupHandle):
            raise TypeError("only a group has members")
        handle = handle.open(name)
    kind = {GroupHandle: TYPE_GROUP, DatasetHandle: TYPE_DATASET}.get(type(handle), TYPE_NAMED_DATATYPE)
    return ObjInfo(handle.address, kind, handle.link_count())


def h5p_create(cls: PropClassID) -> Any:
    return {PropClassID.DATASET_CREATE: PropDCID, PropClassID.DATASET_ACCESS: PropDAID}[cls]()


def h5r_dereference(ref: Reference, id: ObjectID) -> ObjectID | None:
    """The object that `ref` leads to in the file of `id`, unless it is a null reference."""
    return wrap(id._handle.dereference(ref)).id if ref else None
