"""`esker ls` against what h5py and netCDF4 report."""

import json

import h5py
import netCDF4
import numpy as np
import pytest
from conftest import corpus_files, corpus_id, esker


def listing(path, **options):
    found = json.loads(esker("ls", "--json", path, **options).stdout)
    return found, {entry["path"]: entry for entry in found["objects"] if entry["kind"] != "dimension"}


def assert_describes(entry, dataset):
    properties = dataset.id.get_create_plist()
    assert entry["shape"] == (None if dataset.shape is None else list(dataset.shape))
    assert entry["max_shape"] == (None if dataset.shape is None else list(dataset.maxshape))
    assert entry["chunks"] == (dataset.chunks and list(dataset.chunks))
    assert [f["id"] for f in entry["filters"]] == [
        properties.get_filter(n)[0] for n in range(properties.get_nfilters())
    ]
    assert entry["stored_size"] == dataset.id.get_storage_size()


@pytest.fixture
def linked(tmp_path):
    with h5py.File(tmp_path / "linked.h5", "w") as file:
        packed = file.create_dataset(
            "a/packed", (100, 50), "f4", maxshape=(None, 60), chunks=(10, 50), shuffle=True
        )
        packed[:50] = 1
        file["a/loop"] = file["/"]
        file["a/type"] = np.dtype(">i2")
        file["b/line\nbreak"] = "text"
        file["b/null"] = h5py.Empty("u1")
        file["far"] = h5py.ExternalLink("other.h5", "/x")
        file["gone"] = h5py.SoftLink("/nowhere")
        file["ring"] = h5py.SoftLink("/ring")
        file["soft"] = h5py.SoftLink("a/packed")
        file["twin"] = packed
    return tmp_path / "linked.h5"


def test_tree_shows_each_link_and_ends_at_cycles(linked):
    heading, tree = esker("ls", linked.name, cwd=linked.parent).stdout.decode().split("\n", 1)
    assert heading == f"linked.h5  HDF5, {linked.stat().st_size / 1000:.1f} kB"
    assert tree.splitlines() == [
        "├── a/",
        "│   ├── loop         same as /",
        "│   ├── packed       100/∞×50/60  float32  chunks 10×50  shuffle   10.0 kB  2.00:1",
        "│   └── type         type int16be",
        "├── b/",
        "│   ├── line\\nbreak  scalar       string   contiguous                 16 B",
        "│   └── null         null         uint8    contiguous                  0 B",
        "├── far              -> /x in other.h5",
        "├── gone             -> /nowhere (dangling)",
        "├── ring             -> /ring (dangling)",
        "├── soft             -> a/packed",
        "└── twin             same as /a/packed",
    ]


def test_json_keeps_its_schema(linked):
    found, entries = listing(linked)
    assert (found["file"], found["format"], found["size"]) == (str(linked), "HDF5", linked.stat().st_size)
    assert entries["/a/packed"] == {
        "path": "/a/packed",
        "kind": "dataset",
        "type": "float32",
        "shape": [100, 50],
        "max_shape": [None, 60],
        "dimensions": None,
        "layout": "chunked",
        "chunks": [10, 50],
        "filters": [{"id": 2, "name": "shuffle", "parameters": [4]}],
        "size": 20_000,
        "stored_size": 10_000,
        "ratio": 2.0,
    }
    assert entries["/"] == {"path": "/", "kind": "group"}
    assert entries["/a/type"] == {"path": "/a/type", "kind": "datatype", "type": "int16be"}
    assert entries["/twin"] == {"path": "/twin", "kind": "hard_link", "target": "/a/packed"}
    assert entries["/gone"] == {"path": "/gone", "kind": "soft_link", "target": "/nowhere", "dangling": True}
    assert entries["/far"] == {"path": "/far", "kind": "external_link", "file": "other.h5", "target": "/x"}
    assert entries["/b/line\nbreak"]["size"] is None


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("NETCDF3_CLASSIC", "classic"),
        ("NETCDF3_64BIT_OFFSET", "64-bit offset"),
        ("NETCDF3_64BIT_DATA", "cdf5"),
        ("NETCDF4_CLASSIC", "netCDF-4 classic model"),
        ("NETCDF4", "netCDF-4"),
    ],
)
def test_netcdf_files_show_their_dimensions(tmp_path, kind, name):
    with netCDF4.Dataset(tmp_path / "a.nc", "w", format=kind) as file:
        for dimension, length in {"time": None, "x": 3, "bare": 2}.items():
            file.createDimension(dimension, length)
        file.createVariable("time", "f8", ["time"])[:] = range(4)
        file.createVariable("x", "i2", ["time", "x"])[:] = np.ones((4, 3))
    found, entries = listing(tmp_path / "a.nc")
    assert found["format"] == name
    dimensions = [
        (e["path"], e["length"], e["unlimited"]) for e in found["objects"] if e["kind"] == "dimension"
    ]
    assert dimensions == [("/time", 4, True), ("/x", 3, False), ("/bare", 2, False)]
    assert list(entries) == ["/", "/time", "/x"]
    facts = [entries["/x"][key] for key in ["type", "dimensions", "shape", "max_shape", "size"]]
    assert facts == ["short", ["time", "x"], [4, 3], [None, 3], 24]
    assert "time=4 × x=3" in esker("ls", tmp_path / "a.nc").stdout.decode()


