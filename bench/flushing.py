"""Appending to many datasets and flushing, from Python, beside h5py."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from .frame import Cost, Row, growth, measure

JOB = Path(__file__).with_name("appending.py")


def rows(arguments: Namespace, scratch: Path) -> Iterator[Row]:
    path, report = scratch / "signals.h5", scratch / "seconds.json"

    def run(module: str, count: int, touched: int, rounds: int) -> tuple[list[float], int | None]:
        cost = measure(
            [sys.executable, JOB, module, path, str(count), str(touched), str(rounds), report], path
        )
        return json.loads(report.read_text()), cost.memory

    def typical(module: str, count: int, rounds: int, touched: int | None = None) -> Cost:
        seconds, memory = run(module, count, touched or count, rounds)
        return Cost(median(seconds), memory)

    small = typical("esker", 1000, 10)
    yield Row("a round of 1,000 datasets", small, typical("h5py", 1000, 10))
    large = typical("esker", 10_000, 10)
    yield Row(
        "a round of 10,000 datasets",
        large,
        typical("h5py", 10_000, 5),
        growth(large, small, "1,000"),
        "Append to 10,000 datasets and flush (h5py)",
    )
    huge = typical("esker", 100_000, 10 if arguments.long else 3)
    yield Row("a round of 100,000 datasets", huge, note=growth(huge, large, "10,000"))

    seconds, memory = run("esker", 100, 100, 1010)
    early, late = (Cost(median(seconds[middle - 9 : middle + 10]), memory) for middle in (10, 1000))
    yield Row("round 1,000 of 100 datasets", late, note=growth(late, early, "round 10"))
    alone, among = (typical("esker", count, 200, touched=1) for count in (1, 100_000))
    yield Row("a commit of one dataset among 100,000", among, note=growth(among, alone, "a file of one"))
