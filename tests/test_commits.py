"""Commits from Python: transactions, killed writers, full disks, and readers in other processes."""

import errno
import itertools
import random
import resource
import signal
import threading
import time
from contextlib import suppress

import esker
import esker.netcdf
import h5py
import numpy as np
import pytest
from conftest import esker as program
from conftest import outcome
from processes import child, in_child

SIGNALS = ["plain", "deflated", "two unlimited axes"]
ROWS = 5


def begin(path, library=esker, **options):
    with library.File(path, "w", **options) as f:
        f.create_dataset("plain", (0, 2), "i4", maxshape=(None, 2), chunks=(8, 2))
        f.create_dataset("deflated", (0, 2), "i4", maxshape=(None, 2), chunks=(8, 2), compression="gzip")
        f.create_dataset("two unlimited axes", (0, 2), "i4", maxshape=(None, None), chunks=(3, 1))
        f.create_dataset("notes", (0,), library.string_dtype(), maxshape=(None,), chunks=(4,))
        f.create_dataset("state", data=np.zeros(3000, "i4"))
        f.create_group("runs")
        f.attrs["step"] = 0


def rows(step):
    return np.repeat(np.arange(1, step + 1), 2 * ROWS).reshape(-1, 2)


def append(f, step):
    for name in SIGNALS:
        f[name].resize(step * ROWS, axis=0)
        f[name][-ROWS:] = step


def advance(f):
    """One step's changes, of every kind and to many objects."""
    step = int(f.attrs["step"]) + 1
    append(f, step)
    f["notes"].resize((step,))
    f["notes"][-1] = f"step {step}"
    f["state"][:] = step
    f["runs"].create_group(str(step)).attrs["title"] = f"run {step}"
    if step > 20:
        del f["runs"][str(step - 20)]
    f.attrs["step"] = step
    return step


def steps_shown(f):
    """The step that each object is at. Each must be whole."""
    found = {"/": int(f.attrs["step"]), "state": int(f["state"][0]), "notes": len(f["notes"])}
    assert (f["state"][:] == found["state"]).all()
    assert list(f["notes"].asstr()) == [f"step {n + 1}" for n in range(found["notes"])]
    for name in SIGNALS:
        found[name] = len(f[name]) // ROWS
        assert np.array_equal(f[name], rows(found[name])), name
    last = found["runs"] = max(map(int, f["runs"]), default=0)
    titles = {int(name): run.attrs["title"] for name, run in f["runs"].items()}
    assert titles == {n: f"run {n}" for n in range(max(1, last - 19), last + 1)}
    return found


def step_shown(f):
    (step,) = set(steps_shown(f).values())
    return step


def write_until_killed(pipe, path, reports=float("inf")):
    with esker.File(path, "r+") as f:
        while True:
            step = advance(f)
            f.flush()
            if step <= reports:
                pipe.send(step)


def last_sent(writer):
    step = None
    try:
        while True:
            step = writer.receive()
    except EOFError:
        return step


@pytest.fixture
def path(tmp_path):
    begin(tmp_path / "log.h5")
    return tmp_path / "log.h5"


@pytest.mark.parametrize("maker", [esker, h5py], ids=lambda module: module.__name__)
def test_after_each_of_50_kills_the_file_is_at_its_last_commit_and_h5py_reads_it(tmp_path, maker):
    path, rng = tmp_path / "log.h5", random.Random(1)
    begin(path, maker)
    for _ in range(50):
        with child(write_until_killed, path) as writer:
            first = writer.receive()
            time.sleep(rng.random() / 100)
            writer.kill()
            reported = last_sent(writer) or first
        with esker.File(path) as f:
            step = step_shown(f)
        assert step in (reported, reported + 1)
        with h5py.File(path) as f:
            assert set(steps_shown(f).values()) <= {step - 1, step}
    program("check", path)


