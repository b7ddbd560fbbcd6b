"""h5py's classes of warning."""

from esker._h5.config import H5pyDeprecationWarning, H5pyWarning

__all__ = ["H5pyDeprecationWarning", "H5pyWarning"]
