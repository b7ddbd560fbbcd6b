"""The descriptions of a dataset and of its chunks."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from esker._native.openpmd import JOINED

from ._enums import Datatype
from ._errors import ErrorWrongAPIUsage
from ._options import as_text
from ._types import CODES, DTYPES, code_of, datatype_of


class Dataset:
    """A component's type, shape and options. With a shape alone, the component keeps its type."""

    __slots__ = ("_code", "_extent", "options")
    JOINED_DIMENSION = JOINED

    def __init__(self, dtype: Any = None, extent: Sequence[int] | None = None, options: Any = "{}") -> None:
        if extent is None:
            dtype, extent = None, dtype
        self._code: int | None = CODES.get(dtype)
        if self._code is None and dtype is not None and dtype is not Datatype.UNDEFINED:
            self._code = code_of(dtype)
        self._extent = tuple(extent)
        self.options = options if type(options) is str else as_text(options)

    @property
    def dtype(self) -> np.dtype[Any]:
        if self._code is None:
            raise ErrorWrongAPIUsage("the dataset has no type")
        return DTYPES[self._code]

    @property
    def extent(self) -> list[int]:
        return list(map(int, self._extent))

    @property
    def rank(self) -> int:
        return len(self._extent)

    @property
    def joined_dimension(self) -> int | None:
        return self._extent.index(JOINED) if JOINED in self._extent else None

    def extend(self, extent: Sequence[int]) -> Dataset:
        if len(extent) != self.rank or any(new < old for new, old in zip(extent, self._extent, strict=True)):
            raise ErrorWrongAPIUsage(f"an extent can only grow: {self.extent} cannot become {list(extent)}")
        self._extent = tuple(extent)
        return self

    def __repr__(self) -> str:
        datatype = Datatype.UNDEFINED if self._code is None else datatype_of(self._code)
        return f"<openPMD.Dataset of type '{datatype.name}' and with extent {self.extent}>"


class ChunkInfo:
    """A box in a dataset."""

    def __init__(self, offset: Sequence[int], extent: Sequence[int]) -> None:
        self.offset, self.extent = list(offset), list(extent)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __repr__(self) -> str:
        return f"<openPMD.{type(self).__name__} of extent {self.extent} at {self.offset}>"


class WrittenChunkInfo(ChunkInfo):
    """A box that one writer stored."""

    def __init__(self, offset: Sequence[int], extent: Sequence[int], rank: int = 0) -> None:
        super().__init__(offset, extent)
        self.source_id = rank


def _merged(chunks: Sequence[ChunkInfo]) -> list[ChunkInfo]:
    boxes, count = [ChunkInfo(chunk.offset, chunk.extent) for chunk in chunks], math.inf
    while 1 < len(boxes) < count:
        count = len(boxes)
        for axis in range(len(boxes[0].offset)):
            # Each box by where it ends on this axis, and where it lies on the others.
            ends: dict[tuple[int, ...], list[ChunkInfo]] = {}
            for box in sorted(boxes, key=lambda box: box.offset[axis]):
                across = (
                    *box.offset[:axis],
                    *box.offset[axis + 1 :],
                    *box.extent[:axis],
                    *box.extent[axis + 1 :],
                )
                if before := ends.get((box.offset[axis], *across)):
                    before[-1].extent[axis] += box.extent[axis]
                    box = before.pop()
                ends.setdefault((box.offset[axis] + box.extent[axis], *across), []).append(box)
            boxes = [box for same in ends.values() for box in same]
    return sorted(boxes, key=lambda box: box.offset)


class ChunkTable(list[WrittenChunkInfo]):
    """The chunks that a component has."""

    def merge_chunks(self) -> None:
        """Joins the chunks of each writer that together make a box."""
        merged = self.merge_chunks_from_same_sourceID().items()
        self[:] = [
            WrittenChunkInfo(box.offset, box.extent, source) for source, boxes in merged for box in boxes
        ]

    def merge_chunks_from_same_sourceID(self) -> dict[int, list[ChunkInfo]]:
        sources: dict[int, list[ChunkInfo]] = {}
        for chunk in self:
            sources.setdefault(chunk.source_id, []).append(chunk)
        return {source: _merged(chunks) for source, chunks in sorted(sources.items())}
