"""NumPy's indices, as the blocks that the native module reads and writes.

A block has an integer, a rising range or a list on each axis. Any other index is a view of one block, or of
several if it names scattered points.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from esker._native.hdf5 import resolve_index

if TYPE_CHECKING:
    from esker._h5.dtypes import Array, Dtype
    from esker._h5.selections import Shape

Block = Sequence[Any]


def _term(term: Any) -> Any:
    if term is None or term is ... or isinstance(term, slice):
        return term
    array = np.asarray(term)
    if array.size == 0 and not isinstance(term, np.ndarray):
        return array.astype(np.intp)
    if array.dtype.kind not in "biu" or (array.dtype.kind == "b" and array.ndim == 0):
        raise IndexError(f"{term!r} is not an integer, a slice, an ellipsis, None, or an array of indices")
    return array if array.ndim else operator.index(array)


def _width(term: Any) -> int:
    """How many axes a term takes."""
    if term is None or term is ...:
        return 0
    return term.ndim if isinstance(term, np.ndarray) and term.dtype.kind == "b" else 1


def _outside(index: int, length: int) -> IndexError:
    return IndexError(f"index {index} is out of bounds for an axis of length {length}")


def plain_block(key: tuple[Any, ...], shape: Shape) -> Block | None:
    """The block that is exactly what `key` selects, if the key is only integers and rising slices."""
    if all(type(term) in (int, slice) for term in key) or (len(key) == 1 and key[0] is ...):
        # What h5py's rules refuse is left to NumPy's.
        with suppress(IndexError, ValueError):
            return resolve_index(shape, key)
    return None


class Index:
    """Any index of NumPy's, over a dataset of `shape`.

    It is applied as `_key` to a stand-in array with all the dataset's axes, in which the axes that arrays
    index are one list of points, along the first of them.
    """

    def __init__(self, key: tuple[Any, ...], shape: Shape, chunks: Shape) -> None:
        terms = [_term(term) for term in key]
        spare = len(shape) - sum(map(_width, terms))
        if spare < 0:
            raise IndexError(f"too many indices for a dataset of {len(shape)} dimensions")
        if sum(term is ... for term in terms) > 1:
            raise IndexError("an index can only have a single ellipsis")
        self._chunks = chunks
        self._ranges: list[range] = []
        self._key: list[Any] = []
        self._lists: dict[int, Array] = {}
        first = None
        for term in terms:
            axis = len(self._ranges)
            if isinstance(term, np.ndarray):
                first = len(self._key) if first is None else first
                self._add_array(term, shape[axis : axis + _width(term)])
            elif term is None or term is ...:
                self._ranges += map(range, shape[axis : axis + spare] if term is ... else ())
                self._key.append(term)
            elif isinstance(term, slice):
                indices = range(shape[axis])[term]
                self._ranges.append(indices if indices.step > 0 else indices[::-1])
                self._key.append(slice(None, None, 1 if indices.step > 0 else -1))
            elif -shape[axis] <= term < shape[axis]:
                self._ranges.append(range(shape[axis])[term:][:1])
                self._key.append(0)
            else:
                raise _outside(term, shape[axis])
        self._ranges += map(range, shape[len(self._ranges) :])
        self._shape = [len(indices) for indices in self._ranges]
        if first is not None:
            self._join_lists(first)

    def _add_array(self, array: Array, lengths: Shape) -> None:
        if array.dtype.kind == "b":
            if array.shape != lengths:
                raise IndexError(f"a mask of shape {array.shape} does not fit axes of {lengths}")
            lists = list(array.nonzero())
        else:
            for end in (int(array.min()), int(array.max())) if array.size else ():
                if not -lengths[0] <= end < lengths[0]:
                    raise _outside(end, lengths[0])
            lists = [array.astype(np.int64) % max(lengths[0], 1)]
        for indices in lists:
            self._lists[len(self._ranges)] = indices
            self._ranges.append(range(1))
            self._key.append(0)

    def _join_lists(self, first: int) -> None:
        try:
            lists = np.broadcast_arrays(*self._lists.values())
        except ValueError as error:
            raise IndexError(f"the arrays of indices do not fit each other: {error}") from None
        self._lists = {
            axis: it.ravel().astype(np.uint64) for axis, it in zip(self._lists, lists, strict=True)
        }
        self._key[first] = np.arange(lists[0].size).reshape(lists[0].shape)
        self._shape[min(self._lists)] = lists[0].size

    def _front(self, array: Array) -> Array:
        """A view whose first axes are those that arrays index."""
        return np.moveaxis(array, list(self._lists), range(len(self._lists)))

    def _pieces(self) -> Iterator[tuple[Block, tuple[Any, ...], tuple[Any, ...]]]:
        """Blocks that hold the points, each with where they are in the stand-in and in the block."""
        lists = list(self._lists.values())
        groups = [np.arange(len(lists[0]))]
        if len(lists) > 1 and len(lists[0]):
            # One block around N scattered points could have N elements along each axis.
            cells = np.array([indices // self._chunks[axis] for axis, indices in self._lists.items()])
            order = np.lexsort(cells[::-1])
            groups = np.split(order, np.flatnonzero(np.diff(cells[:, order]).any(axis=0)) + 1)
        for group in groups:
            block: list[Any] = list(self._ranges)
            places = []
            for axis, indices in self._lists.items():
                block[axis], place = np.unique(indices[group], return_inverse=True)
                places.append(place)
            yield block, (group, *[0] * (len(lists) - 1)), tuple(places)

    def read(self, dtype: Dtype, read: Callable[[Block], Array]) -> Any:
        if not self._lists:
            return read(self._ranges)[self._with_element_axes(dtype)]
        found = np.empty(self._shape, dtype)
        for block, ours, theirs in self._pieces():
            self._front(found)[ours] = self._front(read(block))[theirs]
        return found[self._with_element_axes(dtype)]

    def write(
        self,
        values: Array,
        dtype: Dtype,
        read: Callable[[Block], Array],
        write: Callable[[Block, Array], None],
    ) -> None:
        given = np.empty(self._shape, dtype)
        given[self._with_element_axes(dtype)] = values[()] if values.ndim == 0 else values
        if not self._lists:
            write(self._ranges, given)
            return
        for block, ours, theirs in self._pieces():
            merged = read(block)
            self._front(merged)[theirs] = self._front(given)[ours]
            write(block, merged)

    def _with_element_axes(self, dtype: Dtype) -> tuple[Any, ...]:
        return (*self._key, *[slice(None)] * dtype.ndim)
