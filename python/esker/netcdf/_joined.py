"""The dimension and the variables that an `MFDataset` joins."""

from __future__ import annotations

import datetime
import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._conventions import exactly
from ._dates import date2num
from ._variable import Variable


class JoinedDimension:
    """The dimension along which the files are joined."""

    def __init__(self, name: str, lengths: list[int]) -> None:
        self.name, self.dimlens = name, lengths
        self.size = self.dimtotlen = sum(lengths)

    def __len__(self) -> int:
        return self.size

    def isunlimited(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"{type(self)} (unlimited): name = '{self.name}', size = {self.size}"


def _split_key(key: Any, rank: int) -> tuple[Any, tuple[Any, ...]]:
    """The index for the first axis, and those for the rest."""
    key = key if isinstance(key, tuple) else (key,)
    if not key or key[0] is not Ellipsis:
        return (key[0], key[1:]) if key else (slice(None), ())
    return (key[1], key[2:]) if len(key) > rank else (slice(None), key)


def _is_slice(records: NDArray[Any]) -> bool:
    steps = np.diff(records)
    return bool(steps[0] > 0 and (steps == steps[0]).all())


class JoinedVariable:
    """One variable of every file, end to end."""

    def __init__(self, master: Variable, parts: list[Variable], lengths: list[int]) -> None:
        self._master, self._parts = master, parts
        self._starts = np.cumsum([0, *lengths])
        self.name, self.dtype, self.datatype = master.name, master.dtype, master.datatype
        self.dimensions, self.ndim = master.dimensions, master.ndim

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *self._master.shape[1:])

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def typecode(self) -> Any:
        return self.dtype

    def ncattrs(self) -> list[str]:
        return self._master.ncattrs()

    def getncattr(self, name: str, encoding: str = "utf-8") -> Any:
        return self._master.getncattr(name, encoding)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "_master":
            raise AttributeError(name)
        return self.getncattr(name)

    def set_auto_mask(self, value: bool) -> None:
        for part in self._parts:
            part.set_auto_mask(value)

    def set_auto_scale(self, value: bool) -> None:
        for part in self._parts:
            part.set_auto_scale(value)

    def set_auto_maskandscale(self, value: bool) -> None:
        self.set_auto_mask(value)
        self.set_auto_scale(value)

    def set_always_mask(self, value: bool) -> None:
        for part in self._parts:
            part.set_always_mask(value)

    def set_auto_chartostring(self, value: bool) -> None:
        for part in self._parts:
            part.set_auto_chartostring(value)

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asanyarray(self[...], dtype)

    def _records(self, index: Any) -> NDArray[Any]:
        if isinstance(index, slice):
            return np.arange(*index.indices(len(self)))
        records = np.asarray(index)
        if records.dtype == bool and records.shape == (len(self),):
            return np.flatnonzero(records)
        if records.ndim > 1 or (records.size and records.dtype.kind not in "iu"):
            raise IndexError(
                "an index is an integer, a slice, an ellipsis, or a 1-d array of integers or booleans"
            )
        records = records.astype(np.int64)
        if ((records < -len(self)) | (records >= len(self))).any():
            raise IndexError(f"index exceeds dimension bounds: the length is {len(self)}")
        return np.where(records < 0, records + len(self), records)

    def _adjusted(self, part: int, values: Any) -> Any:
        return values

    def __getitem__(self, key: Any) -> Any:
        first, rest = _split_key(key, self.ndim)
        records = self._records(first)
        owners = np.searchsorted(self._starts, records.ravel(), side="right") - 1
        places = records.ravel() - self._starts[owners]
        order = np.argsort(owners, kind="stable")
        parts, firsts = np.unique(owners[order], return_index=True)
        pieces = [
            self._adjusted(part, self._parts[part][(places[chosen], *rest)])
            for part, chosen in zip(parts, np.split(order, firsts[1:]), strict=False)
        ] or [self._adjusted(0, self._parts[0][(slice(0, 0), *rest)])]
        if len(pieces) > 1 and not pieces[0].size and not _is_slice(records):
            # netCDF4-python reads such a list record by record, and takes the dtype of the last.
            last = pieces[np.searchsorted(parts, owners[-1])]
            return np.empty((len(records), *last.shape[1:]), last.dtype)
        values = np.ma.concatenate(pieces)  # type: ignore[no-untyped-call]
        if (np.diff(owners) < 0).any():
            values = values[np.argsort(order)]
        if not np.ma.is_masked(values):
            values = values.data
        return values if records.ndim else values[0]

    def __repr__(self) -> str:
        lines = [str(type(self)), f"{self.dtype} {self.name}{self.dimensions}"]
        lines += [f"    {name}: {getattr(self, name)}" for name in self.ncattrs()]
        return "\n".join(
            [*lines, f"unlimited dimensions = {self.dimensions[:1]}", f"current size = {self.shape}"]
        )


class MFTime(JoinedVariable):
    """A joined time variable whose files count from different dates, in one `units` and `calendar`."""

    def __init__(self, time: JoinedVariable, units: str | None = None, calendar: str | None = None) -> None:
        vars(self).update(vars(time))
        if calendar is None:
            calendars = {getattr(part, "calendar", None) for part in self._parts}
            if None in calendars:
                raise ValueError("MFTime needs a calendar, either given or as an attribute in every file")
            if len(calendars) > 1:
                raise ValueError("MFTime needs one calendar, but the files have several and none was given")
            calendar = calendars.pop()
        self.calendar, self.units = calendar, units or time.units
        # Any two dates serve to compare the files' origins and steps.
        dates = [datetime.datetime(1900, 1, 1), datetime.datetime(2000, 1, 1)]
        early, late = date2num(dates, self.units, calendar)
        theirs = np.array([date2num(dates, part.units, calendar) for part in self._parts])
        self._scales = (late - early) / (theirs[:, 1] - theirs[:, 0])
        self._shifts = early - theirs[:, 0] * self._scales
        # Times keep their dtype if they only move by what it can hold.
        if (self._scales == 1).all() and (shifts := exactly(self._shifts, self.dtype)) is not None:
            self._scales, self._shifts = self._scales.astype(self.dtype), shifts

    def _adjusted(self, part: int, values: Any) -> Any:
        return values * self._scales[part] + self._shifts[part]
