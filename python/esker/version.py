"""The releases of h5py and HDF5 that Esker follows, for programs that ask. Its own is `esker.__version__`."""

from typing import NamedTuple as _NamedTuple

from esker._native import __version__


class _Version(_NamedTuple):
    major: int
    minor: int
    bugfix: int
    pre: str | None = None
    post: int | None = None
    dev: int | None = None


version_tuple = _Version(3, 16, 0)
version = "3.16.0"
hdf5_version_tuple = hdf5_built_version_tuple = (2, 0, 0)
hdf5_version = "2.0.0"
info = f"Esker {__version__}, with the interface of h5py {version} and the format of HDF5 {hdf5_version}\n"
