"""Iterations, and the ways to reach them."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from esker._native.openpmd import NodeHandle, SeriesHandle

from ._attributable import Attributable, Property, setter, wrap
from ._errors import Error, ErrorNotFound
from ._records import Mesh_Container, Particle_Container

if TYPE_CHECKING:
    from typing_extensions import Self

_new = object.__new__


class Iteration(Attributable):
    """The meshes and particles at one time. Closing it commits it."""

    __slots__ = ()
    time = Property[float]("time", float)
    dt = Property[float]("dt", float)
    time_unit_SI = Property[float]("timeUnitSI", float)
    set_time = setter("time")
    set_dt = setter("dt")
    set_time_unit_SI = setter("time_unit_SI")

    @property
    def meshes(self) -> Mesh_Container:
        meshes = _new(Mesh_Container)
        meshes._node = self._node.meshes()
        return meshes

    @property
    def particles(self) -> Particle_Container:
        return wrap(Particle_Container, self._node.particles())

    def open(self) -> Self:
        self._node.open()
        return self

    def close(self, flush: bool = True) -> None:
        """Commits the iteration, whatever `flush` says."""
        self._node.close()


class IndexedIteration(Iteration):
    __slots__ = ()

    @property
    def iteration_index(self) -> int:
        index = self._node.index()
        assert index is not None
        return index


def _number(key: Any) -> int:
    if not 0 <= (index := operator.index(key)) < 2**64:
        raise TypeError(f"{key} cannot be the number of an iteration")
    return index


def _numbers(series: SeriesHandle) -> Iterator[int]:
    numbers = series.after(None, 16)
    while numbers:
        yield from numbers
        numbers = series.after(numbers[-1], 1024)


def in_order(series: SeriesHandle) -> Iterator[IndexedIteration]:
    """Each iteration that the series has now. One is closed when the next is asked for."""
    for index in _numbers(series):
        node = series.iteration(index)
        yield wrap(IndexedIteration, node)
        node.close()
    if damage := series.damage():
        raise Error(damage)


def as_they_come(series: SeriesHandle) -> Iterator[IndexedIteration]:
    """A linear reader's iterations, from the one that it has open. It waits while a writer is at work."""
    node = series.current()
    if node is None or node.is_closed():
        node = series.next()
    while node is not None:
        yield wrap(IndexedIteration, node)
        node = series.next()


class Iteration_Container(Attributable):
    """Iterations by number. A writer makes one by asking for it."""

    __slots__ = ("_series",)
    _series: SeriesHandle

    def _find(self, index: int) -> NodeHandle:
        return self._series.iteration(index)

    def __getitem__(self, key: int) -> Iteration:
        return wrap(Iteration, self._find(_number(key)))

    def __setitem__(self, key: int, value: Iteration) -> None:
        """Makes a new iteration a copy of another, which may be in another series."""
        if not isinstance(value, Iteration):
            raise TypeError("a series holds only Iteration objects")
        if (node := self[key]._node) != value._node:
            node.copy_from(value._node)

    def __delitem__(self, key: int) -> None:
        if key not in self:
            raise KeyError(key)
        self._series.remove(key)

    def __contains__(self, key: Any) -> bool:
        return hasattr(key, "__index__") and 0 <= key < 2**64 and self._series.contains(key)

    def __iter__(self) -> Iterator[int]:
        return _numbers(self._series)

    def __len__(self) -> int:
        return self._series.count()

    def items(self) -> Iterator[tuple[int, Iteration]]:
        return ((index, self[index]) for index in self)

    def _ipython_key_completions_(self) -> list[str]:
        return [str(index) for index in _numbers(self._series)]

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("pickle the series or an iteration, not the container")


class Snapshots(Iteration_Container):
    """A series' iterations, reached as its access mode has it. This one allows any order."""

    __slots__ = ("_owner",)
    # A writer closes when its Series goes, which must not happen while this is in use.
    _owner: object

    def current_iteration(self) -> IndexedIteration | None:
        node = self._series.current()
        return None if node is None or node.is_closed() else wrap(IndexedIteration, node)


class LinearWrites(Snapshots):
    """Asking for an iteration closes the one before."""

    __slots__ = ()

    def __getitem__(self, key: int) -> Iteration:
        iteration = _new(Iteration)
        try:
            iteration._node = self._series.advance_to(key)
        except OverflowError:
            _number(key)
        return iteration


class LinearReads(Snapshots):
    """Asking for a later iteration passes over those before it, and waits for the writer."""

    __slots__ = ()

    def _find(self, index: int) -> NodeHandle:
        if not self._series.has_passed(index):
            for iteration in as_they_come(self._series):
                if iteration.iteration_index == index:
                    return iteration._node
            raise ErrorNotFound(f"{self._series.path()}: there is no iteration {index}")
        return self._series.iteration(index)

    def __iter__(self) -> Iterator[int]:
        return (iteration.iteration_index for iteration in as_they_come(self._series))
