"""The attributes that say which values are missing and how the others are packed."""

from __future__ import annotations

import math
import warnings
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._types import Dtype, default_fillvals

Array = NDArray[Any]


def exactly(value: Any, dtype: Dtype) -> Array | None:
    """The value in this dtype, if that loses nothing."""
    given = np.asarray(value)
    if given.dtype == dtype:
        return given
    try:
        with np.errstate(all="ignore"):
            cast = given.astype(dtype)
    except (ValueError, TypeError, OverflowError):
        return None
    if (given.dtype.kind in "SU" or dtype.kind == "S") and given.dtype.kind != dtype.kind:
        return None
    return cast if np.array_equal(given, cast, equal_nan=dtype.kind in "fc") else None


def quantized(values: Any, digits: float) -> Any:
    """Keeps only the binary digits that so many decimal places need, so that the rest compress away."""
    whole = math.ceil(digits) if digits > 0 else math.floor(digits)
    scale = np.float64(2.0 ** math.ceil(whole * math.log2(10)))
    return np.around(values * scale) / scale


class _Missing(NamedTuple):
    """`marks` has the values that stand for a missing one, each with the masked array's fill value."""

    marks: list[tuple[Any, Any]]
    least: Array | None
    greatest: Array | None
    fill: Any
    unusable: list[str]


class Conventions:
    def __init__(self, attributes: dict[str, Any], dtype: Any) -> None:
        self._dtype = dtype
        self._missing: dict[Dtype, _Missing] = {}
        self.attributes = attributes
        self.encoding: str | None = attributes.get("_Encoding")
        self.factor, self.offset = attributes.get("scale_factor"), attributes.get("add_offset")
        self.is_packed = self.factor is not None or self.offset is not None
        flag = attributes.get("_Unsigned")
        self.is_unsigned = isinstance(flag, str) and flag in ("true", "True")

    def _default_fill(self) -> Array:
        return np.array(default_fillvals[self._dtype.str[1:]], self._dtype)

    def _find_missing(self, seen_as: Dtype) -> _Missing:
        def seen(value: Array) -> Array:
            return (
                value.view(value.dtype.str.replace("i", seen_as.kind)) if value.dtype.kind == "i" else value
            )

        usable: dict[str, Array] = {}
        unusable: list[str] = []
        for name in ("missing_value", "_FillValue", "valid_range", "valid_min", "valid_max"):
            if name in self.attributes:
                value = exactly(self.attributes[name], self._dtype)
                if value is None or (name not in ("missing_value", "valid_range") and value.size != 1):
                    unusable.append(name)
                else:
                    usable[name] = seen(value)
        listed = usable.get("missing_value", np.empty(0)).ravel()
        marks = [(mark, listed[0]) for mark in listed]
        if (fill := usable.get("_FillValue")) is not None:
            marks.append((fill, fill))
        else:
            fill = seen(self._default_fill())
            # A byte has no value to spare.
            if self._dtype.kind == "S" or self._dtype.itemsize > 1:
                marks.append((fill, fill))
        least, greatest = usable.get("valid_min"), usable.get("valid_max")
        if "valid_range" in usable and usable["valid_range"].size == 2:
            least, greatest = usable["valid_range"]
        if self._dtype.kind == "S":
            least = greatest = None
        return _Missing(marks, least, greatest, fill, unusable)

    def masked(self, values: Array, always: bool) -> Any:
        """Masks what is missing. A single missing value becomes `numpy.ma.masked`."""
        missing = self._missing.get(values.dtype)
        if missing is None:
            missing = self._missing[values.dtype] = self._find_missing(values.dtype)
        for name in missing.unusable:
            warnings.warn(
                f"WARNING: {name} not used since it\ncannot be safely cast to variable data type",
                stacklevel=4,
            )
        mask: Any = None
        fill: Any = None
        for mark, its_fill in missing.marks:
            found = np.isnan(values) if values.dtype.kind == "f" and math.isnan(mark) else values == mark
            if np.count_nonzero(found):
                mask, fill = (found, its_fill) if mask is None else (mask | found, fill)
        for limit, passes in ((missing.least, np.less), (missing.greatest, np.greater)):
            if limit is not None and np.count_nonzero(found := passes(values, limit)):
                mask, fill = (found, missing.fill) if mask is None else (mask | found, fill)
        if mask is None:
            return np.ma.MaskedArray(values) if always else values
        if values.ndim == 0:
            return np.ma.masked
        fill = np.asarray(fill).astype(values.dtype)
        return np.ma.MaskedArray(values, mask, fill_value=fill)

    def unpacked(self, values: Any) -> Any:
        factor, offset = self.factor, self.offset
        if not all(part is None or isinstance(part, np.number) for part in (factor, offset)):
            warnings.warn("invalid scale_factor or add_offset attribute, no unpacking done...", stacklevel=4)
            return values
        if factor is None:
            return values + offset if offset != 0 else values
        if offset is None:
            return values * factor if factor != 1 else values
        if factor == 1 and offset == 0:
            return values.astype(factor.dtype)
        return values * factor + offset

    def packed(self, values: Any) -> Array:
        """The values to store, with a mark in place of each masked one."""
        if self.is_packed:
            values = values if self.offset is None else values - self.offset
            values = values if self.factor is None else values / self.factor
            values = np.around(values) if self._dtype.kind in "iu" else values
        if not isinstance(values, np.ma.MaskedArray):
            return self._cast(np.asarray(values))
        mask = np.ma.getmaskarray(values)
        if not mask.any():
            return self._cast(values.data)
        with np.errstate(invalid="ignore", over="ignore"):
            stored = self._cast(values.data).copy()
        marks = self.attributes.get("missing_value")
        if marks is None:
            stored[mask] = self.attributes.get("_FillValue", self._default_fill())
        elif not np.isin(stored[mask], marks).all():
            if np.ndim(marks):
                raise RuntimeError(
                    "cannot assign fill_value for masked array when missing_value is not a scalar"
                )
            stored[mask] = np.asarray(marks).astype(stored.dtype)
        return stored

    def _cast(self, values: Array) -> Array:
        if self.is_unsigned and self._dtype.kind == "i" and values.dtype.kind == "f":
            # A float above the signed range has no defined cast to it.
            values = values.astype(np.int64 if self._dtype.itemsize < 8 else np.uint64)
        return values.astype(self._dtype, copy=False)

    def rounded(self, values: Any) -> Any:
        digits = self.attributes.get("least_significant_digit")
        return values if digits is None else quantized(values, digits)
