"""Copying and writing netCDF files on a Dask cluster. Workers compress, and this process commits."""

try:
    import distributed as _  # noqa: F401
except ModuleNotFoundError as missing:
    raise ModuleNotFoundError(f"{missing}: pip install 'esker[dask]'", name=missing.name) from None

from ._copying import copy
from ._writing import to_netcdf

__all__ = ["copy", "to_netcdf"]
