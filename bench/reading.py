"""Reading arrays from Python, beside h5py and hidefix. The files are h5py's, and lie in the page cache."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from .floor import inflating
from .frame import Cost, Failed, Row, Run

SHAPE = (48, 720, 720)
CHUNK = (4, 180, 180)
TABLE = (200_000, 16)
POINTS = 20_000


def write(path: Path, times: int) -> None:
    """A smooth field with noise in its low digits, as measurements have, and a table."""
    rng = np.random.default_rng(1)
    t, y, x = np.ogrid[: SHAPE[0] * times, : SHAPE[1], : SHAPE[2]]
    field = (280 + 20 * np.sin(y / 90 + t / 8) * np.cos(x / 70)).astype("f4")
    field += rng.standard_normal(field.shape, "f4") / 50
    table = rng.random((TABLE[0] * times, TABLE[1]))
    packed = {"compression": "gzip", "shuffle": True}
    with import_module("h5py").File(path, "w") as f:
        f["field"] = field
        f.create_dataset("chunked field", data=field, chunks=CHUNK)
        f.create_dataset("deflated field", data=field, chunks=CHUNK, **packed)
        f["table"] = table
        f.create_dataset("deflated table", data=table, chunks=(1024, TABLE[1]), **packed)


@contextmanager
def opened(module: str, path: Path, name: str) -> Iterator[Any]:
    if module == "hidefix":
        yield import_module(module).Index(path).dataset(name)
    else:
        with import_module(module).File(path) as f:
            yield f[name]


def rows(run: Run) -> Iterator[Row]:
    path = run.scratch / "arrays.h5"
    write(path, run.scale)

    def floor(name: str) -> float:
        """Each of these jobs touches every chunk, and nearly every page, of its dataset."""
        with import_module("h5py").File(path) as f:
            dataset = f[name]
            if not dataset.compression:
                return run.machine.floor(read=dataset.nbytes)
            _, stream = dataset.id.read_direct_chunk((0,) * dataset.ndim)
            rate = inflating(stream, math.prod(dataset.chunks) * dataset.dtype.itemsize)
            stored = dataset.id.get_storage_size()
            return replace(run.machine, inflate=rate).floor(read=stored, coded=dataset.nbytes)

    def compare(job: str, name: str, read: Callable[[Any], Any], calls: int = 1, peer: str = "h5py") -> Row:
        """Each run opens the file again, so that no cache of chunks outlives it."""
        best = dict.fromkeys(["esker"] if run.alone else ["esker", peer], float("inf"))
        found: dict[str, Any] = {}
        for module in list(best) * max(run.repeat, 3):
            with opened(module, path, name) as dataset:
                found.pop(module, None)
                start = time.perf_counter()
                found[module] = read(dataset)
                best[module] = min(best[module], time.perf_counter() - start)
        if not run.alone and not np.array_equal(found["esker"], found[peer]):
            raise Failed(f"{job}: the values differ from {peer}'s")
        return Row(job, Cost(best["esker"] / calls), run.peer(lambda: Cost(best[peer] / calls)), floor(name))

    whole = compare("a whole array, shuffled and deflated", "deflated field", lambda d: d[...])
    yield replace(whole, headline="Read a deflated array (h5py)")
    yield compare("the same, beside hidefix", "deflated field", lambda d: d[()], peer="hidefix")
    yield compare("a whole array, contiguous", "field", lambda d: d[...])
    for name, layout in [
        ("field", "contiguous"),
        ("chunked field", "chunked"),
        ("deflated field", "deflated"),
    ]:
        yield compare(f"[:, ::3, ::2], {layout}", name, lambda d: d[:, ::3, ::2])

    rng, length = np.random.default_rng(2), TABLE[0] * run.scale
    listed = np.sort(rng.choice(length, length // 10, replace=False)).tolist()
    for name, layout in [("table", "contiguous"), ("deflated table", "deflated")]:
        yield compare(f"a list of {len(listed):,} rows, {layout}", name, lambda d: d[listed])

    points = [tuple(point) for point in rng.integers(0, CHUNK, (POINTS, 3)).tolist()]
    job = "one element, deflated, repeatedly"
    row = compare(job, "deflated field", lambda d: [d[point] for point in points], POINTS)
    yield replace(row, floor=run.machine.floor(reads=1, coded=4 * math.prod(CHUNK)) / POINTS)
