"""Whatever netCDF-Java, pyfive and HDF5 1.8 read of the stock library's file, they read of Esker's."""

import functools
import itertools
import shutil
import signal
import sys
from datetime import datetime, timezone
from pathlib import Path

import dask.array as da
import esker
import esker.dask
import esker.netcdf
import esker.openpmd
import esker.versioned
import esker.xarray
import h5py
import netCDF4
import numpy as np
import openpmd_api
import pytest
import series_cases
import versioned_hdf5
import xarray
from conftest import esker as program
from conftest import run, stock
from drop_in import tool
from other_readers import HERE, OLDEST, assert_read_alike, hdf5_jobs, netcdf_jobs, read
from processes import child

from bench import ocean
from bench.cluster import on_loopback

#: For each job, the objects that a reader fails at in the stock library's file.
BEYOND = {
    "insertions": {"pyfive": ["/sparse"]},
    "filters": {"netCDF-Java": ["/lzf", "/scaled"], "pyfive": ["/lzf", "/scaled"], "HDF5 1.8": ["/lzf"]},
    "layouts": {"pyfive": ["/null"]},
    "strings": {"pyfive": ["/deflated", "/partly chunked"]},
    "lists": {"pyfive": ["/chunked", "/contiguous", "/with a string"]},
    "types": {"pyfive": ["/array", "/with an array", "/chunked with an array"]},
    "named_types": {"pyfive": ["/point", "/point 0", "/point 1", "/real 0", "/real 1", "/sky 1"]},
    "user_types": {"netCDF-Java": ["/ragged"], "pyfive": ["/ragged", "/words", "/fixed_words"]},
    "cycles": {"pyfive": ["/g"], "HDF5 1.8": ["/g/outside"]},
    "references": {"pyfive": ["/objects", "/regions"]},
}
WAYS = ["fresh", "edited", "killed", "repacked"]


def perform(job, path, libraries, opener, end=lambda file: file.close()):
    """Does a job, each session with the next library. `end` ends the last session."""
    steps = job()
    next(steps)
    for session in itertools.count():
        library = libraries[min(session, len(libraries) - 1)]
        file = opener(library, path, "r+" if session else "w")
        try:
            steps.send((library, file))
        except StopIteration:
            return end(file)
        file.close()


def write(way, job, path, theirs, ours, opener):
    def commit_and_wait(pipe, file):
        file.sync() if hasattr(file, "sync") else file.flush()
        pipe.send("committed")
        signal.pause()

    if way == "killed":
        with child(
            lambda pipe: perform(job, path, [ours], opener, functools.partial(commit_and_wait, pipe))
        ) as it:
            it.receive()
        assert b"ESKERLOG" in path.read_bytes()[-128:]
    else:
        libraries = {"fresh": [ours], "edited": [theirs, ours], "repacked": [theirs], "stock": [theirs]}
        perform(job, path, libraries[way], opener)
    if way == "repacked":
        program("repack", path)
    return path


@pytest.fixture(scope="module")
def of_stock(tmp_path_factory):
    """What the readers read of a job that the stock library does."""

    @functools.cache
    def facts(job, library, opener):
        return read(write("stock", job, tmp_path_factory.mktemp("stock") / "file", library, None, opener))

    return facts


def plain(library, path, mode):
    return library.File(path, mode)


def in_order(library, path, mode):
    library.get_config().track_order = True
    return library.File(path, mode)


def with_user_block(library, path, mode):
    return library.File(path, mode, **({"userblock_size": 512} if mode == "w" else {}))


@pytest.fixture(autouse=True)
def default_order():
    yield
    h5py.get_config().track_order = esker.get_config().track_order = False


@pytest.mark.parametrize(
    ("name", "way", "opener"),
    [
        *((name, way, plain) for name in hdf5_jobs.JOBS for way in WAYS),
        *((name, "fresh", with_user_block) for name in hdf5_jobs.JOBS),
        # With creation order, netCDF-Java does not open the stock library's file of these two.
        *((name, "edited", in_order) for name in hdf5_jobs.JOBS if name not in ("soft_links", "cycles")),
    ],
)
def test_h5py(of_stock, tmp_path, name, way, opener):
    job = hdf5_jobs.JOBS[name]
    path = write(way, job, tmp_path / "ours.h5", h5py, esker, opener)
    assert_read_alike(read(path), of_stock(job, h5py, opener), BEYOND.get(name))


