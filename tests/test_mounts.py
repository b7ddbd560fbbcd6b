"""The locks of a cluster's mounts, as `mounts.c` imitates them, and a cluster's limits on threads."""

import os
import subprocess
import sys
from contextlib import ExitStack

import h5py
import numpy as np
import pytest
from conftest import ESKER, ROOT, esker, run

MOUNTS = ["local", "none", "flock", "bytes", "unseen", "nfs", "smb", "mandatory"]
LOCKLESS = ["none", "unseen"]
SERVE = """
import sys, numpy as np, esker, esker.netcdf as nc, esker.openpmd as io
def step(series, index):
    iteration = series.snapshots()[index]
    x = iteration.meshes["E"]["x"]
    x.reset_dataset(io.Dataset(np.dtype("f8"), [2]))
    x[:] = np.ones(2)
    iteration.close()
def follow(path):
    return [it.iteration_index for it in io.Series(path, io.Access.read_linear).read_iterations()]
for line in sys.stdin:
    try:
        exec(eval(line))
        print(flush=True)
    except Exception as error:
        print(repr(error), flush=True)
"""


class Process:
    """Python on a mount, which runs what it is sent."""

    def __init__(self, process):
        self.process = process

    def send(self, code):
        print(repr(code), file=self.process.stdin, flush=True)

    def error(self, code=None):
        if code:
            self.send(code)
        line = self.process.stdout.readline()
        assert line, "the process died or hung"
        return line.strip()

    def __call__(self, code=None):
        assert self.error(code) == "", code

    def kill(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("mounts") / "mounts.so"
    run("cc", "-shared", "-fPIC", ROOT / "tests" / "mounts.c", "-o", path, "-ldl")
    return str(path)


@pytest.fixture
def start(library, tmp_path):
    def start(mount, **variables):
        env = os.environ | {"LD_PRELOAD": library, "MOUNT": mount, "OPENBLAS_NUM_THREADS": "1", **variables}
        command = [sys.executable, "-c", "import signal; signal.alarm(120)" + SERVE]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        process = stack.enter_context(subprocess.Popen(command, cwd=tmp_path, env=env, **pipes))
        stack.callback(process.kill)
        return Process(process)

    with ExitStack() as stack:
        yield start


@pytest.mark.parametrize("mount", MOUNTS)
def test_eskers_handles_get_along(start, mount):
    one, other = start(mount), start(mount)
    one("with esker.File('a.h5', 'w') as f: f['x'] = np.zeros(5000)")
    other("early = esker.File('a.h5')")
    one("f = esker.File('a.h5', 'r+'); f['x'][:] = 1; f.flush()")
    other("late = esker.File('a.h5'); assert late['x'][0] == 1")
    assert "writer" in other.error("esker.File('a.h5', 'r+')")
    assert other.error("esker.File('a.h5', 'w')")
    one("for value in (2, 3, 4): f['x'][:] = value; f.flush()")
    one("f.close()")
    error = other.error("assert (early['x'][:] == 0).all() and (late['x'][:] == 1).all()")
    assert not error or (mount in [*LOCKLESS, "flock"] and "expired" in error)
    other("late.refresh(); assert late['x'][0] == 4; early.close(); late.close()")

    one("f = esker.File('a.h5', 'w'); f['y'] = 5; f.flush()")
    one.kill()
    other("with esker.File('a.h5', 'r+') as f: assert f['y'][()] == 5")


@pytest.mark.parametrize("mount", MOUNTS)
def test_a_classic_file_has_one_writer_and_any_readers(start, mount):
    one, other = start(mount), start(mount)
    one("f = nc.Dataset('c.nc', 'w', format='NETCDF3_CLASSIC'); f.createDimension('t')")
    one("v = f.createVariable('v', 'i4', 't'); v[0] = 1; f.sync()")
    other("reader = nc.Dataset('c.nc')")
    append = "f['v'][1] = {}; f.history = 'long' * 2000; f.close()"
    assert "writer" in other.error("nc.Dataset('c.nc', 'a')")
    one(append.format(2))
    other("reader.refresh(); assert reader['v'][:].tolist() == [1, 2]")


@pytest.mark.parametrize("mount", [*MOUNTS, "off"])
def test_a_lease_keeps_out_a_rival_before_the_first_write(start, tmp_path, mount):
    variables = {"HDF5_USE_FILE_LOCKING": "FALSE"} if mount == "off" else {}
    one, other = start(mount, **variables), start(mount, **variables)
    folder, name = tmp_path / "real", "n" * 255
    folder.mkdir()
    (tmp_path / "link").symlink_to(folder / name)
    one("esker.File('link', 'w').close(); f = esker.File('link', 'r+')")
    assert len(os.listdir(folder)) == 1 + (mount in [*LOCKLESS, "flock", "nfs", "off"])
    for mode in ("r+", "w"):
        assert "unable to lock" in other.error(f"esker.File('real/{name}', '{mode}')")
    one.kill()
    other("f = esker.File('link', 'r+')")
    folder = folder.rename(tmp_path / "moved")
    other("import time; time.sleep(0.06); f['x'] = 1; f.close()")
    assert os.listdir(folder) == [name]


@pytest.mark.parametrize("format", ["NETCDF4", "NETCDF3_CLASSIC"])
def test_writers_that_race_for_a_dead_ones_lease_lose_nothing(start, tmp_path, format):
    dead, *writers = (start("unseen") for _ in range(4))
    dead(f"f = nc.Dataset('a.nc', 'w', format='{format}'); f.createDimension('t')")
    dead("f.createVariable('v', 'i4', 't'); f.sync()")
    dead.kill()
    append = """
while values:
    try:
        f = nc.Dataset('a.nc', 'a')
    except OSError as error:
        assert 'writer' in str(error), error
        continue
    with f:
        f['v'][len(f['v'])] = values.pop()
"""
    for index, writer in enumerate(writers):
        writer(f"values = list(range({index}, 60, 3))")
    for writer in writers:
        writer.send(append)
    for writer in writers:
        writer()
    writers[0]("assert sorted(nc.Dataset('a.nc')['v'][:]) == list(range(60))")
    assert os.listdir(tmp_path) == ["a.nc"]


def test_a_silent_writer_on_another_machine_loses_its_lease(start, tmp_path):
    here, there = start("unseen"), start("unseen", NODE="far")
    there("esker.File('a.h5', 'w').close(); f = esker.File('a.h5', 'r+')")
    for path in list(tmp_path.iterdir()):
        assert "another machine" in here.error("esker.File('a.h5', 'r+')")
        os.utime(path, (0, 0))
    here("f = esker.File('a.h5', 'r+')")
    assert "another writer" in there.error("f['x'] = 1; f.flush()")
    there.error("f.close()")
    here("f['x'] = 2; f.close(); assert esker.File('a.h5')['x'][()] == 2")
    assert os.listdir(tmp_path) == ["a.h5"]


@pytest.mark.parametrize("then", ["r+", "w", "repair"])
def test_a_killed_writers_lease_is_removed_by_one_that_needs_none(start, tmp_path, then):
    writer = start("none")
    writer("esker.File('a.h5', 'w').close(); f = esker.File('a.h5', 'r+')")
    if then != "repair":
        writer("f['x'] = 1; f.flush()")
    writer.kill()
    if then == "repair":
        esker("repair", tmp_path / "a.h5")
    else:
        start("local")(f"esker.File('a.h5', '{then}').close()")
    assert os.listdir(tmp_path) == ["a.h5"]


@pytest.mark.parametrize("name", ["s.h5", "s.bp", "s_%T.h5"])
@pytest.mark.parametrize("mount", MOUNTS[1:])
def test_a_follower_ends_with_its_writer(start, mount, name):
    writer, follower = start(mount), start(mount)
    writer(f"series = io.Series('{name}', io.Access.create_linear); step(series, 0)")
    follower(f"steps = iter(io.Series('{name}', io.Access.read_linear).read_iterations()); next(steps)")
    assert "%" in name or follower.error(f"io.Series('{name}', io.Access.append_linear)")
    follower.send("assert [it.iteration_index for it in steps] == [1, 2]")
    writer("import time\nfor index in (1, 2): time.sleep(0.1); step(series, index)")
    writer.kill()
    follower()
    follower(f"assert follow('{name}') == [0, 1, 2]")


@pytest.mark.parametrize("mount", ["local", "flock", "nfs", "smb", "mandatory"])
def test_stock_writers_are_kept_out_and_keep_esker_out(start, mount):
    ours, stock = start(mount), start(mount)
    stock("import h5py; f = h5py.File('a.h5', 'w'); f['x'] = 1; f.flush()")
    for mode in ("r", "r+", "w"):
        assert "lock" in ours.error(f"esker.File('a.h5', '{mode}')")
    stock("f.close()")
    for mode in ("r", "r+", "w"):
        ours(f"f = esker.File('a.h5', '{mode}')")
        assert "lock" in stock.error("h5py.File('a.h5', 'r+')")
        ours("f.close()")


@pytest.mark.parametrize("mount", MOUNTS)
def test_a_stock_reader_is_no_writer_and_keeps_its_values(start, mount):
    ours, other, stock = start(mount), start(mount), start(mount)
    ours("series = io.Series('s.h5', io.Access.create_linear); step(series, 0); series.close()")
    ours("f = esker.File('a.h5', 'w')")
    ours("[f.create_dataset(name, data=[1] * 4000, chunks=(1000,)) for name in 'ab']; f.close()")
    locking = False if mount == "bytes" else "best-effort"
    stock(f"import h5py; s, f = (h5py.File(name, locking={locking!r}) for name in ('s.h5', 'a.h5'))")
    stock("a = f['a']; a[0]")
    ours("assert follow('s.h5') == [0]")
    other("reader = esker.File('a.h5')")
    error = ours.error("f = esker.File('a.h5', 'r+')")
    if mount in ("smb", "mandatory"):
        assert "lock" in error
        return
    assert not error
    for name, value in [("a", 2), ("b", 9), ("b", 8)]:
        ours(f"f['{name}'][:] = {value}; f.flush()")
        other("reader.refresh()")
    assert "writer" in other.error("esker.File('a.h5', 'r+')")
    stock("assert set(a[:]) <= {1, 2}")


def test_a_writer_on_another_machine_is_known_by_its_claim(start):
    for mount in ("nfs", "unseen"):
        here, there = start(mount), start(mount, NODE="far")
        there(f"f = esker.File('{mount}.h5', 'w'); f['x'] = 1; f.flush()")
        assert all("writer" in here.error(f"esker.File('{mount}.h5', '{mode}')") for mode in ("r+", "w"))
        there("f.close()")
        here(f"esker.File('{mount}.h5', 'r+').close()")


@pytest.mark.parametrize("value", ["FALSE", "0", "TRUE", "1", "BEST_EFFORT", "other"])
def test_every_setting_of_locking_works(start, tmp_path, value):
    process = start("local", HDF5_USE_FILE_LOCKING=value)
    process("for it in (None, True, False, 'best-effort'): esker.File('a.h5', 'w', locking=it).close()")
    process("series = io.Series('s.bp', io.Access.create_linear); step(series, 0); series.close()")
    if value in ("FALSE", "TRUE"):
        process("import esker.dask, xarray; data = xarray.Dataset({'a': ('x', [1.0, 2.0])}).chunk(x=1)")
        process("esker.dask.to_netcdf(data, 'a.h5'); esker.dask.copy('a.h5', 'a.h5', deflate=1)")
    env = os.environ | {"HDF5_USE_FILE_LOCKING": value}
    for command in (["copy", "--verify", "--force"], ["repack"]):
        esker(*command, "a.h5", "a.h5", cwd=tmp_path, env=env)
    # The environment outranks the argument.
    process("import fcntl; f = esker.File('a.h5', 'r+', locking=False)")
    refusal = process.error("fcntl.flock(open('a.h5'), fcntl.LOCK_EX | fcntl.LOCK_NB)")
    assert bool(refusal) == (value in ("TRUE", "1", "BEST_EFFORT"))


def test_locks_that_are_asked_for_must_work(start):
    process = start("none")
    assert "has no locks" in process.error("esker.File('a.h5', 'w', locking=True)")
    assert "has no locks" in start("none", HDF5_USE_FILE_LOCKING="TRUE").error("esker.File('a.h5', 'w')")


@pytest.mark.parametrize(
    ("variables", "is_alone"),
    [
        ({"ESKER_THREADS": "1"}, True),
        ({"OMP_NUM_THREADS": "1,4"}, True),
        ({"OMPI_COMM_WORLD_LOCAL_SIZE": "4096"}, True),
        ({"ESKER_THREADS": "3", "OMP_NUM_THREADS": "1"}, False),
    ],
)
def test_the_environment_limits_threads(start, library, tmp_path, variables, is_alone):
    with h5py.File(tmp_path / "a.h5", "w") as f:
        f.create_dataset("x", data=np.arange(2e6), chunks=(100_000,), maxshape=(None,), compression=1)
    count = tmp_path / "count"
    variables = {"THREADS": str(count), **variables}

    def starts_threads(call, *arguments, **options):
        count.write_text("")
        call(*arguments, **options)
        return bool(count.read_text())

    count.touch()
    process = start("local", **variables)
    assert starts_threads(process, "esker.File('a.h5')['x'][:]") != is_alone
    copy = [ESKER, "copy", "-d", "2", "a.h5", "b.nc"]
    options = {"cwd": tmp_path, "env": os.environ | {"LD_PRELOAD": library, **variables}}
    assert starts_threads(run, *copy, **options) != is_alone
    assert starts_threads(run, *copy, "--threads", "2", **options)


@pytest.mark.parametrize("value", ["0", "-1", "two", "1e9"])
def test_a_bad_number_of_threads_is_named(value):
    done = esker("ls", ROOT / "examples" / "ocean.nc", env={"ESKER_THREADS": value}, check=False)
    assert done.returncode and b"ESKER_THREADS" in done.stderr


@pytest.mark.parametrize("mount", MOUNTS)
def test_our_own_reader_holds_no_space_back(start, tmp_path, mount):
    writer, reader = start(mount), start(mount)
    writer("f = esker.File('a.h5', 'w'); f['x'] = np.zeros(125_000); f.flush()")
    reader("f = esker.File('a.h5')")
    for value in range(40):
        writer(f"f['x'][:] = {value}; f.flush()")
        reader(f"f.refresh(); assert f['x'][0] == {value}")
    assert (tmp_path / "a.h5").stat().st_size < 15_000_000