@pytest.mark.parametrize("room", [3_000, 40_000, 300_000])
def test_a_size_limit_is_an_oserror_that_leaves_the_last_commit(path, room):
    def fill():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size + room,) * 2)
        committed, f = 0, esker.File(path, "r+")
        with pytest.raises(OSError) as full:
            while True:
                step = advance(f)
                f[f"ballast {step}"] = np.arange(1000)
                f.flush()
                committed = step
        with pytest.raises(OSError):
            f.attrs["after"] = 1
        with pytest.raises(OSError, match="earlier write failed"):
            f.close()
        assert not f
        return committed, full.value.errno

    committed, code = in_child(fill)
    assert code == errno.EFBIG
    for library in (esker, h5py):
        with library.File(path) as f:
            assert step_shown(f) == committed
    with esker.File(path, "r+") as f:
        assert advance(f) == committed + 1
    program("check", path)


def test_readers_never_see_half_a_commit(path):
    with child(write_until_killed, path, 1) as writer:
        writer.receive()
        with esker.File(path) as following, esker.File(path) as still:
            first = step = step_shown(still)
            for _ in range(30):
                assert following.wait(60)
                step, before = step_shown(following), step
                assert step >= before
                with esker.File(path) as fresh:
                    assert step_shown(fresh) >= step
            assert step >= first + 29
            assert step_shown(still) == first


def test_a_reader_moves_only_when_it_refreshes(path):
    with esker.File(path, "r+") as writer, esker.File(path) as reader:
        signal = reader["plain"]
        advance(writer)
        assert not reader.refresh() and not reader.wait(0.01)
        writer.flush()
        assert step_shown(reader) == 0
        assert reader.refresh()
        assert step_shown(reader) == 1 and signal.shape == (ROWS, 2)
        advance(writer)
        writer["plain"].flush()
        signal.refresh()
        assert step_shown(reader) == 2
        with pytest.raises(ValueError, match="writer cannot wait"):
            writer.wait(0)


@pytest.mark.parametrize("holder", [esker, h5py], ids=lambda module: module.__name__)
@pytest.mark.parametrize("mode", ["w", "r+", "a"])
def test_a_second_writer_is_refused_before_a_byte_changes(path, holder, mode):
    def hold(pipe):
        with holder.File(path, "r+") as f:
            advance(f)
            f.flush()
            pipe.send("holding")
            pipe.recv()
            advance(f)

    with child(hold) as writer:
        writer.receive()
        before = path.read_bytes()
        with pytest.raises(OSError, match=r"log\.h5.*(writ|open)"):
            esker.File(path, mode)
        assert path.read_bytes() == before
        writer.pipe.send("go on")
        writer.finish()
    with h5py.File(path) as f:
        assert step_shown(f) == 2


def test_a_stock_writer_is_locked_out_too(path):
    with esker.File(path, "r+"), pytest.raises(OSError):
        h5py.File(path, "r+")


@pytest.mark.parametrize(
    "writing, reading", [(esker, h5py), (h5py, esker)], ids=["esker writes", "h5py writes"]
)
def test_swmr_readers_follow_the_other_librarys_appends(tmp_path, writing, reading):
    path = tmp_path / "log.h5"
    begin(path, writing, libver="latest")

    def write(pipe):
        with writing.File(path, "r+", libver="latest") as f:
            f.swmr_mode = True
            for step in range(1, 61):
                append(f, step)
                f.flush()
                pipe.send(step)
                pipe.recv()

    with child(write) as writer:
        step = writer.receive()
        with reading.File(path, "r", swmr=True) as f:
            signals = [f[name] for name in SIGNALS]
            while True:
                for dataset in signals:
                    dataset.refresh()
                    assert np.array_equal(dataset, rows(step))
                writer.pipe.send("next")
                if step == 60:
                    break
                step = writer.receive()
            writer.finish()


@pytest.mark.parametrize("durable", [False, True])
def test_a_transaction_commits_at_its_end(path, durable):
    with esker.File(path, "r+", durable=durable) as f, esker.File(path) as reader:
        with f.transaction():
            advance(f)
            f.flush()
            advance(f)
            assert step_shown(f) == 2 and not reader.refresh()
        assert reader.refresh() and step_shown(reader) == 2


