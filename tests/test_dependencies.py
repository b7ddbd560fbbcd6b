"""Python 3.10, with the lowest version of each dependency and with the newest that pip picks for it.

The tests run this file there, where there is neither pytest nor a stock library."""

import os
import subprocess
import sys
from pathlib import Path

import esker
import esker.netcdf
import esker.openpmd as io
import esker.versioned
import numpy as np

ROOT = Path(__file__).resolve().parent.parent
PYTHON = ROOT / ".oracles" / "python310"


def use_core():
    with esker.File("a.h5", "w") as f:
        f.create_dataset("x", data=np.arange(6.0), chunks=(2,), compression="gzip")
        f["s"], f.attrs["n"] = ["é", "b"], 3
        assert f["x"][[1, 4]].tolist() == [1, 4] and f["s"].asstr()[0] == "é" and f.attrs["n"] == 3
        assert f["x"].astype("i4")[1:3].tolist() == [1, 2] and np.array(f["x"]).sum() == 15
        history = esker.versioned.VersionedHDF5File(f)
        with history.stage_version("one") as group:
            group.create_dataset("v", data=np.arange(4))
        assert history["one"]["v"][1:].tolist() == [1, 2, 3]
    for format in ("NETCDF4", "NETCDF3_CLASSIC"):
        with esker.netcdf.Dataset("a.nc", "w", format=format) as f:
            f.createDimension("t")
            time = f.createVariable("t", "i2", "t", fill_value=-1)
            time.scale_factor = 0.5
            time[:] = np.ma.array([1.5, 0], mask=[False, True])
            assert time[:].tolist() == [1.5, None]
            assert esker.netcdf.num2date(time[0], "days since 2000-01-01", "360_day").hour == 12
    for name in ("s.h5", "s.bp"):
        series = io.Series(name, io.Access.create)
        x = series.iterations[0].meshes["E"]["x"]
        x.reset_dataset(io.Dataset(np.dtype("f8"), [2]))
        x[:] = np.ones(2)
        series.close()
        series = io.Series(name, io.Access.read_only)
        values = series.iterations[0].meshes["E"]["x"][:]
        series.flush()
        assert values.tolist() == [1, 1]


def use_extras():
    import distributed
    import esker.dask
    import xarray
    from esker.xarray import to_netcdf

    def load(source, **options):
        with xarray.open_dataset(source, engine="esker", **options) as dataset:
            return dataset.load()

    times = np.arange("2000-01-01", "2000-01-05", dtype="M8[D]").astype("M8[ns]")
    data = xarray.Dataset({"a": ("t", [1.5, np.nan, 3, 4]), "s": ("t", list("abcé"))}, {"t": times})
    to_netcdf(data, "b.nc", encoding={"a": {"zlib": True}})
    for start in (0, 2):
        to_netcdf(data.isel(t=slice(start, start + 2)), "c.nc", append_dim="t")
    to_netcdf(data.chunk(t=2), "d.nc", compute=False).compute()
    esker.dask.to_netcdf(data.chunk(t=2), "e.nc")
    loopback = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.Client(processes=False, n_workers=1, **loopback):
        esker.dask.to_netcdf(data.chunk(t=2), "f.nc")
        esker.dask.copy("b.nc", "g.nc", deflate=1)
        to_netcdf(data.chunk(t=2), "h.nc")
    for name in "bcdefgh":
        xarray.testing.assert_identical(load(f"{name}.nc", chunks={}), data)
    xarray.testing.assert_identical(load(bytes(to_netcdf(data))), data)
    tree = xarray.DataTree.from_dict({"/": data, "/g/h": data[["a"]]})
    to_netcdf(tree, "tree.nc")
    xarray.testing.assert_identical(xarray.open_datatree("tree.nc", engine="esker"), tree)


def run_with(packages, folder):
    env = os.environ | {"PYTHONPATH": f"{ROOT / 'python'}{os.pathsep}{PYTHON / packages}"}
    subprocess.run([PYTHON / "bin" / "python", __file__, packages], cwd=folder, env=env, check=True)


def test_the_lowest_numpy(tmp_path):
    run_with("bare", tmp_path)


def test_the_lowest_of_each_extra(tmp_path):
    run_with("lowest", tmp_path)


def test_what_pip_picks(tmp_path):
    run_with("newest", tmp_path)


if __name__ == "__main__":
    use_core()
    if sys.argv[1] != "bare":
        use_extras()
