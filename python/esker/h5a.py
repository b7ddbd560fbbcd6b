"""Part of h5py's `h5a`: an attribute's type and shape."""

from esker._h5.attrs import AttrID
from esker._h5.ids import ObjectID as _ObjectID

__all__ = ["AttrID", "open"]


def open(loc: _ObjectID, name: bytes) -> AttrID:
    return AttrID(loc, name)
