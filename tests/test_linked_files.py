"""The files that links and virtual datasets lead to: what is read from them, and how long they are locked."""

import os
import resource
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import esker
import h5py
import pytest
from processes import child, in_child


def write(name, value, mode="a", length=4):
    with esker.File(name, mode) as f:
        dataset = f["x"] if "x" in f else f.create_dataset("x", (0,), "i8", maxshape=(None,))
        dataset.resize((length,))
        dataset[:] = value


def lead(name, to, path):
    """Makes a file whose link, view and endless view all lead to one dataset."""
    with h5py.File(name, "w") as f:
        f["link"] = h5py.ExternalLink(to, path)
        layout = h5py.VirtualLayout((4,), "i8")
        layout[:] = h5py.VirtualSource(to, path, (4,))[:4]
        f.create_virtual_dataset("view", layout, fillvalue=-1)
        layout, end = h5py.VirtualLayout((1,), "i8", maxshape=(None,)), h5py.h5s.UNLIMITED
        layout[:end] = h5py.VirtualSource(to, path, (1,), maxshape=(None,))[:end]
        f.create_virtual_dataset("endless", layout)


def is_locked(name):
    try:
        h5py.File(name, "r+").close()
    except BlockingIOError:
        return True
    return False


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("source.h5", 1)
    lead("master.h5", "source.h5", "x")


@pytest.fixture(params=["link", "view", "endless"])
def name(request):
    return request.param


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_a_source_is_locked_while_a_handle_needs_it(name, mode):
    with esker.File("master.h5", mode) as f:
        first, second = f[name], f[name]
        assert first[0] == second[0] == 1
        del first
        assert is_locked("source.h5")
        del second
        assert not is_locked("source.h5")
        write("source.h5", 2, "w")
        assert f[name][0] == 2


def test_a_view_that_outlives_its_file_locks_nothing():
    with esker.File("master.h5") as f:
        view = f["view"]
        assert view[0] == 1
    assert not is_locked("source.h5")


@pytest.mark.parametrize("outer", ["link", "view"])
def test_sources_of_sources_are_kept_followed_and_released(name, outer):
    lead("top.h5", "master.h5", name)
    with esker.File("top.h5") as f:
        dataset = f[outer]
        assert dataset[0] == 1 and is_locked("source.h5")
        write("source.h5", 2)
        assert f.refresh() and dataset[0] == 2
        del dataset
        assert not is_locked("source.h5") and not is_locked("master.h5")


@pytest.mark.parametrize("name", ["link", "view"])
def test_changes_keep_a_source_until_they_are_committed_or_dropped(name):
    with esker.File("master.h5", "r+") as f:
        with pytest.raises(ZeroDivisionError), f.transaction():
            f[name][0] = 2
            assert is_locked("source.h5")
            raise ZeroDivisionError
        assert not is_locked("source.h5") and f[name][0] == 1
        f[name][0] = 3
        f.flush()
        assert not is_locked("source.h5") and f[name][0] == 3


def test_threads_write_through_a_link_that_they_keep_opening():
    def work(at):
        for value in range(100):
            assert f["link"][at] >= 0
            f["link"][at] = value
            f.flush()

    with esker.File("master.h5", "r+") as f, ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(3)))
        assert f["link"][:].tolist() == [99, 99, 99, 1]


def test_a_writers_view_reads_the_last_commit_of_a_source_that_another_writes():
    with esker.File("source.h5", "r+") as source, esker.File("master.h5", "r+") as f:
        view = f["view"]
        assert view[0] == 1
        source["x"][0] = 2
        source.close()
        assert view[0] == 2
        view[1] = 3
        assert view[:].tolist() == [2, 3, 1, 1]


@pytest.mark.parametrize("is_held", [True, False])
@pytest.mark.parametrize("follow", [lambda f: f.refresh(), lambda f: f.wait(0.01)])
def test_a_reader_follows_its_sources(name, is_held, follow):
    with esker.File("source.h5", "r+") as source, esker.File("master.h5") as f:
        held = f[name] if is_held else None
        for value in range(2, 5):
            assert (held or f[name])[0] == value - 1 and not follow(f)
            source["x"].resize((3 + value,))
            source["x"][:] = value
            source.flush()
            assert not is_held or held[0] == value - 1
            assert follow(f)
            assert (held or f[name])[:].tolist() == [value] * (4 if name == "view" else 3 + value)


def test_a_reader_follows_a_source_that_appears_or_is_replaced():
    os.remove("source.h5")
    with esker.File("master.h5") as f:
        endless = f["endless"]
        assert endless.shape == (0,) and not f.refresh()
        for length in (2, 3):
            write("new.h5", length, "w", length)
            os.replace("new.h5", "source.h5")
            assert f.wait(5) and endless[:].tolist() == [length] * length and not f.refresh()


def test_a_view_follows_a_stock_writer():
    script = """if True:
        import h5py
        with h5py.File("source.h5", "w", libver="latest") as f:
            x = f.create_dataset("x", (0,), "i8", maxshape=(None,), chunks=(4,))
            f.swmr_mode = True
            for n in range(3):
                x.resize((n + 1,)); x[n] = n; x.flush()
                input("\\n")
    """
    with (
        subprocess.Popen([sys.executable, "-c", script], stdin=-1, stdout=-1, bufsize=0) as writer,
        esker.File("master.h5") as f,
    ):
        endless = f["endless"]
        for count in (1, 2, 3):
            writer.stdout.readline()
            endless.refresh()
            assert endless[:].tolist() == list(range(count))
            writer.stdin.write(b"\n")


@pytest.mark.parametrize("name", ["link", "view"])
def test_a_forked_child_only_reads_through_its_parents_writer(name):
    def follow(pipe):
        dataset = f[name]
        assert dataset[0] == 1
        with pytest.raises((OSError, ValueError)):
            dataset[1] = 8
        pipe.send("holding")
        pipe.recv()

    with esker.File("master.h5", "r+") as f, child(follow) as running:
        running.receive()
        f[name][0] = 2
        f.flush()
        assert list(f[name][:]) == [2, 1, 1, 1]


def test_more_files_are_written_through_links_than_there_are_descriptors():
    def change():
        most = len(os.listdir("/dev/fd")) + 100
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        with esker.File("master.h5", "r+") as f:
            for name in names:
                f[name] = esker.ExternalLink(name, "x")
                f[name][0] = 2
            f.flush()
            with pytest.raises(ZeroDivisionError), f.transaction():
                for name in names[:70]:
                    f[name][0] = 3
                raise ZeroDivisionError

    names = [f"{number}.h5" for number in range(150)]
    for name in names:
        shutil.copy("source.h5", name)
    in_child(change)
    for name in names:
        with h5py.File(name) as f:
            assert f["x"][0] == 2
