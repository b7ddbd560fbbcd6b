"""Files that earlier releases wrote, some with a log that was never recovered, open whole."""

import gzip
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import esker
import esker.netcdf
import h5py
import netCDF4
import numpy as np
import pytest
from conftest import esker as program

from bench.server import Server

RELEASES = sorted(path.parent for path in Path(__file__).with_name("fixtures").glob("*/closed.h5"))
pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


def assert_closed(f):
    assert set(f) >= {"plain", "strings", "fixed", "growing", "tree", "dense"} and "deleted" not in f
    assert np.array_equal(f["plain"], np.arange(12.0).reshape(3, 4)) and f["plain"].attrs["units"] == "metres"
    assert list(f["strings"].asstr()) == ["one", "två", ""]
    assert np.array_equal(f["fixed"], np.arange(100)) and np.array_equal(f["growing"], np.arange(300))
    assert np.array_equal(f["tree"], np.eye(6))
    assert list(f["dense"].items()) == [(f"link {n}", f["plain"]) for n in range(12)]
    assert list(f["dense"].attrs.items()) == [(f"note {n}", n) for n in range(12)]


def assert_last_commit(f):
    assert list(f) == ["a", "b", "group 0", "group 1", "group 2"] and f.attrs["status"] == "commit 2"
    assert list(f["a"]) == list(f["b"]) == [0, 0, 0, 1, 1, 1, 2, 2, 2]


def test_a_closed_file_reads_and_its_listed_holes_are_used(release, tmp_path):
    path = Path(shutil.copy(release / "closed.h5", tmp_path))
    size = path.stat().st_size
    with esker.File(path, "r+") as f:
        f["new"] = np.arange(500.0)
    assert path.stat().st_size < size + 500
    for library in (esker, h5py):
        with library.File(path) as f:
            assert_closed(f)
            assert np.array_equal(f["new"], np.arange(500.0))
    program("check", path)


def test_a_file_for_the_cloud_opens_in_two_requests_and_stays_one(release, tmp_path):
    if release.name == "0.1.0":
        pytest.skip("it had no paged files")
    path = tmp_path / "cloud.h5"
    path.write_bytes(gzip.decompress((release / "cloud.h5.gz").read_bytes()))
    assert path.read_bytes()[48:56] == b"ESKERTOP"
    with Server(tmp_path) as server, esker.File(f"{server.url}/cloud.h5") as f:
        assert [f[f"d{n}"].attrs["long"][-1] for n in range(10)] == list(range(10))
        assert len(server.log) == 2
    with esker.File(path, "r+") as f:
        f["new"] = np.arange(500)
    program("check", path)
    program("repack", path)
    assert path.read_bytes()[48:56] == b"ESKERTOP"
    with h5py.File(path, page_buf_size=1 << 20) as f:
        assert list(f["d9"]) == [9, 10, 11, 12, 13] and f["new"][499] == 499


