"""Parts of a dataspace that an index alone does not describe."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from esker._native.hdf5 import DatasetHandle, Handle, RegionReference

if TYPE_CHECKING:
    from typing import TypeAlias

    from esker._h5.dtypes import Array

    Shape: TypeAlias = tuple[int, ...]
    #: The start, stride, count and block along each axis. `None` is everything.
    Spans: TypeAlias = list[tuple[int, int, int, int]] | None
    #: Spans, or the indices along each axis.
    Part: TypeAlias = Spans | list[list[int]]

UNLIMITED = 2**64 - 1
SCALAR, SIMPLE, NULL = range(3)
SEL_NONE, SEL_POINTS, SEL_HYPERSLABS, SEL_ALL = range(4)


def as_shape(shape: Any) -> Shape:
    """A shape from one length or from several."""
    lengths = (int(shape),) if isinstance(shape, int | np.integer) else tuple(map(int, shape))
    if lengths and min(lengths) < 0:
        raise OverflowError(f"the shape {lengths} has a negative length")
    return lengths


def as_limit(maxshape: Any) -> Shape:
    """A greatest shape, from one in which `None` is no limit."""
    if isinstance(maxshape, int | np.integer):
        return (int(maxshape),)
    return tuple(UNLIMITED if length is None else int(length) for length in maxshape)


class MultiBlockSlice:
    """An index for `count` blocks of `block` elements, which begin `stride` apart."""

    def __init__(self, start: int = 0, stride: int = 1, count: int | None = None, block: int = 1) -> None:
        if operator.index(start) < 0:
            raise ValueError("Start can't be negative")
        if stride < 1 or block < 1 or (count is not None and count < 1):
            raise ValueError("Stride, count and block can't be 0 or negative")
        if block > stride:
            raise ValueError("Blocks will overlap if block > stride")
        self.start, self.stride, self.count, self.block = start, stride, count, block

    def indices(self, length: int) -> tuple[int, int, int, int]:
        """The start, stride, count and block on an axis of this length."""
        room = (length - self.start - self.block) // self.stride + 1
        count = room if self.count is None else self.count
        if not 1 <= count <= room:
            raise ValueError(f"{self!r} does not fit in an axis of length {length}")
        return self.start, self.stride, count, self.block

    def __repr__(self) -> str:
        parts = (f"{name}={getattr(self, name)}" for name in ("start", "stride", "count", "block"))
        return f"MultiBlockSlice({', '.join(parts)})"


def mask_in(key: tuple[Any, ...], dataset: DatasetHandle) -> Array | None:
    """The mask, if `key` is one of several axes."""
    if len(key) != 1 or not isinstance(mask := key[0], np.ndarray) or mask.dtype.kind != "b" or mask.ndim < 2:
        return None
    if mask.shape != dataset.shape:
        raise TypeError(f"a mask of shape {mask.shape} does not fit a dataset of shape {dataset.shape}")
    return mask


def scattered(key: tuple[Any, ...], dataset: DatasetHandle) -> RegionReference | Array | None:
    """The region, or the coordinates of the points, if `key` is a reference or a mask of several axes."""
    if len(key) == 1 and isinstance(key[0], RegionReference):
        return key[0]
    if (mask := mask_in(key, dataset)) is None:
        return None
    # Several times quicker than `argwhere`.
    points: Array = np.stack(np.unravel_index(np.flatnonzero(mask), mask.shape), axis=1)
    return points.astype(np.uint64).ravel()


def chunk_slices(shape: Shape, chunks: Shape, key: Any) -> Iterator[tuple[slice, ...]]:
    """The box that `key` selects, cut along the chunk grid."""
    if key is None:
        box = [(0, length) for length in shape]
    else:
        key = key if isinstance(key, tuple | list) else (key,)
        if len(key) != len(shape):
            raise ValueError(f"the selection has {len(key)} axes, and the dataset {len(shape)}")
        box = [
            (term.start or 0, term.stop or length) if isinstance(term, slice) else (term, term + 1)
            for term, length in zip(key, shape, strict=True)
        ]
        if not all(0 <= start < stop <= length for (start, stop), length in zip(box, shape, strict=True)):
            raise ValueError(f"the selection must lie within the dataset's shape, {shape}")

    def cut(outer: tuple[slice, ...]) -> Iterator[tuple[slice, ...]]:
        (start, stop), chunk = box[len(outer)], chunks[len(outer)]
        edges = range(start - start % chunk, stop, chunk)
        parts = ((*outer, slice(max(edge, start), min(edge + chunk, stop), 1)) for edge in edges)
        return parts if len(outer) + 1 == len(box) else (whole for part in parts for whole in cut(part))

    if 0 in shape:
        return iter(())
    return cut(()) if box else iter([()])


class RegionMaker:
    """What `.regionref` is."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle

    def _dataset(self, reference: RegionReference) -> DatasetHandle:
        found = self._handle.dereference(reference)
        if not isinstance(found, DatasetHandle):
            raise TypeError("the reference is not to a region")
        return found

    def __getitem__(self, key: Any) -> RegionReference:
        if not isinstance(self._handle, DatasetHandle):
            raise TypeError("only a dataset has regions")
        key = key if isinstance(key, tuple) else (key,)
        return self._handle.region_reference(key, scattered(key, self._handle))

    def shape(self, ref: RegionReference) -> Shape | None:
        """The shape of the dataset that `ref` leads to."""
        return self._dataset(ref).shape

    def selection(self, ref: RegionReference) -> Shape:
        """The shape of the values that `ref` selects."""
        return tuple(self._dataset(ref).scattered_shape(ref))


