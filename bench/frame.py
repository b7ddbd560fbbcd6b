"""What the topics share: where the programs are, how a job is timed, and the rows of the table."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from .floor import Machine

ROOT = Path(__file__).resolve().parent.parent
STOCK = ROOT / ".oracles" / "conda"
ESKER = Path(os.environ.get("ESKER", ROOT / "target" / "release" / "esker"))

# A child's peak memory starts at its parent's, so a small process stands between this one and the program.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, 2, 1)])
_, status, usage = os.wait4(child, 0)
print(time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
sys.exit(status != 0)
"""

T = TypeVar("T")


@dataclass(frozen=True)
class Cost:
    """What one side took for one job. Sizes are in bytes."""

    seconds: float
    memory: int | None = None
    size: int | None = None


@dataclass(frozen=True)
class Row:
    job: str
    esker: Cost
    peer: Cost | None
    floor: float | None
    note: str = ""
    #: The row's label in the chart, if it belongs there.
    headline: str = ""


@dataclass(frozen=True)
class Run:
    """What a topic is given. Its rows are the same at every scale, and with or without the peer."""

    scratch: Path
    machine: Machine
    repeat: int
    scale: int
    alone: bool
    real_files: Path | None
    #: For `everyday`: a pattern that a job's name must hold, and whether to count processor time.
    jobs: str = ""
    cpu_time: bool = False

    def peer(self, job: Callable[[], T]) -> T | None:
        return None if self.alone else job()


Topic = Callable[[Run], Iterator[Row]]


class Failed(Exception):
    """A measured program did not succeed."""


def measure(command: Sequence[str | Path], output: Path | None = None) -> Cost:
    """Runs a program once. `output` is the file that it makes, which is removed beforehand."""
    if output:
        output.unlink(missing_ok=True)
    environment = {**os.environ, "HDF5_PLUGIN_PATH": str(STOCK / "lib" / "hdf5" / "plugin")}
    launch = [sys.executable, "-S", "-I", "-c", _LAUNCHER, *map(str, command)]
    done = subprocess.run(launch, capture_output=True, text=True, errors="replace", env=environment)
    if done.returncode:
        raise Failed(f"{' '.join(map(str, command))}: {done.stderr.strip()}")
    seconds, memory = done.stdout.split()
    return Cost(float(seconds), int(memory), output.stat().st_size if output else None)


def timed(job: Callable[[], object], count: int, output: Path | None = None, seconds: float = 0) -> Cost:
    """The median of at least `count` calls in this process, which take at least `seconds` in all."""
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < count or time.perf_counter() < end:
        if output:
            output.unlink(missing_ok=True)
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return Cost(statistics.median(times), size=output.stat().st_size if output else None)


def compile_c(source: str, program: Path, library: str) -> None:
    """Links a program of this folder with a stock library."""
    stock = [f"-I{STOCK}/include", f"-L{STOCK}/lib", f"-Wl,-rpath,{STOCK}/lib", f"-l{library}", "-lm"]
    subprocess.run(["cc", "-O2", "-pthread", ROOT / "bench" / source, "-o", program, *stock], check=True)


def fastest(costs: Iterable[Cost]) -> Cost:
    return min(costs, key=lambda cost: cost.seconds)


def growth(cost: Cost, base: Cost, name: str) -> str:
    return f"{cost.seconds / base.seconds:.2f} times {name}"


def total(costs: Sequence[Cost]) -> Cost:
    """The cost of jobs that run one after another."""
    memory = max(cost.memory or 0 for cost in costs)
    return Cost(sum(cost.seconds for cost in costs), memory, sum(cost.size or 0 for cost in costs))
