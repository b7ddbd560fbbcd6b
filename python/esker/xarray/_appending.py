"""Adding records along an unlimited dimension."""

from __future__ import annotations

import os
from functools import partial
from typing import Any

import numpy as np
import xarray
from numpy.typing import NDArray
from xarray.backends import StoreBackendEntrypoint
from xarray.backends.common import ArrayWriter
from xarray.backends.netCDF4_ import NetCDF4ArrayWrapper

from esker import netcdf

from ._store import Store

Array = NDArray[Any]

_TIME_KEYS = ("units", "calendar")
# What gives stored numbers their meaning.
_MEANING = (*_TIME_KEYS, "scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned")


def _in_encoding_of(
    variable: xarray.Variable, present: xarray.Variable, stored: netcdf.Variable
) -> xarray.Variable:
    """The variable, set to be encoded as the file's is. A key among its attributes says that it is."""
    name, attributes = stored.name, stored._attributes()
    for key in _MEANING:
        if key in variable.attrs and key in attributes and not _same(variable.attrs[key], attributes[key]):
            raise ValueError(
                f"cannot append to {name}: its {key} is {attributes[key]!r}, not {variable.attrs[key]!r}"
            )
    is_time = variable.dtype.kind in "mM" or (variable.dtype.kind == "O" and "units" in present.encoding)
    if is_time and "units" not in present.encoding and "units" not in attributes:
        raise ValueError(f"cannot append times to {name}, which has no units")
    copy = variable.to_base_variable()
    is_packed = any(key in variable.attrs for key in ("scale_factor", "add_offset", "_Unsigned"))
    if variable.dtype.kind in "iuf" and np.dtype(stored.dtype).kind in "iu":
        check = partial(
            _check_range, name=name, dtype=stored.dtype, attributes={} if is_packed else attributes
        )
        copy.data = (
            check(copy.values) if copy.chunks is None else copy.data.map_blocks(check, dtype=copy.dtype)
        )
    copy.encoding = {key: value for key, value in present.encoding.items() if key not in variable.attrs}
    if is_time:
        copy.encoding |= {key: attributes[key] for key in _TIME_KEYS if key in attributes}
    else:
        copy.encoding = {key: value for key, value in copy.encoding.items() if key not in _TIME_KEYS}
    # The file's own variable decides these.
    for key in ("coordinates", "char_dim_name"):
        copy.encoding.pop(key, None)
    return copy


def _same(first: Any, second: Any) -> bool:
    return np.array_equal(
        first, second, equal_nan=np.asarray(first).dtype.kind == np.asarray(second).dtype.kind == "f"
    )


def _unit(units: Any) -> str:
    return os.fsdecode(units).split()[0].lower().removesuffix("s")


def _check_range(values: Array, name: str, dtype: np.dtype[Any], attributes: dict[str, Any]) -> Array:
    """xarray would let a number that the file's integers cannot hold wrap round."""
    if attributes.get("_Unsigned") in ("true", "True"):
        dtype = np.dtype(f"u{dtype.itemsize}")
    packed = values
    if values.dtype.kind == "f" or "scale_factor" in attributes or "add_offset" in attributes:
        packed = np.around((values - attributes.get("add_offset", 0)) / attributes.get("scale_factor", 1))
        if "_FillValue" in attributes or "missing_value" in attributes:
            packed = packed[~np.isnan(packed)]
    limits = np.iinfo(dtype)
    if packed.size and not limits.min <= packed.min().item() <= packed.max().item() <= limits.max:
        raise _inexpressible(name)
    return values


def _inexpressible(name: str) -> ValueError:
    return ValueError(f"cannot append to {name}: the file's encoding cannot express the new values")


def append(store: Store, dataset: xarray.Dataset, dimension: str, end: int, writer: ArrayWriter) -> None:
    """Writes the variables that have the dimension after its first `end` records, and no others."""
    present = StoreBackendEntrypoint().open_dataset(store).variables
    wanted = {}
    for name, variable in dataset.variables.items():
        if name not in present:
            raise ValueError(f"cannot append: the file has no variable {name!r}")
        if dimension in variable.dims:
            if set(variable.dims) != set(present[name].dims):
                raise ValueError(
                    f"cannot append to {name}: its dimensions are {present[name].dims}, not {variable.dims}"
                )
            turned = variable.transpose(*present[name].dims)
            wanted[name] = _in_encoding_of(turned, present[name], store.ds.variables[name])
        elif variable.dims == (name,) and not variable.to_base_variable().equals(present[name]):
            raise ValueError(f"cannot append: coordinate {name!r} differs from the file's")

    for name, variable in store.encode(wanted, {})[0].items():
        stored = store.ds.variables[name]
        # xarray picks finer units, or floats, for times that the given ones cannot express.
        units = variable.attrs.get("units") if "units" in wanted[name].encoding else None
        if (units is not None and _unit(units) != _unit(stored.units)) or (
            variable.dtype.kind == "f" and np.dtype(stored.dtype).kind in "iu"
        ):
            raise _inexpressible(name)
        region = []
        for axis, (given, room) in enumerate(zip(variable.shape, stored.shape, strict=True)):
            along, is_text = stored.dimensions[axis], axis >= wanted[name].ndim
            if along != dimension and given != room and not (is_text and given < room):
                raise ValueError(
                    f"cannot append to {name}: its dimension {along} has length {room}, not {given}"
                )
            region.append(slice(end, end + given) if along == dimension else slice(0, given))
        writer.add(variable.data, NetCDF4ArrayWrapper(name, store), tuple(region))
