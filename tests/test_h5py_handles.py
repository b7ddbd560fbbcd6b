"""Handles across threads, forks, pickles, Ctrl-C and the end of the process."""

import gc
import os
import pickle
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import esker
import h5py
import numpy as np
import pytest
from conftest import run
from processes import PATIENCE, child, in_child

VALUES = np.arange(200_000, dtype="f4").reshape(400, 500)


@pytest.fixture
def path(tmp_path):
    with h5py.File(tmp_path / "data.h5", "w") as f:
        f.create_dataset("group/array", data=VALUES, chunks=(50, 100), compression="gzip", shuffle=True)
        f["title"] = "déjà vu"
    return tmp_path / "data.h5"


def script(text, *arguments, **options):
    return run(sys.executable, "-c", text, *arguments, timeout=PATIENCE, **options)


def test_two_threads_read_while_a_third_appends(path):
    with esker.File(path, "r+") as f:
        log = f.create_dataset("log", (0,), "i8", maxshape=(None,), chunks=(64,), compression="gzip")
        written = 0

        def append():
            nonlocal written
            for end in range(50, 10_001, 50):
                log.resize((end,))
                log[end - 50 :] = np.arange(end - 50, end)
                written = end
                if end % 500 == 0:
                    f.flush()

        def read(appending):
            while True:
                finished, end = appending.done(), written
                assert np.array_equal(log[:end], np.arange(end))
                assert np.array_equal(f["group/array"][end % 400], VALUES[end % 400])
                if finished:
                    return end

        with ThreadPoolExecutor(3) as pool:
            appending = pool.submit(append)
            assert list(pool.map(read, [appending] * 2)) == [10_000] * 2


def test_a_read_that_is_waiting_holds_up_no_other_thread(path):
    entered, released = threading.Event(), threading.Event()

    class Slow:
        def __init__(self, file):
            self.seek, self.tell, self._file, self.is_slow = file.seek, file.tell, file, False

        def read(self, size):
            if self.is_slow:
                entered.set()
                assert released.wait(PATIENCE)
            return self._file.read(size)

    with open(path, "rb") as raw, esker.File(slow := Slow(raw)) as f, ThreadPoolExecutor(1) as pool:
        array = f["group/array"]
        assert array[0, 0] == 0
        slow.is_slow = True
        waiting = pool.submit(lambda: array[399, 499])
        assert entered.wait(PATIENCE)
        # The same dataset, from a chunk that is decoded already.
        assert array[1, 1] == VALUES[1, 1]
        released.set()
        assert waiting.result() == VALUES[399, 499]


