"""Appending to many datasets and committing, from Rust, beside the stock C API."""

import statistics
import subprocess
from collections.abc import Iterator
from pathlib import Path

from .frame import ROOT, Cost, Row, Run, compile_c, fastest, growth, measure

EXAMPLE = ROOT / "target" / "release" / "examples" / "flush"
#: What a dataset gains in a round.
BYTES = 300 * 16


def rows(run: Run) -> Iterator[Row]:
    peer, output, times = (run.scratch / name for name in ("flush", "signals.h5", "times"))
    build = ["cargo", "build", "--release", "--locked", "--package", "esker", "--example", "flush"]
    subprocess.run(build, cwd=ROOT, check=True)
    compile_c("flush.c", peer, "hdf5")

    def append(program: Path, datasets: int, rounds: int, *mode: str) -> tuple[Cost, list[float]]:
        """The cost of the median round, and the seconds of each."""
        redirect: list[str | Path] = ["/bin/sh", "-c", 'exec "$@" >"$0"', times]
        whole = measure([*redirect, program, output, str(datasets), str(rounds), *mode], output)
        seconds = [float(line) for line in times.read_text().split()]
        return Cost(statistics.median(seconds), whole.memory, whole.size), seconds

    def floor(datasets: int) -> float:
        return run.machine.floor(writes=3, written=datasets * BYTES)

    def row(datasets: int, note: str, *mode: str) -> Row:
        ours = fastest(append(EXAMPLE, datasets, 10)[0] for _ in range(run.repeat))
        theirs = run.peer(lambda: append(peer, datasets, 10, *mode)[0])
        return Row(f"a round of {datasets:,} datasets", ours, theirs, floor(datasets), note)

    few = 1000 * run.scale
    yield row(few, "peer in SWMR mode", "swmr")
    # In SWMR mode the peer takes minutes over this.
    yield row(10 * few, "peer without SWMR, so without readers")

    _, seconds = append(EXAMPLE, 100, few + 5)
    early, late = (Cost(statistics.median(seconds[middle - 5 : middle + 5])) for middle in (10, few))
    yield Row(f"round {few:,} of 100 datasets", late, None, floor(100), growth(late, early, "round 10"))
