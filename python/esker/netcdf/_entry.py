"""What a session remembers of one variable."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any

import numpy as np

from ._attributes import user_value
from ._conventions import Conventions
from ._settings import ChunkCache
from ._types import CompoundType, Dtype, UserType, stored_dtype, user_type

if TYPE_CHECKING:
    from esker._native.netcdf import NcDimension, NcVariable

    from ._variable import Variable

_FOREIGN = "big" if np.little_endian else "little"
COMPLEX_DIMENSION = "_pfnc_complex"
# Not in the class, since each change to that makes Python forget how to look its attributes up.
_epoch = object()


def is_complex_axis(axis: NcDimension) -> bool:
    """Whether by convention it runs over a real and an imaginary part."""
    return axis.name() in (COMPLEX_DIMENSION, "complex", "ri") and axis.size() == 2


def complex_of(datatype: object) -> Dtype | None:
    """The complex dtype that a compound type stands for by convention."""
    if not isinstance(datatype, CompoundType) or len(datatype.dtype) != 2:
        return None
    (real, imaginary), part = datatype.dtype.names, datatype.dtype[0]
    if part.kind == "f" and part == datatype.dtype[1] and (real[:1] + imaginary[:1]).lower() == "ri":
        return np.dtype(f"c{2 * part.itemsize}")
    return None


class Entry:
    """`dtype` is what callers see, and `stored` is the layout that the engine takes, unless lengths vary."""

    mask = scale = always_mask = chartostring = True
    ncstring_attrs = False
    chunk_cache: ChunkCache | None = None
    view: weakref.ref[Variable] | None = None
    user: UserType | None = None
    _conventions: tuple[object, Conventions] | None = None

    def __init__(self, handle: NcVariable, lineage: tuple[int, ...], auto_complex: bool) -> None:
        description, self.ndim, self.endian = handle.describe()
        self.handle = handle
        self.lineage = lineage
        self.stored = stored_dtype(description)
        self.dtype: Any = self.stored
        if self.stored is None or not isinstance(description, int):
            self.user = user_type(description)
            self.dtype = self.user and self.user.dtype
        elif self.endian == _FOREIGN:
            self.dtype = self.stored.newbyteorder()
        if auto_complex:
            self._find_complex()

    def _find_complex(self) -> None:
        if (dtype := complex_of(self.user)) is not None and self.stored == self.dtype:
            self.stored = self.dtype = dtype
        elif (
            self.stored in (np.float32, np.float64) and self.ndim and is_complex_axis(self.handle.axes()[-1])
        ):
            self.stored = self.dtype = np.dtype(f"c{2 * self.dtype.itemsize}")
            self.ndim -= 1

    @property
    def conventions(self) -> Conventions:
        found, epoch = self._conventions, _epoch
        if found is None or found[0] is not epoch:
            found = self._conventions = epoch, Conventions(self.handle.conventions(user_value), self.dtype)
        return found[1]

    @staticmethod
    def forget() -> None:
        """Makes every variable read its attributes again, since a file may be open several times."""
        global _epoch
        _epoch = object()
