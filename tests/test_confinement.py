"""Files that name other files: where external links, external storage and virtual sources may lead."""

import esker as es
import esker.netcdf as nc
import h5py
import numpy as np
import pytest
from conftest import esker

from bench.server import Server

WAYS = ["link", "storage", "virtual"]
VALUES = np.arange(1, 5, dtype="u1")


@pytest.fixture
def naming(tmp_path):
    """Makes in/main.h5, whose `x` has its values in the file of a name. Both folders have such files."""
    (tmp_path / "in" / "sub").mkdir(parents=True)
    (tmp_path / "inner").mkdir()
    for folder in ("in/sub", "inner"):
        with h5py.File(tmp_path / folder / "é #1", "w", userblock_size=512) as f:
            f["x"] = VALUES
        with open(tmp_path / folder / "é #1", "r+b") as f:
            f.write(VALUES.tobytes())
    (tmp_path / "in" / "door").symlink_to("../inner")
    (tmp_path / "in" / "alias").symlink_to("sub/é #1")
    (tmp_path / "in" / "dangling").symlink_to("../inner/new")

    def make(way, name):
        with h5py.File(tmp_path / "in" / "main.h5", "w") as f:
            if way == "link":
                f["x"] = h5py.ExternalLink(name, "x")
            elif way == "storage":
                f.create_dataset("x", (4,), "u1", external=[(name, 0, 4)])
            else:
                layout = h5py.VirtualLayout((4,), "u1")
                layout[:] = h5py.VirtualSource(name, "x", (4,))
                f.create_virtual_dataset("x", layout)
        return tmp_path / "in" / "main.h5"

    return make


def read(path):
    with es.File(path) as f:
        return f["x"][...].tolist()


def assert_refused(path):
    with pytest.raises((KeyError, OSError, ValueError), match="which is outside"):
        read(path)


@pytest.mark.parametrize("way", WAYS)
def test_the_switch_confines_names_to_the_folder(naming, tmp_path, way, monkeypatch):
    inside = ["sub/é #1", "./sub/../sub/é #1", "alias", f"{tmp_path}/in/sub/é #1"]
    outside = ["../inner/é #1", "door/é #1", "door/../inner/é #1", f"{tmp_path}/inner/é #1"]
    for name in inside + ([] if way == "storage" else outside):
        assert read(naming(way, name)) == VALUES.tolist()
    monkeypatch.setenv("ESKER_CONFINE", "0")
    for name in inside + outside:
        assert read(naming(way, name)) == VALUES.tolist()
    monkeypatch.setenv("ESKER_CONFINE", "1")
    monkeypatch.chdir(tmp_path / "in")
    for name in inside:
        assert read(naming(way, name).name) == VALUES.tolist()
    for name in [*outside, "dangling", "../missing", "missing/../../inner/é #1"]:
        assert_refused(naming(way, name))


@pytest.mark.parametrize("way", WAYS)
def test_the_switch_holds_in_every_front_end(naming, way, monkeypatch):
    path = naming(way, "../inner/é #1")
    monkeypatch.setenv("ESKER_CONFINE", "yes")
    assert b"which is outside" in esker("dump", path, check=False).stderr
    with pytest.raises((OSError, RuntimeError), match="which is outside"), nc.Dataset(path) as f:
        f["x"][:]


OUTSIDE = ["../inner/é #1", "door/é #1", "{}/inner/é #1", "é #1"]


@pytest.mark.parametrize("name", OUTSIDE)
def test_storage_outside_the_folder_is_refused_unasked(naming, tmp_path, name, monkeypatch):
    monkeypatch.chdir(tmp_path / "inner")
    path, before = naming("storage", name.format(tmp_path)), (tmp_path / "inner" / "é #1").read_bytes()
    with es.File(path, "r+") as f, es.File(tmp_path / "in" / "own.h5", "w") as own:
        # Neither a copy of its definition nor a namesake in another file vouches for it.
        f.copy("x", "twin")
        own.create_dataset("x", (4,), "u1", external=[(name.format(tmp_path), 0, 4)])
        for dataset in f.values():
            with pytest.raises(OSError, match="ESKER_CONFINE=0"):
                dataset[0]
            with pytest.raises(OSError, match="ESKER_CONFINE=0"):
                dataset[...] = 9
        f["still"] = "writable"
    with es.File.in_memory(path.read_bytes()) as f, pytest.raises(OSError, match="ESKER_CONFINE=0"):
        f["x"][0]
    with nc.Dataset(path) as f, pytest.raises((OSError, RuntimeError), match="ESKER_CONFINE=0"):
        f["x"][:]
    assert b"ESKER_CONFINE=0" in esker("dump", path, check=False).stderr
    assert (tmp_path / "inner" / "é #1").read_bytes() == before


