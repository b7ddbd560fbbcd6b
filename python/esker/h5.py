"""Part of h5py's `h5`."""

from esker import version as _version
from esker._h5.config import get_config

__all__ = ["get_config", "get_libversion"]


def get_libversion() -> tuple[int, int, int]:
    return _version.hdf5_version_tuple
