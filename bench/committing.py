"""Appending to many datasets and committing, from Rust, beside the stock C API."""

import statistics
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from shutil import which

from .frame import ROOT, STOCK, Cost, Row, growth, measure

EXAMPLE = ROOT / "target" / "release" / "examples" / "flush"


def build(peer: Path) -> None:
    package = ["--manifest-path", str(ROOT / "Cargo.toml"), "--package", "esker"]
    measure([which("cargo") or "cargo", "build", "--release", "--locked", *package, "--example", "flush"])
    stock = [f"-I{STOCK}/include", f"-L{STOCK}/lib", f"-Wl,-rpath,{STOCK}/lib", "-lhdf5"]
    measure([which("cc") or "cc", "-O2", "-o", peer, ROOT / "bench" / "flush.c", *stock])


def rows(arguments: Namespace, scratch: Path) -> Iterator[Row]:
    peer, output, times = scratch / "flush", scratch / "signals.h5", scratch / "times"
    build(peer)

    def run(program: Path, datasets: int, rounds: int, *mode: str) -> tuple[Cost, list[float]]:
        """The cost of the median round, and the seconds of each."""
        redirect: list[str | Path] = ["/bin/sh", "-c", 'exec "$@" >"$0"', times]
        whole = measure([*redirect, program, output, str(datasets), str(rounds), *mode], output)
        seconds = [float(line) for line in times.read_text().split()]
        return Cost(statistics.median(seconds), whole.memory, whole.size), seconds

    def ours(datasets: int) -> Cost:
        runs = (run(EXAMPLE, datasets, 10)[0] for _ in range(arguments.repeat))
        return min(runs, key=lambda cost: cost.seconds)

    def job(datasets: int) -> str:
        return f"append and commit, Rust, {datasets:,} datasets"

    few, many = ours(1000), ours(10_000)
    yield Row(job(1000), few, run(peer, 1000, 10, "swmr")[0], "peer in SWMR mode")
    note = f"{growth(many, few, '1,000')}; peer without SWMR, so without readers"
    yield Row(job(10_000), many, run(peer, 10_000, 10)[0], note)
    if arguments.long:
        # The peer takes minutes over this.
        yield Row(job(10_000), many, run(peer, 10_000, 10, "swmr")[0], "peer in SWMR mode")
        most = ours(100_000)
        yield Row(job(100_000), most, note=growth(most, many, "10,000"))

    _, seconds = run(EXAMPLE, 100, 1005)
    early, late = (Cost(statistics.median(seconds[middle - 5 : middle + 5])) for middle in (10, 1000))
    yield Row("the same, 100 datasets, round 1,000", late, note=growth(late, early, "round 10"))
