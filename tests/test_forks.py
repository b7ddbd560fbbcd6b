"""A forked child shares its parent's locks. Neither may harm the other through them."""

import multiprocessing
from contextlib import contextmanager

import esker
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
