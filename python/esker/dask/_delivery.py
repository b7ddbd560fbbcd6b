"""Computing blocks, and bringing each to the writer once."""

from __future__ import annotations

import uuid
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

import dask
import distributed
import numpy as np

from esker._native import cluster

from ._blocks import Answer

# The most answers that are in this process at once.
_DOORS = 4
# A worker that waits longer than this many seconds takes the writer for dead.
_PATIENCE = 600


class Gate(NamedTuple):
    """Holds all workers back while answers pile up, which would else fill their memory."""

    name: str | None

    @classmethod
    def on(cls, client: Any) -> Gate:
        return cls(None if client is None else f"esker-gate-{uuid.uuid4().hex}")

    def wait(self) -> None:
        if self.name:
            distributed.Event(self.name).wait(_PATIENCE)


def on_threads(arrays: list[Any], place: Callable[[Answer], None]) -> None:
    def placed(answer: Answer) -> Any:
        place(answer)
        return np.zeros((1,) * len(answer.region), bool)

    nothing = [np.empty((0,) * array.ndim, bool) for array in arrays]
    done = [array.map_blocks(placed, meta=meta) for array, meta in zip(arrays, nothing, strict=True)]
    threads = dask.config.get("num_workers", None) or cluster.thread_limit()
    dask.compute(*done, scheduler="threads", num_workers=threads)


def on_cluster(client: Any, arrays: list[Any], gate: Gate, place: Callable[[Answer], None]) -> None:
    """The graph goes to the scheduler whole, so what the blocks share is computed once."""
    event = distributed.Event(gate.name, client)
    event.set()
    tasks = distributed.futures_of(client.persist(arrays))
    with ThreadPoolExecutor(_DOORS, "esker-writer") as doors:
        try:
            _drain(tasks, event, max(2 * sum(client.nthreads().values()), 8), doors, place)
        except BaseException:
            client.cancel(tasks)
            # Tasks that have begun are not cancelled.
            event.set()
            raise
    # The scheduler forgets an event that is clear.
    event.clear()


def _drain(
    tasks: list[Any], event: Any, most: int, doors: ThreadPoolExecutor, place: Callable[[Answer], None]
) -> None:
    def bring(task: Any) -> None:
        place(task.result())

    news: SimpleQueue[Any] = SimpleQueue()
    for task in tasks:
        task.add_done_callback(news.put)
    ready: deque[Any] = deque()
    under_way: dict[Future[None], Any] = {}
    left, is_open = len(tasks), True
    while left:
        try:
            item = news.get(timeout=0.2)
        except Empty:
            pass
        else:
            if item in under_way:
                item.result()
                under_way.pop(item).release()
                left -= 1
            elif item.status == "error":
                item.result()
            else:
                ready.append(item)
        while ready and len(under_way) < _DOORS:
            task = ready.popleft()
            placing = doors.submit(bring, task)
            under_way[placing] = task
            placing.add_done_callback(news.put)
        # An answer that died with its worker must get through the gate again.
        is_lost = any(task.status != "finished" for task in under_way.values())
        should_open = is_lost or len(ready) <= (most if is_open else most // 2)
        if should_open != is_open:
            is_open = should_open
            (event.set if is_open else event.clear)()
