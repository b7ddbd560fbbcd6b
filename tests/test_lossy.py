"""Scale-offset rounds a value once, however often its chunk is encoded."""

import esker
import h5py
import numpy as np
import pytest
from esker.versioned import VersionedHDF5File
from numpy.testing import assert_array_equal

FALLING = np.linspace(30, -10, 80) + np.random.default_rng(0).random(80)


def read(path):
    with h5py.File(path) as theirs, esker.File(path) as ours:
        assert_array_equal(ours["x"][...], theirs["x"][...])
        return theirs["x"][...]


def assert_rounded_once(found, written):
    assert abs(found - written).max() <= 0.05 + 1e-4


@pytest.mark.parametrize("fill", [None, -9999, 20.02, np.nan])
@pytest.mark.parametrize("dtype", ["<f4", ">f8"])
def test_appends_with_flushes_and_reopening(tmp_path, dtype, fill):
    path, options = tmp_path / "a.h5", {"scaleoffset": 1, "compression": "gzip", "fillvalue": fill}
    with esker.File(path, "w") as f:
        f.create_dataset("x", (0,), dtype, maxshape=(None,), chunks=(80,), **options)
    for start in range(0, 80, 10):
        with esker.File(path, "r+") as f:
            for index in range(start, start + 10):
                f["x"].resize((index + 1,))
                f["x"][index] = FALLING[index]
                f.flush()
    assert_rounded_once(read(path), FALLING)
    with h5py.File(path) as f:
        assert f["x"].id.get_chunk_info(0).filter_mask == 0


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("maker", [h5py, esker])
def test_edits_leave_the_other_values_where_they_were(tmp_path, maker, dtype):
    path = tmp_path / "a.h5"
    with maker.File(path, "w") as f:
        f.create_dataset("x", data=FALLING + 50, dtype=dtype, chunks=(80,), maxshape=(None,), scaleoffset=1)
    before = read(path)
    with esker.File(path, "r+") as f:
        for number, value in enumerate(FALLING):
            f["x"][0] = value
            f.flush()
            assert_rounded_once(f["x"][0], value)
            f["x"].resize((80 - number // 2,))
    assert abs(read(path)[1:] - before[1:41]).max() < 1e-4


def test_rewriting_all_that_was_read(tmp_path):
    with esker.File(tmp_path / "a.h5", "w") as f:
        x = f.create_dataset("x", data=FALLING + 50, chunks=(80,), scaleoffset=1)
        for number, value in enumerate(FALLING):
            x[...] = [value if number % 9 else np.nan, *x[1:]]
            f.flush()
    assert_rounded_once(read(tmp_path / "a.h5")[1:], FALLING[1:] + 50)


def test_values_that_replace_all_of_a_chunk_owe_nothing_to_the_old(tmp_path):
    with esker.File(tmp_path / "a.h5", "w") as f:
        x = f.create_dataset("x", data=FALLING, chunks=(80,), scaleoffset=0)
        f.flush()
        x[...] = np.arange(80)
    assert read(tmp_path / "a.h5").tolist() == list(range(80))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_dataset_that_is_written_at_once_has_the_values_of_h5py(tmp_path, dtype):
    for library in (h5py, esker):
        with library.File(tmp_path / library.__name__, "w") as f:
            f.create_dataset("x", data=FALLING, dtype=dtype, chunks=(30,), scaleoffset=0)
    assert_array_equal(read(tmp_path / "esker"), read(tmp_path / "h5py"))


@pytest.mark.parametrize("limit", [80, None])
def test_values_that_h5py_rounded_are_stored_again_as_they_are(tmp_path, limit):
    with h5py.File(tmp_path / "a.h5", "w") as f:
        f.create_dataset("x", data=FALLING + 50, chunks=(30,), scaleoffset=1)
    with esker.File(tmp_path / "b.h5", "w") as f:
        f.create_dataset("x", data=read(tmp_path / "a.h5"), chunks=(30,), maxshape=(limit,), scaleoffset=1)
    assert_array_equal(read(tmp_path / "b.h5"), read(tmp_path / "a.h5"))


def test_versions(tmp_path):
    with esker.File(tmp_path / "a.h5", "w") as f:
        versions = VersionedHDF5File(f)
        with versions.stage_version("first") as group:
            group.create_dataset("x", data=FALLING[:1], chunks=(80,), maxshape=(None,), scaleoffset=1)
        for index in range(1, 30):
            with versions.stage_version(str(index)) as group:
                group["x"].resize((index + 1,))
                group["x"][index] = FALLING[index]
        assert_rounded_once(versions["29"]["x"][...], FALLING[:30])


@pytest.mark.parametrize("library", [h5py, esker])
def test_integers_within_the_bits_that_were_asked_for(tmp_path, library):
    with library.File(tmp_path / "a.h5", "w") as f:
        x = f.create_dataset("x", data=np.arange(1000, 1015), chunks=(15,), scaleoffset=4)
        f.flush()
        assert x.id.get_storage_size() == 29
    assert read(tmp_path / "a.h5").tolist() == list(range(1000, 1015))


def test_an_integer_that_needs_more_bits_spoils_no_other(tmp_path):
    values = list(range(1000, 1016))
    with esker.File(tmp_path / "a.h5", "w") as f:
        x = f.create_dataset("x", data=values, chunks=(16,), scaleoffset=4)
        f.flush()
        assert x[...].tolist() == values
        x[0] = values[0] = 7
    assert read(tmp_path / "a.h5").tolist() == values
