"""Dimensions."""

from __future__ import annotations

import operator
import weakref
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from esker._native.netcdf import NcDimension

    from ._dataset import Dataset


class Dimension:
    """A named axis. One whose size is `None` or 0 is unlimited: it grows as variables are written."""

    __slots__ = ("__weakref__", "_grp", "_handle")

    def __init__(self, grp: Dataset, name: str, size: int | None = None) -> None:
        self._attach(grp, grp._handle.add_dimension(name, None if size is None else _length(size)))

    def _attach(self, group: Dataset, handle: NcDimension) -> None:
        self._grp = group
        self._handle = handle
        group._session.views[Dimension, handle.key] = weakref.ref(self)

    @staticmethod
    def _of(group: Dataset, handle: NcDimension) -> Dimension:
        known = group._session.views.get((Dimension, handle.key))
        dimension: Dimension | None = known() if known else None
        if dimension is None:
            dimension = object.__new__(Dimension)
            dimension._attach(group, handle)
        return dimension

    @property
    def name(self) -> str:
        return self._handle.name()

    @property
    def size(self) -> int:
        return self._handle.size()

    @property
    def _dimid(self) -> int:
        return self._handle.id()

    _name = name

    def group(self) -> Dataset:
        """The group that defines it."""
        return self._grp

    def isunlimited(self) -> bool:
        return self._handle.is_unlimited()

    def __len__(self) -> int:
        return self._handle.size()

    def __repr__(self) -> str:
        unlimited = " (unlimited)" if self.isunlimited() else ""
        return f"{type(self)}{unlimited}: name = '{self.name}', size = {self.size}"

    def __reduce__(self) -> tuple[Any, ...]:
        return _member, (self._grp, self.name)


def _member(group: Dataset, name: str) -> Dimension:
    return group.dimensions[name]


def _length(size: Any) -> int:
    return int(size) if isinstance(size, float) else operator.index(size)
