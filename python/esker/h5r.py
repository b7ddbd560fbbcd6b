"""Part of h5py's `h5r`: the classes of reference."""

from esker._native.hdf5 import Reference, RegionReference

__all__ = ["Reference", "RegionReference"]
