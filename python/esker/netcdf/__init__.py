"""netCDF4-python's interface: `import esker.netcdf as netCDF4`."""

import sys

from . import utils
from ._characters import chartostring, stringtoarr, stringtochar
from ._dataset import Dataset, Group
from ._dates import date2index, date2num, num2date
from ._dimension import Dimension
from ._joined import MFTime
from ._multifile import MFDataset
from ._settings import (
    NetCDF4MissingFeatureException,
    get_alignment,
    get_chunk_cache,
    get_plugin_path,
    getlibversion,
    rc_get,
    rc_set,
    set_alignment,
    set_chunk_cache,
    set_plugin_path,
)
from ._types import CompoundType, EnumType, VLType, default_fillvals, dtype_is_complex
from ._variable import Variable

__all__ = [
    "CompoundType",
    "Dataset",
    "Dimension",
    "EnumType",
    "Group",
    "MFDataset",
    "MFTime",
    "NetCDF4MissingFeatureException",
    "VLType",
    "Variable",
    "chartostring",
    "date2index",
    "date2num",
    "default_fillvals",
    "dtype_is_complex",
    "get_alignment",
    "get_chunk_cache",
    "get_plugin_path",
    "getlibversion",
    "num2date",
    "rc_get",
    "rc_set",
    "set_alignment",
    "set_chunk_cache",
    "set_plugin_path",
    "stringtoarr",
    "stringtochar",
    "utils",
]

# Programs compare these to find out what they may use, so they name the releases whose behaviour is offered.
__version__ = "1.7.6"
__netcdf4libversion__ = getlibversion().split()[0]
__hdf5libversion__ = "2.0.0"

__has_blosc_support__ = __has_bzip2_support__ = __has_szip_support__ = __has_zstandard_support__ = True
__has_cdf5_format__ = __has_ncfilter__ = __has_quantization_support__ = __has_rename_grp__ = True
__has_nc_create_mem__ = __has_nc_open_mem__ = __has_nc_inq_format_extended__ = __has_nc_inq_path__ = True
__has_nc_rc_set__ = __has_set_alignment__ = True
__has_parallel_support__ = __has_parallel4_support__ = __has_pnetcdf_support__ = __has_plugin_path__ = False

# Programs often name the classes by the module that netCDF4-python defines them in.
_netCDF4 = sys.modules[__name__]

default_encoding = "utf-8"
unicode_error = "replace"
is_native_little = sys.byteorder == "little"
is_native_big = sys.byteorder == "big"

for _class in (CompoundType, Dataset, Dimension, EnumType, Group, MFDataset, MFTime, VLType, Variable):
    _class.__module__ = __name__
del _class
