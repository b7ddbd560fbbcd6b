"""Writing a long openPMD series and finding its last step, beside openPMD-api.

Each side runs in a process of its own, as `python -m bench.stepping JOB LIBRARY PATH STEPS VALUES`.
"""

import importlib
import json
import shutil
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from .frame import Cost, Failed, Row, measure

ESKER, PEER = "esker.openpmd", "openpmd_api"
BP5 = {"iteration_encoding": "variable_based", "adios2": {"engine": {"parameters": {"StatsLevel": "0"}}}}


def write(io: Any, path: str, steps: int, values: int) -> list[float]:
    """Gives the seconds for a step: over all, in the first tenth, and in the last."""
    import numpy as np

    marks = [time.perf_counter()]
    series = io.Series(path, io.Access.create_linear, json.dumps(BP5 if path.endswith("bp5") else {}))
    for tenth in range(10):
        for step in range(tenth * steps // 10, (tenth + 1) * steps // 10):
            iteration = series.snapshots()[step]
            if values:
                array = np.arange(values, dtype="f8") + step
                rho = iteration.meshes["rho"]
                rho.reset_dataset(io.Dataset(array.dtype, array.shape))
                rho.store_chunk(array)
            iteration.close()
        marks.append(time.perf_counter())
    series.close()
    return [(time.perf_counter() - marks[0]) / steps, *(np.diff(marks)[[0, -1]] * 10 / steps)]


def find(io: Any, path: str, steps: int, values: int) -> list[float]:
    """The peer is spared the thread that it would start for each step."""
    start = time.perf_counter()
    options = {"adios2": {"engine": {"parameters": {"MetadataThreads": "1"}}}}
    series = io.Series(path, io.Access.read_only, json.dumps(options))
    if (len(series.iterations), series.iterations[steps - 1].open().dt) != (steps, 1):
        raise Failed("the last step was misread")
    return [time.perf_counter() - start]


def run(job: str, library: str, path: Path, steps: int, values: int = 0) -> tuple[Cost, list[float]]:
    cost = measure([sys.executable, "-m", "bench.stepping", job, library, path, str(steps), str(values)])
    seconds, *rest = json.loads(path.with_suffix(".json").read_text())
    size = sum(file.stat().st_size for file in [path, *path.glob("*")] if file.is_file())
    return replace(cost, seconds=seconds, size=size if job == "write" else None), rest


def rows(arguments: Namespace, scratch: Path) -> Iterator[Row]:
    many, some = (1_000_000, 100_000) if arguments.long else (100_000, 20_000)
    for ending, steps, values in [
        ("bp5", many, 0),
        ("bp5", some, 128),
        ("h5", some, 128),
        ("bp5", 10, 12_500_000),
        ("h5", 10, 12_500_000),
    ]:
        folder = scratch / "steps"
        ours, (first, last) = run("write", ESKER, folder / f"ours.{ending}", steps, values)
        theirs, _ = run("write", PEER, folder / f"theirs.{ending}", steps, values)
        content = "no values" if not values else "100 MB" if values > 128 else f"{values} values"
        note = f"last tenth / first: {last / first:.2f}" if steps > 10 else ""
        headline = "Write a step of a BP5 series (openPMD-api)" if (ending, values) == ("bp5", 128) else ""
        yield Row(f"a step of {steps:,} in .{ending}, {content}", ours, theirs, note, headline)
        if not values:
            theirs, _ = run("find", PEER, folder / "theirs.bp5", steps)
            for name, whose in [("ours", "its own"), ("theirs", "the peer's")]:
                ours, _ = run("find", ESKER, folder / f"{name}.bp5", steps)
                yield Row(f"the last of {steps:,} steps, {whose}", ours, theirs)
        shutil.rmtree(folder)


if __name__ == "__main__":
    _, job, library, path, *sizes = sys.argv
    figures = {"write": write, "find": find}[job](importlib.import_module(library), path, *map(int, sizes))
    Path(path).with_suffix(".json").write_text(json.dumps(figures))
