"""Versions of datasets inside one HDF5 file, through versioned-hdf5's interface."""

from esker._native import __version__
from esker.versioned.api import VersionedHDF5File
from esker.versioned.replay import delete_version, delete_versions, modify_metadata

__all__ = ["VersionedHDF5File", "__version__", "delete_version", "delete_versions", "modify_metadata"]
