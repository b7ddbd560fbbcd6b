"""Virtual datasets of h5py's making, over many files."""

import resource
import sys

import esker
import h5py
import numpy as np
import pytest
from conftest import run
from numpy.testing import assert_array_equal

COUNT = 300
KEYS = [np.s_[:], 0, -1, np.s_[1:, 1:], np.s_[:, ::3], np.s_[:, [0, 1, 3]], (1, 3)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Files 0.h5 to 299.h5 with four rows each, and all.h5, which joins them in three ways."""
    folder = tmp_path_factory.mktemp("virtual")
    stacked, dealt = (h5py.VirtualLayout((4 * COUNT, 2), "i4") for _ in range(2))
    for number in range(COUNT):
        with h5py.File(folder / f"{number}.h5", "w") as f:
            f["x"] = np.arange(8, dtype="i4").reshape(4, 2) + 8 * number
        source = h5py.VirtualSource(f"{number}.h5", "x", (4, 2))
        stacked[4 * number : 4 * number + 4] = dealt[number::COUNT] = source
    with h5py.File(folder / "all.h5", "w") as f:
        f.create_virtual_dataset("stacked", stacked)
        f.create_virtual_dataset("dealt", dealt)
        space = h5py.h5s.create_simple((0, 2), (h5py.h5s.UNLIMITED, 2))
        settings = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        space.select_hyperslab((0, 0), (h5py.h5s.UNLIMITED, 1), (4, 1), (4, 2))
        settings.set_virtual(space, b"%b.h5", b"x", h5py.h5s.create_simple((4, 2)))
        h5py.h5d.create(f.id, b"numbered", h5py.h5t.NATIVE_INT32, space, settings)
    return folder


@pytest.mark.parametrize("name", ["stacked", "dealt", "numbered"])
def test_any_selection_reads_as_with_h5py(folder, name):
    with h5py.File(folder / "all.h5") as f:
        expected = f[name][...]
    with esker.File(folder / "all.h5") as f:
        found = f[name]
        for key in [..., 777, np.s_[290:310], np.s_[5::299], np.s_[1::600, 1], [3, 303, 304, 1199]]:
            assert_array_equal(found[key], expected[key], strict=True)


@pytest.mark.parametrize("name", ["stacked", "dealt"])
def test_a_source_that_is_not_selected_is_not_opened(folder, name, tmp_path):
    for number in range(COUNT):
        (tmp_path / f"{number}.h5").write_bytes((folder / "0.h5").read_bytes() if number == 0 else b"spoilt")
    (tmp_path / "all.h5").write_bytes((folder / "all.h5").read_bytes())
    with esker.File(tmp_path / "all.h5") as f:
        assert f[name][COUNT if name == "dealt" else 1].tolist() == [2, 3]
        with pytest.raises(OSError, match=r"1\.h5"):
            f[name][...]


def test_more_sources_than_descriptors(folder):
    script = "import esker; f = esker.File('all.h5'); print(*(f[name][...].sum() for name in f))"
    done = run(
        sys.executable,
        "-c",
        script,
        cwd=folder,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128)),
    )
    assert list(map(int, done.stdout.split())) == [sum(range(8 * COUNT))] * 3


def resized(path, mapping, shape, dtype="i8"):
    """Makes `v`, over a source of shape (3, 4), and then gives the source `shape`."""
    with h5py.File(path, "w") as f:
        fill = {} if dtype is object else {"fillvalue": -7}
        stored = h5py.string_dtype() if dtype is object else dtype
        dataset = f.create_dataset("x", (3, 4), stored, maxshape=(None, None), chunks=(2, 3), **fill)
        source, layout = h5py.VirtualSource(dataset), h5py.VirtualLayout((3, 4), stored)
        if mapping == "all":
            layout[:] = source
        elif mapping == "box":
            layout[:] = source[:, :]
        elif mapping == "strided":
            layout[1:, :2] = source[::2, 1::2]
        else:
            layout = h5py.VirtualLayout((2, 6), stored)
            layout[:] = source if mapping == "all, reshaped" else source[:, :]
        f.create_virtual_dataset("v", layout, fillvalue=None if dtype is object else -1)
        dataset.resize(shape)
        values = np.arange(dataset.size).reshape(shape)
        dataset[...] = values.astype(str).astype(object) if dtype is object else values


def assert_reads_alike(path, keys):
    with h5py.File(path) as theirs, esker.File(path) as ours:
        assert ours["v"].shape == theirs["v"].shape
        for key in keys:
            assert_array_equal(ours["v"][key], theirs["v"][key], strict=True)


@pytest.mark.parametrize("mapping", ["all", "box", "strided", "all, reshaped", "box, reshaped"])
def test_a_source_that_has_grown_reads_as_with_h5py(tmp_path, mapping):
    for shape in [(5, 4), (3, 6), (3, 5), (9, 30)]:
        resized(tmp_path / "a.h5", mapping, shape)
        assert_reads_alike(tmp_path / "a.h5", KEYS)


@pytest.mark.parametrize("mapping", ["box", "strided", "box, reshaped"])
def test_what_a_source_has_lost_reads_as_its_fill_value(tmp_path, mapping):
    for shape in [(2, 4), (3, 3), (4, 3), (1, 1), (0, 4)]:
        resized(tmp_path / "a.h5", mapping, shape)
        if mapping == "box" and shape[1] == 4:
            assert_reads_alike(tmp_path / "a.h5", [np.s_[:], -1])
        with esker.File(tmp_path / "a.h5") as f:
            found = [f["v"][key] for key in KEYS]
        # The stock library crashes on many selections, unless the source has its shape back.
        with h5py.File(tmp_path / "a.h5", "r+") as f:
            f["x"].resize((4, 4))
        with h5py.File(tmp_path / "a.h5") as f:
            for key, values in zip(KEYS, found, strict=True):
                assert_array_equal(values, f["v"][key], strict=True)


def test_a_contiguous_source_that_is_too_small_is_refused(tmp_path):
    resized(tmp_path / "a.h5", "box", (3, 4))
    with esker.File(tmp_path / "a.h5", "r+") as f:
        del f["x"]
        f["x"] = np.ones((2, 4), "i8")
        assert f["v"][:2].all()
        with pytest.raises(OSError, match="too few elements"):
            f["v"][:]


@pytest.mark.parametrize("shape", [(2, 4), (3, 3)])
def test_all_of_a_source_that_has_shrunk_reads_as_far_as_it_goes(tmp_path, shape):
    resized(tmp_path / "a.h5", "all", shape)
    assert_reads_alike(tmp_path / "a.h5", [np.s_[:2], 1, np.s_[:2, 1:]])
    # Past that, the stock library fails or crashes.
    with esker.File(tmp_path / "a.h5") as f, pytest.raises(OSError, match="too few elements"):
        f["v"][2]


def test_strings_past_a_source_that_has_shrunk_are_empty(tmp_path):
    resized(tmp_path / "a.h5", "box", (1, 2), object)
    with esker.File(tmp_path / "a.h5") as f:
        assert f["v"].asstr()[:2].tolist() == [["0", "1", "", ""], [""] * 4]


@pytest.mark.parametrize("mapping", ["all", "box", "box, reshaped"])
def test_a_write_past_a_source_that_has_shrunk_changes_nothing(tmp_path, mapping):
    resized(tmp_path / "a.h5", mapping, (2, 4))
    with esker.File(tmp_path / "a.h5", "r+") as f:
        with pytest.raises((OSError, IndexError)):
            f["v"][:, 1:] = 99
        f["v"][0, 1] = 50
        assert f["x"][...].ravel().tolist() == [0, 50, 2, 3, 4, 5, 6, 7]


@pytest.mark.parametrize("whole", [True, False])
@pytest.mark.parametrize("last", [(1, 2), (6, 2), (4, 1), (4, 3)])
def test_numbered_sources_of_unequal_shapes_read_as_with_h5py(tmp_path, whole, last):
    with h5py.File(tmp_path / "a.h5", "w") as f:
        for number, shape in enumerate([(4, 2), (4, 2), last]):
            values = np.arange(np.prod(shape)).reshape(shape) + 100 * number
            f.create_dataset(str(number), data=values, maxshape=(None, None), chunks=(2, 2), fillvalue=-7)
        space, source = (
            h5py.h5s.create_simple((0, 2), (h5py.h5s.UNLIMITED, 2)),
            h5py.h5s.create_simple((4, 2)),
        )
        space.select_hyperslab((0, 0), (h5py.h5s.UNLIMITED, 1), (4, 1), (4, 2))
        if not whole:
            source.select_hyperslab((0, 0), (4, 2))
        settings = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        settings.set_virtual(space, b".", b"%b", source)
        h5py.h5d.create(f.id, b"v", h5py.h5t.NATIVE_INT64, space, settings)
    assert_reads_alike(tmp_path / "a.h5", [np.s_[:], 9, np.s_[7:, 1]])


@pytest.mark.parametrize("limit", [None, 50])
@pytest.mark.parametrize("shape", [(5, 4), (1, 4), (0, 4), (3, 2), (3, 6)])
def test_an_unlimited_mapping_follows_its_source_as_with_h5py(tmp_path, shape, limit):
    endless = h5py.h5s.UNLIMITED
    with h5py.File(tmp_path / "a.h5", "w") as f:
        layout = h5py.VirtualLayout((6, 4), "i8", (limit, 4))
        for number in range(2):
            dataset = f.create_dataset(
                str(number), data=np.full((3, 4), 5), maxshape=(None, None), fillvalue=-7
            )
            layout[number:endless:2] = h5py.VirtualSource(dataset)[:endless]
        f.create_virtual_dataset("v", layout, fillvalue=-1)
        dataset.resize(shape)
        dataset[...] = np.arange(dataset.size).reshape(shape)
    assert_reads_alike(tmp_path / "a.h5", [np.s_[:], 1, np.s_[1::2, 1:]])
