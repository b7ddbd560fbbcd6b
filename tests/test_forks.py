"""A forked child shares its parent's locks. Neither may harm the other through them."""

import multiprocessing
import os
import signal
import threading
from contextlib import contextmanager

import esker
import esker.netcdf
import h5py
import pytest

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@contextmanager
def child(work):
    """Forks now. Gives a function that has the child run `work`, and returns its result or error."""

    def serve():
        while theirs.recv():
            try:
                theirs.send(work())
            except OSError as error:
                theirs.send(str(error))

    def ask():
        ours.send(True)
        assert ours.poll(60)
        return ours.recv()

    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(target=serve)
    process.start()
    try:
        yield ask
    finally:
        ours.send(False)
        process.join()


def write(path, value):
    with esker.File(path, "a") as f:
        f.require_dataset("data", (100,), "i4")[:] = value


@pytest.fixture
def path(tmp_path):
    write(tmp_path / "file.h5", 0)
    return tmp_path / "file.h5"


def test_a_child_keeps_the_snapshot_while_its_parent_does_and_then_expires(path):
    with esker.File(path) as reader, child(lambda: int(reader["data"][0])) as ask:
        for value in (1, 2, 3):
            write(path, value)
            assert ask() == 0
        assert reader.refresh()
        write(path, 4)
        assert "snapshot expired" in ask()


def test_a_child_that_has_not_read_since_a_log_came_and_went_expires(path):
    with esker.File(path) as reader, child(lambda: int(reader["data"][0])) as ask:
        with esker.File(path, "r+") as writer:
            writer["data"][:] = 1
            writer.flush()
            assert reader.refresh()
        assert b"ESKERLOG" not in path.read_bytes() and "snapshot expired" in ask()


def test_a_child_that_refreshes_leaves_its_parent_the_snapshot(path):
    with esker.File(path) as reader, child(lambda: (reader.refresh(), int(reader["data"][0]))) as ask:
        for value in (1, 2, 3):
            write(path, value)
            assert ask() == (True, value)
        assert reader["data"][0] == 0


def test_a_child_does_not_keep_the_lock_of_a_writer_that_has_closed(path):
    with esker.File(path, "r+") as writer, child(lambda: None):
        writer.close()
        write(path, 1)
        with h5py.File(path, "r+") as f:
            assert f["data"][0] == 1


def status_of_child(work):
    if (child := os.fork()) == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(20)
            os._exit(0 if work() else 1)
        finally:
            os._exit(2)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


@contextmanager
def repeating(*works):
    def repeat(work):
        while not stop.is_set():
            work()

    stop = threading.Event()
    threads = [threading.Thread(target=repeat, args=(work,)) for work in works]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()


@pytest.mark.parametrize("kind", ["path", "file object", "open file", "netCDF"])
def test_a_child_reads_through_a_handle_that_other_threads_were_using(tmp_path, kind):
    path = tmp_path / "file.nc"
    with esker.netcdf.Dataset(path, "w") as f:
        f.createDimension("x", 100)
        f.createVariable("data", "i4", ("x",), zlib=True, chunksizes=(10,))[:] = 7

    class Positional:
        """Needs the GIL for each read, while the file is locked."""

        def seek(self, offset, whence=0):
            self.at = offset + (len(image) if whence else 0)

        def tell(self):
            return self.at

        def read(self, size):
            os.sched_yield()
            self.at += size
            return image[self.at - size : self.at]

    def read():
        return f["data"][:].sum() == 700

    with open(path, "rb") as opened:
        image, source = path.read_bytes(), {"file object": Positional(), "open file": opened}.get(kind, path)
        f = esker.netcdf.Dataset(path) if kind == "netCDF" else esker.File(source, rdcc_nbytes=0)
        with f, repeating(read, read, f.refresh):
            assert [status_of_child(read) for _ in range(25)] == [0] * 25
        assert opened.tell() == 0


def test_a_fork_does_not_wait_for_a_thread_that_waits_for_the_child(path):
    with esker.File(path) as reader:
        waiting = threading.Timer(0, reader.wait, (60,))
        waiting.start()
        waiting.join(0.05)
        assert status_of_child(lambda: write(path, 1) is None) == 0
        waiting.join()
        assert reader["data"][0] == 1


def test_a_child_never_reads_space_that_the_parent_has_reused(tmp_path):
    with esker.File(tmp_path / "a.h5", "w") as f:
        old = f.create_dataset("old", data=[1.0] * 5000)
        f.flush()
        with child(lambda: old[:].max()) as ask:
            for count in range(3):
                old[count] = 0
                f.flush()
            assert ask() == 1
            old[:] = 2
            f.flush()
            f["new"] = [3.0] * 5000
            f.flush()
            assert "reused space since the fork" in ask()
