"""One everyday job, and how it is timed."""

import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

#: Takes the library and an open file, or the file's path if the job has no mode.
Action = Callable[[Any, Any], object]


@dataclass(frozen=True, eq=False)
class Sample:
    """A file that jobs start from. Each library writes it in turn."""

    name: str
    fill: Action

    def write(self, writer: str, folder: Path) -> Path:
        path = folder / f"{self.name} by {writer}.h5"
        if not path.exists():
            h5 = import_module(writer)
            with h5.File(path, "w") as f:
                self.fill(h5, f)
        return path


@dataclass(frozen=True)
class Job:
    """Its time includes opening the file and closing it. What `action` returns must equal h5py's."""

    family: str
    name: str
    action: Action
    sample: Sample | None = None
    mode: str | None = "r"

    def run(
        self, h5: Any, source: Path | None, folder: Path, clock: Callable[[], float]
    ) -> tuple[float, Any]:
        path = folder / "job.h5"
        path.unlink(missing_ok=True)
        if source and self.mode == "r+":
            shutil.copyfile(source, path)
        elif source:
            path = source
        start = clock()
        if self.mode is None:
            found = self.action(h5, str(path))
        else:
            with h5.File(str(path), self.mode) as f:
                found = self.action(h5, f)
        return clock() - start, found


def is_same(ours: Any, theirs: Any) -> bool:
    if isinstance(ours, list | tuple):
        return len(ours) == len(theirs) and all(map(is_same, ours, theirs))
    if isinstance(ours, np.ndarray) and ours.dtype.kind == "O":
        return is_same(ours.ravel().tolist(), theirs.ravel().tolist())
    return bool(np.array_equal(ours, theirs) if isinstance(ours, np.ndarray) else ours == theirs)


def race(
    job: Job, libraries: list[str], source: Path | None, folder: Path, clock: Callable[[], float], count: int
) -> tuple[list[float], bool]:
    """Each library's least time, and whether their results agree. They take at least `count` turns each."""
    modules = [import_module(library) for library in libraries]
    times, results = zip(*(job.run(h5, source, folder, clock) for h5 in modules), strict=True)
    agree, best = is_same(results[0], results[-1]), list(times)
    del results
    end, turns = time.perf_counter() + 0.05, 1
    while turns < count or time.perf_counter() < end:
        best = [
            min(least, job.run(h5, source, folder, clock)[0]) for least, h5 in zip(best, modules, strict=True)
        ]
        turns += 1
    return best, agree
