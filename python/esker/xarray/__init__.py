"""xarray's `engine="esker"`, and writing."""

from ._backend import EskerBackendEntrypoint
from ._writing import to_netcdf

__all__ = ["EskerBackendEntrypoint", "to_netcdf"]
