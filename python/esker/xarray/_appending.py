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
    if present.dtype.kind == "b" and variable.dtype.kind != "b" and "dtype" not in variable.attrs:
        raise _inexpressible(name)
    if variable.dtype.kind in "iuf":
        copy.data = _checked(copy, stored, {} if is_packed else attributes)
    copy.encoding = {key: value for key, value in present.encoding.items() if key not in variable.attrs}
    if np.dtype(stored.dtype).kind == "U":
        # xarray gives the length of the longest string so far, and would cut new ones to it.
        copy.encoding.pop("dtype", None)
    if is_time:
        copy.encoding |= {key: attributes[key] for key in _TIME_KEYS if key in attributes}
        if np.dtype(stored.dtype).kind in "iu":
            # Their range is checked once they are numbers.
            copy.encoding["dtype"] = np.dtype(np.int64)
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


def _checked(variable: xarray.Variable, stored: netcdf.Variable, attributes: dict[str, Any]) -> Any:
    """The variable's data, refused when it is computed if the file's numbers cannot hold it."""
    if np.dtype(stored.dtype).kind not in "iufc":
        raise _inexpressible(stored.name)
    check = partial(_check_range, name=stored.name, dtype=stored.dtype, attributes=attributes)
    if variable.chunks is None:
        return check(variable.values)
    return variable.data.map_blocks(check, dtype=variable.dtype)


def _check_range(values: Array, name: str, dtype: np.dtype[Any], attributes: dict[str, Any]) -> Array:
    """xarray would let a number wrap round, lose its fraction or become infinite."""
    packed = values
    if "scale_factor" in attributes or "add_offset" in attributes:
        packed = (values - attributes.get("add_offset", 0)) / attributes.get("scale_factor", 1)
        packed = packed if dtype.kind in "fc" else np.around(packed)
    if dtype.kind in "fc":
        with np.errstate(over="ignore"):
            if (np.isinf(packed.astype(dtype, copy=False)) != np.isinf(packed)).any():
                raise _inexpressible(name)
        return values
    if packed.dtype.kind == "f":
        if "_FillValue" in attributes or "missing_value" in attributes:
            packed = packed[~np.isnan(packed)]
        if (packed != np.around(packed)).any():
            raise _inexpressible(name)
    limits = np.iinfo(f"u{dtype.itemsize}" if attributes.get("_Unsigned") in ("true", "True") else dtype)
    if packed.size and not limits.min <= packed.min().item() <= packed.max().item() <= limits.max:
        raise _inexpressible(name)
    return values


def _is_kept_as(coordinate: xarray.Variable, present: xarray.Variable) -> bool:
    """Whether the file holds this coordinate, as nearly as its encoding can."""
    if dict(coordinate.sizes) != dict(present.sizes):
        return False
    coordinate = coordinate.to_base_variable().transpose(*present.dims)
    if coordinate.dtype.kind not in "iuf" or present.dtype.kind != "f":
        return bool(coordinate.equals(present))
    step = abs(present.encoding.get("scale_factor", 0))
    return np.allclose(coordinate.values.astype(present.dtype), present.values, 0, step, equal_nan=True)


def _inexpressible(name: str) -> ValueError:
    return ValueError(f"cannot append to {name}: the file's encoding cannot express the new values")


def append(store: Store, dataset: xarray.Dataset, dimension: str, end: int, writer: ArrayWriter) -> None:
    """Writes the variables that have the dimension after its first `end` records, and no others."""
    present = StoreBackendEntrypoint().open_dataset(store).variables
    wanted = {}
    for name, variable in dataset.variables.items():
        if name not in present:
            raise ValueError(f"cannot append: the file has no variable {name!r}")
        if dimension in variable.dims or dimension in present[name].dims:
            if set(variable.dims) != set(present[name].dims):
                raise ValueError(
                    f"cannot append to {name}: its dimensions are {present[name].dims}, not {variable.dims}"
                )
            turned = variable.transpose(*present[name].dims)
            wanted[name] = _in_encoding_of(turned, present[name], store.ds.variables[name])
        elif name in dataset.coords and variable.ndim and not _is_kept_as(variable, present[name]):
            raise ValueError(f"cannot append: coordinate {name!r} differs from the file's")

    for name, variable in store.encode(wanted, {})[0].items():
        stored = store.ds.variables[name]
        # xarray picks finer units, or floats, for times that the given ones cannot express.
        units = variable.attrs.get("units") if "units" in wanted[name].encoding else None
        if (units is not None and _unit(units) != _unit(stored.units)) or (
            variable.dtype.kind == "f" and np.dtype(stored.dtype).kind in "iu"
        ):
            raise _inexpressible(name)
        data = variable.data if units is None else _checked(variable, stored, {})
        region = []
        for axis, (given, room) in enumerate(zip(variable.shape, stored.shape, strict=True)):
            along, is_text = stored.dimensions[axis], axis >= wanted[name].ndim
            if along != dimension and given != room and not (is_text and given < room):
                raise ValueError(
                    f"cannot append to {name}: its dimension {along} has length {room}, not {given}"
                )
            region.append(slice(end, end + given) if along == dimension else slice(0, given))
        writer.add(data, NetCDF4ArrayWrapper(name, store), tuple(region))
