"""Files behind a server that adds 20 ms to each request, and writing from a Dask cluster."""

import os
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from . import archive, ocean
from .frame import ESKER, Cost, Row, Run, measure, timed
from .server import Server

DELAY = 0.02
DEFLATE = {"zlib": True, "complevel": 5, "shuffle": True}


def readers() -> dict[str, Callable[[str], Any]]:
    """The peers read through fsspec with its defaults."""
    import esker.netcdf
    import fsspec
    import h5netcdf
    import h5py

    @contextmanager
    def over_fsspec(opener: Any, url: str) -> Iterator[Any]:
        with fsspec.open(url) as stream, opener(stream, "r") as file:
            yield file

    peers = {"h5py": partial(over_fsspec, h5py.File), "h5netcdf": partial(over_fsspec, h5netcdf.File)}
    return {"esker": esker.netcdf.Dataset, **peers}


def traffic(server: Server) -> str:
    return f"{len(server.log)} for {sum(request.sent for request in server.log) / 1e6:.2f} MB"


def requests(ours: str, peer: tuple[Cost, str] | None) -> str:
    return f"requests: {ours}" + (f", and the peer's {peer[1]}" if peer else "")


def reading(run: Run) -> Iterator[Row]:
    scratch, maps = run.scratch, 1000 * run.scale
    jobs = []
    for count in (60 * run.scale, 1000 * run.scale):
        variable = archive.many_variables(scratch / f"{count}.nc", count)
        jobs.append((f"one value, {count:,} variables", f"{count}.nc", variable, DELAY))
    archive.many_chunks(scratch / "chunks.nc", 100, maps)
    # The second request asks for the chunks that the first has shown.
    least = 2 * DELAY + run.machine.floor(read=(scratch / "chunks.nc").stat().st_size, coded=maps * 40_000)
    jobs.append((f"{maps:,} chunks", "chunks.nc", "t", least))

    def read(opener: Callable[[str], Any], name: str, variable: str) -> None:
        server.log.clear()
        with opener(f"{server.url}/{name}") as file:
            assert np.all(file[variable][:] > 0) if variable == "t" else file[variable][0, 3, 4] == 7

    def fetch(side: str, name: str, variable: str) -> tuple[Cost, str]:
        return timed(partial(read, readers()[side], name, variable), 3), traffic(server)

    os.environ["no_proxy"] = "127.0.0.1"
    with Server(scratch) as server:
        server.behaviour.delay = DELAY
        for job, name, variable, least in jobs:
            ours, sent = fetch("esker", name, variable)
            for peer in ("h5py", "h5netcdf"):
                theirs = run.peer(partial(fetch, peer, name, variable))
                note = requests(sent, theirs)
                yield Row(f"HTTP, {job}; {peer}", ours, theirs[0] if theirs else None, least, note)


def listing(run: Run) -> Iterator[Row]:
    """Every variable's attributes and count of chunks, before and after `--cloud`. h5py has a page buffer."""
    import esker
    import fsspec
    import h5py

    def describe(file: Any) -> None:
        found = [(dict(it.attrs), it.chunks and it.id.get_num_chunks()) for it in file.values()]
        assert len(found) == count + 3

    def ours(url: str) -> None:
        with esker.File(url) as file:
            describe(file)

    def theirs(url: str) -> None:
        with fsspec.open(url) as stream, h5py.File(stream, page_buf_size=16 << 20) as file:
            describe(file)

    def fetch(job: Callable[[str], None], name: str) -> tuple[Cost, str]:
        def once() -> None:
            server.log.clear()
            job(f"{server.url}/{name}")

        return timed(once, 3), traffic(server)

    count, plain = 60 * run.scale, run.scratch / "plain.nc"
    archive.model_output(plain, count)
    measure([ESKER, "copy", "--cloud", plain, plain.with_name("cloud.nc")])
    with Server(run.scratch) as server:
        server.behaviour.delay = DELAY
        for name, kind in [("plain.nc", "as netCDF-C wrote it"), ("cloud.nc", "after --cloud")]:
            (cost, sent), peer = fetch(ours, name), run.peer(partial(fetch, theirs, name))
            job = f"HTTP, all metadata of {(run.scratch / name).stat().st_size / 1e6:.0f} MB, {kind}; h5py"
            yield Row(job, cost, peer[0] if peer else None, DELAY, requests(sent, peer))


def opening(run: Run) -> Iterator[Row]:
    """xarray reads the time, which a classic file spreads over its records. The peer downloads the file."""
    import fsspec
    import xarray

    def ours(url: str) -> None:
        xarray.open_dataset(url, engine="esker").close()

    def theirs(url: str) -> None:
        with fsspec.open(url) as stream:
            xarray.open_dataset(stream.read(), engine="netcdf4").close()

    def fetch(job: Callable[[str], None]) -> tuple[Cost, str]:
        def once() -> None:
            server.log.clear()
            job(f"{server.url}/records.nc")

        return timed(once, 3), traffic(server)

    count = 200 * run.scale
    archive.many_records(run.scratch / "records.nc", count, 256_000)
    with Server(run.scratch) as server:
        server.behaviour.delay = DELAY
        peer = run.peer(partial(fetch, theirs))
        for kind in ("lists of ranges", "single ranges"):
            server.behaviour.lists = "parts" if kind == "lists of ranges" else "first"
            cost, sent = fetch(ours)
            job = f"HTTP, open {count:,} classic records in xarray, {kind}; netCDF4"
            yield Row(job, cost, peer[0] if peer else None, 2 * DELAY, requests(sent, peer))


