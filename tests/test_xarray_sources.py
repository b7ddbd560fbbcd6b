"""xarray's `engine="esker"` on file objects and `file:` URLs."""

import io
import pickle

import fsspec
import numpy as np
import pytest
import xarray as xr
from esker.xarray._backend import EskerBackendEntrypoint

from bench.server import Server

DATA = xr.Dataset({"a": (("t", "x"), np.arange(4e5).reshape(8, -1))}, {"t": np.arange(8, dtype="i4")})
OPENERS = {
    "buffered": lambda path: open(path, "rb"),  # noqa: SIM115
    "image": lambda path: io.BytesIO(path.read_bytes()),
    "fsspec": lambda path: fsspec.filesystem("file").open(path),
}


@pytest.mark.parametrize("opener", OPENERS)
@pytest.mark.parametrize("kind", ["NETCDF3_CLASSIC", "NETCDF4"])
def test_file_objects_are_read_and_left_open(tmp_path, kind, opener):
    for half in range(2):
        DATA.isel(t=slice(4 * half, 4 * half + 4)).to_netcdf(tmp_path / f"{half}.nc", format=kind)
    with OPENERS[opener](tmp_path / "0.nc") as first, OPENERS[opener](tmp_path / "1.nc") as second:
        first.seek(3)
        assert EskerBackendEntrypoint().guess_can_open(first) and first.tell() == 3
        with xr.open_mfdataset([first, second], engine="esker", chunks={"t": 1}, parallel=True) as both:
            xr.testing.assert_identical(both.compute(scheduler="threads", num_workers=4), DATA)
        with xr.open_dataset(second, engine="esker") as again:
            again = again if opener == "buffered" else pickle.loads(pickle.dumps(again))
            xr.testing.assert_identical(again, DATA.isel(t=slice(4, None)))
        assert not first.closed


def test_a_remote_file_object_gives_a_tree_and_is_read_in_part(tmp_path):
    tree = xr.DataTree.from_dict({"/g/h": DATA})
    tree.to_netcdf(tmp_path / "a.nc", engine="netcdf4")
    with Server(tmp_path) as server, fsspec.open(f"{server.url}/a.nc", block_size=20_000) as file:
        with xr.open_datatree(file, engine="esker") as opened:
            assert opened["g/h/a"][7, 1] == 350_001
            assert sum(request.sent for request in server.log) < 1_000_000
            xr.testing.assert_identical(opened, tree)
        xr.testing.assert_identical(xr.load_dataset(file, engine="esker", group="g/h"), DATA)


def test_a_file_object_that_will_not_do_is_named(tmp_path):
    assert not any(map(EskerBackendEntrypoint().guess_can_open, [io.BytesIO(b"text"), io.StringIO("CDF")]))
    with pytest.raises(OSError, match="Unknown file format"):
        xr.open_dataset(io.BytesIO(b"text" * 99), engine="esker")
    with pytest.raises(TypeError, match='"rb"'):
        xr.open_dataset(io.StringIO(), engine="esker")
    with pytest.raises(ValueError, match="only be read"):
        xr.open_dataset(io.BytesIO(), engine="esker", mode="a")
    file = io.BytesIO(bytes(DATA.to_netcdf(engine="netcdf4")))
    with xr.open_dataset(file, engine="esker") as opened, pytest.raises(ValueError, match="closed file"):
        file.close()
        opened.load()


def test_file_urls_are_paths(tmp_path):
    DATA.to_netcdf(path := tmp_path / "é #1 100%.data", engine="netcdf4")
    url = path.as_uri()
    spellings = [url.replace("file://", start) for start in ("file://", "FILE://localhost")]
    for each in [*spellings, f"{url}#mode=bytes", f"file://{path}"]:
        assert EskerBackendEntrypoint().guess_can_open(each)
        with xr.open_dataset(each, engine="esker", chunks={}) as opened:
            xr.testing.assert_identical(opened, DATA)
    with pytest.raises(FileNotFoundError):
        xr.open_dataset(f"{url}x", engine="esker")
    with pytest.raises(OSError, match="Zarr"):
        xr.open_dataset(f"{url}#mode=nczarr,file", engine="esker")
    with pytest.raises(ValueError, match="another host"):
        xr.open_dataset("file://elsewhere/a.nc", engine="esker")
