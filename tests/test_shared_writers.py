"""A process has one state for each file that it writes, however often and by whatever name it opens it."""

import _thread
import filecmp
import os
import shutil
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress

import esker
import numpy as np
import pytest
from esker import openpmd
from esker.netcdf import Dataset
from esker.versioned import VersionedHDF5File
from processes import in_child

WAYS = pytest.mark.parametrize("way", ["link", "view"])
KINDS = pytest.mark.parametrize("format", ["NETCDF4", "NETCDF3_CLASSIC"])


@pytest.fixture(autouse=True)
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with esker.File("a.h5", "w") as f:
        f["x"] = [0, 0]


def committed(name="a.h5"):
    """By its bytes, so that nothing is committed for this reader."""
    with open(name, "rb") as raw, esker.File(raw) as f:
        return f["x"][:].tolist()


def is_refused_elsewhere():
    code = "import esker; esker.File('a.h5', 'r+')"
    return b"BlockingIOError" in subprocess.run([sys.executable, "-c", code], capture_output=True).stderr


def create(format):
    f = Dataset("a.nc", "w", format=format)
    f.createDimension("t", None)
    f.createVariable("v", "i4", ("t",))[:] = [1, 2]
    return f


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_writers_share_a_file_until_the_last_closes(link):
    link("a.h5", "b.h5")
    first, second = esker.File("a.h5", "a"), esker.File("b.h5", "r+")
    mine, theirs = first["x"], second["x"]
    mine[0] = 1
    second["y"] = mine
    assert theirs[0] == 1 and first["y"] == theirs
    first.close()
    assert committed() == [1, 0] and theirs and not mine and is_refused_elsewhere()
    with pytest.raises((ValueError, RuntimeError)):
        mine[0] = 5
    theirs[1] = 2
    second.close()
    assert committed() == [1, 2] and not is_refused_elsewhere()


@pytest.mark.parametrize("locking", [None, False])
def test_a_file_that_is_being_written_is_not_replaced(locking):
    with esker.File("a.h5", "a", locking=locking) as f:
        with pytest.raises(OSError, match="cannot be replaced"):
            esker.File("a.h5", "w", locking=locking)
        assert f["x"].shape == (2,)


@pytest.mark.parametrize("option", [{"durable": True}, {"confine": True}, {"libver": "latest"}])
def test_an_option_that_the_first_writer_lacks_is_refused_by_name(option):
    with esker.File("a.h5", "a"), pytest.raises(OSError, match=next(iter(option))):
        esker.File("a.h5", "a", **option)
    with esker.File("a.h5", "a", **option), esker.File("a.h5", "a", **option), esker.File("a.h5", "a") as f:
        f["x"][:] = 3
    assert committed() == [3, 3]


def test_other_handles_never_commit_half_of_a_transaction():
    with esker.File("a.h5", "a") as f:
        f["x"][0] = 1
        with esker.File("a.h5") as reader:
            assert reader["x"][0] == 1
        with suppress(KeyError), f.transaction():
            f["x"][0] = 2
            with esker.File("a.h5", "a") as second:
                second["x"][1] = 2
            esker.File("a.h5", "a")
            with esker.File("a.h5") as reader:
                assert reader["x"][:].tolist() == [1, 0]
            assert f["x"][:].tolist() == [2, 2]
            raise KeyError
    assert committed() == [1, 0]


def test_closing_a_handle_inside_its_transaction_drops_that():
    with esker.File("a.h5", "a") as first:
        second = esker.File("a.h5", "a")
        with pytest.raises(Exception, match="closed inside"), second.transaction():
            second["x"][0] = 1
            second.close()
        first["x"][1] = 2
    assert committed() == [0, 2]


def test_threads_open_and_close_one_file():
    def add(number):
        with esker.File("a.h5", "a") as f:
            f.require_group("all")[str(number)] = number

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(200)))
    with esker.File("a.h5") as f:
        assert len(f["all"]) == 200


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_does_not_share_the_writer():
    with esker.File("a.h5", "a") as f:
        f["x"][0] = 1
        if (child := os.fork()) == 0:
            status = 1
            try:
                esker.File("a.h5", "a")
            except BlockingIOError:
                status = int(esker.File("a.h5")["x"][0])
            finally:
                os._exit(status)
        assert os.waitpid(child, 0)[1] == 0


