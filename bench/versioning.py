"""Committing and reading versions, beside versioned-hdf5. Each side reads the file that it wrote."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from .frame import Cost, Failed, Row, Run, growth, timed

Shape = tuple[int, ...]
ONE_CHUNK = (19, 36, 26, 1)
#: The bytes of one chunk's mapping, which the layout has each version store again.
MAPPING = 150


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
            cost = timed(change, count)
        return Cost(cost.seconds, size=self.path.stat().st_size)

    def read(self, count: int) -> tuple[Cost, Cost]:
        """The last version, and the plain dataset."""
        with self.h5.File(self.path) as f:
            latest, plain = self.versioned(f)[0]["x"], f["plain"]
            if not np.array_equal(latest[:], self.values):
                raise Failed(f"{self.h5.__name__}: the last version has the wrong values")
            return timed(lambda: latest[:], count), timed(lambda: plain[:], count)

    def open_and_read(self, count: int) -> Cost:
        def job() -> None:
            with self.h5.File(self.path) as f:
                history = self.versioned(f)
                history[history.current_version]["x"][:]

        return timed(job, count)


def rows(run: Run) -> Iterator[Row]:
    def start(shape: Shape, chunks: Shape) -> tuple[Side, Side | None]:
        ours = Side.start(("esker", "esker.versioned"), run.scratch, shape, chunks)
        return ours, run.peer(lambda: Side.start(("h5py", "versioned_hdf5"), run.scratch, shape, chunks))

    def floors(shape: Shape, chunks: Shape) -> tuple[float, float, float]:
        """Of a commit, of a read, and of opening and reading."""
        whole, chunk, floor = 8 * math.prod(shape), 8 * math.prod(chunks), run.machine.floor
        mappings = MAPPING * math.prod(-(-length // side) for length, side in zip(shape, chunks, strict=True))
        commit = floor(writes=3, hashed=chunk, written=chunk + mappings)
        return commit, floor(copied=whole), floor(opens=1, reads=6, read=whole + mappings)

    one = (ONE_CHUNK[0] * run.scale, *ONE_CHUNK[1:])
    cases = [("1 chunk", one, one, 2000), ("4,096 chunks", (40 * run.scale, 40, 40, 40), (5,) * 4, 30)]
    for name, shape, chunks, count in cases:
        ours, peer = start(shape, chunks)
        commit, read, opening = floors(shape, chunks)
        headline = "Commit one element of 4,096 chunks (versioned-hdf5)" if name == "4,096 chunks" else ""
        yield Row(
            f"commit one element, {name}",
            ours.commit(20),
            peer.commit(20) if peer else None,
            commit,
            "",
            headline,
        )
        latest, plain = ours.read(count)
        note = growth(latest, plain, "our plain read")
        yield Row(f"read a version, {name}", latest, peer.read(count)[0] if peer else None, read, note)
        count = max(5, count // 10)
        cost, theirs = ours.open_and_read(count), peer.open_and_read(count) if peer else None
        yield Row(f"open and read a version, {name}", cost, theirs, opening)

    chunks, last = (5, 9, 13, 1), 1000 * run.scale
    ours, peer = start(ONE_CHUNK, chunks)
    commit, _, opening = floors(ONE_CHUNK, chunks)
    first_commit, first_open = ours.commit(20), ours.open_and_read(200)
    ours.commit(last - 10 - ours.count)
    last_commit, last_open = ours.commit(20), ours.open_and_read(200)
    if peer:
        peer.commit(last - 10)
    note = growth(last_commit, first_commit, "version 10")
    yield Row(
        f"commit version {last:,}, 32 chunks", last_commit, peer.commit(20) if peer else None, commit, note
    )
    theirs, note = peer.open_and_read(50) if peer else None, growth(last_open, first_open, "version 20")
    yield Row(f"open and read version {last:,}, 32 chunks", last_open, theirs, opening, note)