class SpaceID:
    """A shape, its limit, and the hyperslabs that are selected in it."""

    def __init__(
        self, shape: Shape | None, limit: Shape | None = None, slabs: list[Spans] | None = None
    ) -> None:
        self.shape = shape
        self._limit = shape if limit is None else limit
        self._slabs: list[Spans] = [None] if slabs is None else slabs

    def _spans(self) -> list[list[tuple[int, int, int, int]]]:
        return [spans or [(0, 1, length, 1) for length in self.shape or ()] for spans in self._slabs]

    def get_simple_extent_type(self) -> int:
        return NULL if self.shape is None else SIMPLE if self.shape else SCALAR

    def get_simple_extent_dims(self, maxdims: bool = False) -> Shape | None:
        return self._limit if maxdims else self.shape

    def get_simple_extent_ndims(self) -> int:
        return len(self.shape or ())

    def get_simple_extent_npoints(self) -> int:
        return 0 if self.shape is None else math.prod(self.shape)

    def get_select_type(self) -> int:
        return SEL_ALL if self._slabs == [None] else SEL_HYPERSLABS if self._slabs else SEL_NONE

    def get_select_npoints(self) -> int:
        if self.shape is None:
            return 0
        return sum(math.prod(count * block for _, _, count, block in spans) for spans in self._spans())

    def get_select_bounds(self) -> tuple[Shape, Shape] | None:
        """The least and the greatest coordinate that is selected on each axis."""
        if self.get_select_npoints() == 0:
            return None
        axes = list(zip(*self._spans(), strict=True))
        least = tuple(min(span[0] for span in axis) for axis in axes)
        return least, tuple(
            max(at + step * (n - 1) + block - 1 for at, step, n, block in axis) for axis in axes
        )

    def is_regular_hyperslab(self) -> bool:
        return len(self._slabs) == 1 and self._slabs[0] is not None

    def get_regular_hyperslab(self) -> tuple[Shape, ...]:
        """The start, stride, count and block."""
        if not self.is_regular_hyperslab():
            raise RuntimeError("the selection is not one regular hyperslab")
        return tuple(zip(*self._spans()[0], strict=True))
