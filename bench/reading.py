"""Reading arrays from Python, beside h5py. The files are h5py's, and lie in the page cache."""

import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from .frame import Cost, Failed, Row

SHAPE = (48, 720, 720)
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
        f.create_dataset("chunked field", data=field, chunks=(4, 180, 180))
        f.create_dataset("deflated field", data=field, chunks=(4, 180, 180), **packed)
        f["table"] = table
        f.create_dataset("deflated table", data=table, chunks=(1024, TABLE[1]), **packed)


def rows(arguments: Namespace, scratch: Path) -> Iterator[Row]:
    path, times = scratch / "arrays.h5", 10 if arguments.long else 1
    write(path, times)

    def compare(job: str, name: str, read: Callable[[Any], Any], calls: int = 1) -> Row:
        """Each run opens the file again, so that no cache of chunks outlives it."""
        best = {"esker": float("inf"), "h5py": float("inf")}
        found: dict[str, Any] = {}
        for module in list(best) * arguments.repeat:
            with import_module(module).File(path) as f:
                dataset = f[name]
                found.pop(module, None)
                start = time.perf_counter()
                found[module] = read(dataset)
                best[module] = min(best[module], time.perf_counter() - start)
        if not np.array_equal(found["esker"], found["h5py"]):
            raise Failed(f"{job}: the values differ from h5py's")
        return Row(job, Cost(best["esker"] / calls), Cost(best["h5py"] / calls))

    whole = compare("a whole array, shuffled and deflated", "deflated field", lambda d: d[...])
    yield replace(whole, headline="Read a deflated array (h5py)")
    yield compare("a whole array, contiguous", "field", lambda d: d[...])
    for name, layout in [
        ("field", "contiguous"),
        ("chunked field", "chunked"),
        ("deflated field", "deflated"),
    ]:
        yield compare(f"[:, ::3, ::2], {layout}", name, lambda d: d[:, ::3, ::2])

    rng = np.random.default_rng(2)
    listed = np.sort(rng.choice(TABLE[0] * times, 20_000, replace=False)).tolist()
    for name, layout in [("table", "contiguous"), ("deflated table", "deflated")]:
        yield compare(f"a list of 20,000 rows, {layout}", name, lambda d: d[listed])

    points = [tuple(point) for point in rng.integers(0, (4, 180, 180), (POINTS, 3)).tolist()]
    yield compare(
        "one element, deflated, repeatedly", "deflated field", lambda d: [d[p] for p in points], POINTS
    )
