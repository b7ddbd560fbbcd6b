"""Every public operation of the h5py interface beside h5py, over layouts, types and sizes."""

import re
import time
from collections.abc import Iterator, Sequence
from statistics import geometric_mean

from ..frame import Cost, Failed, Row, Run
from ..table import figure, markdown, table
from . import arrays, elements, files, objects
from .job import race

#: A job whose speed is under this share of h5py's is a loss.
LOSS = 0.9


def rows(run: Run) -> Iterator[Row]:
    """A job that starts from a file runs on h5py's and on Esker's. No size depends on the scale."""
    libraries = ["esker"] if run.alone else ["esker", "h5py"]
    clock = time.process_time if run.cpu_time else time.perf_counter
    found = False
    for job in (*files.jobs(), *objects.jobs(), *arrays.jobs(), *elements.jobs()):
        for writer in ("h5py", "esker") if job.sample else ("",):
            name = f"{job.family}: {job.name}" + (f" ({writer}'s file)" if writer else "")
            if not re.search(run.jobs, name):
                continue
            source = job.sample.write(writer, run.scratch) if job.sample else None
            times, agree = race(job, libraries, source, run.scratch, clock, run.repeat)
            if not agree:
                raise Failed(f"{name}: the result differs from h5py's")
            found = True
            yield Row(name, Cost(times[0]), None if run.alone else Cost(times[1]), None)
    if not found:
        raise Failed(f"no everyday job has a name like {run.jobs!r}")


def summary(measured: Sequence[Row]) -> str:
    """A row for each family of jobs, and then each loss."""
    speeds = {row.job: row.peer.seconds / row.esker.seconds for row in measured if row.peer}
    families: dict[str, list[float]] = {}
    for job, speed in speeds.items():
        families.setdefault(job.partition(":")[0], []).append(speed)
    lines = [
        {
            "Family": family,
            "Jobs": str(len(found)),
            "As fast (geometric mean)": f"{figure(geometric_mean(found))}×",
            "Least": f"{figure(min(found))}×",
            "Most": f"{figure(max(found))}×",
        }
        for family, found in [*families.items(), ("all", list(speeds.values()))]
    ]
    losses = [(row, None) for row in measured if speeds[row.job] < LOSS]
    verdict = f"Under {LOSS} times as fast:\n\n{table(losses)}" if losses else f"No job is under {LOSS}×."
    return f"{markdown(lines)}\n\n{verdict}"
