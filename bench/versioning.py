"""Committing and reading versions, beside versioned-hdf5. Each side reads the file that it wrote."""

import statistics
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from .frame import Cost, Failed, Row, growth

Shape = tuple[int, ...]
ONE_CHUNK = (19, 36, 26, 1)


def median(job: Callable[[], object], count: int) -> Cost:
    seconds = []
    for _ in range(count):
        start = time.perf_counter()
        job()
        seconds.append(time.perf_counter() - start)
    return Cost(statistics.median(seconds))


@dataclass
class Side:
    """One library's file, whose dataset changes by one element a version."""

    h5: Any
    versioned: Any
    path: Path
    values: Any
    count: int = 0

    @classmethod
    def start(cls, modules: tuple[str, str], scratch: Path, shape: Shape, chunks: Shape) -> "Side":
        h5, versioned = map(import_module, modules)
        side = cls(
            h5,
            versioned.VersionedHDF5File,
            scratch / f"{modules[0]}.h5",
            np.random.default_rng(0).random(shape),
        )
        with h5.File(side.path, "w") as f:
            with side.versioned(f).stage_version("0") as group:
                group.create_dataset("x", data=side.values, chunks=chunks)
            f.create_dataset("plain", data=side.values, chunks=chunks)
        return side

    def commit(self, count: int) -> Cost:
        rng = np.random.default_rng(self.count)
        places = iter(rng.integers(self.values.shape, size=(count, self.values.ndim)).tolist())

        def change() -> None:
            at, self.count = tuple(next(places)), self.count + 1
            with history.stage_version(str(self.count)) as group:
                group["x"][at] = self.values[at] = self.count
            f.flush()

        with self.h5.File(self.path, "r+") as f:
            history = self.versioned(f)
            cost = median(change, count)
        return Cost(cost.seconds, size=self.path.stat().st_size)

    def read(self, count: int) -> tuple[Cost, Cost]:
        """The last version, and the plain dataset."""
        with self.h5.File(self.path) as f:
            latest, plain = self.versioned(f)[0]["x"], f["plain"]
            if not np.array_equal(latest[:], self.values):
                raise Failed(f"{self.h5.__name__}: the last version has the wrong values")
            return median(lambda: latest[:], count), median(lambda: plain[:], count)

    def open_and_read(self, count: int) -> Cost:
        def job() -> None:
            with self.h5.File(self.path) as f:
                history = self.versioned(f)
                history[history.current_version]["x"][:]

        return median(job, count)


def rows(arguments: Namespace, scratch: Path) -> Iterator[Row]:
    def start(shape: Shape, chunks: Shape) -> list[Side]:
        libraries = [("esker", "esker.versioned"), ("h5py", "versioned_hdf5")]
        return [Side.start(modules, scratch, shape, chunks) for modules in libraries]

    cases = [("1 chunk", ONE_CHUNK, ONE_CHUNK, 2000), ("4,096 chunks", (40,) * 4, (5,) * 4, 30)]
    if arguments.long:
        cases.append(("40,960 chunks", (400, 40, 40, 40), (5,) * 4, 5))
    for name, shape, chunks, count in cases:
        ours, peer = start(shape, chunks)
        headline = "Commit one element of 4,096 chunks (versioned-hdf5)" if name == "4,096 chunks" else ""
        yield Row(f"commit one element, {name}", ours.commit(20), peer.commit(20), headline=headline)
        latest, plain = ours.read(count)
        yield Row(
            f"read a version, {name}", latest, peer.read(count)[0], growth(latest, plain, "our plain read")
        )
        opens = max(5, count // 10)
        yield Row(f"open and read a version, {name}", ours.open_and_read(opens), peer.open_and_read(opens))

    ours, peer = start(ONE_CHUNK, (5, 9, 13, 1))
    last = 10_000 if arguments.long else 1000
    first_commit, first_open = ours.commit(20), ours.open_and_read(200)
    for side in (ours, peer):
        side.commit(last - 10 - side.count)
    commit, opening = ours.commit(20), ours.open_and_read(200)
    yield Row(
        f"commit version {last:,}, 32 chunks",
        commit,
        peer.commit(20),
        growth(commit, first_commit, "version 10"),
    )
    note = growth(opening, first_open, "version 20")
    yield Row(f"open and read version {last:,}, 32 chunks", opening, peer.open_and_read(50), note)
