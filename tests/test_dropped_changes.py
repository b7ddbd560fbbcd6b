"""What is refused fails alone, and a file that has dropped changes says so."""

import _thread
import itertools
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from operator import methodcaller

import esker
import esker.netcdf
import h5py
import hdf5plugin
import numpy as np
import pytest
from processes import in_child

OPENERS = {
    "hdf5": esker.File,
    "netcdf4": esker.netcdf.Dataset,
    "classic": lambda path, mode: esker.netcdf.Dataset(path, mode, format="NETCDF3_CLASSIC"),
}


class Notes:
    """The global attributes of a new file, through either interface."""

    def __init__(self, kind, path):
        self.path, self.file = path, OPENERS[kind](path, "w")
        self.put = self.file.attrs.__setitem__ if kind == "hdf5" else self.file.setncattr
        self.flush = self.file.flush if kind == "hdf5" else self.file.sync

    def saved(self):
        with esker.netcdf.Dataset(self.path) as file:
            return file.ncattrs()


@pytest.fixture(params=OPENERS)
def notes(request, tmp_path):
    return Notes(request.param, tmp_path / "notes")


def test_a_close_inside_a_transaction_reports_the_loss(notes):
    notes.put("before", 1)
    with pytest.raises((ValueError, RuntimeError), match="were dropped"), notes.file.transaction():
        notes.put("inside", 1)
        notes.file.close()
    assert notes.saved() == ["before"]


def test_a_transaction_that_is_never_ended_fails_every_later_commit(notes):
    notes.put("before", 1)
    transaction = notes.file.transaction()
    transaction.__enter__()
    notes.put("inside", 1)
    del transaction
    for commit in notes.flush, notes.flush, notes.file.close:
        with pytest.raises((ValueError, RuntimeError), match="were dropped"):
            commit()
    assert notes.saved() == ["before"]


def test_an_interrupt_at_any_line_of_a_transaction_leaves_none_open(notes):
    def interrupt_after(events):
        def trace(frame, event, argument):
            if "esker" in frame.f_code.co_filename or "contextlib" in frame.f_code.co_filename:
                if next(left, None) is None:
                    raise KeyboardInterrupt
                return trace

        left = iter(range(events))
        return trace

    usual = sys.gettrace()
    for events in itertools.count():
        sys.settrace(interrupt_after(events))
        try:
            with notes.file.transaction():
                notes.put("inside", events)
            break
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(usual)
        notes.put(f"after {events}", 1)
        notes.flush()
        assert f"after {events}" in notes.saved()
    notes.file.close()
    assert events > 0 and "inside" in notes.saved()


def test_a_signal_during_the_commit_that_begins_a_transaction_leaves_none_open(notes):
    notes.put("before", 1)
    transaction = notes.file.transaction()
    # Both calls are native, so no handler runs between them.
    calls = [_thread.interrupt_main, transaction.__enter__]
    with pytest.raises(KeyboardInterrupt):
        list(map(methodcaller("__call__"), calls))
    notes.put("after", 1)
    notes.file.close()
    assert sorted(notes.saved()) == ["after", "before"]


def test_a_transaction_holds_back_the_files_that_it_links_to(tmp_path):
    esker.File(tmp_path / "other.h5", "w").close()
    with esker.File(tmp_path / "a.h5", "w") as f:
        f["other"] = esker.ExternalLink("other.h5", "/")
        with pytest.raises(ZeroDivisionError), f.transaction():
            f["other"]["inside"] = 1
            f["other"].file.flush()
            raise ZeroDivisionError
        f["other"]["after"] = 1
    with h5py.File(tmp_path / "other.h5") as f:
        assert list(f) == ["after"]


def test_external_storage_that_cannot_be_written_fails_alone(tmp_path):
    (tmp_path / "plain").touch()
    with esker.File(tmp_path / "a.h5", "w") as f:
        f["before"] = 1
        external = f.create_dataset("external", (4,), "i4", external=[(tmp_path / "plain" / "raw", 0, 16)])
        with pytest.raises(OSError, match="external file"):
            external[:] = 1
        f["after"] = 1
    with h5py.File(tmp_path / "a.h5") as f:
        assert list(f) == ["after", "before", "external"]


def with_filters(path, datatype, *filters):
    """Runs in a child, since it displaces the plugins of netCDF4's wheel, which h5py may have found first."""
    hdf5plugin.register(force=True)
    with h5py.File(path, "w") as f:
        creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        creation.set_chunk((512,))
        for number, flag, parameters in filters:
            creation.set_filter(number, flag, parameters)
        h5py.h5d.create(f.id, b"filtered", datatype, h5py.h5s.create_simple((1024,)), creation)
    return path


@pytest.mark.parametrize("part", [slice(10), slice(None)], ids=["part", "whole"])
@pytest.mark.parametrize(
    "pipeline",
    [
        (307, h5py.h5z.FLAG_MANDATORY, (10,)),
        (32001, h5py.h5z.FLAG_MANDATORY, (0, 0, 0, 0, 10, 1, 0)),
        (32001, h5py.h5z.FLAG_OPTIONAL, (0, 0, 0, 0, 5, 1, 9)),
    ],
    ids=["bzip2 level", "blosc level", "blosc compressor"],
)
def test_a_filter_that_cannot_encode_fails_the_write_alone(tmp_path, pipeline, part):
    path = in_child(with_filters, tmp_path / "a.h5", h5py.h5t.NATIVE_INT32, pipeline)
    with esker.File(path, "r+") as f:
        f["before"] = 1
        with pytest.raises((ValueError, OSError), match=r"level 10|compressor 9"):
            f["filtered"][part] = 3
    with h5py.File(path) as f:
        assert list(f) == ["before", "filtered"] and f["filtered"].id.get_num_chunks() == 0


def test_a_chunk_that_a_mandatory_filter_cannot_hold_goes_without_it(tmp_path):
    # Bitshuffle takes whole elements, and deflate's output has any length.
    bitshuffle = 32008, h5py.h5z.FLAG_MANDATORY, ()
    written = {}
    for level in range(1, 10):
        path = in_child(with_filters, tmp_path / "a.h5", h5py.h5t.NATIVE_INT16, (1, 0, (level,)), bitshuffle)
        values = np.random.default_rng(level).integers(0, 99, 1024)
        with esker.File(path, "r+") as f:
            try:
                f["filtered"][:] = values
            except OSError:
                continue
        with h5py.File(path) as f:
            assert np.array_equal(f["filtered"], values)
            written[level] = {f["filtered"].id.get_chunk_info(at).filter_mask for at in (0, 1)}
    assert set().union(*written.values()) == {0, 2}


def test_threads_that_require_one_name_get_one_whole_object(tmp_path):
    barrier = threading.Barrier(4, timeout=60)

    def require(thread):
        found = []
        try:
            for turn in range(150):
                barrier.wait()
                f.create_group(f"folder {turn}/{thread}")
                found.append(f.require_group(f"group {turn}/inner").id)
                found.append(f.require_dataset(f"data {turn}", (2,), "i4", data=[thread + 1] * 2)[1])
                found.append(nc.createGroup(f"g{turn}/inner").path)
        except BaseException:
            barrier.abort()
            raise
        return found

    with (
        esker.File(tmp_path / "a.h5", "w") as f,
        esker.netcdf.Dataset(tmp_path / "a.nc", "w") as nc,
        ThreadPoolExecutor(4) as pool,
    ):
        first, *others = pool.map(require, range(4))
        assert others == [first] * 3
