"""A process has one state for each file that it writes, however often and by whatever name it opens it."""

import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import esker
import pytest
from esker.netcdf import Dataset
from esker.versioned import VersionedHDF5File
from processes import in_child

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


def test_links_and_sources_show_what_the_writer_wrote_and_leave_it_its_changes():
    with esker.File("a.h5", "a") as source, esker.File("master.h5", "w") as master:
        layout = esker.VirtualLayout((2,), "i8")
        layout[:] = esker.VirtualSource(source["x"])
        view = master.create_virtual_dataset("view", layout)
        master["link"] = esker.ExternalLink("a.h5", "x")
        with suppress(KeyError), master.transaction():
            for value in 5, 1:
                source["x"][0] = value
                assert view[0] == master["link"][0] == value
            source["x"][1] = 2
            raise KeyError
        with pytest.raises(OSError, match="reading only"):
            master["link"][1] = 9
    assert committed() == [1, 2]


def test_two_writers_that_link_to_each_other_close_from_two_threads():
    def work(name):
        for turn in range(50):
            with esker.File(name, "a") as f:
                both_open.wait(60)
                assert len(f["link"]) == 2
                f["x"][0] = turn
            both_open.wait(60)

    shutil.copy("a.h5", "b.h5")
    for name, other in ("a.h5", "b.h5"), ("b.h5", "a.h5"):
        with esker.File(name, "a") as f:
            f["link"] = esker.ExternalLink(other, "x")

    def both():
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(work, ["a.h5", "b.h5"]))

    both_open = threading.Barrier(2)
    in_child(both)
    assert committed() == [49, 0]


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
    # A classic file moves to another inode.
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