@pytest.mark.parametrize("marks", [{}, {"_NCProperties": np.bytes_("version=2")}], ids=["hdf5", "netcdf"])
def test_a_damaged_object_does_not_hide_the_rest(tmp_path, marks):
    with h5py.File(tmp_path / "a.h5", "w", libver="latest") as file:
        file.attrs.update(marks)
        file["bad"] = file["good"] = [1, 2]
        address = h5py.h5o.get_info(file["bad"].id).addr
    with open(tmp_path / "a.h5", "r+b") as file:
        file.seek(address + 20)
        file.write(b"damage")
    done = esker("ls", tmp_path / "a.h5", check=False)
    assert done.returncode == 1 and done.stderr.count(b"\n") == 1 and b"bad" in done.stderr
    _, entries = listing(tmp_path / "a.h5", check=False)
    assert (entries["/bad"]["kind"], entries["/good"]["shape"]) == ("unreadable", [2])


def test_bad_files_get_one_line(tmp_path, linked):
    (tmp_path / "empty").touch()
    (tmp_path / "folder").mkdir()
    (tmp_path / "text").write_text("text\n" * 1000)
    (tmp_path / "cut").write_bytes(linked.read_bytes()[:3000])
    for name in ["missing", "empty", "text", "cut", "folder"]:
        done = esker("ls", tmp_path / name, check=False)
        assert (done.returncode, done.stdout, done.stderr.count(b"\n")) == (1, b"", 1)
        assert done.stderr.startswith(f"esker: {tmp_path / name}: ".encode())


@pytest.mark.parametrize("path", corpus_files(), ids=corpus_id)
def test_corpus(path):
    if path.read_bytes().startswith(b"CDF"):
        with netCDF4.Dataset(path) as file:
            shapes = {f"/{name}": list(variable.shape) for name, variable in file.variables.items()}
        assert {name: entry["shape"] for name, entry in listing(path)[1].items() if name != "/"} == shapes
        return
    try:
        file, objects = h5py.File(path), []
        file.visititems(lambda name, found: objects.append((name, found)))
    except (OSError, RuntimeError, KeyError):
        assert esker("ls", path, check=False).returncode in (0, 1)
        return
    with file:
        found, entries = listing(path)
        dimensions = {entry["path"] for entry in found["objects"] if entry["kind"] == "dimension"}
        for name, item in objects:
            name = "/" + (name.decode(errors="replace") if isinstance(name, bytes) else name)
            if name in dimensions and b"not a netCDF variable" in item.attrs.get("NAME", b""):
                continue
            entry = entries.get(name) or entries.get(name.replace("_nc4_non_coord_", ""))
            if entry is None:
                # Links are listed in creation order where there is one, so another path may come first.
                assert any(
                    e["kind"] == "hard_link" and name.startswith(e["path"] + "/") for e in entries.values()
                )
                continue
            entry = entries[entry["target"]] if entry["kind"] == "hard_link" else entry
            assert entry["kind"] == type(item).__name__.lower()
            if entry["kind"] == "dataset":
                assert_describes(entry, item)
