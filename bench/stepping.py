"""Writing a long openPMD series and finding its last step, beside openPMD-api.

Each side runs in a process of its own, as `python -m bench.stepping JOB LIBRARY PATH STEPS VALUES`.
"""

import importlib
import json
import shutil
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from .frame import Cost, Failed, Row, Run, measure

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


def apart(job: str, library: str, path: Path, steps: int, values: int = 0) -> tuple[Cost, list[float]]:
    cost = measure([sys.executable, "-m", "bench.stepping", job, library, path, str(steps), str(values)])
    seconds, *rest = json.loads(path.with_suffix(".json").read_text())
    size = sum(file.stat().st_size for file in [path, *path.glob("*")] if file.is_file())
    return replace(cost, seconds=seconds, size=size if job == "write" else None), rest


def series(run: Run, ending: str, steps: int, values: int) -> Iterator[Row]:
    folder, floor = run.scratch / "steps", run.machine.floor
    own, other = folder / f"ours.{ending}", folder / f"theirs.{ending}"
    ours, (first, last) = apart("write", ESKER, own, steps, values)
    theirs = run.peer(lambda: apart("write", PEER, other, steps, values)[0])
    content = "no values" if not values else "100 MB" if values > 128 else f"{values} values"
    note = f"last tenth / first: {last / first:.2f}" if values <= 128 else ""
    headline = "Write a step of a BP5 series (openPMD-api)" if (ending, values) == ("bp5", 128) else ""
    least = floor(writes=3 if values else 2, written=(ours.size or 0) / steps)
    yield Row(f"a step of {steps:,} in .{ending}, {content}", ours, theirs, least, note, headline)
    if not values:
        theirs = run.peer(lambda: apart("find", PEER, other, steps)[0])
        job = f"the last of {steps:,} steps"
        yield Row(f"{job}, its own", apart("find", ESKER, own, steps)[0], theirs, floor(opens=3, reads=6))
        if theirs:
            least = floor(opens=3, read=(other / "md.0").stat().st_size)
            yield Row(f"{job}, the peer's", apart("find", ESKER, other, steps)[0], theirs, least)
    shutil.rmtree(folder)


def rows(run: Run) -> Iterator[Row]:
    for ending, steps, values in [
        ("bp5", 20_000, 128),
        ("h5", 20_000, 128),
        ("bp5", 10, 12_500_000),
        ("h5", 10, 12_500_000),
        ("bp5", 1_000_000, 0),
    ]:
        yield from series(run, ending, steps * run.scale, values)


if __name__ == "__main__":
    _, job, library, path, *sizes = sys.argv
    figures = {"write": write, "find": find}[job](importlib.import_module(library), path, *map(int, sizes))
    Path(path).with_suffix(".json").write_text(json.dumps(figures))
