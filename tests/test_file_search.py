"""Where external links, virtual sources and external storage are looked for, against h5py."""

import io
import json
import os
import sys

import esker
import h5py
import numpy as np
import pytest
from conftest import run

FOLDERS = ["first", "second", "own", "view", "view/sub", "cwd", "raw", "far"]
ANYWHERE = {"ESKER_CONFINE": "0"}
#: Reads with one library, takes away the folder's files that it found, and goes on until it finds none.
PROBE = """
import importlib, json, os, sys
import h5py
root, order = sys.argv[1], {}
folders = json.loads(sys.argv[2])
for library in "h5py", "esker":
    for name in "link", "virtual", "absolute_link", "absolute_virtual", "storage":
        for prefix in None, root + "/own", "${ORIGIN}sub":
            found, leaf = [], "part.bin" if name == "storage" else "part.h5"
            while True:
                os.chdir(root)
                with importlib.import_module(library).File("view/master.h5") as f:
                    os.chdir("cwd")
                    try:
                        given = {"efile_prefix": prefix, "virtual_prefix": prefix} if prefix else {}
                        dataset = f[name] if "link" in name else f.require_dataset(name, (1,), "i1", **given)
                        number = dataset[0]
                    except (KeyError, OSError, TypeError):
                        number = -1
                if number < 0:
                    break
                found.append(folders[number])
                os.rename(f"{root}/{found[-1]}/{leaf}", f"{root}/{found[-1]}/hidden")
            for folder in found:
                os.rename(f"{root}/{folder}/hidden", f"{root}/{folder}/{leaf}")
            order.setdefault(f"{name} {prefix}", []).append(found)
print(json.dumps(order))
"""


@pytest.fixture
def root(tmp_path):
    """Each folder has a part that holds its number. view/master.h5 is a symbolic link to raw/master.h5."""
    for number, folder in enumerate(FOLDERS):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "part.bin").write_bytes(bytes([number]))
        with h5py.File(tmp_path / folder / "part.h5", "w") as f:
            f["x"] = np.array([number], "i1")
    with h5py.File(tmp_path / "raw" / "master.h5", "w") as f:
        for start, name in [("", "part.h5"), ("absolute_", f"{tmp_path}/far/part.h5")]:
            f[f"{start}link"] = h5py.ExternalLink(name, "x")
            layout = h5py.VirtualLayout((1,), "i1")
            layout[:] = h5py.VirtualSource(name, "x", (1,))
            f.create_virtual_dataset(f"{start}virtual", layout, fillvalue=-1)
        f.create_dataset("storage", (1,), "i1", external=[("part.bin", 0, 1)])
    (tmp_path / "view" / "master.h5").symlink_to("../raw/master.h5")
    return tmp_path


@pytest.mark.parametrize("value", ["", ".", "{root}/first", "{root}/first::../second", "${{ORIGIN}}/sub"])
def test_files_are_tried_in_the_order_of_h5py(root, value):
    variables = dict.fromkeys(
        ["HDF5_EXT_PREFIX", "HDF5_VDS_PREFIX", "HDF5_EXTFILE_PREFIX"], value.format(root=root)
    )
    done = run(sys.executable, "-c", PROBE, root, json.dumps(FOLDERS), env=os.environ | variables | ANYWHERE)
    for case, (theirs, ours) in json.loads(done.stdout).items():
        assert ours[: len(theirs)] == theirs, case
        assert "storage" in case or "raw" in theirs


@pytest.mark.parametrize("confine", [False, True])
def test_a_symbolic_link_is_followed_when_the_file_is_opened(root, confine):
    for leaf in ("part.h5", "part.bin"):
        (root / "view" / leaf).unlink()
    with esker.File(root / "view" / "master.h5", confine=confine) as f:
        (root / "view" / "master.h5").unlink()
        (root / "view" / "master.h5").symlink_to("../far/part.h5")
        assert [FOLDERS[f[name][0]] for name in ("link", "virtual", "storage")] == ["raw"] * 3


def test_a_symbolic_link_opens_no_third_folder_to_a_confined_file(root):
    for leaf in ("part.h5", "part.bin"):
        (root / "raw" / leaf).unlink()
        (root / "view" / leaf).unlink()
        (root / "view" / leaf).symlink_to(f"../far/{leaf}")
    with esker.File(root / "view" / "master.h5", confine=True) as f:
        for name in f:
            with pytest.raises((KeyError, OSError, ValueError), match="which is outside"):
                f[name][0]


def test_storage_under_a_prefix_never_writes_a_namesake(root, monkeypatch):
    (root / "first" / "part.bin").unlink()
    monkeypatch.chdir(root / "cwd")
    monkeypatch.setenv("HDF5_EXTFILE_PREFIX", str(root / "first"))
    with esker.File(root / "raw" / "master.h5", "r+") as f:
        f["storage"][0] = 99
    assert [folder for folder in FOLDERS if (root / folder / "part.bin").read_bytes() == b"c"] == ["first"]


@pytest.mark.parametrize("library", [h5py, esker])
def test_a_file_in_memory_finds_files_on_disk(root, library, monkeypatch):
    monkeypatch.setenv("ESKER_CONFINE", "0")
    monkeypatch.chdir(root / "cwd")
    master, names = root / "raw" / "master.h5", ["link", "virtual", "absolute_virtual", "storage"]
    with library.File(master, "r+", driver="core", backing_store=False) as f:
        assert [FOLDERS[f[name][0]] for name in names] == ["raw", "raw", "far", "cwd"]
    with library.File.in_memory(master.read_bytes()) as f:
        assert [FOLDERS[f[name][0]] for name in names] == ["cwd", "cwd", "far", "cwd"]


def test_a_file_object_says_that_it_can_name_no_file(root):
    with esker.File(io.BytesIO((root / "raw" / "master.h5").read_bytes())) as f:
        for name in f:
            with pytest.raises((KeyError, OSError), match="no folder to look in"):
                f[name][0]
