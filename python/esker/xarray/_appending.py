"""Adding records along an unlimited dimension."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import xarray
from xarray.backends import StoreBackendEntrypoint
from xarray.backends.common import ArrayWriter
from xarray.backends.netCDF4_ import NetCDF4ArrayWrapper

from esker import netcdf

from . import _times
from ._store import Store
from ._times import Array

_MARKS = ("_FillValue", "missing_value")
_TIME_KEYS = ("units", "calendar")
# What gives stored numbers their meaning, beside the calendar.
_MEANING = ("units", "scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned")


def _in_encoding_of(
    variable: xarray.Variable, present: xarray.Variable, stored: netcdf.Variable, asked: Any
) -> xarray.Variable:
    """The variable, set to be encoded as the file's is. A key among its attributes says that it is."""
    name, attributes = stored.name, stored._attributes()
    for key in _MEANING:
        if key in variable.attrs and key in attributes and not _same(variable.attrs[key], attributes[key]):
            raise ValueError(
                f"cannot append to {name}: its {key} is {attributes[key]!r}, not {variable.attrs[key]!r}"
            )
    # Bounds have their coordinate's.
    scale = {key: attributes.get(key, present.encoding.get(key)) for key in _TIME_KEYS}
    is_time, is_date = _times.is_time(variable), variable.dtype.kind != "m"
    if is_time and scale["units"] is None:
        raise ValueError(f"cannot append times to {name}, which has no units")
    if is_time and is_date != (" since " in str(scale["units"])):
        raise _inexpressible(name)
    copy, calendar = variable.to_base_variable(), _times.calendar_named(scale["calendar"])
    if is_time and is_date:
        copy.data = _lazily(copy, partial(_times.in_calendar, name=name, calendar=calendar, asked=asked))
    else:
        _times.check_numbers(variable.attrs, name, calendar)
    is_packed = any(key in variable.attrs for key in ("scale_factor", "add_offset", "_Unsigned"))
    if present.dtype.kind == "b" and variable.dtype.kind != "b" and "dtype" not in variable.attrs:
        raise _inexpressible(name)
    if variable.dtype.kind in "iuf":
        # Numbers that bring their own mark for what is missing may use it.
        is_marked = any(key in variable.attrs for key in _MARKS)
        copy.data = _checked(copy, stored, {} if is_packed else attributes, is_marked)
    copy.encoding = {key: value for key, value in present.encoding.items() if key not in variable.attrs}
    if np.dtype(stored.dtype).kind == "U":
        # xarray gives the length of the longest string so far, and would cut new ones to it.
        copy.encoding.pop("dtype", None)
    if is_time:
        copy.encoding |= {"units": scale["units"]} | ({"calendar": calendar} if is_date else {})
        # Their range and precision are checked once they are numbers.
        copy.encoding["dtype"] = np.dtype(np.int64 if np.dtype(stored.dtype).kind in "iu" else np.float64)
    else:
        copy.encoding = {key: value for key, value in copy.encoding.items() if key not in _TIME_KEYS}
    # The file's own variable decides these.
    for key in ("coordinates", "char_dim_name"):
        copy.encoding.pop(key, None)
    return copy


def _refine(store: Store, names: list[str], dataset: xarray.Dataset, present: Mapping[Any, Any]) -> None:
    """xarray counts a lone record's times in the coarsest whole units, and its dates from themselves.

    If the next need finer units, it is restated in those. `names` are a variable and the bounds in its units.
    """
    family = [store.raw_variable(name) for name in names]
    step, since, origin = str(family[0]._attributes().get("units", "none")).partition(" since ")
    old = _times.NANOSECONDS.get(_times.unit(step.strip() or "none"))
    for name, stored in zip(names, family, strict=True):
        is_plain = not {"scale_factor", "add_offset", "valid_range", "valid_max"} & set(stored._attributes())
        is_whole = is_plain and stored.dtype in (np.int32, np.int64) and _times.is_time(present[name])
        if not is_whole or name not in dataset.variables or not _times.is_time(dataset.variables[name]):
            return
    if old is None or any(not present[name].size or present[name].isnull().any() for name in names):
        return
    if since and family[0][:].flat[0] != 0:
        return
    offsets = np.concatenate([_times.within_day(dataset.variables[name]) for name in names])
    offsets -= _times.within_day(present[names[0]])[0]
    finer = _times.step_for(offsets)
    factor = old // _times.NANOSECONDS[finer]
    fits = all(int(abs(stored[:]).max()) * factor <= np.iinfo(stored.dtype).max for stored in family)
    if (offsets % old).any() and fits:
        for stored in family:
            stored[:] = stored[:].astype("i8") * factor
        family[0].units = f"{finer}s{since}{origin}"


def _check_left_out(name: str, stored: netcdf.Variable, is_axis: bool) -> None:
    if is_axis:
        raise ValueError(f"cannot append without the coordinate {name!r}")
    if np.dtype(stored.dtype).kind not in "SU" and "_FillValue" not in stored._attributes():
        raise ValueError(f"cannot append without {name!r}, which has no _FillValue to mark what is missing")


def _same(first: Any, second: Any) -> bool:
    return np.array_equal(
        first, second, equal_nan=np.asarray(first).dtype.kind == np.asarray(second).dtype.kind == "f"
    )


def _lazily(variable: xarray.Variable, check: Callable[[Array], Array]) -> Any:
    if variable.chunks is None:
        return check(variable.values)
    return variable.data.map_blocks(check, dtype=variable.dtype, meta=variable.data._meta)