def floor(run: Run, source: Path, output: Cost, times: int = 1) -> float:
    size = times * source.stat().st_size
    return run.machine.floor(read=size, coded=size, written=output.size or 0)


def writing(run: Run, source: Path, output: Path) -> Row:
    import esker.dask
    import xarray

    # Each side reads the source with its own engine.
    def write(engine: str, to_netcdf: Callable[..., object]) -> None:
        with xarray.open_dataset(source, engine=engine, chunks={"time": 1}) as data:
            layout = {name: {"chunksizes": (1,) * (v.ndim - 2) + v.shape[-2:]} for name, v in data.items()}
            to_netcdf(data, output, encoding={name: DEFLATE | layout[name] for name in data})

    ours = timed(partial(write, "esker", esker.dask.to_netcdf), run.repeat, output)
    stock = partial(xarray.Dataset.to_netcdf, engine="netcdf4")
    theirs = run.peer(lambda: timed(partial(write, "netcdf4", stock), 1, output))
    headline = "Write deflated netCDF from Dask (xarray)"
    return Row("to_netcdf, deflated, 2 workers", ours, theirs, floor(run, source, ours), headline=headline)


def writing_little(run: Run, output: Path) -> Iterator[Row]:
    import dask.array
    import esker.dask
    import xarray

    values = dask.array.random.default_rng(1).random((12 * run.scale, 90, 180), chunks=(1, 90, 180))
    data = xarray.Dataset({"a": (("time", "y", "x"), values)})
    for kind, encoding in {"plain": {}, "deflated": {"a": DEFLATE}}.items():
        ours = timed(partial(esker.dask.to_netcdf, data, output, encoding=encoding), 5, output)
        stock = partial(data.to_netcdf, output, engine="netcdf4", encoding=encoding)
        theirs = run.peer(partial(timed, stock, 5, output))
        yield Row(f"to_netcdf, {values.nbytes / 1e6:.1f} MB, {kind}, 2 workers", ours, theirs, None)


def copying(run: Run, client: Any, source: Path, output: Path) -> Iterator[Row]:
    """What each process spends tells how far a copy scales. Two chunk sizes give the cost of a chunk.

    Only the join is long enough for tasks of the full size.
    """
    import esker.dask
    import h5py

    def spent(dask_worker: Any) -> tuple[float, int]:
        return time.process_time(), dask_worker.state.executed_count

    def totals() -> Any:
        # The scheduler is a thread of this process, and the rest of it is the writer.
        scheduler = client.run_on_scheduler(lambda: time.thread_time())
        workers = np.sum(list(client.run(spent).values()), axis=0)
        return np.array([time.process_time() - scheduler, scheduler, *workers])

    for chunks, times in (
        ("time/1,k/1", 1),
        ("time/1,k/1,j/10,i/100", 1),
        ("time/1,k/1", 4 // run.scale or 1),
    ):
        copy = partial(esker.dask.copy, [source] * times, output, deflate=5, shuffle=True, chunks=chunks)
        before = totals()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "the times repeat")
            cost = timed(copy, run.repeat, output)
        writer, scheduler, workers, tasks = (totals() - before) / run.repeat
        with h5py.File(output) as file:
            count = sum(dataset.id.get_num_chunks() for dataset in file.values() if dataset.chunks)
        note = f"CPU seconds for {times * source.stat().st_size / 1e6:.0f} MB in {tasks:.0f} tasks: "
        note += (
            f"workers {workers:.3f}, writer {writer:.3f} ({writer / workers:.1%}), scheduler {scheduler:.3f}"
        )
        least = floor(run, source, cost, times)
        yield Row(f"copy -d 5 -s, 2 workers, {count:,} chunks", cost, None, least, note)


def rows(run: Run) -> Iterator[Row]:
    import dask

    from .cluster import on_loopback

    yield from reading(run)
    yield from listing(run)
    yield from opening(run)
    source, output = run.scratch / "ocean.nc", run.scratch / "output.nc"
    ocean.write(source, ocean.RECORDS * run.scale)
    # The scheduler's profiler is a thread of this process, and would count as the writer.
    with dask.config.set({"distributed.worker.profile.enabled": False}), on_loopback(direct=True) as client:
        client.run(exec, "import esker.dask, esker.xarray, netCDF4", {})
        yield writing(run, source, output)
        yield from writing_little(run, output)
        yield from copying(run, client, source, output)