def as_netcdf(library, path, mode):
    return library.Dataset(path, mode)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", netcdf_jobs.JOBS)
def test_netcdf4(of_stock, tmp_path, name, way):
    job = netcdf_jobs.JOBS[name]
    path = write(way, job, tmp_path / "ours.nc", netCDF4, esker.netcdf, as_netcdf)
    assert_read_alike(read(path), of_stock(job, netCDF4, as_netcdf), BEYOND.get(name))


def large_heaps():
    """Heaps that pass 512 KiB and 2 MiB, at once or a little at a time."""
    _, f = yield
    f["target"] = 1
    target = f["target"]
    for name, count in [("growing", 200), ("wide", 600), ("widest", 1000)]:
        group = f.create_group(name)
        for n in range(count):
            group[f"{n} " + "x" * 2000] = target
    for n in range(170):
        f["wide"].attrs[f"values {n}"] = np.arange(480) + n
    _, f = yield
    for n in range(400):
        for name in ["growing", "wide", "widest"]:
            f[name][f"new {n} " + "y" * 2000] = f["target"]
        if n % 20 == 0:
            f.flush()


@pytest.mark.parametrize("way", ["edited", "killed"])
def test_large_groups(of_stock, tmp_path, way):
    path = write(way, large_heaps, tmp_path / "ours.h5", h5py, esker, plain)
    assert_read_alike(read(path), of_stock(large_heaps, h5py, plain))


def test_the_stock_library_changes_our_symbol_tables(tmp_path):
    path = write("fresh", hdf5_jobs.soft_links, tmp_path / "ours.h5", h5py, esker, plain)
    with h5py.File(path, "r+") as f:
        group = f["300 links"]
        names = set(group) | {f"link {n} more" for n in range(300)}
        group.update({name: h5py.SoftLink("/values") for name in names - set(group)})
        for name in sorted(names)[100:400]:
            del group[name]
            names.remove(name)
    for library in (h5py, esker):
        with library.File(path) as f:
            assert set(f["300 links"]) == names and all(f["300 links"].get(name) for name in names)
    program("check", path)


def test_the_stock_library_takes_a_wide_heap_past_the_blocks_of_its_root(tmp_path):
    path = write("fresh", large_heaps, tmp_path / "ours.h5", h5py, esker, plain)
    for library, count in [(h5py, 1500), (esker, 5)]:
        with library.File(path, "r+") as f:
            for n in range(count):
                f["growing"][f"{library.__name__} {n} " + "z" * 2000] = f["target"]
            assert len(f["growing"]) >= 2100 and all(item == f["target"] for item in f["growing"].values())
        program("check", path)


@pytest.mark.parametrize("way", ["fresh", "killed"])
def test_hdf5_1_8_changes_our_file_as_it_does_stock_s(tmp_path, way):
    paths = [tmp_path / "ours.h5", tmp_path / "theirs.h5"]
    for job in map(hdf5_jobs.JOBS.get, ["appends", "resizes", "soft_links", "many_links", "many_attributes"]):
        for path, how in zip(paths, [way, "stock"], strict=True):
            write(how, job, path, h5py, esker, plain)
            run(sys.executable, HERE / "with_hdf5.py", OLDEST / "lib", path)
        ours, theirs = map(read, paths)
        assert ("/", "attribute added by 1.8") in theirs["HDF5 1.8"]
        assert_read_alike(ours, theirs)
        program("diff", *paths)


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    ocean.write(folder / "ocean.nc", 70, (2, 6, 10))
    for name, job in netcdf_jobs.JOBS.items():
        write("stock", job, folder / f"{name}.nc", netCDF4, None, as_netcdf)
    return folder


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        *((name, "-d 5 -s") for name in ["ocean", *netcdf_jobs.JOBS]),
        ("ocean", "-k nc7"),
        ("ocean", "-k nc4 -u"),
        ("ocean", "-k nc4 -M 0 -c time/1,k/1,j/1,i/2"),
        ("records", ""),
    ],
)
def test_copy(sources, tmp_path, name, flags):
    stock("nccopy", *flags.split(), sources / f"{name}.nc", tmp_path / "theirs.nc")
    program("copy", *flags.split(), sources / f"{name}.nc", tmp_path / "ours.nc")
    assert_read_alike(read(tmp_path / "ours.nc"), read(tmp_path / "theirs.nc"), BEYOND.get(name))


