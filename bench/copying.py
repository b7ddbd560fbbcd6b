"""`esker copy` beside nccopy."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from . import ocean
from .frame import ESKER, STOCK, Cost, Failed, Row, Run, fastest, measure, total

NCCOPY = [STOCK / "bin" / "nccopy"]
COPY: list[str | Path] = [ESKER, "copy"]
DEFLATE = ["-d", "5", "-s"]
SERIES = [*DEFLATE, "-c", "time/4,k/47,j/10,i/10"]
NETCDF_SUFFIXES = {".nc", ".nc3", ".nc4", ".cdf"}


def rows(run: Run) -> Iterator[Row]:
    source, output = run.scratch / "input.nc", run.scratch / "output.nc"

    def cost(program: Sequence[str | Path], flags: list[str]) -> Cost:
        return fastest(measure([*program, *flags, source, output], output) for _ in range(run.repeat))

    def floor(ours: Cost, share: float = 1) -> float:
        size = source.stat().st_size * share
        return run.machine.floor(opens=2, read=size, coded=size, written=ours.size or 0)

    def row(job: str, flags: list[str], headline: str = "", share: float = 1) -> Row:
        ours = cost(COPY, flags)
        return Row(job, ours, run.peer(lambda: cost(NCCOPY, flags)), floor(ours, share), headline=headline)

    ocean.write(source, ocean.RECORDS * run.scale)
    yield row("copy -d 5 -s, ocean", DEFLATE, "Compress an ocean model's file (nccopy)")
    yield row("copy -d 5, ocean", ["-d", "5"])
    yield row("copy -d 5 -s -c ..., maps to time series", SERIES)
    # One of the four large variables. Without room in its cache, nccopy deflates the chunk again and again.
    one_chunk = ["-V", "temp", "-h", "200M", "-c", f"time/{ocean.RECORDS},k/47,j/180,i/600"]
    yield row("copy -d 5 -s -c ..., a chunk of 122 MB", [*DEFLATE, *one_chunk], share=1 / 4)

    if run.real_files:
        ours, theirs, least, refused = [], [], 0.0, 0
        for path in sorted(p for p in run.real_files.rglob("*") if p.suffix in NETCDF_SUFFIXES):
            try:
                measure([*NCCOPY, "-d", "0", path, source])
                theirs.append(cost(NCCOPY, DEFLATE))
            except Failed:
                refused += 1
            else:
                ours.append(cost(COPY, DEFLATE))
                least += floor(ours[-1])
        if not ours:
            raise Failed(f"{run.real_files} has no netCDF file that nccopy copies")
        note = f"nccopy fails on {refused} more" if refused else ""
        yield Row(f"copy -d 5 -s, {len(ours)} real files", total(ours), total(theirs), least, note)
