"""Which structures Esker writes and keeps, and that a stock writer can go on with them."""

import ctypes
import io
import os
import random
import shutil
from pathlib import Path

import esker
import h5py
import numpy as np
import pytest
from conftest import esker as program
from conftest import stock
from processes import child, in_child

FIXTURES = Path(__file__).with_name("fixtures")
STOCK = ctypes.CDLL(h5py.h5d.__file__)
INDEXES = ["version 1 B-tree", "single", "implicit", "fixed array", "extensible array", "version 2 B-tree"]


def index_of(path, name):
    kind = ctypes.c_int()
    with h5py.File(path) as f:
        dataset = f[name]
        assert STOCK.H5Dget_chunk_index_type(ctypes.c_int64(dataset.id.id), ctypes.byref(kind)) == 0
    return INDEXES[kind.value]


def properties(member):
    settings = member.id.get_create_plist()
    common = [settings.get_attr_creation_order(), settings.get_attr_phase_change()]
    if isinstance(member, h5py.Group):
        return [*common, settings.get_link_creation_order()]
    filters = [settings.get_filter(n)[:3] for n in range(settings.get_nfilters())]
    fill = settings.get_fill_time(), settings.get_alloc_time(), settings.fill_value_defined()
    common.append(h5py.h5o.get_info(member.id).ctime > 0)
    return [*common, *fill, settings.get_layout(), member.chunks, filters, member.id.get_type().encode()]


TYPES = {
    "number": "<i4",
    "big-endian": ">f8",
    "bool": bool,
    "complex": "c8",
    "text": "S5",
    "string": h5py.string_dtype(),
    "list": h5py.vlen_dtype("i4"),
    "enum": h5py.enum_dtype({"red": 1, "a longer name": 2}, "u1"),
    "array": np.dtype(("i2", (2, 3))),
    "compound": np.dtype([("a", "i2"), ("eight ch", "f4")]),
    "compound with a string": np.dtype([("a", "i2"), ("b", h5py.string_dtype())]),
    "compound with an array": np.dtype([("a", "i2"), ("b", "f4", (2,))]),
    "reference": h5py.ref_dtype,
    "region": h5py.regionref_dtype,
}
STORAGE = {
    "contiguous": {},
    "chunked": {"chunks": (5,)},
    "growing": {"maxshape": (None,)},
    "deflated": {"compression": "gzip", "track_order": True},
    "lzf": {"compression": "lzf", "fill_time": "alloc"},
    "timed": {"track_times": True},
}


@pytest.mark.parametrize("libver", [None, "v108"])
def test_every_creation_property_is_h5pys(tmp_path, libver):
    found = {}
    for library in esker, h5py:
        with library.File(tmp_path / "a.h5", "w", libver=libver) as f:
            for kind, dtype in TYPES.items():
                for storage, options in STORAGE.items():
                    f.create_dataset(f"{kind}/{storage}", (10,), dtype, **options)
            f.create_group("ordered", track_order=True)
            f.create_dataset("filled", (10,), "f4", fillvalue=1.5, shuffle=True, fletcher32=True)
            f.create_dataset("filled string", (10,), h5py.string_dtype(), fillvalue="none")
            f.create_dataset("scaled", (10,), "f4", scaleoffset=2, fill_time="never")
            f.create_dataset("outside", (10,), "f4", external=str(tmp_path / "outside"))
            f["scalar"], f["empty"] = 1, library.Empty("f4")
        with h5py.File(tmp_path / "a.h5") as f:
            found[library] = {}
            f.visititems(lambda name, member, into=found[library]: into.update({name: properties(member)}))
    assert {
        name: (ours, found[h5py][name]) for name, ours in found[esker].items() if ours != found[h5py][name]
    } == {}


