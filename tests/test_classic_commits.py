"""Classic files beside the stock library: stored logs, kills, and readers of values that move."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import esker.netcdf
import netCDF4
import numpy as np
import pytest
from conftest import esker as program

from bench.server import Server

FIXTURES = Path(__file__).with_name("fixtures") / "0.2.0"


def contents(library, path):
    with library.Dataset(path) as f:
        return {name: variable[:].tolist() for name, variable in f.variables.items()}


@pytest.mark.parametrize(
    "name, expected",
    [
        ("move", {"fixed": list(range(5000)), "time": [1, 2, 3], "late": [None, 7, None]}),
        ("fill", {"fixed": [None] * 5000, "time": [1, 2, 3]}),
        ("records", {"fixed": [None] * 5000, "time": [1, 2, 3, 4]}),
    ],
)
def test_a_stored_log_is_recovered(tmp_path, monkeypatch, name, expected):
    path = shutil.copy(FIXTURES / f"unrecovered_{name}.nc", tmp_path)
    assert contents(esker.netcdf, path) == expected
    monkeypatch.setenv("no_proxy", "*")
    with Server(tmp_path) as server:
        assert contents(esker.netcdf, f"{server.url}/unrecovered_{name}.nc") == expected
    assert b"commit log" in program("check", path).stdout
    if name == "move":
        with pytest.raises(OSError):
            netCDF4.Dataset(path)
    program("repair", path)
    assert contents(netCDF4, path) == expected
    assert b"ESKER" not in Path(path).read_bytes()


@pytest.fixture
def old(tmp_path):
    path = tmp_path / "old.nc"
    with netCDF4.Dataset(path, "w", format="NETCDF3_64BIT_OFFSET") as f:
        f.createDimension("time", None)
        f.createDimension("x", 200_000)
        for number, name in enumerate("ab"):
            f.createVariable(name, "i4", ("x",))[:] = np.arange(200_000) + number * 1_000_000
        f.createVariable("time", "i4", ("time",))[:] = [1, 2, 3]
    return path


def writer(path, lines):
    code = f"import os, esker.netcdf\nf = esker.netcdf.Dataset({str(path)!r}, 'a')\n{lines}"
    return subprocess.Popen([sys.executable, "-c", code])


@pytest.mark.parametrize("copied, value", [(False, 0), (False, 9), (True, 0), (True, 9)])
@pytest.mark.parametrize("change", ["append", "append past the log", "edit", "define"])
def test_a_stock_writer_goes_on_with_a_killed_file(old, tmp_path, change, copied, value):
    assert writer(old, "for n in range(3, 9): f['time'][n] = n + 1; f.sync()\nos._exit(0)").wait() == 0
    assert old.read_bytes()[-512:].startswith(b"ESKERCL1")
    path = shutil.copy(old, tmp_path / "copy.nc") if copied else old
    with netCDF4.Dataset(path, "a") as f:
        assert f["time"][:].tolist() == list(range(1, 10))
        if change == "define":
            f.history = "stock was here"
        f["time"][{"append": 9, "append past the log": 100_000}.get(change, 7)] = value
    expected = contents(netCDF4, path)
    assert set(expected["time"][9:]) <= {None, value}
    assert contents(esker.netcdf, path) == expected
    program("repair", path)
    assert contents(netCDF4, path) == expected


@pytest.mark.parametrize("since", ["nothing", "append"])
def test_lost_records_never_pass_for_values_unasked(old, since):
    end = old.stat().st_size
    assert writer(old, "for n in range(3, 9): f['time'][n] = n + 1; f.sync()\nos._exit(0)").wait() == 0
    old = Path(shutil.copy(old, old.with_name("image.nc")))
    with old.open("r+b") as f:
        f.seek(end + 4 * 4)
        f.write(bytes(8))
    if since == "nothing":
        assert contents(esker.netcdf, old)["time"] == [1, 2, 3, 4]
    else:
        with netCDF4.Dataset(old, "a") as f:
            f["time"][9] = 10
    image = old.read_bytes()
    for mode in "ra" * (since != "nothing"):
        with pytest.raises(OSError, match=r"records 4 to 8 .* `esker repair`"):
            esker.netcdf.Dataset(old, mode)
    assert old.read_bytes() == image
    done, rest = (b"kept", [5, 6, 7, 0, 0, 10]) if since == "append" else (b"dropped", [])
    assert done + b" records 4 to 8" in program("repair", old).stdout
    assert contents(netCDF4, old)["time"] == [1, 2, 3, 4, *rest]


@pytest.mark.parametrize("ending", ["f.close()", "os._exit(0)"])
def test_the_tally_leaves_no_trace(old, ending):
    before = old.read_bytes()
    assert writer(old, f"for n in range(3, 9): f['time'][n] = n + 1; f.sync()\n{ending}").wait() == 0
    if "exit" in ending:
        program("repair", old)
    assert old.read_bytes()[8 : len(before)] == before[8:]


def test_a_reader_without_locks_follows_values_that_move(old, monkeypatch):
    monkeypatch.setenv("HDF5_USE_FILE_LOCKING", "FALSE")
    before = old.stat().st_ino
    with esker.netcdf.Dataset(old) as f:
        moving = writer(old, "for n in range(8): f.history = 'long' * 99 * n; f.sync()\nf.close()")
        while True:
            is_done = moving.poll() is not None
            assert np.array_equal(f["b"][:], np.arange(200_000) + 1_000_000)
            assert f["time"][:].tolist() == [1, 2, 3] and f["a"][5] == 5
            if is_done:
                break
        assert moving.returncode == 0 and f.refresh() and len(f.history) == 4 * 99 * 7
    assert os.stat(old).st_ino == before


def test_overwritten_values_wait_for_the_commit(old):
    with esker.netcdf.Dataset(old, "a") as f, esker.netcdf.Dataset(old) as reader:
        with pytest.raises(KeyError), f.transaction():
            f["a"][:] = -1
            assert f["a"][5] == -1 and reader["a"][5] == contents(netCDF4, old)["a"][5] == 5
            raise KeyError
        assert f["a"][5] == 5
        f["a"][:] = -2
        f.sync()
        assert reader.refresh() and reader["a"][5] == contents(netCDF4, old)["a"][5] == -2