def test_a_reader_sees_the_commit_in_the_log_and_changes_nothing(release, tmp_path):
    path = Path(shutil.copy(release / "unrecovered.h5", tmp_path))
    with esker.File(path) as f:
        assert_last_commit(f)
    assert b"it has a commit log" in program("check", path).stdout
    assert path.read_bytes() == (release / "unrecovered.h5").read_bytes()
    with h5py.File(path) as f:
        assert "group 2" not in f and list(f["a"]) == [0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize("by_program", [False, True])
def test_recovery_shows_stock_readers_the_commit_in_the_log(release, tmp_path, by_program):
    path = Path(shutil.copy(release / "unrecovered.h5", tmp_path))
    if by_program:
        assert b"finished the last commit; removed the commit log" in program("repair", path).stdout
    else:
        esker.File(path, "r+").close()
    assert b"ESKERLOG" not in path.read_bytes()
    with h5py.File(path) as f:
        assert_last_commit(f)


def test_a_paged_file_is_recovered_to_whole_pages(release, tmp_path):
    if release.name == "0.1.0":
        pytest.skip("it had no paged files")
    path = Path(shutil.copy(release / "unrecovered_paged.h5", tmp_path))
    with esker.File(path) as f:
        assert_last_commit(f)
    assert b"finished the last commit; removed the commit log" in program("repair", path).stdout
    assert path.stat().st_size % 4096 == 0
    with h5py.File(path, page_buf_size=1 << 20) as f:
        assert_last_commit(f)


@pytest.mark.parametrize("loses_data", [False, True])
def test_commits_after_a_checkpoint_count_if_they_are_whole(release, tmp_path, loses_data):
    if release.name == "0.1.0":
        pytest.skip("it had no checkpoints")
    image, path = gzip.decompress((release / "unsynced.h5.gz").read_bytes()), tmp_path / "unsynced.h5"
    path.write_bytes(image.replace(np.full(50, 1001, "<i2").tobytes(), bytes(100)) if loses_data else image)
    for library in (esker, h5py):
        with library.File(path) as f:
            if loses_data:
                assert_closed(f)
                assert "late 0" not in f
            else:
                assert (f["plain"][:] == -1).all() and [f[f"late {n}"][49] for n in range(3)] == [
                    1000,
                    1001,
                    1002,
                ]
        program("repair", path)
    program("check", path)


def test_a_frame_whose_commit_was_only_announced_is_taken_back(release, tmp_path):
    if release.name == "0.1.0":
        pytest.skip("it had no fills")
    path = tmp_path / "announced.h5"
    path.write_bytes(gzip.decompress((release / "announced.h5.gz").read_bytes()))
    with h5py.File(path) as f:
        assert f["frames"][2, 0] == 1002
    for library in (esker, h5py):
        with library.File(path) as f:
            assert (f["frames"][:].T == [1000, 1001, -1, -1]).all()
        program("repair", path)
    program("check", path)


def test_a_killed_stock_writers_change_is_not_taken_for_a_loss_of_power(release, tmp_path):
    if release.name == "0.1.0":
        pytest.skip("it had no checkpoints")
    path = tmp_path / "unsynced.h5"
    path.write_bytes(gzip.decompress((release / "unsynced.h5.gz").read_bytes()))
    job = "import h5py, os, sys; f = h5py.File(sys.argv[1], 'r+'); f['late 1'][:] = 7; os._exit(0)"
    subprocess.run([sys.executable, "-c", job, path], check=True)
    for _ in range(2):
        with esker.File(path) as f:
            assert [f[f"late {n}"][49] for n in range(3)] == [1000, 7, 1002]
        program("repair", path)


def test_the_log_can_be_replayed_from_its_description_in_the_docs(release, tmp_path):
    image = bytearray((release / "unrecovered.h5").read_bytes())
    magic, version, own, _, head, applied, _, _, at, length = struct.unpack_from("<8s9Q", image[-128:])
    assert (magic, own) == (b"ESKERLOG", len(image) - 128) and applied < head
    assert version == (1 if release.name == "0.1.0" else 2)
    record = bytes(image[at : at + length])
    magic, commit, _, _, notes = struct.unpack_from("<8s4Q", record)
    assert (magic, commit) == (b"ESKERREC", head)
    at = 40 + 8 * notes
    while length := struct.unpack_from("<Q", record, at)[0]:
        (address,) = struct.unpack_from("<Q", record, at + 8)
        old, new = struct.unpack_from(f"{length}s{length}s", record, at + 16)
        assert image[address : address + length] in (old, new)
        image[address : address + length] = new
        at += 16 + 2 * length
    (tmp_path / "replayed.h5").write_bytes(image)
    with h5py.File(tmp_path / "replayed.h5") as f:
        assert_last_commit(f)


@pytest.mark.parametrize("name", ["closed.nc", "unrecovered.nc"])
def test_a_netcdf_file_reads_before_and_after_repair(release, tmp_path, name):
    def history(library):
        with library.Dataset(path) as f:
            assert list(f["time"][:]) == [1, 2, 3]
            return f.history

    path = shutil.copy(release / name, tmp_path)
    assert history(esker.netcdf) == "new " * 1100
    assert ("old" in history(netCDF4)) == (name == "unrecovered.nc")
    program("repair", path)
    assert history(netCDF4) == history(esker.netcdf) == "new " * 1100