def lead(name="master.h5", to="a.h5", path="x"):
    master, layout = esker.File(name, "a"), esker.VirtualLayout((2,), "i8")
    layout[:] = esker.VirtualSource(to, path, (2,))
    master.create_virtual_dataset("view", layout)
    master["link"] = esker.ExternalLink(to, path)
    return master


@WAYS
def test_links_and_sources_share_the_writer(way):
    with esker.File("a.h5", "a") as source, lead() as master:
        with suppress(KeyError), master.transaction():
            source["x"][0] = 1
            assert master[way][0] == 1 and committed() == [0, 0]
            raise KeyError
        with suppress(KeyError), master.transaction():
            master[way][1] = 9
            source.flush()
            assert source["x"][1] == 9
            raise KeyError
        assert source["x"][:].tolist() == [1, 0]
        master[way][1] = 2
        master.close()
        assert committed() == [1, 2]
        source["x"][0] = 3
    assert committed() == [3, 2] and not is_refused_elsewhere()


@WAYS
@pytest.mark.parametrize("in_transaction", [False, True])
def test_two_writers_write_through_links_to_each_other_from_two_threads(way, in_transaction):
    def work(name):
        for turn in range(50):
            with esker.File(name, "a") as f:
                both_open.wait(60)
                f[way][1] = turn
                f["x"][0] = turn
                both_open.wait(60)
                with f.transaction() if in_transaction else nullcontext():
                    f.flush()
                both_open.wait(60)

    shutil.copy("a.h5", "b.h5")
    lead("a.h5", "b.h5").close()
    lead("b.h5", "a.h5").close()

    def both():
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(work, ["a.h5", "b.h5"]))

    both_open = threading.Barrier(2)
    in_child(both)
    assert committed() == committed("b.h5") == [49, 49]


@pytest.mark.parametrize("fails", [False, True])
def test_a_transaction_that_comes_back_through_a_link_ends_in_both_files(fails):
    shutil.copy("a.h5", "b.h5")
    with lead("a.h5", "b.h5") as a, lead("b.h5", "a.h5") as b:
        with suppress(KeyError), a.transaction():
            a["link"][0] = b["link"][0] = 1
            if fails:
                raise KeyError
        assert committed() == committed("b.h5") == [not fails, 0]


@WAYS
@pytest.mark.parametrize("replace", [os.replace, shutil.copy])
def test_a_write_goes_to_the_file_that_has_replaced_a_source(way, replace):
    shutil.copy("a.h5", "new.h5")
    with lead() as master:
        held = master[way]
        held[0] = 1
        master.flush()
        assert held[0] == 1
        replace("new.h5", "a.h5")
        master[way][1] = 2
    assert committed() == [0, 2]


def test_a_writer_that_only_reads_a_source_leaves_it_to_netcdf():
    create("NETCDF4").close()
    with lead(to="a.nc", path="v") as master:
        view = master["view"]
        assert view[0] == 1
        with Dataset("a.nc", "a") as source:
            source["v"][0] = 5
            assert view[0] == 5


def test_threads_that_require_one_name_by_two_ways_get_one_whole_object():
    def require(group, folder):
        found = []
        for turn in range(100):
            barrier.wait(60)
            found.append(group.require_dataset(f"{folder}/{turn}", (2,), "i4", data=[len(folder)] * 2)[1])
        return found

    with esker.File("a.h5", "a") as source, lead(path="/") as master, ThreadPoolExecutor(2) as pool:
        assert master._file_of("link/new/name").key == source._file_of("name").key
        barrier = threading.Barrier(2)
        first, second = pool.map(require, [source, master], ["g", "link/g"])
        assert first == second


def test_no_interrupt_is_lost_in_the_callback_of_a_weak_reference():
    with esker.File("a.h5", "a") as f:
        f.require_group("g")
        files = set()
        sys.setprofile(lambda frame, event, argument: files.add(frame.f_code.co_filename))
        try:
            f.require_group("g")
        finally:
            sys.setprofile(None)
    assert files and weakref.__file__ not in files


