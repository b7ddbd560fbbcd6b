"""Writing and reading compressed arrays from Python, beside h5py with hdf5plugin."""

from collections.abc import Iterator
from importlib import import_module
from typing import Any

import numpy as np

from .frame import Cost, Failed, Row, Run, timed

SHAPE = (2000, 2000)


def rows(run: Run) -> Iterator[Row]:
    path, count = run.scratch / "filtered.h5", max(run.repeat, 3)
    y, x = np.ogrid[: SHAPE[0] * run.scale, : SHAPE[1]]
    rng = np.random.default_rng(0)
    rounded = (20 * np.sin(y / 90) * np.cos(x / 70) + rng.random((y.size, x.size))).round(2)
    counts = rng.poisson(1000, rounded.shape).astype("u2")
    plugins = import_module("hdf5plugin")
    # Otherwise h5py takes netCDF4's plugin, which is linked with another copy of the library.
    plugins.register("blosc", force=True)

    def write(job: str, values: Any, **storage: Any) -> Row:
        def cost(module: str) -> Cost:
            def once() -> None:
                with import_module(module).File(path, "w") as f:
                    f.create_dataset("x", data=values, **storage)

            return timed(once, count, path)

        ours = cost("esker")
        with import_module("h5py").File(path) as f:
            if not np.array_equal(f["x"], values):
                raise Failed(f"{job}: h5py reads other values")
        floor = run.machine.floor(opens=1, copied=values.nbytes, written=ours.size or 0)
        return Row(job, ours, run.peer(lambda: cost("h5py")), floor)

    def read(job: str, values: Any) -> Row:
        """Reads the file that was written last."""

        def cost(module: str) -> Cost:
            def once() -> None:
                with import_module(module).File(path) as f:
                    f["x"][...]

            return timed(once, count)

        floor = run.machine.floor(opens=1, read=path.stat().st_size, copied=values.nbytes)
        return Row(job, cost("esker"), run.peer(lambda: cost("h5py")), floor)

    yield write("write rounded doubles, gzip", rounded, compression="gzip")
    yield write("write them as one chunk", rounded, compression="gzip", chunks=rounded.shape)
    for name, values, shuffle in [("shuffled doubles", rounded, 1), ("unshuffled counts", counts, 0)]:
        yield write(f"write {name}, Blosclz", values, **plugins.Blosc("blosclz", shuffle=shuffle))
        yield read(f"read {name}, Blosclz", values)