@pytest.mark.parametrize("failure", [ValueError, KeyboardInterrupt])
def test_an_exception_rolls_back_the_transaction_and_nothing_before_it(path, failure):
    with esker.File(path, "r+") as f:
        advance(f)
        kept = f["plain"]
        with pytest.raises(failure), f.transaction():
            advance(f)
            made = f.create_dataset("new/array", data=np.arange(10))
            f.move("state", "moved")
            del f["deflated"]
            raise failure
        assert step_shown(f) == 1 and "new" not in f and kept.shape == (ROWS, 2)
        assert not made
        advance(f)
    with h5py.File(path) as f:
        assert step_shown(f) == 2
    program("check", path)


def test_a_transaction_cannot_nest_nor_be_a_readers(path):
    with esker.File(path, "r+") as f, f.transaction():
        advance(f)
        with pytest.raises(ValueError, match="inside a transaction"), f.transaction():
            pass
    with esker.File(path) as f:
        assert step_shown(f) == 1
        with pytest.raises(OSError, match="open for writing"), f.transaction():
            pass


def test_a_file_that_is_overwritten_for_ever_stops_growing(path):
    sizes = []
    with esker.File(path, "r+") as f:
        noise = f.create_dataset("noise", (20_000,), "f4", chunks=(1000,), compression="gzip")
        for turn in range(120):
            noise[:] = np.random.default_rng(turn).random(20_000)
            f["state"][turn:] = turn
            f.attrs["title"] = "x" * turn
            f.flush()
            sizes.append(path.stat().st_size)
    assert sizes[-1] <= sizes[40]


@pytest.mark.parametrize("opener", [esker.File, esker.netcdf.Dataset])
def test_a_close_from_another_thread_commits_no_half_of_a_transaction(tmp_path, opener):
    def transact(file, started):
        put = file.attrs.__setitem__ if opener is esker.File else file.setncattr
        with suppress(ValueError, RuntimeError, AttributeError, KeyError):
            for number in itertools.count():
                with file.transaction():
                    put("a", number)
                    put("b", number)
                started.set()

    for _ in range(100):
        file, started = opener(tmp_path / "a.h5", "w"), threading.Event()
        thread = threading.Thread(target=transact, args=(file, started))
        thread.start()
        assert started.wait(60)
        file.close()
        thread.join()
        with h5py.File(tmp_path / "a.h5") as found:
            assert found.attrs["a"] == found.attrs["b"]


def test_a_reference_to_a_deleted_object_is_an_error_in_both_libraries(tmp_path):
    path = tmp_path / "a.h5"
    with esker.File(path, "w") as f:
        f["gone"], f["kept"] = [1, 2], [3]
        f.attrs["reference"] = f["gone"].ref
        f.flush()
        del f["gone"]
    for library in esker, h5py:
        with library.File(path) as f, pytest.raises(KeyError):
            f[f.attrs["reference"]]


def keep_in_list(f, reference):
    lists = f.create_dataset("holder", (1,), h5py.vlen_dtype(h5py.ref_dtype))
    lists[0] = np.array([reference], h5py.ref_dtype)


HOLDERS = {
    "attribute": (lambda f, d: f.attrs.create("r", d.ref), lambda f: f.attrs["r"]),
    "region": (lambda f, d: f.attrs.create("r", d.regionref[1:]), lambda f: f.attrs["r"]),
    "dataset": (
        lambda f, d: f.create_dataset("a/b", data=[d.ref], dtype=h5py.ref_dtype),
        lambda f: f["a/b"][0],
    ),
    "list": (lambda f, d: keep_in_list(f, d.ref), lambda f: f["holder"][0][0]),
}


def replace_often(path, sessions, turns=3):
    """Deletes `gone` and makes it again, and gives the file's size after each session."""
    sizes = []
    for _ in range(sessions):
        with esker.File(path, "r+") as f:
            for _ in range(turns):
                del f["gone"]
                f.flush()
                f["gone"] = np.zeros(500)
                f["gone"].dims[0].attach_scale(f["scale"])
                f.flush()
        sizes.append(path.stat().st_size)
    return sizes


