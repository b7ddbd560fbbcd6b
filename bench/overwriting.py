"""Writing to space that a commit refers to, beside h5py, which writes in place and never syncs."""

import os
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import esker
import h5py
import numpy as np

from .frame import Cost, Row, Run

Job = Callable[[Any], object]


def measure(library: ModuleType, path: Path, make: Job | None, job: Job, count: int) -> tuple[Cost, float]:
    """The least processor time of `job` from opening to closing, with the file's size, and the least time."""
    spent, waited = [], []
    for _ in range(count):
        path.unlink(missing_ok=True)
        if make:
            with h5py.File(path, "w") as file:
                make(file)
            with path.open("rb") as stream:
                os.fsync(stream)
        start = time.process_time(), time.perf_counter()
        with library.File(path, "a") as file:
            job(file)
        spent.append(time.process_time() - start[0])
        waited.append(time.perf_counter() - start[1])
    return Cost(min(spent), size=path.stat().st_size), min(waited)


def rows(run: Run) -> Iterator[Row]:
    path, rng = run.scratch / "file.h5", np.random.default_rng(0)
    values = rng.random((128 * run.scale, 1 << 17))
    frame, count = rng.poisson(3, (1024, 1024)).astype("u2"), 64 * run.scale

    def row(name: str, written: int, make: Job | None, job: Job) -> Row:
        ours, waited = measure(esker, path, make, job, 2 * run.repeat)
        theirs = run.peer(lambda: measure(h5py, path, make, job, 2 * run.repeat))
        note = f"{1e3 * waited:.0f} ms by the clock" + (f", the peer {1e3 * theirs[1]:.0f}" if theirs else "")
        return Row(name, ours, theirs[0] if theirs else None, run.machine.floor(written=written), note)

    def make(file: Any, **options: Any) -> None:
        file.create_dataset("x", data=values, **options)

    def overwrite(end: int, step: int, file: Any) -> None:
        for start in range(0, end, step):
            file["x"][start : start + step] = values[start : start + step]

    whole, size = len(values), values.nbytes
    yield row("overwrite a contiguous array", 2 * size, make, partial(overwrite, whole, whole))
    yield row("overwrite half of it", size, make, partial(overwrite, whole // 2, whole // 2))
    yield row("overwrite it row by row", 2 * size, make, partial(overwrite, whole, 1))
    chunked = partial(make, chunks=(1, values.shape[1]))
    yield row("overwrite a chunked array", 2 * size, chunked, partial(overwrite, whole, whole))

    def fill(file: Any, **options: Any) -> None:
        stack = file.create_dataset("x", (count, *frame.shape), frame.dtype, **options)
        for number in range(count):
            stack[number] = frame
            file.flush()

    size = count * frame.nbytes
    yield row("fill a stack, with a flush for each frame", size, None, fill)
    yield row("the same with a fill value", 2 * size, None, partial(fill, fillvalue=1))
    yield row("the same in chunks of 8 frames", size, None, partial(fill, chunks=(8, *frame.shape)))
    yield row("the same in chunks of h5py's choice", size, None, partial(fill, chunks=True))
