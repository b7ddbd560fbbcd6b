"""Strings as arrays of characters, which is all that a classic file can hold."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_RAW = ("none", "None", "bytes")


def _check_text(array: NDArray[Any]) -> None:
    if array.dtype.kind not in "SU":
        raise ValueError(f"the array must hold bytes or strings, not {array.dtype}")


def stringtoarr(string: str, NUMCHARS: int, dtype: str = "S") -> NDArray[Any]:
    """The string's characters, padded with nulls to `NUMCHARS`."""
    if dtype not in ("S", "U"):
        raise ValueError(f"dtype must be 'S' or 'U', not {dtype!r}")
    if len(string) > NUMCHARS:
        raise ValueError(f"{len(string)} characters do not fit in {NUMCHARS}")
    return np.array([string], f"{dtype}{NUMCHARS}").view(f"{dtype}1")[:NUMCHARS]


def stringtochar(a: NDArray[Any], encoding: str | None = None, n_strlen: int | None = None) -> NDArray[Any]:
    """Strings as bytes along one more axis, whose length is `n_strlen` or else the array's item size."""
    a = np.asarray(a)
    _check_text(a)
    length = a.dtype.itemsize if n_strlen is None else n_strlen
    shape = a.shape
    if a.dtype.kind == "U":
        a = np.char.encode(a, "utf-8" if encoding is None or encoding in _RAW else encoding)
        if encoding != "ascii":
            shape = shape or (1,)
    strings = np.array(a, f"S{max(length, 1)}", order="C", ndmin=1)
    return strings.view("S1").reshape(*shape, max(length, 1))[..., :length]


def chartostring(b: NDArray[Any], encoding: str | None = None) -> NDArray[Any]:
    """Characters as strings, with one axis fewer. The encoding `"bytes"` leaves them undecoded."""
    characters = np.ascontiguousarray(np.ma.filled(b))
    _check_text(characters)
    *shape, length = characters.shape
    kind = characters.dtype.kind
    if length == 0:
        return np.zeros(shape, "S1" if encoding in _RAW else "U1")
    strings = characters.astype(f"{kind}1", copy=False).view(f"{kind}{length}").reshape(shape)
    if kind == "U" or encoding in _RAW:
        return strings.copy()
    decoded = [string.decode(encoding or "utf-8") for string in strings.ravel().tolist()]
    return np.array(decoded, f"U{length}").reshape(shape)
