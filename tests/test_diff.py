"""`esker diff` and `esker log`, on files that the stock libraries made."""

import datetime
import json
import shutil

import adios2
import h5py
import netCDF4
import numpy as np
import pytest
from conftest import ROOT, corpus_files, corpus_id, esker, stock
from versioned_hdf5 import VersionedHDF5File

OCEAN = ROOT / "examples" / "ocean.nc"


def diff(*arguments, status=1):
    """The lines but those on the size of errors, which have their own tests."""
    done = esker("diff", *arguments, check=False)
    assert done.returncode == status, done.stdout + done.stderr
    lines = (done.stdout + done.stderr).decode().splitlines()
    return [line for line in lines if ": largest error" not in line and not line.endswith("one side only")]


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Two new files, `a` and `b`, in the working folder."""
    monkeypatch.chdir(tmp_path)
    with h5py.File("a", "w") as a, h5py.File("b", "w") as b:
        yield a, b


def closed_diff(files, *options, status=1):
    for f in files:
        f.close()
    return diff(*options, "a", "b", status=status)


def test_each_kind_of_difference_is_named(files):
    a, b = files
    a["gone"], b["new/inner"] = 1, 2
    a["kind"], b["kind/x"] = 1, 1
    a["link"], b["link"] = h5py.SoftLink("/x"), h5py.SoftLink("/y")
    a["longer"], b["longer"] = [1, 2], [1, 3, 4]
    a["scalar"], b["scalar"] = 1.0, 2.0
    a["type"], b["type"] = np.int8([1]), np.float32([1])
    a["words"], b["words"] = ["a", "bc", "d"], ["ab", "c", "d"]
    a.attrs.update(units="K", old=1, scale=0.5, many=np.arange(9))
    b.attrs.update(units="degC", scale=0.25, many=np.arange(9) % 8)
    assert closed_diff(files) == [
        "/: attribute many: 1 of 9 values differs",
        "/: attribute old: only in a",
        "/: attribute scale: 0.5 -> 0.25",
        '/: attribute units: "K" -> "degC"',
        "/gone: only in a",
        "/kind: dataset -> group",
        '/link: target: "/x" -> "/y"',
        "/longer: shape: 2 -> 3",
        "/longer: 1 of 2 values differs at [1]",
        "/new: only in b",
        "/scalar: 1 of 1 value differs",
        "/type: type: int8 -> float32",
        "/words: 2 of 3 values differ at [0:2]",
    ]
    assert diff("-q", "a", "b") == diff("a", "a", status=0) == []


def test_how_values_are_stored_does_not_count(files):
    data = np.array([[1.5, np.nan, 0], [4, 5, 6]])
    record = np.array([(1, b"x")], [("n", "i2"), ("s", "S3")])
    for f, first in zip(files, (True, False), strict=True):
        if first:
            f["padding"] = np.zeros(1000)
            del f["padding"]
        storage = {"dtype": ">f8", "chunks": (1, 2), "compression": "gzip"} if first else {}
        target = f.create_dataset("x", data=data, **storage)
        f["record"] = record.astype(np.dtype([("n", ">i2"), ("s", "S9")], align=True)) if first else record
        f["text"] = np.array([b"ab"], "S5" if first else h5py.string_dtype())
        f["references"] = np.array([target.ref, h5py.Reference()], h5py.ref_dtype)
        f.attrs["part"] = target.regionref[1, :2]
        f.create_group("loop")["up"] = f
        f["unwritten"] = np.full(9, 7) if first else f.create_dataset(None, (9,), "i8", fillvalue=7)
    assert closed_diff(files, status=0) == []


def test_a_reference_counts_by_what_it_names(files):
    for f, name in zip(files, "xy", strict=True):
        f["x"], f["y"] = 0, 0
        f["reference"] = [f[name].ref]
    assert closed_diff(files) == ["/reference: 1 of 1 value differs at [0]"]


@pytest.mark.parametrize("seed", range(8))
def test_the_regions_are_exactly_the_values_that_differ(files, seed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(2, 12, rng.integers(1, 4)).tolist())
    chunks = [tuple(rng.integers(1, np.array(shape) + 1).tolist()) for _ in files]
    for f, own in zip(files, chunks, strict=True):
        storage = [{}, {"chunks": own}, {"chunks": chunks[0], "compression": "lzf"}, {"chunks": own}][
            seed % 4
        ]
        x = f.create_dataset("x", shape, "i2", fillvalue=rng.integers(2) if seed % 4 == 3 else 0, **storage)
        for value in range(1, 4):
            x[tuple(slice(start, start + rng.integers(1, 4)) for start in rng.integers(shape))] = value
    expected, named = files[0]["x"][...] != files[1]["x"][...], np.zeros(shape, int)
    summary, *regions = closed_diff(files, "--regions", "1000")
    for region in regions or [summary.partition(" at ")[2]]:
        named[eval(f"np.s_{region.strip()}")] += 1
    assert summary.startswith(f"/x: {expected.sum()} of {expected.size} values")
    assert named.tolist() == expected.tolist()


def test_many_regions_are_summed_up(files):
    a, b = files
    a["few"], b["few"] = np.zeros(10), np.arange(10.0) % 2
    a["many"], b["many"] = np.zeros(100_000, "i1"), np.arange(100_000).astype("i1") % 2
    assert closed_diff(files, "--regions", "2") == [
        "/few: 5 of 10 values differ within [1:10]",
        "  [1]",
        "  [3]",
        "  and 3 more regions",
        "/many: 50000 of 100000 values differ within [1:100000]",
    ]


def test_what_was_never_written_is_not_read(files):
    for f, chunks, fill in zip(files, [(10, 10), (7, 3)], (0, 1), strict=True):
        f.create_dataset("same", (10**9, 10**9), "i1", chunks=chunks)[5, 10**8] = fill
        f.create_dataset("fill", (10**9, 10**9), "i1", chunks=chunks, fillvalue=fill)
    assert closed_diff(files) == [
        f"/fill: {10**18} of {10**18} values differ within [0:{10**9}, 0:{10**9}]",
        f"/same: 1 of {10**18} values differs at [5, 100000000]",
    ]


def damage(path, dataset, corner):
    with h5py.File(path) as f:
        offset = f[dataset].id.get_chunk_info_by_coord(corner).byte_offset
    with open(path, "r+b") as f:
        f.seek(offset)
        f.write(b"spoilt")


def test_an_object_that_cannot_be_read_does_not_hide_the_others(files):
    for number, f in enumerate(files):
        f.create_dataset("x", data=np.arange(99), compression="gzip")
        f["y"] = number
        f.close()
    damage("a", "x", (0,))
    first, second, last = diff("a", "b", status=2)
    assert first.startswith("/x: not compared: a: ")
    assert (second, last) == ("/y: 1 of 1 value differs", "esker: a and b: 1 object could not be compared")


@pytest.mark.parametrize("flags", [["-5"], ["-d", "5", "-s"], ["-4", "-c", "time/3,j/5"]])
def test_a_netcdf_file_equals_its_copies_of_any_kind(tmp_path, flags):
    stock("nccopy", *(["-k", "nc5"] if flags == ["-5"] else flags), OCEAN, tmp_path / "a.nc")
    stock("nccopy", "-4", OCEAN, tmp_path / "b.nc")
    assert (
        diff(OCEAN, tmp_path / "a.nc", status=0) == diff(tmp_path / "a.nc", tmp_path / "b.nc", status=0) == []
    )
    with netCDF4.Dataset(tmp_path / "b.nc", "a") as f:
        f["temp"][1, 2, 3:5] = 99
        f["temp"].note = "edited"
        f.createDimension("extra", 2)
    with h5py.File(tmp_path / "b.nc", "a") as f:
        f["hidden"] = [f.ref]
    assert [line.replace(f"{tmp_path}/", "") for line in diff(tmp_path / "a.nc", tmp_path / "b.nc")] == [
        "/: dimension extra: only in b.nc",
        "/hidden: only in b.nc",
        "/temp: attribute note: only in b.nc",
        "/temp: 72 of 9720 values differ at [1, 2, 3:5, 0:36]",
    ]


def test_bp5_datasets_are_compared_step_by_step(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number, name in enumerate(["a.bp", "b.bp"]):
        with adios2.Stream(name, "w") as f:
            for step in f.steps(2 + number):
                changed = number * step.current_step()
                f.write_attribute("title", "run")
                f.write("field", np.array([0.0, changed, 2]), [3], [0], [3])
                f.write("local", np.array([changed, 1]), [], [], [2])
                f.write("time", changed)
    assert diff("a.bp", "a.bp", status=0) == []
    assert diff("a.bp", "b.bp") == [
        "/step 1/field: 1 of 3 values differs at [1]",
        "/step 1/local/block 0: 1 of 2 values differs at [0]",
        "/step 1/time: 0 -> 1",
        "/step 2: only in b.bp",
    ]
    assert "only be compared with another" in diff("a.bp", OCEAN, status=2)[0]


@pytest.mark.parametrize("path", corpus_files()[::12], ids=corpus_id)
def test_a_public_file_does_not_differ_from_its_repacked_copy(path, tmp_path):
    # The copy has its objects at other addresses, and needs the files that it names beside it.
    copy = tmp_path / path.name
    for neighbour in path.parent.iterdir():
        (tmp_path / neighbour.name).symlink_to(neighbour)
    copy.unlink()
    if esker("repack", path, copy, check=False).returncode:
        shutil.copyfile(path, copy)
    lines = esker("diff", path, copy, check=False, timeout=120)
    assert lines.returncode in (0, 2), lines.stdout
    assert all(b"not compared" in line for line in lines.stdout.splitlines())


@pytest.fixture
def history(tmp_path):
    def time(day):
        return datetime.datetime(2024, 5, day, 9, 30, tzinfo=datetime.timezone.utc)

    with h5py.File(tmp_path / "versions.h5", "w") as f:
        history = VersionedHDF5File(f)
        with history.stage_version("first", timestamp=time(1)) as group:
            group.create_dataset("x", data=np.arange(600.0).reshape(20, 30), chunks=(10, 10), fletcher32=True)
        with history.stage_version("edited", timestamp=time(2)) as group:
            group["x"][12, 18:22] = -1
            group["x"].attrs["units"] = "m"
        with history.stage_version("branch é", "first", make_current=False, timestamp=time(3)) as group:
            group["x"].resize((25, 30))
            group.create_dataset("y", data=np.ones(3), chunks=(3,))
    return tmp_path / "versions.h5"


def test_versions_are_compared_without_reading_the_chunks_they_share(history):
    damage(history, "_version_data/x/raw_data", (0, 0))
    assert esker("check", history, check=False).returncode == 1
    assert diff(history, "first", "edited") == [
        "/x: attribute units: only in edited",
        "/x: 4 of 600 values differ at [12, 18:22]",
    ]
    assert diff(history, "first", "branch é") == ["/x: shape: 20×30 -> 25×30", "/y: only in branch é"]
    assert diff(history, "first", "first", status=0) == []


def test_the_log_lists_versions_newest_first(history):
    assert esker("log", history).stdout.decode().splitlines() == [
        "  version   time (UTC)                  parent  added",
        "  branch é  2024-05-03 09:30:00.000000  first   24 B",
        "* edited    2024-05-02 09:30:00.000000  first   1.61 kB",
        "  first     2024-05-01 09:30:00.000000  -       4.82 kB",
    ]
    assert json.loads(esker("log", "--json", history).stdout)["versions"][1] == {
        "name": "edited",
        "timestamp": "2024-05-02 09:30:00.000000+0000",
        "parent": "first",
        "bytes_added": 2 * 804,
        "current": True,
    }


def test_wrong_arguments_are_named(history, files):
    files[0].close()
    assert diff(history, "first", "missing", status=2) == [f"esker: {history}: Version 'missing' not found"]
    assert diff("a", "x", "y", status=2) == ["esker: a: it has no versions"]
    assert diff("a", "missing", status=2)[0].startswith("esker: missing: ")
    assert b"has no versions" in esker("log", OCEAN, check=False).stderr