def test_storage_creates_nothing_outside_unasked(naming, tmp_path):
    for name in ("dangling", "door/new", "../inner/new", "missing/../../inner/new"):
        with es.File(naming("storage", name), "r+") as f, pytest.raises(OSError, match="outside"):
            f["x"][...] = 1
    assert not (tmp_path / "inner" / "new").exists()


def test_storage_that_this_process_defined_may_lie_anywhere(tmp_path):
    (tmp_path / "in").mkdir()
    with es.File(tmp_path / "in" / "a.h5", "w") as f, es.File(tmp_path / "in" / "b.h5", "w") as g:
        g.copy(f.create_dataset("x", data=VALUES, external=tmp_path / "raw"), "x")
    (tmp_path / "in" / "a.h5").rename(tmp_path / "in" / "c.h5")
    assert read(tmp_path / "in" / "b.h5") == read(tmp_path / "in" / "c.h5") == VALUES.tolist()
    assert b"which is outside" in esker("dump", tmp_path / "in" / "c.h5", check=False).stderr


def test_a_prefix_opens_its_own_folder_and_no_other(naming, tmp_path, monkeypatch):
    (tmp_path / "private").write_bytes(b"text")
    monkeypatch.setenv("HDF5_EXTFILE_PREFIX", str(tmp_path / "inner"))
    assert read(naming("storage", "é #1")) == VALUES.tolist()
    for name in ("../private", f"{tmp_path}/private"):
        assert_refused(naming("storage", name))


@pytest.mark.parametrize("way", WAYS)
def test_a_copy_embeds_nothing_from_outside_unasked(naming, tmp_path, way, monkeypatch):
    monkeypatch.chdir(tmp_path / "inner")
    out = tmp_path / "out.nc"
    for name in OUTSIDE:
        path = naming(way, name.format(tmp_path))
        assert b"ESKER_CONFINE=0" in esker("copy", path, out, check=False).stderr and not out.exists()
    esker("repack", path, out)
    assert VALUES.tobytes() not in out.read_bytes()
    esker("copy", naming(way, "sub/é #1"), out)
    assert read(out) == VALUES.tolist()
    monkeypatch.setenv("ESKER_CONFINE", "0")
    esker("copy", naming(way, "../inner/é #1"), out)
    assert read(out) == VALUES.tolist()


def test_confined_storage_creates_nothing_outside(naming, tmp_path, monkeypatch):
    monkeypatch.setenv("ESKER_CONFINE", "1")
    for name in ("dangling", "door/new", "../inner/new"):
        with es.File(naming("storage", name), "r+") as f, pytest.raises(ValueError, match="outside"):
            f["x"][...] = 1
    assert not (tmp_path / "inner" / "new").exists()


@pytest.mark.parametrize("way", WAYS)
def test_a_remote_file_names_only_its_neighbours(naming, tmp_path, way, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.chdir(tmp_path / "inner")
    with Server(tmp_path) as server, Server(tmp_path) as other:
        url, elsewhere = f"{server.url}/in/main.h5?key=1", f"{other.url}/inner/é #1"
        naming(way, "./sub/é #1")
        assert read(url) == VALUES.tolist()
        for name in [f"{tmp_path}/inner/é #1", "../inner/é #1", elsewhere, elsewhere.removeprefix("http:")]:
            naming(way, name)
            assert_refused(url)
        # The working directory has this file, and the remote folder does not.
        naming(way, "é #1")
        if way == "virtual":
            assert read(url) == [0] * 4
        else:
            with pytest.raises((KeyError, OSError)):
                read(url)
        assert_refused(naming(way, elsewhere))
        assert not other.log
        assert all(r.target.startswith("/in/") and r.target.endswith("?key=1") for r in server.log)


def test_no_namesake_stands_in_for_storage_in_the_working_directory(naming, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path / "inner")
    (tmp_path / "in" / "é #1").write_bytes(bytes(4))
    with es.File(naming("storage", "é #1")) as f, pytest.raises(OSError, match="ESKER_CONFINE=0"):
        f["x"][0]
