"""One C program on Esker's libnetcdf and on netCDF-C."""

import os
import subprocess
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from .frame import ROOT, STOCK, Cost, Failed, Row, fastest


def run(*command: str | int | Path, preload: Path | None = None) -> str:
    environment = {**os.environ, "LD_PRELOAD": str(preload or "")}
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=environment)
    if done.returncode:
        raise Failed(f"{' '.join(map(str, command))}: {done.stderr.strip()}")
    return done.stdout


def rows(arguments: Namespace, scratch: Path) -> Iterator[Row]:
    program, path = scratch / "netcdf", scratch / "file.nc"
    run(ROOT / "scripts" / "install-libnetcdf", scratch / "esker")
    sides = [scratch / "esker" / "lib" / "libnetcdf.so.22", None]
    stock = [f"-I{STOCK}/include", f"-L{STOCK}/lib", f"-Wl,-rpath,{STOCK}/lib", "-lnetcdf"]
    run("cc", "-O2", Path(__file__).with_name("netcdf.c"), "-o", program, *stock, "-lm")

    for variables in [60, 1000]:
        run(program, "make", path, variables)
        jobs: dict[str, list[str | Path]] = {
            "nc_open, nc_close": ["open", path],
            "with an id, attribute and value": ["value", path, f"v{variables // 2}"],
            "with the whole header": ["header", path],
        }
        for job, words in jobs.items():
            ours, theirs = (Cost(float(run(program, *words, preload=side))) for side in sides)
            headline = (
                "From C, open and read one value (netCDF-C)" if (words[0], variables) == ("value", 60) else ""
            )
            yield Row(f"{job}, {variables} variables", ours, theirs, headline=headline)

    def output(side: Path | None, *sizes: int) -> Cost:
        path.unlink()
        return Cost(float(run(program, "output", path, *sizes, preload=side)), size=path.stat().st_size)

    for height, width, steps in [(19, 36, 200), (180, 360, 10)]:
        ours, theirs = (
            fastest(output(side, height, width, steps) for _ in range(arguments.repeat)) for side in sides
        )
        yield Row(f"output, 50 variables of {height}x{width}, {steps} syncs", ours, theirs)
