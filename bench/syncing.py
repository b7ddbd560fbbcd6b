"""What safety from a loss of power costs: long streams, and files that exist. The peer, h5py, never syncs."""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import mean, median
from types import ModuleType

import esker
import h5py
import numpy as np

from .frame import Cost, Row, Run, timed


def append(library: ModuleType, path: Path, size: int, count: int, pace: float = 0) -> list[float]:
    """The seconds of each commit, for a source that makes a frame of `size` bytes every `pace` seconds."""
    frame, seconds = np.random.default_rng(0).integers(256, size=size, dtype="u1"), []
    with library.File(path, "a") as file:
        if "frames" not in file:
            file.create_dataset("frames", (0, size), "u1", maxshape=(None, size), chunks=(1, size))
        frames, begun = file["frames"], time.perf_counter()
        for number in range(count):
            if (early := begun + number * pace - time.perf_counter()) > 0:
                time.sleep(early)
            start = time.perf_counter()
            frames.resize(len(frames) + 1, axis=0)
            frames[-1] = frame
            file.flush()
            seconds.append(time.perf_counter() - start)
    return seconds


def rows(run: Run) -> Iterator[Row]:
    path = run.scratch / "stream.h5"

    def stream(library: ModuleType, exists: bool, size: int, count: int, pace: float) -> list[float]:
        path.unlink(missing_ok=True)
        if exists:
            append(library, path, size, 1)
        return append(library, path, size, count, pace)

    def summary(seconds: list[float]) -> str:
        return f"median {1e3 * median(seconds):.3g} ms, slowest {1e3 * max(seconds):.3g} ms"

    for job, exists, size, count, pace in [
        ("a frame of 2 MB, 150 a second for 15 s", False, 2_000_000, 2250, 1 / 150),
        ("a frame of 2 MB, 3,000 at full speed", False, 2_000_000, 3000, 0),
        ("a frame of 1 kB, 100,000 in a file that exists", True, 1000, 100_000, 0),
    ]:
        ours = stream(esker, exists, size, count, pace)
        theirs = run.peer(partial(stream, h5py, exists, size, count, pace))
        note = summary(ours) + (f"; the peer's {summary(theirs)}" if theirs else "")
        floor = run.machine.floor(writes=3, written=size)
        yield Row(job, Cost(mean(ours)), Cost(mean(theirs)) if theirs else None, floor, note)

    def visit(library: ModuleType) -> Cost:
        path.unlink(missing_ok=True)
        return timed(lambda: append(library, path, 1000, 1), 200)

    floor = run.machine.floor(writes=3, written=1000)
    yield Row("open, append 1 kB and close", visit(esker), run.peer(lambda: visit(h5py)), floor)
