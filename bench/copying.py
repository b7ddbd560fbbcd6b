"""`esker copy` beside nccopy."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path

from . import ocean
from .frame import ESKER, STOCK, Cost, Failed, Row, fastest, growth, measure, total

NCCOPY = [STOCK / "bin" / "nccopy"]
COPY: list[str | Path] = [ESKER, "copy"]
DEFLATE = ["-d", "5", "-s"]
SERIES = [*DEFLATE, "-c", "time/4,k/47,j/10,i/10"]
NETCDF_SUFFIXES = {".nc", ".nc3", ".nc4", ".cdf"}


def rows(arguments: Namespace, scratch: Path) -> Iterator[Row]:
    source, output = scratch / "input.nc", scratch / "output.nc"

    def cost(program: Sequence[str | Path], flags: list[str], repeat: int = arguments.repeat) -> Cost:
        return fastest(measure([*program, *flags, source, output], output) for _ in range(repeat))

    records = arguments.records
    ocean.write(source, records)
    short = cost(COPY, DEFLATE)
    yield Row(
        f"copy -d 5 -s, ocean, {records} records",
        short,
        cost(NCCOPY, DEFLATE),
        headline="Compress an ocean model's file (nccopy)",
    )
    yield Row("copy -d 5 -s -c ..., maps to time series", cost(COPY, SERIES), cost(NCCOPY, SERIES))

    if arguments.real_files:
        ours, theirs, refused = [], [], 0
        for path in sorted(p for p in arguments.real_files.rglob("*") if p.suffix in NETCDF_SUFFIXES):
            try:
                measure([*NCCOPY, "-d", "0", path, source])
                theirs.append(cost(NCCOPY, DEFLATE))
            except Failed:
                refused += 1
            else:
                ours.append(cost(COPY, DEFLATE))
        if not ours:
            raise Failed(f"{arguments.real_files} has no netCDF file that nccopy copies")
        note = f"nccopy fails on {refused} more" if refused else ""
        yield Row(f"copy -d 5 -s, {len(ours)} real files, uncompressed", total(ours), total(theirs), note)

    if arguments.long:
        ocean.write(source, 10 * records)
        long = cost(COPY, DEFLATE)
        note = growth(long, short, f"{records} records")
        yield Row(f"copy -d 5 -s, ocean, {10 * records} records", long, cost(NCCOPY, DEFLATE, 1), note)
