"""Opening netCDF-4 files and defining their variables, beside netCDF4-python."""

import importlib
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .frame import Cost, Failed, Row, Run, growth, timed

#: What leads to one value: the superblock, the root, its index and heap of links, the variable, its index and
#: heap of attributes, its index of chunks, and the chunk.
READS = 9


def write(library: Any, path: Path, variables: int) -> None:
    """Like a reanalysis product: 30 attributes on the file and 13 on each variable. One is written."""
    with library.Dataset(path, "w") as file:
        file.setncatts({f"history_{n}": f"global attribute {n}" for n in range(30)})
        for name, size in {"time": None, "lat": 19, "lon": 36}.items():
            file.createDimension(name, size)
            file.createVariable(name, "f8", (name,))[:] = range(size or 1)
        for number in range(variables):
            variable = file.createVariable(
                f"v{number}", "f4", ("time", "lat", "lon"), zlib=True, fill_value=1e15
            )
            variable.setncatts({"units": "K", **{f"note_{n}": f"text {n} of v{number}" for n in range(11)}})
        file["v7"][0] = np.full((19, 36), 7, "f4")


def nothing(file: Any) -> None:
    pass


def one_value(file: Any) -> None:
    variable = file["v7"]
    if (variable.units, variable[0, 3, 4]) != ("K", 7):
        raise Failed("v7 was misread")


def whole_header(file: Any) -> object:
    return [(variable.shape, variable.dtype, variable.__dict__) for variable in file.variables.values()]


def opening(library: Any, path: Path, use: Callable[[Any], object]) -> Cost:
    def job() -> None:
        with library.Dataset(path) as file:
            use(file)

    return timed(job, 3, seconds=0.5)


def many_files(peer: Any, run: Run) -> Row:
    scratch, count = run.scratch, 500 * run.scale
    xarray = importlib.import_module("xarray")
    paths = [scratch / f"day{number:03}.nc" for number in range(count)]
    write(peer, scratch / "day.nc", 10)
    for number, path in enumerate(paths):
        with peer.Dataset(shutil.copy(scratch / "day.nc", path), "a") as file:
            file["time"][0] = number

    def job(engine: str, paths: list[Path]) -> None:
        options = {"data_vars": "minimal", "coords": "minimal", "compat": "override"}
        with xarray.open_mfdataset(paths, engine=engine, **options) as dataset:
            if dataset["v7"][:, 3, 4].values.sum() != 7 * len(paths):
                raise Failed("v7 was misread")

    def cost(engine: str) -> Cost:
        job(engine, paths[:2])
        return timed(partial(job, engine, paths), 1)

    floor = run.machine.floor(opens=count, read=count * paths[0].stat().st_size)
    name = f"open_mfdataset and a series, {count} files"
    return Row(name, cost("esker"), run.peer(lambda: cost("netcdf4")), floor, "10 variables each")


def rows(run: Run) -> Iterator[Row]:
    ours, peer = map(importlib.import_module, ("esker.netcdf", "netCDF4"))
    path, floor = run.scratch / "product.nc", run.machine.floor
    value = floor(opens=1, reads=READS)

    def both(job: str, use: Callable[[Any], object], least: float, headline: str = "") -> Row:
        cost, theirs = opening(ours, path, use), run.peer(lambda: opening(peer, path, use))
        return Row(f"{job}, {count:,} variables", cost, theirs, least, headline=headline)

    def creating(library: Any) -> Cost:
        return timed(partial(write, library, path, count), 1, path)

    count = 60 * run.scale
    write(peer, path, count)
    yield both("open and close", nothing, floor(opens=1, reads=1))
    few = both("open, one value", one_value, value, "Open a file and read one value (netCDF4-python)")
    yield few
    yield both("open, whole header", whole_header, floor(opens=1, read=path.stat().st_size))
    count = 1000 * run.scale
    write(peer, path, count)
    yield both("open, one value", one_value, value)

    count = 5000 * run.scale
    theirs, cost = run.peer(lambda: creating(peer)), creating(ours)
    yield Row(f"create {count:,} variables", cost, theirs, floor(opens=1, written=cost.size or 0))
    count = 50_000 * run.scale
    cost = creating(ours)
    yield Row(f"create {count:,} variables", cost, None, floor(opens=1, written=cost.size or 0))
    cost = opening(ours, path, one_value)
    yield Row(
        f"open, one value, {count:,} variables", cost, None, value, growth(cost, few.esker, "the fewest")
    )
    yield many_files(peer, run)
