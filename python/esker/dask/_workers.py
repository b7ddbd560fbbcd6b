"""A cluster, as the copy planner sees it."""

from __future__ import annotations

import threading
import uuid
import warnings
from concurrent.futures import CancelledError
from typing import Any

import distributed
import numpy as np

from esker._native import cluster

from ._leases import Desk, Line


def current_client(given: distributed.Client | None) -> distributed.Client | None:
    try:
        return given or distributed.get_client()
    except ValueError:
        return None


def _work(order: bytes, values: bytes, line: Line | None) -> Any:
    """The type of the answer tells the writer whether it is brief."""
    answer = cluster.work(order, values, line)
    return answer.tobytes() if answer.size < cluster.WORTH_A_LEASE else answer


class Workers:
    """Each of the planner's threads has one task under way. Dask may repeat a task."""

    def __init__(self, client: Any) -> None:
        threads = sum(client.nthreads().values())
        if not threads:
            warnings.warn("the Dask scheduler has no workers yet, and the copy waits for one", stacklevel=3)
        # With two tasks for each thread, a worker has the next at hand.
        self.slots = max(2 * threads, 8)
        self._client, self._guard, self._stopped = client, threading.Lock(), False
        self._tasks: set[Any] = set()
        self._desk: Desk | None = None

    def connect(self, lessor: cluster.Lessor) -> bool:
        self._desk = Desk(self._client, lessor)
        return self._desk.is_reached()

    def run(self, order: bytes, values: bytes) -> Any:
        """Returns when the task has ended. Its answer stays on the worker."""
        with self._guard:
            if self._stopped:
                raise CancelledError
            line = self._desk.line if self._desk else None
            task = self._client.submit(_work, order, values, line, key=f"esker-copy-{uuid.uuid4().hex}")
            self._tasks.add(task)
        task.exception()
        return task

    def collect(self, task: Any) -> Any:
        try:
            if task.type is bytes:
                # The way through the scheduler costs this process a quarter as much.
                return np.frombuffer(self._client.gather(task, direct=False), np.uint8)
            return task.result()
        finally:
            with self._guard:
                self._tasks.discard(task)
            task.release()

    def stop(self) -> None:
        with self._guard:
            self._stopped, tasks = True, list(self._tasks)
        if self._desk:
            self._desk.close()
        if tasks:
            self._client.cancel(tasks)
