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
NANOSECONDS = {step: length * 10**9 for step, length in SECONDS.items()}
NANOSECONDS |= {"millisecond": 10**6, "microsecond": 1000, "nanosecond": 1}


def is_time(variable: xarray.Variable) -> bool:
    """Whether it holds dates or durations, and not their numbers."""
    return variable.dtype.kind in "mM" or contains_cftime_datetimes(variable)


def unit(units: Any) -> str:
    return os.fsdecode(units).split()[0].lower().removesuffix("s")


def within_day(variable: xarray.Variable) -> Array:
    """The nanoseconds past a whole day, of the times that are not missing."""
    times = variable.values[variable.notnull().values]
    if times.dtype.kind == "O":
        parts = [((it.hour * 60 + it.minute) * 60 + it.second) * 10**6 + it.microsecond for it in times]
        return np.asarray(np.array(parts, "i8") * 1000)
    return np.asarray((times - times.astype(f"{times.dtype.kind}8[D]")).astype("m8[ns]").view("i8"))


def step_for(nanoseconds: Array) -> str:
    """Seconds, which every tool reads, unless these need less."""
    steps = ("second", "microsecond", "nanosecond")
    return next(step for step in steps if not (nanoseconds % NANOSECONDS[step]).any())


def calendar_named(name: Any) -> str:
    name = "standard" if name is None else os.fsdecode(name).lower()
    return str(_SYNONYMS.get(name, name))


def _check_calendars(name: str, stored: str, given: str, is_after_reform: bool) -> None:
    if given != stored and not (is_after_reform and {given, stored} == _GREGORIAN):
        raise ValueError(f"cannot append to {name}: its calendar is {stored!r}, not {given!r}")


def in_calendar(dates: Array, name: str, calendar: str, asked: Any) -> Array:
    """The dates, unless the file's calendar would make other days of them. NumPy's are in the one `asked`."""
    if dates.dtype.kind == "M" and (
        asked is None or calendar_named(asked) != calendar or calendar in _GREGORIAN
    ):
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


def axis_of(dataset: xarray.Dataset, dimension: str) -> Hashable | None:
    """The records' time, decoded or not: their coordinate, or the variable so called, or the only one."""
    ranked: list[list[Hashable]] = [[], [], []]
    for name, variable in dataset.variables.items():
        word, notes = str(name).lower(), variable.attrs
        says_so = " since " in str(notes.get("units")) or word == "t" or "time" in word
        if variable.dims == (dimension,) and (
            is_time(variable) or (says_so and variable.dtype.kind in "iuf")
        ):
            is_called_so = "time" in (word, str(notes.get("standard_name"))) or str(notes.get("axis")) == "T"
            for rank, holds in zip(
                ranked, (name == dimension, is_called_so, name in dataset.coords), strict=True
            ):
                rank += [name] * holds
    # Observations at several places share their times.
    best = next(filter(None, ranked[: 1 if "featureType" in dataset.attrs else 3]), [])
    return best[0] if len(best) == 1 else None


def bounded(variables: Mapping[Any, xarray.Variable]) -> dict[Any, Any]:
    """For the name of each variable of bounds, that of its coordinate."""
    notes = {name: each.encoding | each.attrs for name, each in variables.items()}
    return {it[key]: name for name, it in notes.items() for key in ("bounds", "climatology") if key in it}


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
    step = step_for(within_day(variable)) + "s"
    if step == "seconds" and "dtype" not in given:
        # Whole seconds are exact in these, and later fractions fit.
        dtype = np.dtype("f8")
    step = step if dtype.itemsize == 8 else "seconds"
    if variable.dtype.kind == "m":
        return {"units": step, "dtype": dtype}
    if dtype == np.int64:
        return {"units": f"{step} since 1970-01-01", "dtype": dtype}
    # Other types need an origin nearby.
    known = variable[dict.fromkeys(variable.dims, slice(1))].values.ravel()
    is_known = known.size and xarray.Variable("first", known[:1]).notnull().all()
    origin = str(known[0]).replace("T", " ")[:19] if is_known else "1970-01-01"
    return {"units": f"{step} since {origin}", "dtype": dtype}


def with_room(
    dataset: xarray.Dataset, encoding: Mapping[Any, Any], dimension: str, has_int64: bool
) -> tuple[xarray.Dataset, dict[Hashable, Any]]:
    """Both, for a file's first records. xarray would take the coarsest units that fit those, such as days."""
    dataset, encoding = dataset.copy(), {name: dict(keys) for name, keys in encoding.items()}
    variables = dataset.variables
    if (axis := axis_of(dataset, dimension)) is not None:
        check_order(str(axis), variables[axis].values[variables[axis].notnull().values])
    chosen = {name: encoding.get(name, variable.encoding) for name, variable in variables.items()}
    owners = bounded(variables)
    # Bounds come last, since they take their coordinate's units.
    for name in sorted(variables, key=owners.__contains__):
        variable, keys = variables[name], chosen[name]
        if (
            dimension in variable.dims
            and is_time(variable)
            and not {"scale_factor", "add_offset"} & set(keys)
        ):
            if "units" not in keys and name in owners:
                above = chosen[owners[name]]
                keys |= {key: above[key] for key in ("units", "calendar", "dtype") if key in above} | keys
            keys |= _roomy(variable, keys, has_int64)
    return dataset, encoding