@pytest.mark.parametrize("name", ["ocean", "records"])
def test_a_copy_for_the_cloud(sources, tmp_path, name):
    stock("nccopy", "-d1", sources / f"{name}.nc", tmp_path / "theirs.nc")
    program("copy", "-d1", "--cloud", sources / f"{name}.nc", tmp_path / "ours.nc")
    assert_read_alike(read(tmp_path / "ours.nc"), read(tmp_path / "theirs.nc"), BEYOND.get(name))


@pytest.mark.parametrize("name", netcdf_jobs.JOBS)
def test_c(prefix, sources, tmp_path, name):
    """ncgen and nccopy write through the C library."""
    cdl = stock("ncdump", "-s", sources / f"{name}.nc").stdout
    for side, stem in [(prefix, "ours"), (None, "theirs")]:
        tool(side, "ncgen", "-4", "-o", tmp_path / f"{stem}.nc", input=cdl)
        tool(side, "nccopy", "-d", "1", sources / f"{name}.nc", tmp_path / f"{stem} copied.nc")
    for end in [".nc", " copied.nc"]:
        assert_read_alike(read(tmp_path / f"ours{end}"), read(tmp_path / f"theirs{end}"), BEYOND.get(name))


def climate():
    heat = da.from_array(np.sin(np.arange(70 * 6 * 8)).reshape(70, 6, 8), chunks=(20, 6, 8))
    axes = ("time", "y", "x")
    data = xarray.Dataset(
        {
            "heat": (axes, heat, {"units": "K"}),
            "packed": (axes, heat),
            "site": ("y", list("abcdeé")),
            "depth": 4,
        },
        {"time": xarray.date_range("2000", periods=70), "x": np.arange(8)},
        {"title": "climate"},
    )
    encoding = {
        "heat": {"zlib": True, "chunksizes": (1, 3, 8)},
        "packed": {"dtype": "i2", "scale_factor": 0.01, "_FillValue": -999, "chunksizes": (8, 6, 8)},
        "time": {"chunksizes": (8,)},
    }
    return data, {"encoding": encoding, "unlimited_dims": ["time"]}


def test_xarray(tmp_path):
    data, options = climate()
    more = data.rename(heat="cold")[["cold"]].drop_vars("time").compute()
    more["cold"].encoding["chunksizes"] = (5, 6, 8)
    data.compute().to_netcdf(tmp_path / "theirs.nc", engine="netcdf4", **options)
    shutil.copy(tmp_path / "theirs.nc", tmp_path / "edited.nc")
    more.to_netcdf(tmp_path / "theirs.nc", mode="a", engine="netcdf4")
    esker.xarray.to_netcdf(data.compute(), tmp_path / "fresh.nc", **options)
    for name in ["fresh.nc", "edited.nc"]:
        esker.xarray.to_netcdf(more, tmp_path / name, mode="a")
        assert_read_alike(read(tmp_path / name), read(tmp_path / "theirs.nc"))


def test_dask(sources, tmp_path, monkeypatch):
    data, options = climate()
    data.compute().to_netcdf(tmp_path / "theirs.nc", engine="netcdf4", **options)
    stock("nccopy", "-d", "5", "-s", sources / "ocean.nc", tmp_path / "theirs copied.nc")
    monkeypatch.setenv("no_proxy", "*")
    with on_loopback():
        esker.dask.to_netcdf(data, tmp_path / "ours.nc", **options)
        esker.dask.copy(sources / "ocean.nc", tmp_path / "ours copied.nc", deflate=5, shuffle=True)
    for end in [".nc", " copied.nc"]:
        assert_read_alike(read(tmp_path / f"ours{end}"), read(tmp_path / f"theirs{end}"))


def versions():
    for day in range(1, 4):
        h5, f = yield
        history = (versioned_hdf5 if h5 is h5py else esker.versioned).VersionedHDF5File(f)
        with history.stage_version(
            f"day {day}", timestamp=datetime(2020, 1, day, tzinfo=timezone.utc)
        ) as group:
            if day == 1:
                group.create_dataset(
                    "x", data=np.arange(1000.0), chunks=(10,), compression="gzip", fillvalue=-1
                )
                group.create_dataset("inner/y", data=np.arange(8), chunks=(4,), fillvalue=-1)
            group["x"][100 * day] = -day
            group.attrs["day"] = day


