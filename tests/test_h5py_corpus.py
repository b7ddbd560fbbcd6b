"""Every public HDF5 file shows the same through Esker as through h5py."""

import resource

import esker
import h5py
import hdf5plugin  # noqa: F401
import pytest
from conftest import corpus_files, corpus_id
from h5py_comparison import facts, outcome
from processes import in_child

#: h5py calls the items of these big-endian lists little-endian, and so shows wrong values.
MISREAD = {"pytables/vlunicode_endian.h5": ("vlunicode_big", "values")}


def shown(library, path):
    with library.File(path) as f:
        return facts(f)


def stock_facts(path):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
    return outcome(lambda: shown(h5py, path))


@pytest.mark.parametrize("path", [p for p in corpus_files() if h5py.is_hdf5(p)], ids=corpus_id)
def test_a_public_file_shows_what_h5py_shows(path):
    ours = outcome(lambda: shown(esker, path))
    try:
        theirs = in_child(stock_facts, path)
    except EOFError:
        assert isinstance(ours, dict)
        pytest.skip("it crashes h5py")
    if not isinstance(theirs, dict):
        assert isinstance(ours, dict) or ours is theirs
        return
    assert ours.keys() == theirs.keys()
    for key, expected in theirs.items():
        # Where h5py fails, Esker may succeed. h5py's SystemError is a TypeError that it lost.
        if isinstance(expected, type) and (not isinstance(ours[key], type) or expected is SystemError):
            continue
        assert (ours[key] == expected) != (MISREAD.get(corpus_id(path)) == key), key
