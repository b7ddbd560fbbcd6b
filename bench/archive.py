"""Files as archives hold them, written by netCDF4-python."""

from pathlib import Path

import netCDF4
import numpy as np


def many_variables(path: Path, count: int) -> str:
    """A reanalysis product's header. Returns the name of the one variable with values, which are 7."""
    wanted = f"v{count // 2}"
    with netCDF4.Dataset(path, "w") as f:
        f.setncatts({f"history_{i}": f"global attribute {i}" for i in range(30)})
        for name, size in {"time": None, "lat": 19, "lon": 36}.items():
            f.createDimension(name, size)
            f.createVariable(name, "f8", (name,))
        for i in range(count):
            v = f.createVariable(f"v{i}", "f4", ("time", "lat", "lon"), zlib=True, fill_value=1e15)
            v.setncatts({"units": "K", **{f"note_{a}": f"text {a} of v{i}" for a in range(11)}})
        f[wanted][0] = np.full((19, 36), 7, "f4")
    return wanted


def model_output(path: Path, count: int) -> None:
    """`count` variables of 1.3 MB, whose headers and chunk indexes lie among the values."""
    noise = np.random.default_rng(0).normal(280, 5, (24, 90, 180))
    with netCDF4.Dataset(path, "w") as f:
        for name, size in zip(["time", "lat", "lon"], noise.shape, strict=True):
            f.createDimension(name, None if name == "time" else size)
            f.createVariable(name, "f8", (name,))[:] = np.arange(size)
        for i in range(count):
            v = f.createVariable(f"v{i}", "f4", ("time", "lat", "lon"), zlib=True, complevel=1)
            v.setncatts({f"note_{a}": f"text {a} of v{i}" for a in range(12)})
            v[:] = noise


def many_records(path: Path, count: int, size: int) -> None:
    """A classic file whose `time` counts hours, in records of about `size` bytes. It is sparse."""
    with netCDF4.Dataset(path, "w", format="NETCDF3_64BIT_OFFSET") as f:
        f.set_fill_off()
        f.createDimension("time", None)
        f.createDimension("x", size // 4)
        time = f.createVariable("time", "f8", ("time",))
        time.units = "hours since 2000-01-01"
        f.createVariable("t", "f4", ("time", "x"))
        time[:] = np.arange(count)


def many_chunks(path: Path, side: int, count: int = 1000) -> None:
    """The variable `t`: compressed maps of `side` by `side`."""
    with netCDF4.Dataset(path, "w") as f:
        for name, size in {"time": None, "y": side, "x": side}.items():
            f.createDimension(name, size)
        t = f.createVariable(
            "t", "f4", ("time", "y", "x"), zlib=True, complevel=1, chunksizes=(1, side, side)
        )
        t[:] = np.random.default_rng(0).normal(280, 5, (count, side, side))
