"""How a task asks the writer for space in the file, and hears where that is."""

from __future__ import annotations

import asyncio
import os
import uuid
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

import distributed

from esker._native import cluster

# A worker that waits longer than this many seconds sends its chunks instead.
_PATIENCE = 60

# The questions that this worker's tasks have under way.
_waiting: dict[str, SimpleQueue[int | None]] = {}


def _reply(question: str, offset: int | None) -> None:
    if replies := _waiting.get(question):
        replies.put(offset)


def _reaches(probe: bytes) -> bool:
    """Unlike the native function, this pickles by name."""
    return cluster.reaches(probe)


class Line:
    """The workers' end."""

    def __init__(self, topic: str, draft: str) -> None:
        self.topic, self.draft = topic, draft

    def __call__(self, request: bytes) -> int | None:
        worker, question = distributed.get_worker(), uuid.uuid4().hex
        replies = _waiting[question] = SimpleQueue()
        try:
            worker.log_event(self.topic, (worker.address, question, request))
            for _ in range(_PATIENCE):
                with suppress(Empty):
                    return replies.get(timeout=1)
                if not os.path.exists(self.draft):
                    break
            return None
        finally:
            del _waiting[question]


class Desk:
    """The writer's end. It answers on the client's own thread, until it is closed."""

    def __init__(self, client: Any, lessor: cluster.Lessor) -> None:
        self.line = Line(f"esker-leases-{uuid.uuid4().hex}", os.fspath(lessor.path))
        self._client, self._probe = client, lessor.probe()
        self._lessor: cluster.Lessor | None = lessor
        self._replies: set[asyncio.Future[None]] = set()
        client.subscribe_topic(self.line.topic, self._hear)

    def is_reached(self) -> bool:
        """Whether there are workers, and all can write to the file."""
        found = self._client.run(_reaches, self._probe, on_error="return").values()
        return bool(found) and all(each is True for each in found)

    def _hear(self, event: Any) -> None:
        _, (worker, question, request) = event
        lessor = self._lessor
        reply = asyncio.ensure_future(self._tell(worker, question, lessor.grant(request) if lessor else None))
        self._replies.add(reply)
        reply.add_done_callback(self._replies.discard)

    async def _tell(self, worker: str, question: str, offset: int | None) -> None:
        # A worker that has gone needs no reply, and one that gets none sends its chunks.
        with suppress(Exception):
            await self._client.run(_reply, question, offset, workers=[worker], on_error="ignore")

    def close(self) -> None:
        # A client never lets go of a handler, so this must let go of the file.
        lessor, self._lessor = self._lessor, None
        if lessor and self._client.status == "running":
            self._client.unsubscribe_topic(self.line.topic)
