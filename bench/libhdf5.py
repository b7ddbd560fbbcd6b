"""One C program, and unmodified h5py, on Esker's libhdf5 and on HDF5's."""

import sys
from collections.abc import Iterator
from pathlib import Path

from . import reading
from .c import call
from .frame import ROOT, Cost, Row, Run, compile_c, fastest, growth

H5PY = """
import sys, time, h5py
job, source, target = sys.argv[1:]
start = time.perf_counter()
with h5py.File(source) as f:
    dataset = f["deflated field"]
    values, chunks = dataset[...], dataset.chunks
if job == "write":
    start = time.perf_counter()
    with h5py.File(target, "w") as f:
        f.create_dataset("field", data=values, chunks=chunks, compression="gzip", shuffle=True)
print(time.perf_counter() - start)
"""


def rows(run: Run) -> Iterator[Row]:
    program, path, floor = run.scratch / "hdf5", run.scratch / "file.h5", run.machine.floor
    call(ROOT / "scripts" / "install-libhdf5", run.scratch / "esker")
    launcher: list[str | Path] = [run.scratch / "esker" / "bin" / "esker", "run"]
    compile_c("hdf5.c", program, "hdf5")

    def both(*command: str | int | Path, peer_runs: int = run.repeat) -> tuple[Cost, Cost | None]:
        ours = fastest(Cost(float(call(*launcher, *command))) for _ in range(run.repeat))
        return ours, run.peer(lambda: fastest(Cost(float(call(*command))) for _ in range(peer_runs)))

    few, base = 1000 * run.scale, None
    for count in [few, 10 * few]:
        ours, theirs = both(program, "flush", path, count, peer_runs=1)
        job, least = f"a round of {count:,} datasets, ids left open", floor(writes=3, written=count * 4800)
        yield Row(job, ours, theirs, least, growth(ours, base, f"{few:,}") if base else "")
        base = ours

    source = run.scratch / "arrays.h5"
    reading.write(source, run.scale)
    size = 4 * run.scale * reading.SHAPE[0] * reading.SHAPE[1] * reading.SHAPE[2]
    for job, least in [("read", floor(read=size // 2)), ("write", floor(coded=size, written=size // 2))]:
        costs = both(sys.executable, "-c", H5PY, job, source, path)
        yield Row(f"h5py: {job} a shuffled and deflated array", *costs, least)

    count = 50_000 * run.scale
    alone, theirs = both(program, "files", path, count)
    job, least = f"{count:,} small reads of each of four files", floor(read=4 * count * 64)
    yield Row(job, alone, theirs, least)
    ours, theirs = both(program, "threads", path, count)
    yield Row(
        "the same on four threads", ours, theirs, least, f"{alone.seconds / ours.seconds:.2f} times as fast"
    )

    def calls(*launcher: str | Path) -> dict[str, Cost]:
        lines = (line.split("\t") for line in call(*launcher, program, path).splitlines())
        return {job: Cost(float(seconds)) for job, seconds in lines}

    if run.scale == 1:
        compile_c("calls.c", program, "hdf5")
        stock = run.peer(calls) or {}
        yield from (Row(job, cost, stock.get(job), None) for job, cost in calls(*launcher).items())
