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
