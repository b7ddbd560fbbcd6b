"""Writing xarray's objects."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, Any

import distributed

from esker import netcdf
from esker._native import cluster

from ._blocks import Answer, Blocks
from ._delivery import Gate, on_cluster, on_threads
from ._leases import Desk
from ._workers import current_client

if TYPE_CHECKING:
    import xarray


def to_netcdf(
    dataset: xarray.Dataset | xarray.DataArray | xarray.DataTree,
    path: str | os.PathLike[str],
    *,
    format: str = "NETCDF4",
    group: str | None = None,
    encoding: Mapping[Any, Any] | None = None,
    unlimited_dims: Any = None,
    auto_complex: bool = False,
    write_inherited_coords: bool = False,
    client: distributed.Client | None = None,
) -> None:
    """Writes what xarray's `to_netcdf` writes, to a path or an `s3://` URL, whole or not at all.

    The workers compute and compress. They write their own chunks if they can reach `path`, but need not.
    Without a client, given or current, this process's threads do the work.
    """
    # A copy needs no xarray, and would wait a second for it.
    from xarray.backends import DummyFileManager

    from esker.xarray._drafts import drafted, publish
    from esker.xarray._sources import location
    from esker.xarray._store import Store
    from esker.xarray._writing import _define, _parts

    parts = _parts(dataset, group or "", encoding, unlimited_dims, write_inherited_coords)
    client, target = current_client(client), location(path)
    with drafted(target) as draft:
        file = netcdf.Dataset(draft.path, "w", format=format.upper(), auto_complex=auto_complex)
        with file, file.transaction():
            pending = _define(Store(DummyFileManager(file), mode="w"), parts, None)
            pairs = zip(pending.sources, pending.targets, strict=True)
            _write([(array, into.get_array()) for array, into in pairs if array.size], draft, client)
        publish(draft)


def _write(
    pairs: list[tuple[Any, netcdf.Variable]], draft: cluster.Draft, client: distributed.Client | None
) -> None:
    def place(answer: Answer) -> None:
        variables[answer.number].place(answer)

    if not pairs:
        return
    lessor = None if client is None else cluster.Lessor.of(draft, pairs[0][1]._handle)
    variables = [Blocks(array, variable, lessor) for array, variable in pairs]
    gate = Gate.on(client, [blocks.array for blocks in variables])
    with ExitStack() as stack:
        line = stack.enter_context(closing(Desk(client, lessor))).line if lessor else None
        then = place if client is None else None
        arrays = [blocks.answers(number, gate, line, then) for number, blocks in enumerate(variables)]
        if client is None:
            on_threads(arrays)
        else:
            on_cluster(client, arrays, gate, place)
