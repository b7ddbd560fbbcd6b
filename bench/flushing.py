"""Appending to many datasets and flushing, from Python, beside h5py."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from .appending import RECORD, RECORDS
from .frame import Cost, Row, Run, growth, measure

JOB = Path(__file__).with_name("appending.py")


def rows(run: Run) -> Iterator[Row]:
    path, report = run.scratch / "signals.h5", run.scratch / "seconds.json"

    def append(module: str, *sizes: int) -> tuple[list[float], int | None]:
        cost = measure([sys.executable, JOB, module, path, *map(str, sizes), report], path)
        return json.loads(report.read_text()), cost.memory

    def typical(module: str, count: int, rounds: int, touched: int | None = None) -> Cost:
        seconds, memory = append(module, count, touched or count, rounds)
        return Cost(median(seconds), memory)

    def floor(datasets: int) -> float:
        return run.machine.floor(writes=3, written=datasets * RECORDS * RECORD.itemsize)

    few, many = 1000 * run.scale, 10_000 * run.scale
    ours, theirs = typical("esker", few, 10), run.peer(lambda: typical("h5py", few, 10))
    yield Row(f"a round of {few:,} datasets", ours, theirs, floor(few))
    ours, theirs = typical("esker", many, 10), run.peer(lambda: typical("h5py", many, 5))
    headline = "Append to 10,000 datasets and flush (h5py)"
    yield Row(f"a round of {many:,} datasets", ours, theirs, floor(many), headline=headline)

    seconds, memory = append("esker", 100, 100, few + 10)
    early, late = (Cost(median(seconds[middle - 9 : middle + 10]), memory) for middle in (10, few))
    yield Row(f"round {few:,} of 100 datasets", late, None, floor(100), growth(late, early, "round 10"))
    alone, among = (typical("esker", count, 200, touched=1) for count in (1, many))
    note = growth(among, alone, "a file of one")
    yield Row(f"a commit of one dataset among {many:,}", among, None, floor(1), note)