@pytest.mark.parametrize("way", WAYS)
def test_versions(of_stock, tmp_path, way):
    path = write(way, versions, tmp_path / "ours.h5", h5py, esker, plain)
    # No reader has LZF for the hash tables, and a version's datasets are virtual, which is beyond HDF5 1.8.
    tables = [f"/_version_data/{name}/hash_table" for name in ["x", "inner/y"]]
    virtual = [f"/_version_data/versions/day {day}/{name}" for day in "123" for name in ["x", "inner/y"]]
    beyond = {"netCDF-Java": tables, "pyfive": tables, "HDF5 1.8": tables + virtual}
    # The first version has the time of its making, and Esker gives a hash table smaller chunks.
    unlike = {("/_version_data/versions/__first_version__", "attribute timestamp")}
    unlike |= {(table, question) for table in tables for question in ["storage", "attribute _ChunkSizes"]}
    expected = {
        reader: {key: answer for key, answer in facts.items() if key not in unlike}
        for reader, facts in of_stock(versions, h5py, plain).items()
    }
    assert_read_alike(read(path), expected, beyond)


def series(pipe, io, path, encoding, indices, access="create_linear"):
    """With a pipe, it waits to be killed before it closes the series."""
    options = series_cases.config(encoding, hdf5={"dataset": {"chunks": "none"}})
    opened = io.Series(str(path), getattr(io.Access, access), options)
    for name in ["date", "software", "softwareVersion"]:
        opened.set_attribute(name, "the same")
    for index in indices:
        iteration = opened.snapshots()[index]
        series_cases.fill(io, iteration, index)
        chunked = iteration.meshes["chunked"]
        chunked.reset_dataset(io.Dataset(np.dtype("f8"), [4, 6], '{"hdf5": {"dataset": {"chunks": [2, 2]}}}'))
        chunked.store_chunk(series_cases.field(index))
        iteration.close()
    if pipe:
        pipe.send("committed")
        signal.pause()
    opened.close()


@pytest.mark.parametrize("way", ["fresh", "edited", "killed"])
@pytest.mark.parametrize(("name", "encoding"), [("run.h5", "group_based"), ("run_%T.h5", "file_based")])
def test_series(tmp_path, name, encoding, way):
    ours, theirs = tmp_path / "ours" / name, tmp_path / "theirs" / name
    series(None, openpmd_api, theirs, encoding, range(10))
    if way == "killed":
        with child(series, esker.openpmd, ours, encoding, range(10)) as writer:
            writer.receive()
    elif way == "edited":
        series(None, openpmd_api, ours, encoding, range(4))
        series(None, esker.openpmd, ours, encoding, range(4, 10), "append_linear")
    else:
        series(None, esker.openpmd, ours, encoding, range(10))
    ours, theirs = (path.with_name(name.replace("%T", "9")) for path in (ours, theirs))
    assert_read_alike(read(ours), read(theirs))


@pytest.mark.parametrize("name", ["closed.h5", "unrecovered.h5"])
@pytest.mark.parametrize("command", ["repack", "copy"])
def test_the_files_of_the_first_release_are_brought_down(tmp_path, name, command):
    """The stock library's file has the same objects, each made anew in the oldest format."""
    source = Path(shutil.copy(HERE.parent / "fixtures" / "0.1.0" / name, tmp_path))
    program(command, source, tmp_path / "ours")
    program("repair", source)
    if command == "copy":
        stock("nccopy", source, tmp_path / "theirs")
    else:
        with h5py.File(source) as old, h5py.File(tmp_path / "theirs", "w") as new:
            remake(old, new, {})
    assert_read_alike(read(tmp_path / "ours"), read(tmp_path / "theirs"))


def remake(old, new, made):
    new.attrs.update(old.attrs)
    for name, item in old.items() if isinstance(old, h5py.Group) else []:
        if item in made:
            new[name] = made[item]
            continue
        if isinstance(item, h5py.Group):
            made[item] = new.create_group(name)
        else:
            storage = {key: getattr(item, key) for key in ["chunks", "shuffle", "compression"]}
            most = item.maxshape if item.chunks else None
            made[item] = new.create_dataset(name, data=item[()], dtype=item.dtype, maxshape=most, **storage)
        remake(item, made[item], made)
