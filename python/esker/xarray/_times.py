"""What times need if records are to be appended: fine units, one calendar, and an order."""

from __future__ import annotations

import os
import re
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import xarray
from numpy.typing import NDArray
from xarray.core.common import contains_cftime_datetimes

Array = NDArray[Any]

_SYNONYMS = {"gregorian": "standard", "365_day": "noleap", "366_day": "all_leap"}
# These agree from the day of the reform.
_GREGORIAN = {"standard", "proleptic_gregorian"}
_REFORM = (1582, 10, 15)
SECONDS = {"day": 86400, "hour": 3600, "minute": 60, "second": 1}


def is_time(variable: xarray.Variable) -> bool:
    """Whether it holds dates or durations, and not their numbers."""
    return variable.dtype.kind in "mM" or contains_cftime_datetimes(variable)


def unit(units: Any) -> str:
    return os.fsdecode(units).split()[0].lower().removesuffix("s")


def times_of_day(variable: xarray.Variable) -> set[tuple[int, ...]]:
    dates = variable.values[variable.notnull().values]
    dates = dates.astype("M8[us]").astype(object) if dates.dtype.kind == "M" else dates
    return {(date.hour, date.minute, date.second, date.microsecond) for date in dates}


def calendar_named(name: Any) -> str:
    name = "standard" if name is None else os.fsdecode(name).lower()
    return str(_SYNONYMS.get(name, name))


def _check_calendars(name: str, stored: str, given: str, is_after_reform: bool) -> None:
    if given != stored and not (is_after_reform and {given, stored} == _GREGORIAN):
        raise ValueError(f"cannot append to {name}: its calendar is {stored!r}, not {given!r}")


def in_calendar(dates: Array, name: str, calendar: str) -> Array:
    """The dates, unless the file's calendar would make other days of them."""
    if dates.dtype.kind == "M":
        is_early = (dates.astype("M8[s]") < np.datetime64("{}-{}-{}".format(*_REFORM))).any()
        _check_calendars(name, calendar, "proleptic_gregorian", not is_early)
    for date in dates.flat if dates.dtype.kind == "O" else ():
        if hasattr(date, "calendar"):
            is_late = (date.year, date.month, date.day) >= _REFORM
            _check_calendars(name, calendar, calendar_named(date.calendar), is_late)
    return dates


def check_numbers(attributes: Mapping[Any, Any], name: str, calendar: str) -> None:
    """For times that are encoded already. Units with an origin and no calendar mean the standard one."""
    origin = re.search(r" since +(-?\d+)", str(attributes.get("units")))
    if origin or "calendar" in attributes:
        is_late = origin is not None and int(origin[1]) > _REFORM[0]
        _check_calendars(name, calendar, calendar_named(attributes.get("calendar")), is_late)


def is_axis(name: str, variable: xarray.Variable) -> bool:
    """Whether a record dimension's coordinate is a time, decoded or not."""
    says_so = " since " in str(variable.attrs.get("units")) or name.lower() == "t" or "time" in name.lower()
    return variable.ndim == 1 and (is_time(variable) or (says_so and variable.dtype.kind in "iuf"))


def check_order(name: str, times: Array) -> None:
    if (times[1:] <= times[:-1]).any():
        raise ValueError(f"cannot append to {name}: the times repeat or go back")


def _roomy(variable: xarray.Variable, given: Mapping[str, Any], has_int64: bool) -> dict[str, Any]:
    """Units and a type, where `given` leaves them open."""
    dtype = np.dtype(given.get("dtype", "i8" if has_int64 else "f8"))
    if "units" in given:
        return {
            "dtype": np.dtype("f8") if unit(given["units"]) in SECONDS and "dtype" not in given else dtype
        }
    step = "microseconds"
    if variable.dtype.kind != "O" and np.datetime_data(variable.dtype)[0] == "ns":
        values = variable.values if variable.chunks is None else None
        if values is None or (values[~np.isnat(values)].view("i8") % 1000).any():
            step = "nanoseconds"
    if variable.dtype.kind == "m":
        return {"units": step if dtype.itemsize == 8 else "seconds", "dtype": dtype}
    if dtype == np.int64:
        return {"units": f"{step} since 1970-01-01", "dtype": dtype}
    # Other types need an origin nearby.
    known = variable[dict.fromkeys(variable.dims, slice(1))].values.ravel()
    is_known = known.size and xarray.Variable("first", known[:1]).notnull().all()
    origin = str(known[0]).replace("T", " ")[:19] if is_known else "1970-01-01"
    step = step if dtype.itemsize == 8 else "seconds"
    return {"units": f"{step} since {origin}", "dtype": dtype}


def with_room(
    dataset: xarray.Dataset, encoding: Mapping[Any, Any], dimension: str, has_int64: bool
) -> tuple[xarray.Dataset, dict[Hashable, Any]]:
    """Both, for a file's first records. xarray would take the coarsest units that fit those, such as days."""
    dataset, encoding = dataset.copy(), {name: dict(keys) for name, keys in encoding.items()}
    variables = dataset.variables
    if dimension in variables and is_axis(dimension, axis := variables[dimension]):
        check_order(dimension, axis.values[axis.notnull().values])
    chosen = {name: encoding.get(name, variable.encoding) for name, variable in variables.items()}
    bounded = {
        each.attrs.get("bounds", each.encoding.get("bounds")): name for name, each in variables.items()
    }
    # Bounds come last, since they take their coordinate's units.
    for name in sorted(variables, key=bounded.__contains__):
        variable, keys = variables[name], chosen[name]
        if (
            dimension in variable.dims
            and is_time(variable)
            and not {"scale_factor", "add_offset"} & set(keys)
        ):
            if "units" not in keys and name in bounded:
                above = chosen[bounded[name]]
                keys |= {key: above[key] for key in ("units", "calendar", "dtype") if key in above} | keys
            keys |= _roomy(variable, keys, has_int64)
    return dataset, encoding