def test_read_handles_pickle(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    with esker.File(path.name) as f:
        pickled = pickle.dumps([f, f["group"], f["group/array"], f["title"].asstr()])
    monkeypatch.chdir("/")
    file, group, array, title = pickle.loads(pickled)
    assert (type(file), list(group), title[()]) == (esker.File, ["array"], "déjà vu")
    assert np.array_equal(array, VALUES)


def test_what_cannot_be_opened_again_does_not_pickle(path):
    with open(path, "rb") as raw, esker.File(raw) as borrowed, esker.File(path, "r+") as writer:
        for handle in (borrowed["title"], writer["title"], writer):
            with pytest.raises(TypeError, match="opened by name, in mode 'r'"):
                pickle.dumps(handle)


def test_a_forked_child_reads_through_its_parents_handle(path):
    with esker.File(path) as f:
        array = f["group/array"]
        assert np.array_equal(array, VALUES)

        def read_and_close():
            same = np.array_equal(array[::2], VALUES[::2])
            f.close()
            return same

        assert in_child(read_and_close)
        assert np.array_equal(array, VALUES)


def test_a_forked_child_that_refreshes_leaves_its_parent_the_snapshot(path):
    with esker.File(path, "r+") as writer:
        writer.attrs["turn"] = 0
        writer.flush()
        with esker.File(path) as reader:
            for turn in range(1, 8):
                writer["group/array"][:] = turn
                writer.flush()
                assert in_child(lambda: reader.refresh() and reader["group/array"][0, 0]) == turn
            assert np.array_equal(reader["group/array"], VALUES)


def test_a_forked_child_neither_writes_nor_commits_for_its_parent(path):
    def meddle(f):
        with pytest.raises(OSError, match="forked"):
            f.attrs["child"] = 1
        f.close()

    with esker.File(path, "r+") as f:
        f.attrs["parent"] = 1
        before = path.read_bytes()
        in_child(meddle, f)
        assert path.read_bytes() == before
    with h5py.File(path) as f:
        assert list(f.attrs) == ["parent"]


@pytest.mark.parametrize("call", ["read", "wait"])
def test_ctrl_c_interrupts_a_long_call_and_the_handle_goes_on(tmp_path, call):
    with esker.File(tmp_path / "long.h5", "w") as f:
        # Each element that is read costs the decoding of 16 MB: minutes in all.
        array = f.create_dataset("array", (20_000, 1 << 24), "u1", chunks=(1, 1 << 24), compression="gzip")
        array[0] = 7
        _, stored = array.id.read_direct_chunk((0, 0))
        for row in range(1, 3000):
            array.id.write_direct_chunk((row, 0), stored)

    def interrupted(pipe):
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with esker.File(tmp_path / "long.h5") as f:
            array = f["array"]
            with pytest.raises(KeyboardInterrupt):
                threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
                found = array[:, 0] if call == "read" else f.wait()
                pipe.send(f"it ran to its end: {found}")
            pipe.send(array[5, 5])

    with child(interrupted) as reader:
        assert reader.receive() == 7


@pytest.mark.parametrize(
    "ending", ["pass", "raise SystemExit(3)", "1 / 0", "del f, d", "cycle = [f]; cycle += [cycle]"]
)
def test_an_orderly_exit_commits(tmp_path, ending):
    text = "import esker, sys; f = esker.File(sys.argv[1], 'w'); d = f.create_dataset('d', data=[1, 2])\n"
    script(text + ending, tmp_path / "left.h5", check=False)
    with h5py.File(tmp_path / "left.h5", "r+") as f:
        assert f["d"][:].tolist() == [1, 2]


@pytest.mark.parametrize(
    "text",
    [
        "atexit.register(lambda: f.create_dataset('d', data=[1, 2]))\nimport esker\nf = OPEN",
        "import esker\nf = OPEN\nclass Log:\n def __del__(self): f['d'] = [0, 2]; f['d'][[0]] = 1\n"
        "log = Log()",
        "import esker\nf = OPEN; f['d'] = [1, 2]; ctypes.pythonapi.Py_IncRef(ctypes.py_object(f))",
        "import esker\nf = esker.File(open(sys.argv[1], 'w+b', 0), 'w'); f['d'] = [1, 2]",
    ],
    ids=["handler", "destructor", "leaked", "file object"],
)
def test_a_file_is_closed_after_all_that_runs_at_the_exit(tmp_path, text):
    text = "import atexit, ctypes, sys\n" + text.replace("OPEN", "esker.File(sys.argv[1], 'w')")
    assert script(text, tmp_path / "left.h5").stderr == b""
    assert b"ESKERLOG" not in (tmp_path / "left.h5").read_bytes()[-128:]
    with h5py.File(tmp_path / "left.h5") as f:
        assert f["d"][:].tolist() == [1, 2]


def test_daemon_threads_that_are_still_reading_do_not_spoil_the_exit(path):
    text = """
import esker, sys, threading, time
array, started = esker.File(sys.argv[1])["group/array"], threading.Barrier(4)
def read():
    started.wait()
    while True:
        array[0]
class Slow:
    def __del__(self, sleep=time.sleep):
        sleep(0.1)
sys.modules["slow"] = Slow()
for _ in range(3):
    threading.Thread(target=read, daemon=True).start()
started.wait()
time.sleep(0.1)
"""
    assert script(text, path).stderr == b""


def test_an_exit_inside_a_transaction_commits_none_of_it(tmp_path):
    text = "import esker, sys; f = esker.File(sys.argv[1], 'w'); f['a'] = 1\n"
    text += "t = f.transaction(); t.__enter__(); f['b'] = 2"
    assert script(text, tmp_path / "left.h5").stderr == b""
    with h5py.File(tmp_path / "left.h5") as f:
        assert list(f) == ["a"]


def test_handles_that_are_never_closed_do_no_harm(path):
    kept = [esker.File(path)["title"] for _ in range(50)]
    assert {title.asstr()[()] for title in kept} == {"déjà vu"}
    esker.File(path, "r+").attrs["dropped"] = 1
    assert esker.File(path).attrs["dropped"] == 1
    del kept
    gc.collect()
    descriptors = len(os.listdir("/dev/fd"))
    for _ in range(50):
        assert esker.File(path)["group"]["array"][0, 1] == 1
    assert len(os.listdir("/dev/fd")) == descriptors
    with h5py.File(path, "w"):
        pass


def test_a_dataset_keeps_its_file_open(path):
    array = esker.File(path, "r+")["group/array"]
    gc.collect()
    array[0, 0] = -1
    array.file.close()
    assert not array
    with h5py.File(path) as f:
        assert f["group/array"][0, 0] == -1


def test_files_on_one_file_object_do_not_seek_between_each_others_seeks_and_reads(path):
    sought, overtaken = threading.Event(), threading.Event()

    class Watched:
        def __init__(self, file):
            self.read, self.tell, self._file, self.is_armed = file.read, file.tell, file, False

        def seek(self, *place):
            self._file.seek(*place)
            if self.is_armed and not sought.is_set():
                sought.set()
                overtaken.wait(0.2)

    with open(path, "rb") as raw, ThreadPoolExecutor(1) as pool:
        watched = Watched(raw)
        first, second = (esker.File(watched)["group/array"] for _ in range(2))
        watched.is_armed = True
        waiting = pool.submit(lambda: first[399, 499])
        assert sought.wait(PATIENCE)
        assert second[0, 1] == VALUES[0, 1]
        overtaken.set()
        assert waiting.result() == VALUES[399, 499]


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_the_core_driver_reads_from_memory(path, mode):
    with esker.File(path, mode, driver="core") as f:
        os.truncate(path, 0)
        assert (f["group/array"][...] == VALUES).all()


def test_the_core_driver_writes_commits_and_loads_them(path):
    with esker.File(path, "r+", driver="core") as writer:
        writer["count"] = [0]
        writer.flush()
        with esker.File(path, driver="core") as reader:
            for count in (1, 2):
                writer["count"][0] = count
                writer.flush()
                assert reader["count"][0] == count - 1
                assert reader.wait(PATIENCE)
            writer.close()
            image = path.read_bytes()
            os.truncate(path, 0)
            assert reader["count"][0] == 2
    assert esker.File.in_memory(image)["count"][0] == 2
