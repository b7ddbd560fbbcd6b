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

from esker._native import cluster

from ._blocks import Answer, Brief

# The most answers that are in this process at once. So many brief ones count as one.
_DOORS, _BRIEF = 4, 16
# A job of no more blocks and bytes than these cannot pile up much.
_FEW_BLOCKS, _FEW_BYTES = 64, 256 << 20
# A worker that waits longer than this many seconds takes the writer for dead.
_PATIENCE = 600


class Gate(NamedTuple):
    """Holds all workers back while answers pile up, which would else fill their memory."""

    name: str | None

    @classmethod
    def on(cls, client: Any, arrays: list[Any]) -> Gate:
        blocks, size = sum(array.npartitions for array in arrays), sum(array.nbytes for array in arrays)
        is_needless = client is None or (blocks <= _FEW_BLOCKS and size <= _FEW_BYTES)
        return cls(None if is_needless else f"esker-gate-{uuid.uuid4().hex}")

    def wait(self) -> None:
        if self.name:
            distributed.Event(self.name).wait(_PATIENCE)

    def turn(self, client: Any, is_open: bool) -> None:
        if self.name:
            event = distributed.Event(self.name, client)
            (event.set if is_open else event.clear)()


def on_threads(arrays: list[Any]) -> None:
    """Computes arrays whose tasks place their own answers."""
    threads = dask.config.get("num_workers", None) or cluster.thread_limit()
    # Unlike `compute`, this does not join the results.
    dask.persist(*arrays, scheduler="threads", num_workers=threads)


def on_cluster(client: Any, arrays: list[Any], gate: Gate, place: Callable[[Answer], None]) -> None:
    """The graph goes to the scheduler whole, so what the blocks share is computed once."""
    gate.turn(client, True)
    tasks = distributed.futures_of(client.persist(arrays))
    with ThreadPoolExecutor(_DOORS, "esker-writer") as doors:
        try:
            _drain(client, tasks, gate, doors, place)
        except BaseException:
            client.cancel(tasks)
            # Tasks that have begun are not cancelled.
            gate.turn(client, True)
            raise
    # The scheduler forgets an event that is clear.
    gate.turn(client, False)


def _drain(
    client: Any, tasks: list[Any], gate: Gate, doors: ThreadPoolExecutor, place: Callable[[Answer], None]
) -> None:
    def bring(batch: list[Any]) -> None:
        # The way through the scheduler costs this process less, but for the bytes.
        for answer in client.gather(batch, direct=False if batch[0].type is Brief else None):
            place(answer)

    most = max(2 * sum(client.nthreads().values()), 8) if gate.name else len(tasks)
    news: SimpleQueue[Any] = SimpleQueue()
    for task in tasks:
        task.add_done_callback(news.put)
    ready: deque[Any] = deque()
    under_way: dict[Future[None], list[Any]] = {}
    left, is_open = len(tasks), True
    while left:
        try:
            items = [news.get(timeout=0.2), *(news.get() for _ in range(news.qsize()))]
        except Empty:
            items = []
        for item in items:
            if item in under_way:
                item.result()
                for task in under_way.pop(item):
                    task.release()
                    left -= 1
            elif item.status == "error":
                item.result()
            else:
                ready.append(item)
        while ready and len(under_way) < _DOORS:
            batch = [ready.popleft()]
            while ready and len(batch) < _BRIEF and batch[0].type is ready[0].type is Brief:
                batch.append(ready.popleft())
            placing = doors.submit(bring, batch)
            under_way[placing] = batch
            placing.add_done_callback(news.put)
        # An answer that died with its worker must get through the gate again.
        is_lost = any(task.status != "finished" for batch in under_way.values() for task in batch)
        should_open = is_lost or len(ready) <= (most if is_open else most // 2)
        if should_open != is_open:
            is_open = should_open
            gate.turn(client, is_open)