class Either:
    """The array `v` of a file of any kind."""

    def __init__(self, kind):
        self.kind = kind
        create(kind if kind.startswith("NETCDF") else "NETCDF4").close()

    def open(self, mode="a", **options):
        if self.kind.startswith("NETCDF"):
            return Dataset("a.nc", mode, **options)
        return esker.File("a.nc", mode, **options, **({"driver": "core"} if self.kind == "core" else {}))

    def flush(self, file):
        file.sync() if isinstance(file, Dataset) else file.flush()

    def values(self):
        with self.open("r") as f:
            return f["v"][:].tolist()


@pytest.fixture(params=["NETCDF4", "NETCDF3_CLASSIC", "hdf5", "core"])
def either(request):
    return Either(request.param)


@pytest.mark.parametrize("stage", ["read", "changed", "flushed", "changed again"])
@pytest.mark.parametrize("reopens", [True, False])
def test_a_writer_whose_file_is_copied_over_never_writes_again(either, stage, reopens):
    shutil.copy("a.nc", "template")
    os.utime("a.nc", (0, 0))
    stale = either.open()
    if stage != "read":
        stale["v"][:] = stale["v"][:] + 10
    if stage in ("flushed", "changed again"):
        either.flush(stale)
    if stage == "changed again":
        stale["v"][1] = 7
    if stage == "changed" and not reopens:
        os.utime("a.nc")
        stale.close()
        assert either.values() == [11, 12], "a touch costs a closing writer nothing"
        return
    shutil.copy("template", "a.nc")
    with either.open() if reopens else nullcontext() as fresh:
        if reopens:
            assert fresh["v"][:].tolist() == [1, 2]
            fresh["v"][0] = 3
        with pytest.raises(Exception, match="overwritten") if "changed" in stage else nullcontext():
            stale.close()
    assert either.values() == [3 if reopens else 1, 2]
    assert reopens or filecmp.cmp("template", "a.nc", shallow=False)


def test_a_transaction_waits_for_another_handles(either):
    def add(_):
        with either.open() as f, f.transaction():
            f["v"][0] = f["v"][0] + 1

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(60)))
    assert either.values() == [61, 2]


def test_a_thread_that_has_a_transaction_waits_for_no_other():
    def nest():
        with esker.File("b.h5", "w") as b, b.transaction(), esker.File("a.h5", "a") as second:
            second.transaction().__enter__()

    with esker.File("a.h5", "a") as f, f.transaction(), ThreadPoolExecutor(1) as pool:
        assert "cannot wait" in str(pool.submit(nest).exception(60))


def test_a_wait_for_a_transaction_can_be_interrupted():
    with esker.File("a.h5", "a") as f, esker.File("a.h5", "a") as second, ThreadPoolExecutor(1) as pool:
        other = f.transaction()
        pool.submit(other.__enter__).result()
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.1, _thread.interrupt_main).start()
            second.transaction().__enter__()
        other.__exit__(None, None, None)
        with second.transaction():
            second["x"][0] = 1
    assert committed() == [1, 0]


def test_a_handle_learns_that_another_threads_rollback_dropped_its_changes(either):
    with either.open() as f, ThreadPoolExecutor(1) as pool:
        second = either.open()
        with suppress(KeyError), f.transaction():
            pool.submit(second["v"].__setitem__, 0, 5).result()
            raise KeyError
        for end in lambda: either.flush(second), second.close:
            with pytest.raises((ValueError, RuntimeError), match="were dropped"):
                end()
        f["v"][1] = 3
    assert either.values() == [1, 3]


@WAYS
def test_a_file_learns_that_another_thread_dropped_what_it_wrote_through_a_link(way):
    master = lead()
    with esker.File("a.h5", "a") as f, ThreadPoolExecutor(1) as pool, suppress(KeyError), f.transaction():
        pool.submit(lambda: master[way].__setitem__(0, 5)).result()
        raise KeyError
    master.refresh()
    for end in master.flush, master.close:
        with pytest.raises(ValueError, match="were dropped"):
            end()
    assert committed() == [0, 0] and not is_refused_elsewhere()


