"""One C program on Esker's libnetcdf and on netCDF-C."""

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from .frame import ROOT, Cost, Failed, Row, Run, compile_c, fastest
from .opening import READS


def call(*command: str | int | Path, preload: Path | None = None) -> str:
    environment = {**os.environ, "LD_PRELOAD": str(preload or "")}
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=environment)
    if done.returncode:
        raise Failed(f"{' '.join(map(str, command))}: {done.stderr.strip()}")
    return done.stdout


def rows(run: Run) -> Iterator[Row]:
    program, path, floor = run.scratch / "netcdf", run.scratch / "file.nc", run.machine.floor
    call(ROOT / "scripts" / "install-libnetcdf", run.scratch / "esker")
    esker = run.scratch / "esker" / "lib" / "libnetcdf.so.22"
    compile_c("netcdf.c", program, "netcdf")

    def both(job: str, *arguments: str | int, repeat: int = 1) -> tuple[Cost, Cost | None]:
        def once(library: Path | None) -> Cost:
            if job not in ("output", "singly"):
                return Cost(float(call(program, job, path, *arguments, preload=library)))
            path.unlink()
            return Cost(
                float(call(program, job, path, *arguments, preload=library)), size=path.stat().st_size
            )

        ours = fastest(once(esker) for _ in range(repeat))
        return ours, run.peer(lambda: fastest(once(None) for _ in range(repeat)))

    for count in [60 * run.scale, 1000 * run.scale]:
        call(program, "make", path, count)
        yield Row(f"nc_open, nc_close, {count:,} variables", *both("open"), floor(opens=1, reads=1))
        headline = "From C, open and read one value (netCDF-C)" if count == 60 else ""
        job, least = f"with an id, attribute and value, {count:,} variables", floor(opens=1, reads=READS)
        yield Row(job, *both("value", f"v{count // 2}"), least, headline=headline)
        least = floor(opens=1, read=path.stat().st_size)
        yield Row(f"with the whole header, {count:,} variables", *both("header"), least)

    for height, width, steps in [(19, 36, 200 * run.scale), (180, 360, 10 * run.scale)]:
        ours, theirs = both("output", height, width, steps, repeat=run.repeat)
        least = floor(writes=3 * steps, coded=50 * height * width * steps * 4, written=ours.size or 0)
        yield Row(f"output, 50 variables of {height}x{width}, {steps} syncs", ours, theirs, least)

    count = 1_000_000 * run.scale
    job, least = f"{count:,} classic values, put and got singly", floor(written=4 * count, read=4 * count)
    yield Row(job, *both("singly", count, repeat=run.repeat), least)
