"""One variable's dask array, on its way into the file block by block."""

from __future__ import annotations

import math
import uuid
from collections.abc import Callable
from functools import partial
from itertools import accumulate, groupby
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from esker._native import cluster
from esker.netcdf._conventions import quantized

if TYPE_CHECKING:
    from esker.netcdf import Variable

    from ._leases import Line

# A block that had to grow to whole chunks may have this many bytes, or as many as it had.
_BLOCK = 32 << 20


class Answer(NamedTuple):
    """A block as a worker made it."""

    number: int
    region: tuple[slice, ...]
    content: Any


class Brief(Answer):
    """An answer so small that many may travel together."""


class Recipe(NamedTuple):
    """What a worker needs to make a variable's chunks."""

    native: bytes
    dtype: np.dtype[Any]
    digits: int | None
    line: Line | None


def aligned(array: Any, chunk: list[int]) -> Any:
    """The array in blocks of whole chunks, as near to its own blocks as may be."""

    def fits(lengths: tuple[int, ...], unit: int) -> bool:
        return all(lengths) and not any(end % unit for end in accumulate(lengths[:-1]))

    if all(map(fits, array.chunks, chunk)):
        return array
    counts = [
        -(-own // unit) if own == whole else max(1, round(own / unit))
        for own, whole, unit in zip(array.chunksize, array.shape, chunk, strict=True)
    ]
    size = array.dtype.itemsize
    most = max(_BLOCK, size * math.prod(array.chunksize)) // (size * math.prod(chunk))
    while math.prod(counts) > max(most, 1):
        axis = counts.index(max(counts))
        counts[axis] = (counts[axis] + 1) // 2
    return array.rechunk([count * unit for count, unit in zip(counts, chunk, strict=True)])


def _span(runs: list[tuple[int, int]], index: int) -> slice:
    """Where a block lies along an axis that has `runs` of a length and a count."""
    start = 0
    for length, count in runs:
        if index < count:
            return slice(start + index * length, start + (index + 1) * length)
        start, index = start + count * length, index - count
    raise IndexError(index)


def _make(number: int, recipe: Recipe | None, axes: list[Any], block: Any, place: tuple[int, ...]) -> Answer:
    region = tuple(map(_span, axes, place))
    if np.shape(block) != (shape := tuple(axis.stop - axis.start for axis in region)):
        raise ValueError(f"a dask block has the shape {np.shape(block)}, but its array says {shape}")
    if recipe:
        block = block if recipe.digits is None else quantized(block, recipe.digits)
        values = np.asarray(block, recipe.dtype, order="C")
        block = cluster.encode_block(recipe.native, [axis.start for axis in region], values, recipe.line)
    is_brief = (
        isinstance(block, np.ndarray) and block.nbytes < cluster.WORTH_A_LEASE and block.dtype != object
    )
    return (Brief if is_brief else Answer)(number, region, block)


def _task(make: Callable[..., Answer], gate: Any, then: Any, block: Any, block_id: Any = None) -> Any:
    gate.wait()
    answer = make(block, block_id)
    return then(answer) if then else answer


class Blocks:
    """Workers make the chunks of numbers and characters. Anything else reaches the writer as values."""

    def __init__(self, array: Any, variable: Variable, lessor: cluster.Lessor | None) -> None:
        self._variable = variable
        plain = isinstance(variable.datatype, np.dtype) and variable.dtype.kind in "iufS"
        self._receiver = cluster.Receiver.of(variable._handle, array.shape, lessor) if plain else None
        self.array = aligned(array, self._receiver.chunk) if self._receiver else array

    def answers(
        self, number: int, gate: Any, line: Line | None, then: Callable[[Answer], Any] | None = None
    ) -> Any:
        """A dask array with an `Answer` for each block, or what `then` makes of that."""
        array, recipe = self.array, None
        if self._receiver:
            digits = getattr(self._variable, "least_significant_digit", None)
            recipe = Recipe(self._receiver.recipe, self._variable.dtype.newbyteorder("="), digits, line)
        shape = {"chunks": (1,) * array.ndim, "meta": np.empty((0,) * array.ndim, object)}
        # Dask's own `block_info` and its hashing of arguments would double the time of a small job.
        axes = [[(length, len(list(run))) for length, run in groupby(lengths)] for lengths in array.chunks]
        task = partial(_task, partial(_make, number, recipe, axes), gate, then)
        return array.map_blocks(task, name=f"esker-write-{uuid.uuid4().hex}", **shape)

    def place(self, answer: Answer) -> None:
        if self._receiver:
            self._receiver.place(answer.content)
        else:
            self._variable[answer.region or ...] = answer.content