def with_scale(path, others=0):
    with esker.File(path, "w") as f:
        f["scale"] = f["gone"] = np.zeros(500)
        f["gone"].dims[0].attach_scale(f["scale"])
        for number in range(others):
            f.create_group(f"others/{number}")
    return path


@pytest.mark.parametrize("others", [0, 300])
@pytest.mark.parametrize("holder", HOLDERS)
def test_a_reference_to_a_deleted_object_never_leads_to_another(tmp_path, holder, others):
    path, (keep, fetch) = with_scale(tmp_path / "a.h5", others), HOLDERS[holder]
    with h5py.File(path, "r+") as f:
        keep(f, f["gone"])

    def follow(library):
        with library.File(path) as f:
            reference = fetch(f)
            return outcome(lambda: f[reference].name)

    for _ in range(20):
        replace_often(path, 1)
        # A reference in this process's memory would keep the address by itself.
        assert in_child(lambda: [follow(esker), follow(h5py)]) == [KeyError] * 2
    program("check", path)


def test_a_reference_in_memory_never_leads_to_another_object(tmp_path):
    path = with_scale(tmp_path / "a.h5")
    with esker.File(path, "r+") as f:
        references = [f["gone"].ref, f.create_group("brief").ref]
        del f["brief"]
        with suppress(ZeroDivisionError), f.transaction():
            references.append(f.create_group("undone").ref)
            raise ZeroDivisionError
        assert "undone" not in f
    for _ in range(10):
        replace_often(path, 1)
        with esker.File(path, "r+") as f:
            f.create_group(str(len(f)))
            for reference in references:
                with pytest.raises(KeyError):
                    f[reference]


@pytest.mark.parametrize("others", [0, 300])
@pytest.mark.parametrize("turns", [1, 8])
def test_a_file_whose_objects_are_replaced_for_ever_stops_growing(tmp_path, others, turns):
    path = with_scale(tmp_path / "a.h5", others)
    sizes = replace_often(path, 400 // turns, turns)
    half = len(sizes) // 2
    assert max(sizes[half:]) <= max(sizes[:half]) + 4096
    program("check", path)


def test_references_into_another_file_keep_no_space(tmp_path):
    def grow(path):
        with esker.File(path, "w") as f:
            for _ in range(100):
                f.pop("group", None)
                f.create_group("group")
                f.flush()
        return path.stat().st_size

    size = grow(tmp_path / "alone.h5")
    with esker.File(tmp_path / "other.h5", "w") as f:
        references = [f.create_group(str(number)).ref for number in range(1000)]
    assert grow(tmp_path / "beside.h5") == size and all(references)


@pytest.mark.parametrize("chunks", [(10,), None])
def test_references_that_were_never_written_keep_no_space(tmp_path, chunks):
    path = with_scale(tmp_path / "a.h5")
    with h5py.File(path, "r+") as f:
        holder = f.create_dataset("holder", (10**10,), h5py.ref_dtype, chunks=chunks)
        if chunks:
            holder[10**9 + 3] = f["gone"].ref
    sizes = replace_often(path, 20, 8)
    assert max(sizes[10:]) <= max(sizes[:10]) + 512
    if chunks:
        with esker.File(path) as f, pytest.raises(KeyError):
            f[f["holder"][10**9 + 3]]


def test_stock_detaches_a_scale_that_had_a_deleted_dataset(tmp_path):
    path = tmp_path / "a.h5"
    with esker.File(path, "w") as f:
        f["scale"] = f["gone"] = [1, 2]
        f["kept"] = [3, 4]
        for name in "gone", "kept":
            f[name].dims[0].attach_scale(f["scale"])
        f.flush()
        del f["gone"]
    with h5py.File(path, "a") as f:
        f["kept"].dims[0].detach_scale(f["scale"])
        assert len(f["kept"].dims[0]) == 0
