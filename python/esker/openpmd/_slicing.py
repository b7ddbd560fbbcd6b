"""From an index, or an offset and an extent, to a box."""

import operator
from collections.abc import Sequence
from typing import Any

from ._errors import ErrorNotFound

Box = tuple[list[int], list[int]]

# openPMD-api's extent for "to the end".
_REST = 2**32 - 1


def from_index(index: Any, shape: Sequence[int]) -> tuple[list[int], list[int], tuple[int, ...]]:
    """The offset, the extent, and the shape without the axes that a number picks from."""
    parts = list(index) if isinstance(index, tuple) else [index]
    dots = [place for place, part in enumerate(parts) if part is ...]
    spare = len(shape) - len(parts) + len(dots)
    if spare < 0 or len(dots) > 1:
        raise IndexError(f"too many indices for a dataset of {len(shape)} axes")
    place = dots[0] if dots else len(parts)
    parts[place : place + len(dots)] = [slice(None)] * spare
    offset, extent, kept = [], [], []
    for axis, (part, length) in enumerate(zip(parts, shape, strict=True)):
        if isinstance(part, slice):
            span = range(length)[part]
            if span.step != 1:
                raise IndexError("a slice of a record component cannot have a step")
            kept.append(len(span))
        elif hasattr(part, "__index__") and not getattr(part, "ndim", 0):
            if not -length <= operator.index(part) < length:
                raise IndexError(f"index {part} is outside axis {axis}, of length {length}")
            span = range(operator.index(part) % length, length)[:1]
        else:
            raise IndexError(f"only numbers, slices and ... can index a record component, not {part!r}")
        offset.append(span.start)
        extent.append(len(span))
    return offset, extent, tuple(kept)


def from_bounds(offset: Sequence[int] | None, extent: Sequence[int] | None, shape: Sequence[int]) -> Box:
    """No offset is the origin, and no extent reaches to the end."""
    start = [0] * len(shape) if offset is None or list(offset) == [0] else list(map(operator.index, offset))
    if extent is None or list(extent) == [_REST]:
        extent = [length - first for first, length in zip(start, shape, strict=False)]
    count = list(map(operator.index, extent))
    inside = (0 <= first <= first + n <= length for first, n, length in zip(start, count, shape, strict=True))
    if not (len(start) == len(count) == len(shape) and all(inside)):
        raise ErrorNotFound(f"a chunk of {count} at {start} does not lie inside a dataset of {list(shape)}")
    return start, count
