"""`esker.dask` on a cluster of worker processes: the same files as the local copy and as xarray write."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, nullcontext, suppress
from functools import partial

import dask
import dask.array as da
import distributed
import esker.dask as on_dask
import esker.dask._leases as leases
import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr
from conftest import esker, run, stock
from esker.dask._blocks import Blocks, aligned
from esker.dask._leases import Desk

from bench import ocean
from bench.cluster import on_loopback
from bench.server import Server

COMMAND = [sys.executable, "-m", "esker", "copy"]


@pytest.fixture(scope="module")
def client():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "*")
        with on_loopback() as client:
            yield client


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    ocean.write(folder / "classic.nc", 6, (5, 60, 100))
    esker("copy", "-d1", "-c", "time/1,k/1", folder / "classic.nc", folder / "maps.nc")
    with netCDF4.Dataset(folder / "mixed.nc", "w") as f:
        f.createDimension("t")
        f.createDimension("x", 70)
        group = f.createGroup("é")
        group.createVariable("big", ">i4", ("t", "x"), endian="big")[:] = np.arange(630).reshape(9, 70)
        group.createVariable("words", str, ("t",))[:] = np.array(["a", "", "ccc"], object)
        f.createVariable("short", "f4", ("t", "x"), zlib=True, chunksizes=(4, 32))[:3] = np.ones((3, 70))
        f.createVariable("scalar", "f8")[...] = 3
        f.createDimension("far", 10_000_000)
        f.createVariable("sparse", "f4", ("far",), chunksizes=(5000,))[7_000_000] = 1
    return folder


def contents(path):
    """The header with all that it says of storage, and each variable's stored chunks or else its values."""
    header = [line for line in stock("ncdump", "-hsnx", path).stdout.splitlines() if b"_NCProp" not in line]
    if not h5py.is_hdf5(path):
        return path.read_bytes()
    found = {}

    def visit(name, item):
        if isinstance(item, h5py.Dataset) and item.chunks and item.dtype != object:
            corners = (item.id.get_chunk_info(at).chunk_offset for at in range(item.id.get_num_chunks()))
            found[name] = {corner: item.id.read_direct_chunk(corner) for corner in corners}
        elif isinstance(item, h5py.Dataset) and item.id.get_storage_size():
            found[name] = item[...].tolist()

    with h5py.File(path) as f:
        f.visititems(visit)
    return header, found


def count_tasks(dask_scheduler):
    return len(dask_scheduler.tasks)


