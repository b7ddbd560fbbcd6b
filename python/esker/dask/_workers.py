"""A cluster, as the copy planner sees it."""

from __future__ import annotations

import threading
import uuid
import warnings
from concurrent.futures import CancelledError
from typing import Any

import distributed

from esker._native import cluster


def current_client(given: distributed.Client | None) -> distributed.Client | None:
    try:
        return given or distributed.get_client()
    except ValueError:
        return None


def _work(order: bytes, values: bytes) -> Any:
    """Unlike the native function, this pickles by name."""
    return cluster.work(order, values)


class Workers:
    """Each of the planner's threads has one task under way. A task changes nothing, so Dask may repeat it."""

    def __init__(self, client: Any) -> None:
        threads = sum(client.nthreads().values())
        if not threads:
            warnings.warn("the Dask scheduler has no workers yet, and the copy waits for one", stacklevel=3)
        # With two tasks for each thread, a worker has the next at hand.
        self.slots = max(2 * threads, 8)
        self._client, self._guard, self._stopped = client, threading.Lock(), False
        self._tasks: set[Any] = set()

    def run(self, order: bytes, values: bytes) -> Any:
        """Returns when the task has ended. Its answer stays on the worker."""
        with self._guard:
            if self._stopped:
                raise CancelledError
            task = self._client.submit(_work, order, values, key=f"esker-copy-{uuid.uuid4().hex}")
            self._tasks.add(task)
        task.exception()
        return task

    def collect(self, task: Any) -> Any:
        try:
            return task.result()
        finally:
            with self._guard:
                self._tasks.discard(task)
            task.release()

    def stop(self) -> None:
        with self._guard:
            self._stopped, tasks = True, list(self._tasks)
        self._client.cancel(tasks)