@pytest.mark.parametrize("mode", ["r", "a"])
def test_a_copy_in_memory_has_what_the_process_wrote_and_needs_no_disk(either, mode):
    memory = {"driver": "core", "backing_store": False} if either.kind == "hdf5" else {"backing_store": False}
    with either.open() as f:
        f["v"][0] = 5
        copy = either.open(mode, **({"diskless": True} if isinstance(f, Dataset) else memory))
    os.truncate("a.nc", 0)
    with copy:
        assert copy["v"][:].tolist() == [5, 2]


def test_an_openpmd_reader_has_what_the_process_wrote():
    openpmd.Series("series.h5", openpmd.Access.create).close()
    with esker.File("series.h5", "a") as f:
        f.attrs["author"] = np.bytes_("me")
        series = openpmd.Series("series.h5", openpmd.Access.read_only)
        assert series.author == "me"
        series.close()


def test_a_flush_does_not_succeed_while_another_threads_transaction_may_drop_its_changes():
    def write():
        with esker.File("a.h5", "a") as second:
            second["x"][1] = 2

    with esker.File("a.h5", "a") as f, f.transaction(), ThreadPoolExecutor(1) as pool:
        f["x"][0] = 1
        with pytest.raises(OSError, match="another thread's transaction"):
            pool.submit(write).result()
    assert committed() == [1, 2]


def test_a_rollback_through_a_link_fails_the_transaction_whose_changes_it_drops():
    with esker.File("master.h5", "w") as master:
        master["link"] = esker.ExternalLink("a.h5", "x")
        linked = master["link"]
        with (
            esker.File("a.h5", "a") as source,
            pytest.raises(ValueError, match="dropped"),
            source.transaction(),
        ):
            source["x"][0] = 1
            with suppress(KeyError), master.transaction():
                linked[1] = 9
                raise KeyError
            source["x"][1] = 2
    assert committed() == [0, 0]


@KINDS
def test_a_netcdf_writer_packs_by_the_attributes_that_another_has_set(format):
    with create(format) as first, Dataset("a.nc", "a") as second:
        assert second["v"][:].tolist() == [1, 2]
        first["v"].scale_factor = 0.5
        assert second["v"][:].tolist() == [0.5, 1]


@KINDS
def test_netcdf_writers_share_a_file(format):
    first = create(format)
    with Dataset("a.nc") as reader:
        assert reader["v"][:].tolist() == [1, 2]
    first.history = "x" * 100_000
    first.sync()
    second, mine = Dataset("a.nc", "a"), first["v"]
    with pytest.raises(OSError, match="cannot be replaced"):
        Dataset("a.nc", "w", format=format)
    second["v"][2] = 3
    assert mine[:].tolist() == [1, 2, 3]
    first.close()
    assert second.isopen() and not first.isopen()
    with pytest.raises(RuntimeError):
        mine[0] = 5
    second["v"][3] = 4
    second.close()
    with Dataset("a.nc") as reader:
        assert reader["v"][:].tolist() == [1, 2, 3, 4]
    create(format).close()


def test_netcdf_and_hdf5_read_each_other_but_do_not_share_a_writer():
    with create("NETCDF4"):
        with pytest.raises(BlockingIOError, match="cannot share"):
            esker.File("a.nc", "a")
        with esker.File("a.nc") as reader:
            assert reader["v"][:].tolist() == [1, 2]


def test_two_handles_take_turns_at_one_history():
    with esker.File("a.h5", "a") as first, esker.File("a.h5", "a") as second:
        histories = VersionedHDF5File(first), VersionedHDF5File(second)
        with histories[0].stage_version("0") as group:
            group.create_dataset("x", data=[0, 0, 0, 0], chunks=(2,))
        for number in range(1, 5):
            with histories[number % 2].stage_version(str(number)) as group:
                group["x"][number - 1] = number
    with esker.File("a.h5") as f:
        found = [VersionedHDF5File(f)[str(number)]["x"][:].tolist() for number in range(5)]
    assert found == [[*range(1, number + 1)] + [0] * (4 - number) for number in range(5)]
