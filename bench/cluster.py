"""A Dask cluster of processes that only this machine can reach."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import distributed


@contextmanager
def on_loopback(workers: int = 2, direct: bool = False) -> Iterator[Any]:
    """A client of workers with one thread each. Even without a dashboard, the scheduler serves HTTP."""
    options: dict[str, Any] = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=workers, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster.scheduler_address, direct_to_workers=direct) as client,
    ):
        yield client
