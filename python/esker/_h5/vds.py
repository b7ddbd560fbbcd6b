"""Virtual datasets, whose elements are other datasets'."""

from __future__ import annotations

import copy
import math
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from esker._h5 import plists, types
from esker._h5.base import HLObject
from esker._h5.selections import UNLIMITED, MultiBlockSlice, SpaceID, as_limit, as_shape
from esker._native.hdf5 import DatasetHandle, GroupHandle, resolve_index

if TYPE_CHECKING:
    from esker._h5.selections import Part, Shape, Spans


class VDSmap(NamedTuple):
    """One mapping: where it lies in the virtual dataset, and where its elements come from."""

    vspace: SpaceID
    file_name: str
    dset_name: str
    src_space: SpaceID


def sources(dataset: DatasetHandle) -> list[VDSmap]:
    shape, limit = dataset.shape, dataset.max_shape

    def source_space(slabs: list[Spans]) -> SpaceID:
        # A file does not record a source's shape, so this is the least that holds the selection.
        bounds = None if None in slabs else SpaceID((), None, slabs).get_select_bounds()
        return SpaceID(tuple(last + 1 for last in bounds[1]) if bounds else (), None, slabs)

    return [
        VDSmap(SpaceID(shape, limit, target), os.fsdecode(file), os.fsdecode(name), source_space(source))
        for file, name, source, target in dataset.mappings()
    ]


class _Blocks:
    """The indices in evenly spaced blocks, which may be too many to list."""

    def __init__(self, start: int, stride: int, count: int, block: int) -> None:
        self._firsts, self._block = range(start, start + count * stride, stride), block

    def __len__(self) -> int:
        return len(self._firsts) * self._block

    def __iter__(self) -> Iterator[int]:
        return (first + n for first in self._firsts for n in range(self._block))


class _Selected(NamedTuple):
    """Indices along each axis: one, a range, blocks, or a list."""

    axes: list[Any]
    #: What the user wrote for each axis.
    terms: list[Any]

    @classmethod
    def of(cls, shape: Shape, key: Any) -> _Selected:
        key = key if isinstance(key, tuple) else (key,)
        axes = [_Blocks(*axis) if isinstance(axis, tuple) else axis for axis in resolve_index(shape, key)]
        at = next((n for n, term in enumerate(key) if term is ...), len(key))
        before, after = key[:at], key[at + 1 :]
        return cls(axes, [*before, *[...] * (len(shape) - len(before) - len(after)), *after])

    @property
    def shape(self) -> Shape:
        return tuple(len(axis) for axis in self.axes if not isinstance(axis, int))

    def part(self) -> Part:
        """A hyperslab, or else the indices along each axis."""
        spans = []
        for axis, term in zip(self.axes, self.terms, strict=True):
            if isinstance(term, MultiBlockSlice):
                spans.append((term.start, term.stride, len(axis) // term.block, term.block))
            elif isinstance(term, slice) and term.stop == UNLIMITED:
                spans.append((term.start or 0, term.step or 1, UNLIMITED, 1))
            elif isinstance(axis, range):
                spans.append((axis.start, axis.step, len(axis), 1))
            elif isinstance(axis, int):
                spans.append((axis, 1, 1, 1))
            else:
                return [[axis] if isinstance(axis, int) else list(axis) for axis in self.axes]
        return spans or None


class VirtualSource:
    """A dataset, or part of one, to be mapped into a `VirtualLayout`. It need not exist yet."""

    def __init__(
        self,
        path_or_dataset: Any,
        name: str | None = None,
        shape: Any = None,
        dtype: Any = None,
        maxshape: Any = None,
    ) -> None:
        if isinstance(path_or_dataset, HLObject):
            if any(given is not None for given in (name, shape, dtype, maxshape)):
                raise TypeError("a source that is a Dataset takes no other arguments")
            dataset: Any = path_or_dataset
            path_or_dataset, name = dataset.file.filename, dataset.name
            shape, dtype, maxshape = dataset.shape, dataset.dtype, dataset.maxshape
        if name is None or shape is None:
            raise TypeError("a source that is a path needs a name and a shape")
        self.path, self.name, self.dtype = path_or_dataset, name, dtype
        self._whole = as_shape(shape)
        self.maxshape = self._whole if maxshape is None else as_limit(maxshape)
        self._part: _Selected | None = None

    @property
    def shape(self) -> Shape:
        return self._whole if self._part is None else self._part.shape

    def __getitem__(self, key: Any) -> VirtualSource:
        if self._part is not None:
            raise RuntimeError("a VirtualSource can be sliced only once")
        part = copy.copy(self)
        part._part = _Selected.of(self._whole, key)
        return part


class VirtualLayout:
    """The plan of a virtual dataset: `layout[index] = source`."""

    def __init__(self, shape: Any, dtype: Any, maxshape: Any = None, filename: Any = None) -> None:
        self.shape = as_shape(shape)
        self.dtype = dtype
        self.maxshape = (maxshape,) if isinstance(maxshape, int) else maxshape
        self._mappings: list[tuple[bytes, bytes, Part, Part]] = []

    def __setitem__(self, key: Any, source: VirtualSource) -> None:
        target = _Selected.of(self.shape, key)
        endless = any(isinstance(term, slice) and term.stop == UNLIMITED for term in target.terms)
        count = math.prod(target.shape)
        if not endless and count != math.prod(source.shape):
            raise ValueError(f"{source.shape} and {target.shape} select different numbers of elements")
        if endless or count:
            part = source._part.part() if source._part else None
            self._mappings.append((os.fsencode(source.path), source.name.encode(), part, target.part()))

    def _create(self, group: GroupHandle, filename: str, name: Any, fillvalue: Any) -> DatasetHandle:
        plist, own = plists.PropDCID(), os.fsencode(filename)
        plist.set_layout(plists.VIRTUAL)
        plist.set_fill_value(fillvalue)
        # A file that calls itself "." can be renamed.
        plist._mappings = [(b"." if file == own else file, *rest) for file, *rest in self._mappings]  # type: ignore[misc]
        limit = self.shape if self.maxshape is None else as_limit(self.maxshape)
        return plist._create(group, name, *types.resolve(self.dtype), (self.shape, limit))
