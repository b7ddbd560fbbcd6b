"""Every public HDF5 file shows the same through Esker as through h5py, and takes the same edits."""

import resource
import shutil

import esker
import h5py
import hdf5plugin  # noqa: F401
import numpy as np
import pytest
from conftest import CORPUS, corpus_files, corpus_id, outcome
from conftest import esker as program
from h5py_comparison import facts
from processes import in_child

FILES = [path for path in corpus_files() if h5py.is_hdf5(path)]
#: h5py shows wrong values here. It takes the items of big-endian lists for little-endian ones, and
#: complex numbers of quadruple precision for the processor's own.
MISREAD = {
    "vlunicode_endian.h5": ["vlunicode_big"],
    "tcomplex.h5": ["DatasetLongDoubleComplex"],
    "tcomplex_be.h5": ["DatasetLongDoubleComplex", "VariableLengthDatasetFloatComplex"],
}
#: Scale-offset loses digits in each library's own way, and the others are only read.
NOT_REWRITTEN = {6, 32013, 32026}


def shown(library, path):
    with library.File(path) as f:
        return facts(f)


def limited(call):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
    return outcome(call)


@pytest.mark.parametrize("path", FILES, ids=corpus_id)
def test_a_public_file_shows_what_h5py_shows(path):
    ours = outcome(lambda: shown(esker, path))
    try:
        theirs = in_child(limited, lambda: shown(h5py, path))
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
        assert ours[key] == expected or key[0] in MISREAD.get(path.name, ()), key


def test_what_h5py_misreads_is_read_as_h5dump_prints_it():
    if not FILES:
        pytest.skip("there is no corpus")
    with esker.File(CORPUS / "pytables" / "vlunicode_endian.h5") as f:
        assert f["vlunicode_big"][0].tolist() == f["vlunicode_little"][0].tolist()
    for name in ("tcomplex.h5", "tcomplex_be.h5"):
        with esker.File(CORPUS / "hdfview" / name) as f:
            expected = f["DatasetDoubleComplex"][:]
            assert np.allclose(f["DatasetLongDoubleComplex"], expected)
            assert np.allclose(f["VariableLengthDatasetFloatComplex"][0], expected[0])


def editable(f):
    """Some of the datasets whose elements h5py can read."""
    found = []

    def consider(path, member):
        stored_here = isinstance(member, h5py.Dataset) and not member.is_virtual and not member.external
        # h5py leaves whatever was there before in the rest of a dataset that it begins to write.
        is_written = stored_here and member.id.get_storage_size() > 0
        if is_written and member.shape and 0 < member.size < 1e6 and not member.dtype.subdtype:
            member[-1]
            found.append(path)

    f.visititems(lambda *item: outcome(lambda: consider(*item)) and None)
    return found[:: max(1, len(found) // 6)]


def annotate(f, turn, paths):
    f.create_group(f"turn {turn}").create_dataset("x", data=np.arange(50), chunks=(7,), maxshape=(None,))
    for path in ["/", *paths]:
        for n in range(10):
            f[path].attrs[f"turn {turn}, {n}"] = f"note {n}"


def edit(library, path, chosen):
    """One library's turn, and then h5py's. Gives what h5py finds afterwards."""
    with library.File(path, "r+") as f:
        annotate(f, 1, chosen)
        for dataset in (f[name] for name in chosen):
            if NOT_REWRITTEN.isdisjoint(dataset.filter_ids) and not dataset.dtype.hasobject:
                dataset[0] = dataset[-1]
                if dataset.chunks and dataset.maxshape[0] is None:
                    dataset.resize(len(dataset) + 3, axis=0)
                    dataset[-3:] = dataset[:1]
                    f.flush()
                    dataset.resize(len(dataset) - 1, axis=0)
    with h5py.File(path, "r+") as f:
        annotate(f, 2, chosen)
        f["turn 1/x"].resize((60,))
        f["turn 1/x"][50:] = np.arange(50, 60)
        del f.attrs["turn 1, 0"]
    return shown(h5py, path)


@pytest.mark.parametrize("source", FILES, ids=corpus_id)
def test_a_public_file_takes_our_edit_and_then_h5pys(tmp_path, source):
    alone, shared = (shutil.copyfile(source, tmp_path / name) for name in ("alone.h5", "shared.h5"))

    def by_h5py_alone():
        with h5py.File(alone) as f:
            chosen = [name for name in editable(f) if name not in MISREAD.get(source.name, ())]
        return chosen, edit(h5py, alone, chosen)

    found = outcome(lambda: in_child(limited, by_h5py_alone))
    if isinstance(found, type):
        pytest.skip("h5py cannot edit it")
    chosen, expected = found
    ours = edit(esker, shared, chosen)
    assert ours.keys() == expected.keys()
    assert [key for key in ours if ours[key] != expected[key]] == []
    assert (
        program("check", shared, check=False).returncode <= program("check", source, check=False).returncode
    )
