"""Components and particles for pandas and Dask, in SI units. Those packages are imported when needed."""

import itertools
import math
import uuid
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np


def _in_si(component: Any, index: Any) -> Any:
    values = component[index]
    return values if math.isclose(component.unit_SI, 1) else values * component.unit_SI


def _columns(species: Any) -> Iterator[tuple[str, Any]]:
    for name, record in species.items():
        for key, component in record.items():
            yield (name if record.scalar else f"{name}_{key}"), component


def _cuts(component: Any) -> list[list[int]]:
    """Along each axis, every place where a stored chunk begins or ends."""
    chunks = component.available_chunks()
    ends = [(chunk.offset, np.add(chunk.offset, chunk.extent).tolist()) for chunk in chunks]
    return [
        sorted({0, n, *(end[axis] for pair in ends for end in pair)})
        for axis, n in enumerate(component.shape)
    ]


def particles_to_dataframe(
    species: Any, slice: Any = None, *, attributes: Sequence[str] | None = None
) -> Any:
    """A row for each particle, and a column for each component and for each of the species' `attributes`."""
    import pandas as pd

    index = ... if slice is None else slice
    frame = pd.DataFrame({name: _in_si(component, index) for name, component in _columns(species)})
    frame.index.name = "row"
    return frame.assign(**{name: species.get_attribute(name) for name in attributes or ()})


def iterations_to_dataframe(series: Any, species_name: str, attributes: Sequence[str] | None = None) -> Any:
    """One species in every iteration, with a column for the iteration's number."""
    import pandas as pd

    return pd.concat(
        (
            iteration.particles[species_name].to_df(attributes=attributes).assign(iteration=index)
            for index, iteration in series.snapshots().items()
        ),
        ignore_index=True,
    )


def particles_to_daskdataframe(species: Any, attributes: Sequence[str] | None = None) -> Any:
    """As `particles_to_dataframe`, with a partition for each stored chunk."""
    import dask.dataframe as dd

    cuts = max((_cuts(component)[0] for _, component in _columns(species)), key=len)
    parts = list(itertools.starmap(slice, itertools.pairwise(cuts))) or [slice(0)]
    meta = species.to_df(slice(0), attributes=attributes)
    return dd.from_map(lambda part: species.to_df(part, attributes=attributes), parts, meta=meta)


class _Scaled:
    """What Dask needs of an array."""

    def __init__(self, component: Any) -> None:
        self._component, self.shape, self.ndim = component, tuple(component.shape), component.ndim
        self.dtype = self[(slice(0),) * self.ndim].dtype

    def __getitem__(self, index: Any) -> Any:
        # A component takes no steps, so they are taken from the box around them.
        steps = tuple(slice(None, None, part.step) for part in index if isinstance(part, slice))
        box = tuple(slice(part.start, part.stop) if isinstance(part, slice) else part for part in index)
        return _in_si(self._component, box)[steps]


def record_component_to_daskarray(component: Any, chunks: Any = None) -> Any:
    """A Dask array, by default in the chunks that were stored."""
    import dask.array as da

    if chunks is None:
        chunks = tuple(tuple(np.diff(cuts).tolist()) or (0,) for cuts in _cuts(component))
    name = f"openpmd-{uuid.uuid4().hex}"
    return da.from_array(_Scaled(component), chunks, name=name, fancy=False)
