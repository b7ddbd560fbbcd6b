"""Part of h5py's `h5r`: the classes of reference, and following one."""

from esker._h5.lowlevel import h5r_dereference as dereference
from esker._native.hdf5 import Reference, RegionReference

__all__ = ["Reference", "RegionReference", "dereference"]
