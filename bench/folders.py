"""`esker copy --recursive` beside a shell loop over nccopy."""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import netCDF4
import numpy as np

from .frame import ESKER, STOCK, Cost, Row, Run, fastest, measure

FILES = 10_000
#: Its cost is the same for each file, so it is timed once.
LOOP = 'cd "$1"; for f in */*; do "$0" -d 5 -s "$f" "$2/$f"; done'


def write(path: Path, kind: str) -> None:
    """A day of a small regional product: 40 kB in three fields."""
    noise = np.random.default_rng(0).normal(size=(3, 1, 48, 64))
    with netCDF4.Dataset(path, "w", format=kind) as f:  # type: ignore[arg-type]
        f.setncatts({"title": "A day of a regional analysis", "Conventions": "CF-1.8"})
        for name, size in {"time": None, "lat": 48, "lon": 64}.items():
            f.createDimension(name, size)
            f.createVariable(name, "f8", (name,))[:] = np.arange(size or 1)
        for name, values in zip(["tas", "pr", "psl"], noise.cumsum(axis=-1).round(1), strict=True):
            v = f.createVariable(name, "f4", ("time", "lat", "lon"), fill_value=1e20)
            v.setncatts({"units": "1", "long_name": name})
            v[:] = values


def rows(run: Run) -> Iterator[Row]:
    source, output, count = run.scratch / "raw", run.scratch / "archive", FILES * run.scale
    (source / "days").mkdir(parents=True)
    for number, kind in enumerate(["NETCDF3_CLASSIC", "NETCDF4"]):
        write(first := source / "days" / f"{number}.nc", kind)
        for twin in range(number + 2, count, 2):
            shutil.copy(first, first.with_name(f"{twin}.nc"))
    copy: list[str | Path] = [ESKER, "copy", "--recursive", "-d", "5", "-s", source, output]

    def size(folder: Path) -> int:
        return sum(path.stat().st_size for path in folder.glob("*/*"))

    def cost(command: list[str | Path]) -> Cost:
        shutil.rmtree(output, ignore_errors=True)
        (output / "days").mkdir(parents=True)
        return replace(measure(command), size=size(output))

    theirs = run.peer(lambda: cost(["/bin/sh", "-ec", LOOP, STOCK / "bin" / "nccopy", source, output]))
    for flags in ["--verify"], []:
        ours = fastest(cost([*copy, *flags]) for _ in range(run.repeat))
        floor = run.machine.floor(
            opens=2 * count, read=size(source), coded=size(source), written=size(output)
        )
        yield Row(" ".join([f"copy -d 5 -s, {count:,} files", *flags]), ours, theirs, floor)
    yield Row("a second run, which skips them all", measure(copy), None, None)
    yield Row(
        "the same files in place", replace(measure([*copy[:-1], source]), size=size(source)), theirs, floor
    )
