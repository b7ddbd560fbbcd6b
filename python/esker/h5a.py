"""Part of h5py's `h5a`: an attribute's type and shape."""

import numpy as np

from esker._h5.attrs import AttrID
from esker._h5.ids import ObjectID
from esker._h5.selections import SpaceID
from esker._h5.types import TypeID, resolve

__all__ = ["AttrID", "create", "open"]


def open(loc: ObjectID, name: bytes) -> AttrID:
    return AttrID(loc, name)


def create(loc: ObjectID, name: bytes, tid: TypeID, space: SpaceID) -> AttrID:
    """Makes an attribute that holds zeros or empty strings, for `attrs.modify` to fill."""
    if loc._handle.has_attribute(name):
        raise OSError(f"the attribute {name!r} already exists")
    (dtype, stored), shape = resolve(tid), space.shape
    values = None
    if shape is not None:
        values = np.full(shape, b"", dtype) if dtype.kind == "O" else np.zeros(shape, dtype), dtype, shape
    loc._handle.set_attribute(name, values, stored)
    return AttrID(loc, name)