@pytest.mark.parametrize("libver", [None, "v108"])
@pytest.mark.parametrize("tool", ["h5copy", "h5repack"])
def test_stock_tools_copy_every_message_whole(tmp_path, tool, libver):
    filters = [{"compression": name} for name in ("gzip", "lzf", "szip")]
    filters += [
        {"shuffle": True, "fletcher32": True, "compression": "gzip"},
        {"scaleoffset": 0, "fillvalue": 3},
    ]
    with esker.File(tmp_path / "a.h5", "w", libver=libver) as f:
        for number, options in enumerate(filters):
            f.create_dataset(f"all/{number}", data=np.arange(100), **options)
        for kind in TYPES.keys() - {"reference", "region"}:
            dataset = f.create_dataset(f"all/{kind}", (4,), TYPES[kind], maxshape=(None,))
            dataset.attrs["å"], dataset.attrs["like"] = "text", np.zeros(2, TYPES["compound with an array"])
    flags = (
        ["-s", "all", "-d", "all", "-i", tmp_path / "a.h5", "-o"] if tool == "h5copy" else [tmp_path / "a.h5"]
    )
    stock(tool, *flags, tmp_path / "b.h5")
    program("diff", tmp_path / "a.h5", tmp_path / "b.h5")
    with h5py.File(tmp_path / "b.h5") as f:
        assert all(np.array_equal(f[f"all/{number}"], np.arange(100)) for number in range(len(filters)))


