"""Opening netCDF-4 files and defining their variables, beside netCDF4-python."""

import importlib
import shutil
import statistics
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .frame import Cost, Failed, Row, growth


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


def median(job: Callable[[], object], least: int = 3) -> Cost:
    """Repeats the job for half a second."""
    times: list[float] = []
    total = 0.0
    while len(times) < least or total < 0.5:
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
        total += times[-1]
    return Cost(statistics.median(times))


def opening(library: Any, path: Path, use: Callable[[Any], object]) -> Cost:
    def job() -> None:
        with library.Dataset(path) as file:
            use(file)

    return median(job)


def many_files(peer: Any, scratch: Path, count: int) -> Row:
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

    costs = []
    for engine in ("esker", "netcdf4"):
        job(engine, paths[:2])
        costs.append(median(partial(job, engine, paths), least=1))
    return Row(f"open_mfdataset and a series, {count} files", costs[0], costs[1], "10 variables each")


def rows(arguments: Namespace, scratch: Path) -> Iterator[Row]:
    ours, peer = map(importlib.import_module, ("esker.netcdf", "netCDF4"))
    path = scratch / "product.nc"

    def both(job: str, use: Callable[[Any], object], base: Cost | None = None) -> Row:
        cost = opening(ours, path, use)
        return Row(job, cost, opening(peer, path, use), growth(cost, base, "60 variables") if base else "")

    write(peer, path, 60)
    yield both("open and close, 60 variables", nothing)
    few = both("open, one value, 60 variables", one_value)
    yield replace(few, headline="Open a file and read one value (netCDF4-python)")
    yield both("open, whole header, 60 variables", whole_header)
    write(peer, path, 1000)
    yield both("open, one value, 1,000 variables", one_value, few.esker)

    def creating(library: Any, count: int) -> Cost:
        return Cost(median(partial(write, library, path, count), least=1).seconds, size=path.stat().st_size)

    count = 20_000 if arguments.long else 5000
    theirs = creating(peer, count)
    yield Row(f"create {count:,} variables", creating(ours, count), theirs)
    count = 500_000 if arguments.long else 50_000
    yield Row(f"create {count:,} variables", creating(ours, count))
    cost = opening(ours, path, one_value)
    yield Row(f"open, one value, {count:,} variables", cost, note=growth(cost, few.esker, "60 variables"))
    yield many_files(peer, scratch, 500)
