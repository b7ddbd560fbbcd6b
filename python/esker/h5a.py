"""Part of h5py's `h5a`: an attribute's type and shape."""

from esker._h5.attrs import AttrID
from esker._h5.lowlevel import h5a_create as create
from esker._h5.lowlevel import h5a_open as open

__all__ = ["AttrID", "create", "open"]