def _rounded(times: Array, name: str, dtype: np.dtype[Any], seconds: float) -> Array:
    """The times, unless the file's floats would put one nearer to another second."""
    if (abs(times.astype(dtype) - times) * seconds >= 0.5).any():
        raise _inexpressible(name)
    return times


def _checked(
    variable: xarray.Variable, stored: netcdf.Variable, attributes: dict[str, Any], is_marked: bool = False
) -> Any:
    """The variable's data, refused when it is computed if the file's numbers cannot hold it."""
    if np.dtype(stored.dtype).kind not in "iufc":
        raise _inexpressible(stored.name)
    return _lazily(
        variable,
        partial(
            _check_range, name=stored.name, dtype=stored.dtype, attributes=attributes, is_marked=is_marked
        ),
    )


def _check_range(
    values: Array, name: str, dtype: np.dtype[Any], attributes: dict[str, Any], is_marked: bool
) -> Array:
    """xarray would let a number wrap round, lose its fraction, or become infinite or missing."""
    packed = values
    if "scale_factor" in attributes or "add_offset" in attributes:
        packed = (values - attributes.get("add_offset", 0)) / attributes.get("scale_factor", 1)
        packed = packed if dtype.kind in "fc" else np.around(packed)
    for key in () if is_marked else attributes.keys() & _MARKS:
        with np.errstate(over="ignore", invalid="ignore"):
            kept = packed[~np.isnan(packed)]
            kept = kept.astype(dtype) if dtype.kind in "fc" or "_Unsigned" in attributes else kept
        if np.isin(kept, attributes[key]).any():
            raise ValueError(
                f"cannot append to {name}: a value would be stored as its {key}; give NaN for none"
            )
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


def _check_goes_on(encoded: xarray.Variable, store: Store, name: str, end: int) -> None:
    """Compares numbers as they will be stored. Records that have no time do not count."""
    stored = store.raw_variable(name)
    attributes = stored._attributes()
    marks = [attributes.get(key) for key in _MARKS]
    marks += [netcdf.default_fillvals[stored.dtype.str[1:]], np.iinfo(np.int64).min]

    def known(numbers: Array) -> Array:
        for mark in marks:
            numbers = numbers if mark is None else numbers[~np.isin(numbers, mark)]
        return numbers[~np.isnan(numbers)]

    earlier = known(stored[max(end - 1, 0) : end])
    earlier = earlier if earlier.size else known(stored[:end])[-1:]
    _times.check_order(name, np.concatenate([earlier, known(encoded.values.astype(stored.dtype))]))


def append(
    store: Store,
    dataset: xarray.Dataset,
    encoding: Mapping[Any, Any],
    dimension: str,
    end: int,
    writer: ArrayWriter,
) -> None:
    """Writes the variables that have the dimension after its first `end` records, and no others."""
    whole = StoreBackendEntrypoint().open_dataset(store)
    owners, time = _times.bounded(whole.variables), _times.axis_of(whole, dimension)
    along: list[Any] = [name for name, variable in whole.variables.items() if dimension in variable.dims]
    for name in along:
        if name not in dataset.variables and dataset.sizes.get(dimension):
            _check_left_out(name, store.ds.variables[name], name in (dimension, time))
    if end == 1:
        has_units = [name for name in along if "units" in store.ds.variables[name]._attributes()]
        for name in has_units:
            bounds = [each for each in along if owners.get(each) == name and each not in has_units]
            _refine(store, [name, *bounds], dataset, whole.variables)
        whole = StoreBackendEntrypoint().open_dataset(store)
    present, wanted = whole.variables, {}
    calendars = {
        name: encoding.get(name, it.encoding).get("calendar") for name, it in dataset.variables.items()
    }
    for name, variable in dataset.variables.items():
        if name not in present:
            raise ValueError(f"cannot append: the file has no variable {name!r}")
        if dimension in variable.dims or dimension in present[name].dims:
            if set(variable.dims) != set(present[name].dims):
                raise ValueError(
                    f"cannot append to {name}: its dimensions are {present[name].dims}, not {variable.dims}"
                )
            turned = variable.transpose(*present[name].dims)
            asked = calendars[name] or calendars.get(owners.get(name))
            wanted[name] = _in_encoding_of(turned, present[name], store.ds.variables[name], asked)
        elif name in dataset.coords and variable.ndim and not _is_kept_as(variable, present[name]):
            raise ValueError(f"cannot append: coordinate {name!r} differs from the file's")

    for name, variable in store.encode(wanted, {})[0].items():
        stored = store.ds.variables[name]
        # xarray picks finer units, or floats, for times that the given ones cannot express.
        units = wanted[name].encoding.get("units")
        if (units is not None and _times.unit(variable.attrs.get("units", units)) != _times.unit(units)) or (
            variable.dtype.kind == "f" and np.dtype(stored.dtype).kind in "iu"
        ):
            raise _inexpressible(name)
        data = variable.data if units is None else _checked(variable, stored, {})
        if units is not None and np.dtype(stored.dtype).kind == "f":
            seconds = _times.SECONDS.get(_times.unit(units), 0)
            data = _lazily(variable, partial(_rounded, name=name, dtype=stored.dtype, seconds=seconds))
        if name == time:
            _check_goes_on(variable, store, name, end)
        region = []
        for axis, (given, room) in enumerate(zip(variable.shape, stored.shape, strict=True)):
            own, is_text = stored.dimensions[axis], axis >= wanted[name].ndim
            if own != dimension and given != room and not (is_text and given < room):
                raise ValueError(
                    f"cannot append to {name}: its dimension {own} has length {room}, not {given}"
                )
            region.append(slice(end, end + given) if own == dimension else slice(0, given))
        writer.add(data, NetCDF4ArrayWrapper(name, store), tuple(region))
