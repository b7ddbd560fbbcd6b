"""Chunks that a direct writer stored with another size than their shape gives."""

import bz2
import sys
import zlib

import esker as es
import h5py
import hdf5plugin
import numpy as np
import pytest
from conftest import esker, run
from numpy.testing import assert_array_equal

ROWS = np.arange(200, dtype="<i4").reshape(100, 2)
#: The arguments of `create_dataset`, how a chunk is encoded, and the mask of the filters that it skips.
KINDS = {
    "plain": ({}, bytes, 0),
    "skipped": ({"compression": "gzip"}, bytes, 1),
    "deflate": ({"compression": "gzip"}, zlib.compress, 0),
    "bzip2": (hdf5plugin.BZip2(), bz2.compress, 0),
    "shuffled": (
        {"compression": "gzip", "shuffle": True},
        lambda raw: zlib.compress(np.frombuffer(raw, "u1").reshape(-1, 4).T.tobytes()),
        0,
    ),
}


@pytest.fixture(params=KINDS)
def make(request, tmp_path):
    """Makes `x` of 17 rows in chunks of 10, whose chunks hold the given numbers of rows."""
    options, encode, mask = KINDS[request.param]

    def make(*counts):
        with h5py.File(tmp_path / "a.h5", "w") as f:
            x = f.create_dataset(
                "x", (17, 2), "<i4", chunks=(10, 2), maxshape=(None, 2), fillvalue=-1, **options
            )
            for start, count in zip((0, 10), counts, strict=True):
                x.id.write_direct_chunk((start, 0), encode(ROWS[start : start + count].tobytes()), mask)
            f["next"] = np.full(50, 77)
        return tmp_path / "a.h5"

    return make


@pytest.mark.parametrize("counts", [(10, 7), (10, 8), (13, 90)])
def test_they_read_check_and_copy(make, counts, tmp_path):
    path = make(*counts)
    esker("check", path)
    esker("repack", path, tmp_path / "repacked.h5")
    esker("copy", path, tmp_path / "copied.h5")
    with es.File(path) as f, es.File(tmp_path / "by_hand.h5", "w") as other:
        for key in [(16, 1), np.s_[12:15], np.s_[:, 1], ...]:
            assert_array_equal(f["x"][key], ROWS[:17][key])
        f.copy("x", other)
    for name in ("a", "repacked", "copied", "by_hand"):
        for library in (h5py, es):
            with library.File(tmp_path / f"{name}.h5") as f:
                assert_array_equal(f["x"][...], ROWS[:17])


@pytest.mark.parametrize("counts", [(10, 6), (9, 7)])
def test_one_that_lacks_elements_is_damaged(make, counts):
    path = make(*counts)
    with es.File(path) as f, pytest.raises(OSError, match="its elements need"):
        f["x"][...]
    assert b"its elements need" in esker("check", path, check=False).stdout


@pytest.mark.parametrize("edit", ["write", "grow", "shrink and grow"])
def test_what_a_short_one_gains_is_the_fill_value(make, edit):
    path, expected = make(10, 7), np.concatenate([ROWS[:17], np.full((6, 2), -1)])
    with es.File(path, "r+") as f:
        if edit == "write":
            f["x"][11] = expected[11] = 500
        elif edit == "shrink and grow":
            f["x"].resize(15, axis=0)
            expected[15:] = -1
        f.flush()
        f["x"].resize(23, axis=0)
    esker("check", path)
    for library in (h5py, es):
        with library.File(path) as f:
            assert_array_equal(f["x"][...], expected)
            assert (f["next"][...] == 77).all()


@pytest.mark.parametrize("kind", KINDS)
def test_short_ones_can_be_appended_directly(kind, tmp_path):
    options, encode, mask = KINDS[kind]
    with es.File(tmp_path / "a.h5", "w") as f:
        x = f.create_dataset("x", (0, 2), "<i4", chunks=(10, 2), maxshape=(None, 2), **options)
        for count in (3, 7):
            x.resize(count, axis=0)
            assert not x[-1].any()
            x.id.write_direct_chunk((0, 0), encode(ROWS[:count].tobytes()), mask)
    with h5py.File(tmp_path / "a.h5") as f:
        assert_array_equal(f["x"][...], ROWS[:7])


PADDING = """
import h5py, hdf5plugin, numpy
with h5py.File("a.h5", "w") as f:
    for name in "Zstd", "LZ4", "Blosc", "Bitshuffle":
        options = {"chunks": (500,), **getattr(hdf5plugin, name)()}
        mask, stored = f.create_dataset(None, data=numpy.arange(500), **options).id.read_direct_chunk((0,))
        f.create_dataset(name, (500,), int, **options).id.write_direct_chunk((0,), stored + bytes(24), mask)
with h5py.File("a.h5") as f:
    assert all(list(padded) == list(range(500)) for padded in f.values())
"""


def test_padding_after_a_compressed_stream_is_ignored(tmp_path):
    # In this process h5py may have the plugins that come with netCDF4, which are stricter.
    run(sys.executable, "-c", PADDING, cwd=tmp_path, env={})
    with es.File(tmp_path / "a.h5") as f:
        assert [padded[:].tolist() for padded in f.values()] == [list(range(500))] * 4
