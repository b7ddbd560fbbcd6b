"""An index as the calls of `nc_get_vars` that would read it.

Esker makes no such calls. netCDF4-python's own tests check indexing through these two private functions of
its `utils`, which here show what Esker makes of an index.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from esker._native.netcdf import NcRegion

from ._conventions import Array


def _is_unlimited(group: Any, name: str) -> bool:
    found = group.dimensions.get(name)
    return _is_unlimited(group.parent, name) if found is None else bool(found.isunlimited())


def _StartCountStride(
    elem: Any,
    shape: Sequence[int],
    dimensions: Sequence[str] | None = None,
    grp: Any = None,
    datashape: Sequence[int] | None = None,
    put: bool = False,
) -> tuple[Array, Array, Array, Array]:
    """Each call's start, count and stride, and the place of its values in the result, which is -1 along a
    dropped axis. Each array has the variable's axes, and a last one that runs over those."""
    axes = [
        (n, bool(put and dimensions and _is_unlimited(grp, dimensions[at]))) for at, n in enumerate(shape)
    ]
    region = NcRegion(elem, axes or [(1, False)], (datashape or ()) if put else None)
    calls: list[list[tuple[int, int, int, Any]]] = []
    kept = 0
    for axis in region.axes:
        if isinstance(axis, int):
            calls.append([(axis, 1, 1, -1)])
            continue
        if isinstance(axis, list):
            calls.append([(index, 1, 1, place) for place, index in enumerate(axis)])
        else:
            start, count, step = axis
            if kept in region.reversed:
                start, step = start + step * (count - 1), -step
            calls.append([(start, count, step, slice(None))])
        kept += 1
    if 0 in region.counts:
        calls = [[(along[0][0], n, *along[0][2:])] for along, n in zip(calls, region.counts, strict=True)]

    def field(number: int, dtype: Any) -> Array:
        columns = [np.array([call[number] for call in along], dtype) for along in calls]
        return np.stack(np.meshgrid(*columns, indexing="ij"), axis=-1)

    return field(0, np.intp), field(1, np.intp), field(2, np.intp), field(3, object)


def _out_array_shape(count: Array) -> list[int]:
    """The shape that those calls fill, with the dropped axes."""
    return [n if n > 1 else int(count[..., at].flat[0]) for at, n in enumerate(count.shape[:-1])]