def test_a_small_group_of_a_stock_file_stays_a_symbol_table(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w", libver="earliest") as f:
        for number in range(20):
            f[f"group/{number}"] = number
    with esker.File(tmp_path / "a.h5", "r+") as f:
        f["group/new"] = 20
        del f["group/0"]
    assert b"FRHP" not in (tmp_path / "a.h5").read_bytes()
    with h5py.File(tmp_path / "a.h5") as f:
        assert sorted(member[()] for member in f["group"].values()) == list(range(1, 21))


@pytest.mark.parametrize("chunks", [None, (50,)])
@pytest.mark.parametrize("fill_time", [None, "never"])
@pytest.mark.parametrize("kind", ["string", "list", "compound with a string"])
def test_a_stock_writer_clears_the_space_that_it_reuses_for_strings(tmp_path, kind, fill_time, chunks):
    value = {"string": "x", "list": [1, 2], "compound with a string": (1, "x")}[kind]
    with esker.File(tmp_path / "a.h5", "w") as f:
        f["junk"] = np.arange(1, 5000) * 12345
        f.create_dataset("values", (100,), TYPES[kind], chunks=chunks, fill_time=fill_time)
        f["last"] = np.ones(999)
    with h5py.File(tmp_path / "a.h5", "r+") as f:
        del f["junk"]
        f["values"][0] = value
    with h5py.File(tmp_path / "a.h5") as f:
        assert len({repr(element) for element in f["values"][1:]}) == 1


@pytest.mark.parametrize("ending", ["killed", "closed beside a reader"])
def test_a_stock_writer_finds_zeros_past_the_end_of_a_file_with_a_log(tmp_path, ending):
    def write():
        f = esker.File(path, "w", durable=True)
        f.flush()
        with esker.File(path):
            f.create_dataset("unwritten", (100,), "i8")
            f["count"] = 0
            f.flush()
            f["count"][()] = 1
            f.flush() if ending == "killed" else f.close()
            os._exit(0)

    path = tmp_path / "a.h5"
    with pytest.raises(EOFError):
        in_child(write)
    assert path.read_bytes()[-128:].startswith(b"ESKERLOG")
    with h5py.File(path, "r+") as f:
        f["unwritten"][-1] = 1
        f["count"][()] = 0
    with esker.File(path) as f:
        assert list(f["unwritten"]) == [0] * 99 + [1] and f["count"][()] == 0


def test_a_log_that_a_stock_writer_dropped_stays_dropped_when_the_file_regains_its_size(tmp_path):
    def write():
        f = esker.File(path, "w", durable=True)
        f.create_dataset("unwritten", (), "i8")
        f["counts"] = np.zeros(100, "i8")
        f.flush()
        f["counts"][0] = 1
        f.flush()
        os._exit(0)

    path = tmp_path / "a.h5"
    with pytest.raises(EOFError):
        in_child(write)
    size = path.stat().st_size
    with h5py.File(path, "r+") as f:
        f["counts"][0] = f["unwritten"][()] = 0
    assert path.stat().st_size == size
    with esker.File(path) as f:
        assert not f.refresh() and f["counts"][0] == 0


LAYOUTS = {
    "single": {"chunks": (6, 4)},
    "fixed array": {"chunks": (2, 3), "maxshape": (9, 4)},
    "extensible array": {"chunks": (2, 3), "maxshape": (None, 4)},
    "version 2 B-tree": {"chunks": (2, 3), "maxshape": (None, None)},
}


@pytest.mark.parametrize("libver", [None, "earliest", "v108", ("earliest", "v108"), "v110", "latest"])
def test_the_newer_indexes_need_a_lower_bound_of_v110(tmp_path, libver):
    with esker.File(tmp_path / "a.h5", "w", libver=libver) as f:
        for name, options in LAYOUTS.items():
            f.create_dataset(name, data=np.ones((6, 4)), **options)
    is_new = libver in ("v110", "latest")
    assert (tmp_path / "a.h5").read_bytes()[8] == 2 + is_new
    assert [index_of(tmp_path / "a.h5", name) for name in LAYOUTS] == (
        list(LAYOUTS) if is_new else INDEXES[:1] * 4
    )


def test_an_upper_bound_refuses_a_later_feature_by_name(tmp_path):
    with esker.File(tmp_path / "a.h5", "w", libver=("earliest", "v108")) as f:
        far = f.create_dataset("far", (1 << 40,), "u1", chunks=(100,))
        with pytest.raises(ValueError, match=r"virtual dataset needs HDF5 1\.10, and libver ends at 1\.8"):
            f.create_virtual_dataset("view", esker.VirtualLayout((3,), "u1"))
        with pytest.raises(ValueError, match=r"region .* needs HDF5 1\.10"):
            f.attrs["region"] = far.regionref[-5:]
        assert list(f) == ["far"]
    with pytest.raises(ValueError, match="upper bound"):
        esker.File(tmp_path / "a.h5", "w", libver=("earliest", "earliest"))


def test_a_region_with_strides_is_stored_as_h5py_stores_it(tmp_path):
    for library in esker, h5py:
        with library.File(tmp_path / "a.h5", "w") as f:
            f["values"] = np.arange(60).reshape(6, 10)
            f.attrs["region"] = f["values"].regionref[1:6:2, 2:4]
        listed = np.array([2, 1, 0, 56, 2, 3, 1, 2, 1, 3, 3, 2, 3, 3, 5, 2, 5, 3], "<u4")
        assert listed.tobytes() in (tmp_path / "a.h5").read_bytes()
        with esker.File(tmp_path / "a.h5") as f:
            assert np.array_equal(f["values"][f.attrs["region"]], f["values"][1:6:2, 2:4])


@pytest.mark.parametrize("index", INDEXES)
def test_an_edit_keeps_the_index_that_it_finds(tmp_path, index):
    settings = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    settings.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    options = LAYOUTS.get(index, LAYOUTS["fixed array"]) | ({"dcpl": settings} if index == "implicit" else {})
    is_old, found = index == INDEXES[0], {}
    for library in esker, h5py:
        path = tmp_path / f"{library.__name__}.h5"
        with h5py.File(path, "w", libver="earliest" if is_old else "latest") as f:
            f.create_dataset("values", data=np.arange(24).reshape(6, 4), fillvalue=-1, **options)
        assert index_of(path, "values") == index
        with library.File(path, "r+", libver="latest" if is_old else None) as f:
            values, seen = f["values"], []
            values[:2], values[3, 1] = 100, 200
            values.id.write_direct_chunk((0, 0), np.full(values.chunks, 300).tobytes())
            for rows in [6] if index == "single" else [9, 3, 8]:
                values.resize(rows, axis=0)
                seen.append(values[:].tolist())
                f.flush()
        assert index_of(path, "values") == index
        program("check", path)
        with h5py.File(path) as f:
            found[library] = seen, f["values"][:].tolist()
    assert found[esker] == found[h5py]


@pytest.mark.parametrize("flags", [[], ["--latest"]])
def test_repack_chooses_the_indexes_anew(tmp_path, flags):
    program("repack", *flags, FIXTURES / "0.1.0" / "closed.h5", tmp_path / "a.h5")
    found = [index_of(tmp_path / "a.h5", name) for name in ("fixed", "growing", "tree")]
    assert found == (INDEXES[3:] if flags else INDEXES[:1] * 3)


class Filmed(io.BytesIO):
    """Keeps what a kill would leave after each write."""

    def __init__(self, image):
        super().__init__(image)
        self.images = []

    def write(self, data):
        written = super().write(data)
        self.images.append(self.getvalue())
        return written


@pytest.mark.parametrize("seed", range(3))
def test_a_stock_writer_goes_on_with_a_tree_after_a_kill_at_any_write(seed):
    def scatter(dataset, value, count, rng):
        places = [tuple(rng.randrange(n) for n in dataset.shape) for _ in range(count)]
        for place in places:
            dataset[place] = value
        return places

    rng, filmed = random.Random(seed), Filmed((FIXTURES / "small_nodes.h5").read_bytes())
    with esker.File(filmed, "r+") as f:
        tree = f.create_dataset("tree", (8, 4), "u1", chunks=(1, 1), maxshape=(None, None), fletcher32=True)
        f.flush()
        filmed.images.clear()
        for step in range(1, 13):
            tree.resize(len(tree) + rng.choice([1, 1, 3, -2]), axis=0)
            tree[-1, rng.randrange(4) :] = step
            scatter(tree, step, rng.choice([0, 0, 1, 4]), rng)
            f.flush()
    for image in filmed.images:
        taken = io.BytesIO(image)
        with h5py.File(taken, "r+", rdcc_nbytes=0) as f:
            tree = f["tree"]
            expected = tree[:]
            for place in scatter(tree, 99, 12, rng):
                expected[place] = 99
            tree.resize(len(tree) - 1, axis=0)
        with esker.File(taken, "r+") as f:
            assert np.array_equal(f["tree"], expected[:-1])
            f["tree"][:, 0] = expected[:-1, 0] = 77
        with h5py.File(taken) as f:
            assert np.array_equal(f["tree"], expected[:-1])


@pytest.mark.parametrize("small_nodes", [False, True])
def test_a_stock_swmr_reader_races_a_writer_that_gave_no_libver(tmp_path, small_nodes):
    def write(pipe):
        with esker.File(path, "a") as f:
            signals = [
                f.create_dataset(
                    name, (0, 2), "i4", chunks=(3, 1), maxshape=(None, 2), compression=compression
                )
                for name, compression in [("plain", None), ("deflated", "gzip")]
            ]
            f.swmr_mode = True
            pipe.send("ready")
            for row in range(ROWS):
                for signal in signals:
                    signal.resize(row + 1, axis=0)
                    signal[row] = row + 1
                f.flush()
            pipe.recv()

    ROWS, path = 1500, tmp_path / "a.h5"
    if small_nodes:
        shutil.copy(FIXTURES / "small_nodes.h5", path)
    with child(write) as writer:
        writer.receive()
        with h5py.File(path, swmr=True) as f:
            signals = list(f.values())
            while min(map(len, signals)) < ROWS:
                assert writer.process.is_alive()
                for signal in signals:
                    signal.refresh()
                    first = max(0, len(signal) - 20)
                    assert (np.arange(first, len(signal)) + 1 == signal[first:].T).all()
        writer.pipe.send("done")
        writer.finish()
    assert index_of(path, "deflated") == INDEXES[0]