def tasks_run(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


@pytest.mark.parametrize(
    ("names", "options", "flags"),
    [
        ("classic", {"deflate": 5, "shuffle": True}, "-d5 -s"),
        ("maps", {}, ""),
        ("maps", {"kind": "nc6", "only_variables": ["u", "time"]}, "-6 -V u,time"),
        ("maps", {"chunks": {"time": 6, "j": 7, "i": 9}, "verify": True}, "-c time/6,j/7,i/9"),
        ("maps", {"chunks": "time/6,k/5,j/7,i/9", "memory": "1M"}, "-c time/6,k/5,j/7,i/9"),
        ("mixed", {"deflate": 1}, "-d1"),
        ("maps", {"deflate": 1, "cloud": True, "verify": True}, "-d1 --cloud"),
        (
            "maps",
            {"significant_digits": 2, "significant_bits": {"u": 5}},
            "--significant-digits 2 --significant-bits u=5",
        ),
        ("classic", {"chunk_size": "50kB", "chunk_for": "series"}, "--chunk-size 50kB --chunk-for series"),
        (
            "maps maps",
            {"join_along": "time", "filter": "*,shuffle|zstd"},
            "--join-along time -F *,shuffle|zstd",
        ),
        ("mixed", {"filter": "sparse,32015,3", "fix_unlimited": True}, "-F sparse,32015,3 -u"),
        ("classic maps classic", {"deflate": 2, "chunks": {"time": 4}}, "--join -d2 -c time/4"),
        ("mixed mixed", {"only_variables": ["short", "big", "words"]}, "--join -V short,big,words"),
    ],
)
@pytest.mark.filterwarnings("ignore:the times repeat")
def test_a_copy_on_workers_equals_the_local_one(client, sources, tmp_path, names, options, flags):
    paths, before = [sources / f"{name}.nc" for name in names.split()], tasks_run(client)
    on_dask.copy(paths, tmp_path / "cluster.nc", **options)
    esker("copy", *flags.split(), *paths, tmp_path / "local.nc")
    assert contents(tmp_path / "cluster.nc") == contents(tmp_path / "local.nc")
    assert tasks_run(client) > before


def test_workers_read_urls_and_notice_a_replaced_source(client, sources, tmp_path):
    (tmp_path / "a.nc").write_bytes((sources / "classic.nc").read_bytes())
    with Server(tmp_path) as server:
        on_dask.copy(f"{server.url}/a.nc?sig=SECRET", tmp_path / "b.nc")
        assert contents(tmp_path / "b.nc") == contents(tmp_path / "a.nc")
        server.behaviour.fault = lambda request: os.utime(tmp_path / "a.nc", (1e9, 1e9 + request.number))
        with pytest.raises(OSError, match=r"a\.nc.*changed") as caught:
            on_dask.copy(f"{server.url}/a.nc?sig=SECRET", tmp_path / "c.nc")
    assert "SECRET" not in str(caught.value) + str(client.get_worker_logs())
    assert sorted(os.listdir(tmp_path)) == ["a.nc", "b.nc"]


def test_wrong_arguments_are_named(client, sources, tmp_path):
    for options, words in [({"deflate": 12}, "--deflate"), ({"variables": "none"}, "no variable")]:
        with pytest.raises(ValueError, match=words):
            on_dask.copy(sources / "maps.nc", tmp_path / "a.nc", **options)
    with pytest.raises(ValueError, match="no file to copy"):
        on_dask.copy([], tmp_path / "a.nc")
    with pytest.raises(FileNotFoundError, match=r"none\.nc"):
        on_dask.copy([sources / "maps.nc", tmp_path / "none.nc"], tmp_path / "a.nc")
    assert not os.listdir(tmp_path)


def varied():
    random = np.random.default_rng(3)
    field = da.from_array(random.normal(280, 5, (23, 30, 41)), chunks=(10, 30, 25))
    axes = ("t", "y", "x")
    data = xr.Dataset(
        {
            **dict.fromkeys(["plain", "deflated", "packed", "rounded", "groomed", "summed"], (axes, field)),
            "holes": (axes, da.where(field > 285, np.nan, field).astype("f4")),
            "flags": (axes, field > 280),
            "mean": ((), field.mean()),
            "words": ("t", da.from_array(np.array(["é" * n for n in range(23)], object), chunks=7)),
            "codes": ("t", da.from_array(np.array([b"ab", b"c"] * 12)[:23], chunks=4)),
            "nothing": (("t", "none"), da.zeros((23, 0))),
        },
        {"t": xr.date_range("2000", periods=23), "x": np.arange(41)},
        {"title": "varied"},
    )
    deflate = {"zlib": True, "chunksizes": (4, 16, 20)}
    packing = {"dtype": "i2", "scale_factor": 0.01, "add_offset": 280.0, "_FillValue": -32768}
    return data, {
        "deflated": deflate,
        "packed": deflate | packing,
        "rounded": deflate | {"least_significant_digit": 1},
        "groomed": deflate | {"significant_digits": 3, "quantize_mode": "BitRound"},
        "summed": {"fletcher32": True},
        "holes": deflate | {"_FillValue": 1e20},
        "codes": {"zlib": True},
        # netCDF-C trims default chunks to the records that it has seen, which depends on the order of writes.
        "t": {"chunksizes": (8,)},
    }


@pytest.mark.parametrize(
    "options", [{}, {"unlimited_dims": ["t"], "group": "a/b"}, {"format": "NETCDF3_64BIT"}, {"local": True}]
)
@pytest.mark.filterwarnings("ignore:variable words has data in the form of a dask array")
def test_to_netcdf_writes_what_xarray_writes(client, tmp_path, options, monkeypatch):
    data, encoding = varied()
    if options.pop("local", False):
        monkeypatch.setattr("esker.dask._writing.current_client", lambda given: None)
    if options:
        # It has a second unlimited dimension, and default chunks along the first.
        data = data.drop_vars("nothing")
    if "format" in options:
        data, encoding = data.drop_vars("words"), {}
    on_dask.to_netcdf(data, tmp_path / "ours.nc", encoding=encoding, **options)
    with dask.config.set(scheduler="sync"):
        data.to_netcdf(tmp_path / "theirs.nc", engine="netcdf4", encoding=encoding, **options)
    dumps = [stock("ncdump", "-snx", "-p9,15", tmp_path / name).stdout for name in ("ours.nc", "theirs.nc")]
    own = (b"_NCProperties", b"_SuperblockVersion")
    ours, theirs = ([line for line in dump.splitlines() if not any(w in line for w in own)] for dump in dumps)
    assert ours == theirs


def test_blocks_become_whole_chunks_without_swelling():
    maps = da.zeros((1000, 720, 1440), chunks=(1, 720, 1440), dtype="f4")
    assert aligned(maps, [1, 100, 100]) is maps
    blocks = aligned(maps, [100, 72, 144]).chunksize
    assert np.prod(blocks) * 4 <= 32 << 20 and not any(np.mod(blocks, [100, 72, 144]))


def test_a_failed_task_leaves_the_target_as_it_was(client, tmp_path):
    def fail(block, block_id=None):
        return block / 1 if block_id != (7,) else 1 / 0

    (tmp_path / "a.nc").write_text("before")
    data = xr.DataArray(da.ones(100, chunks=10).map_blocks(fail, dtype="f8"), name="v")
    with pytest.raises(ZeroDivisionError):
        on_dask.to_netcdf(data, tmp_path / "a.nc", encoding={"v": {"zlib": True, "chunksizes": (5,)}})
    assert os.listdir(tmp_path) == ["a.nc"] and (tmp_path / "a.nc").read_text() == "before"


def test_a_block_of_the_wrong_shape_is_refused(client, tmp_path):
    data = xr.DataArray(da.ones(20, chunks=10).map_blocks(lambda block: block[:5]), name="v")
    with pytest.raises(ValueError, match=r"shape \(5,\)"):
        on_dask.to_netcdf(data, tmp_path / "a.nc", encoding={"v": {"chunksizes": (5,)}})


def test_workers_wait_for_a_slow_writer_and_compute_each_block_once(client, tmp_path, monkeypatch):
    log, place, held = tmp_path / "log", Blocks.place, []

    def noted(block):
        with log.open("a") as file:
            file.write(".")
        return block

    def waiting(dask_scheduler):
        return sum(dask_scheduler.extensions["events"]._waiter_count.values())

    def late(self, answer):
        while not held:
            time.sleep(0.05)
            stopped = client.run_on_scheduler(waiting) == 2
            if stopped or log.stat().st_size > 300:
                held.append(log.stat().st_size)
        place(self, answer)

    monkeypatch.setattr(Blocks, "place", late)
    nothing = np.empty(0)
    shared = da.ones(1).map_blocks(noted, meta=nothing).sum()
    values = (da.arange(300.0, chunks=1) - shared).map_blocks(noted, meta=nothing)
    on_dask.to_netcdf(xr.Dataset({"v": ("x", values)}), tmp_path / "a.nc")
    assert held[0] < 200 and log.stat().st_size == 301
    np.testing.assert_array_equal(xr.load_dataset(tmp_path / "a.nc", engine="netcdf4").v, np.arange(300) - 1)


def test_many_files_open_on_the_workers_with_their_own_chunks(client, tmp_path):
    whole = xr.Dataset({"v": (("t", "x"), np.arange(240.0).reshape(12, 20))}, {"t": np.arange(12)})
    for start in (0, 4, 8):
        part = whole.isel(t=slice(start, start + 4))
        part.to_netcdf(tmp_path / f"{start}.nc", engine="netcdf4", encoding={"v": {"chunksizes": (2, 10)}})
    with Server(tmp_path) as server:
        for folder in (tmp_path, server.url):
            names = [f"{folder}/{start}.nc" for start in (0, 4, 8)]
            with xr.open_mfdataset(names, engine="esker", parallel=True) as data:
                assert data.v.chunks == ((2,) * 6, (10, 10))
                on_dask.to_netcdf(data * 2, tmp_path / "twice.nc")
            xr.testing.assert_equal(xr.load_dataset(tmp_path / "twice.nc", engine="netcdf4"), whole * 2)


def test_the_command_takes_a_scheduler(client, sources, tmp_path):
    flags, before = ["-d1", "--join", sources / "classic.nc", sources / "maps.nc"], tasks_run(client)
    address = ["--scheduler", client.scheduler.address]
    done = run(*COMMAND, *address, *flags, tmp_path / "cluster.nc")
    assert done.stderr == esker("copy", *flags, tmp_path / "local.nc").stderr
    assert contents(tmp_path / "cluster.nc") == contents(tmp_path / "local.nc")
    assert tasks_run(client) > before
    assert b"esker[dask]" in esker("copy", *address, *flags, tmp_path / "a.nc", check=False).stderr


def test_the_command_names_a_scheduler_that_does_not_answer(sources, tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        environment = {**os.environ, "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "0.2s"}
        done = run(
            *COMMAND, "--scheduler", address, sources / "maps.nc", "a.nc", env=environment, check=False
        )
    assert done.returncode == 1 and done.stderr.count(b"\n") == 1 and address.encode() in done.stderr


def test_ctrl_c_ends_a_copy_that_no_worker_takes(sources, tmp_path):
    with on_loopback(0) as idle:
        command = [*COMMAND, "--scheduler", idle.scheduler.address, sources / "maps.nc", tmp_path / "a.nc"]
        with subprocess.Popen(command, stderr=subprocess.PIPE) as copy:
            while copy.poll() is None and not idle.run_on_scheduler(count_tasks):
                time.sleep(0.05)
            copy.send_signal(signal.SIGINT)
            assert b"no workers" in copy.stderr.read()
    assert copy.returncode == -signal.SIGINT and not os.listdir(tmp_path)


@pytest.mark.parametrize("job", ["copy", "to_netcdf"])
def test_a_worker_that_is_killed_changes_nothing(sources, tmp_path, job):
    class Killer(distributed.WorkerPlugin):
        """The first worker to begin its third task dies, with whatever answers it holds."""

        name, begun = "killer", 0

        def transition(self, key, start, finish, **details):
            self.begun += finish == "executing"
            if self.begun == 3 and not os.path.exists(f"{tmp_path}/killed"):
                os.mkdir(f"{tmp_path}/killed")
                os.kill(os.getpid(), signal.SIGKILL)

    def write(path):
        if job == "copy":
            return on_dask.copy(sources / "classic.nc", path, deflate=5, shuffle=True)
        values = da.arange(30_000.0, chunks=1000)
        on_dask.to_netcdf(xr.Dataset({"v": ("x", values)}), path, encoding={"v": encoding})

    encoding = {"zlib": True, "chunksizes": (500,)}
    if job == "copy":
        esker("copy", "-d5", "-s", sources / "classic.nc", tmp_path / "calm.nc")
    with on_loopback() as client:
        if job == "to_netcdf":
            write(tmp_path / "calm.nc")
        # The dead worker is not replaced.
        client.run(lambda dask_worker: dask_worker.close_gracefully(), nanny=True)
        client.register_plugin(Killer())
        write(tmp_path / "troubled.nc")
        assert len(client.nthreads()) == 1
    assert contents(tmp_path / "troubled.nc") == contents(tmp_path / "calm.nc")


def noise(path, seed=0):
    """Four blocks that are each worth a lease, twice. Without a seed they differ each time."""

    def block(block_id=None):
        return np.random.default_rng(None if seed is None else [seed, *block_id]).random(200_000)

    values = da.map_blocks(block, chunks=((200_000,) * 4,), meta=np.empty(0))
    encoding = {name: {"zlib": True, "complevel": 1, "chunksizes": (50_000,)} for name in "ab"}
    on_dask.to_netcdf(xr.Dataset(dict.fromkeys("ab", ("x", values))), path, encoding=encoding)


def written_here():
    with open("/proc/self/io") as file:
        return int(dict(line.split(": ") for line in file)["wchar"])


@contextmanager
def asking(client, replacement):
    """Tasks call `replacement(ask, draft, request)` for a lease."""

    def install():
        usual = leases.usual = leases.Line.__call__
        leases.Line.__call__ = lambda line, request: replacement(partial(usual, line), line.draft, request)

    client.run(install)
    try:
        yield
    finally:
        client.run(lambda: setattr(leases.Line, "__call__", leases.usual))


@pytest.mark.parametrize("job", ["copy", "to_netcdf"])
def test_workers_write_their_own_chunks_if_they_can_and_the_file_does_not_swell(client, tmp_path, job):
    def write(name):
        before, path = written_here(), tmp_path / name
        noise(path) if job == "to_netcdf" else on_dask.copy(
            tmp_path / "source.nc", path, deflate=2, verify=True
        )
        return (written_here() - before) / path.stat().st_size

    noise(tmp_path / "source.nc")
    assert write("leased.nc") < 0.02
    with asking(client, lambda ask, draft, request: None):
        assert write("sent.nc") > 0.98
    assert contents(tmp_path / "leased.nc") == contents(tmp_path / "sent.nc")
    assert (tmp_path / "leased.nc").stat().st_size < 1.005 * (tmp_path / "sent.nc").stat().st_size
    esker("check", tmp_path / "leased.nc")


def test_a_worker_that_finds_another_file_under_the_drafts_name_leaves_it_alone(
    client, tmp_path, monkeypatch
):
    def swap(client, lessor):
        os.rename(lessor.path, tmp_path / "aside")
        shutil.copy(tmp_path / "aside", lessor.path)
        desk, before = Desk(client, lessor), lessor.path.read_bytes()
        assert not desk.is_reached()

        def close():
            assert lessor.path.read_bytes() == before
            os.rename(tmp_path / "aside", lessor.path)
            Desk.close(desk)

        desk.close = close
        return desk

    noise(tmp_path / "calm.nc")
    monkeypatch.setattr("esker.dask._writing.Desk", swap)
    noise(tmp_path / "a.nc")
    assert contents(tmp_path / "a.nc") == contents(tmp_path / "calm.nc")


@pytest.mark.parametrize("fails", [False, True])
def test_a_task_that_writes_after_the_job_has_ended_does_no_harm(client, tmp_path, fails):
    def twice(ask, draft, request):
        """The first to ask stalls with the file open, and the task is run again."""
        leases.zombies = [*getattr(leases, "zombies", []), (os.open(draft, os.O_WRONLY), ask(request))]
        return 1 / 0 if fails else ask(request)

    def wake():
        zombies = vars(leases).pop("zombies", [])
        for file, offset in zombies:
            os.pwrite(file, b"late" * 1000, offset or 0)
            os.close(file)
        return len(zombies)

    noise(tmp_path / "calm.nc")
    shutil.copy(tmp_path / "calm.nc", tmp_path / "a.nc")
    with asking(client, twice), pytest.raises(ZeroDivisionError) if fails else nullcontext():
        noise(tmp_path / "a.nc")
    assert sum(client.run(wake).values()) > 0
    assert contents(tmp_path / "a.nc") == contents(tmp_path / "calm.nc")
    assert (tmp_path / "a.nc").stat().st_size < 1.005 * (tmp_path / "calm.nc").stat().st_size
    assert sorted(os.listdir(tmp_path)) == ["a.nc", "calm.nc"]


def test_a_write_that_never_reaches_the_file_fails_the_job(client, tmp_path):
    with (
        asking(client, lambda ask, draft, request: ask(request) - 64),
        pytest.raises(OSError, match="does not show"),
    ):
        noise(tmp_path / "a.nc")
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("seed", [0, None])
def test_a_worker_that_dies_with_a_lease_changes_nothing(tmp_path, seed):
    def die(ask, draft, request):
        offset = ask(request)
        with suppress(FileExistsError):
            os.mkdir(f"{tmp_path}/killed")
            os.kill(os.getpid(), signal.SIGKILL)
        return offset

    with on_loopback() as client:
        noise(tmp_path / "calm.nc")
        client.run(lambda dask_worker: dask_worker.close_gracefully(), nanny=True)
        with asking(client, die):
            noise(tmp_path / "troubled.nc", seed)
        assert len(client.nthreads()) == 1
    growth = (tmp_path / "troubled.nc").stat().st_size / (tmp_path / "calm.nc").stat().st_size
    if seed is None:
        values = xr.load_dataset(tmp_path / "troubled.nc", engine="netcdf4").to_array()
        assert 0 < values.min() < values.max() < 1 and growth < 1.3
    else:
        assert contents(tmp_path / "troubled.nc") == contents(tmp_path / "calm.nc") and growth < 1.005
