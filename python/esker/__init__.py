"""HDF5 files through h5py's interface: `import esker as h5py`."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from esker._h5.attrs import AttributeManager
from esker._h5.base import Datatype, HLObject
from esker._h5.config import get_config
from esker._h5.dataset import Dataset
from esker._h5.dtypes import (
    check_complex_dtype,
    check_dtype,
    check_enum_dtype,
    check_opaque_dtype,
    check_ref_dtype,
    check_string_dtype,
    check_vlen_dtype,
    complex_compat_dtype,
    enum_dtype,
    opaque_dtype,
    ref_dtype,
    regionref_dtype,
    special_dtype,
    string_dtype,
    vlen_dtype,
)
from esker._h5.files import File
from esker._h5.group import Group
from esker._h5.links import ExternalLink, HardLink, SoftLink
from esker._h5.opening import is_hdf5, registered_drivers
from esker._h5.selections import UNLIMITED, MultiBlockSlice
from esker._h5.values import Empty
from esker._h5.vds import VirtualLayout, VirtualSource
from esker._native import __version__
from esker._native.hdf5 import Reference, RegionReference

__all__ = [
    "UNLIMITED",
    "AttributeManager",
    "Dataset",
    "Datatype",
    "Empty",
    "ExternalLink",
    "File",
    "Group",
    "HLObject",
    "HardLink",
    "MultiBlockSlice",
    "Reference",
    "RegionReference",
    "SoftLink",
    "VirtualLayout",
    "VirtualSource",
    "__version__",
    "check_complex_dtype",
    "check_dtype",
    "check_enum_dtype",
    "check_opaque_dtype",
    "check_ref_dtype",
    "check_string_dtype",
    "check_vlen_dtype",
    "complex_compat_dtype",
    "enum_dtype",
    "get_config",
    "is_hdf5",
    "opaque_dtype",
    "ref_dtype",
    "regionref_dtype",
    "registered_drivers",
    "special_dtype",
    "string_dtype",
    "vlen_dtype",
]

if not _TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Imports a submodule, such as `h5t` or `netcdf`, when it is first used."""
        try:
            if not name.startswith("__"):
                return _import_module(f"esker.{name}")
        except ModuleNotFoundError as error:
            if error.name != f"esker.{name}":
                raise
        why = ": h5py's low-level modules are supported only in part" if name.startswith("h5") else ""
        raise AttributeError(f"module 'esker' has no attribute {name!r}{why}")
