"""BP5 writers that are at work, killed or followed, and the indexes that they leave."""

import os
import random
import resource
import shutil
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
from adios2.bindings import Mode, StepMode, StepStatus
from bp5_oracle import listing, opened, our_step, our_steps, put, stock_steps
from conftest import ESKER, ROOT, esker, memory_cap, run

STEPS = ESKER.parent / "examples" / "steps"
VALUES = 700


def stock_write(path, mode, first, counts):
    """Writes as the `steps` example does."""
    with opened(path, mode) as (io, engine):
        io.DefineAttribute("units", "m")
        for count in counts:
            for step in range(first, first + int(count)):
                engine.BeginStep()
                io.RemoveAttribute("step")
                io.DefineAttribute("step", np.array(step, "u8"))
                put(io, engine, "x", np.r_[float(step), 1:VALUES], (VALUES,), (0,))
                engine.EndStep()
            first += int(count)
            print(first, flush=True)


def expected(step):
    block = {"start": [0], "count": [VALUES], "values": [step, *range(1, VALUES)]}
    return {"x": ("double", [VALUES], [block])}, {"step": ("uint64_t", step), "units": ("string", "m")}


@contextmanager
def process(*command):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, **pipes, text=True, bufsize=1, cwd=ROOT / "tests") as child:
        try:
            yield child
        finally:
            child.kill()


def our_writer(path, mode="create"):
    return process(STEPS, mode, path, str(VALUES))


def stock_writer(path):
    code = "import sys, test_bp5_writers as it; it.stock_write(sys.argv[1], it.Mode.Write, 0, sys.stdin)"
    return process(sys.executable, "-c", code, path)


def advance(writer, steps):
    print(steps, file=writer.stdin)
    return int(writer.stdout.readline())


def close(writer):
    writer.stdin.close()
    assert writer.wait() == 0


def append(path, steps):
    return int(run(STEPS, "append", path, str(VALUES), input=b"%d\n" % steps).stdout)


def test_the_libraries_append_in_turn_across_keyframes(tmp_path):
    path = tmp_path / "a.bp"
    stock_write(path, Mode.Write, 0, [3])
    append(path, 2000)
    stock_write(path, Mode.Append, 2003, [2])
    assert append(path, 300) == 2305
    assert stock_steps(path) == [expected(step) for step in range(2305)]
    for step in [0, 3, 256, 1792, 2002, 2003, 2005, 2048, 2304]:
        assert our_step(path, step, ()) == expected(step)
    assert b"2305 steps and 2305 blocks" in esker("check", path).stdout


def test_stock_follows_our_writer(tmp_path):
    with our_writer(tmp_path / "a.bp") as writer:
        advance(writer, 1)
        with opened(tmp_path / "a.bp", Mode.Read) as (io, engine):
            for step in range(3):
                assert engine.BeginStep(StepMode.Read, 0.0) == StepStatus.OK
                assert io.InquireAttribute("step").Data().tolist() == [step]
                engine.EndStep()
                assert engine.BeginStep(StepMode.Read, 0.0) == StepStatus.NotReady
                advance(writer, 1) if step < 2 else close(writer)
            assert engine.BeginStep(StepMode.Read, 0.0) == StepStatus.EndOfStream


@pytest.mark.parametrize(
    ("start", "end", "last"),
    [
        (our_writer, close, "the writer closed the dataset"),
        (our_writer, subprocess.Popen.kill, "the writer died"),
        (stock_writer, close, "the writer closed the dataset"),
    ],
)
def test_watch(tmp_path, start, end, last):
    with start(tmp_path / "a.bp") as writer:
        advance(writer, 2)
        with process(ESKER, "watch", "-n", "2", tmp_path / "a.bp") as watcher:
            assert watcher.stdout.readline().endswith("a.bp: 2 steps\n")
            advance(writer, 1)
            lines = [watcher.stdout.readline().strip() for _ in range(4)]
            assert lines[1:] == ["step 2", f"x {VALUES}", "attribute step = 2"]
            end(writer)
            assert last in watcher.stdout.read()
            assert watcher.wait() == 0


def test_a_live_writer_is_left_alone(tmp_path):
    path = tmp_path / "a.bp"
    with our_writer(path) as writer:
        advance(writer, 2)
        for command in [(STEPS, "create", path, "0"), (STEPS, "append", path, "0"), (ESKER, "repair", path)]:
            assert b"writ" in run(*command, check=False, input=b"").stderr
        assert listing(path)["state"] == "open"
        advance(writer, 1)
        close(writer)
    assert stock_steps(path) == [expected(step) for step in range(3)]


def test_kills_lose_no_committed_step(tmp_path):
    path, rng, count = tmp_path / "a.bp", random.Random(1), 0
    for number in range(12):
        with our_writer(path, "append") as writer:
            assert advance(writer, 0) == count
            writer.stdin.write("1\n" * 200)
            for _ in range(rng.randrange(1, 40)):
                committed = int(writer.stdout.readline())
            writer.kill()
            committed = max([committed, *map(int, writer.stdout)])
        found = listing(path)
        count = found["steps"]
        assert found["state"] == "abandoned" and count in (committed, committed + 1)
        assert our_step(path, count - 1, ()) == expected(count - 1)
        assert b"its writer died" in esker("check", path).stdout
        if number % 3 == 2:
            assert esker("repair", path).stdout.endswith(b"closed the dataset after %d steps\n" % count)
    assert esker("repair", path).stdout.endswith(b"nothing to repair\n")
    assert stock_steps(path) == [expected(step) for step in range(count)]


def test_what_a_killed_writer_of_the_first_release_left(tmp_path):
    path = shutil.copytree(ROOT / "tests" / "fixtures" / "killed.bp", tmp_path / "a.bp")
    assert (listing(path)["state"], listing(path)["steps"]) == ("abandoned", 258)
    last = our_step(path, 257, ())
    esker("repair", path)
    assert last == stock_steps(path)[-1] and last[1] == expected(257)[1]


def test_a_killed_stock_writer_is_repaired_and_appended_to(tmp_path):
    path = tmp_path / "a.bp"
    with stock_writer(path) as writer:
        advance(writer, 3)
    with (path / "md.0").open("ab") as metadata:
        metadata.write(b"half a step")
    assert our_steps(path) == [expected(step) for step in range(3)]
    assert b"esker repair" in run(STEPS, "append", path, "0", check=False, input=b"").stderr
    esker("repair", path)
    stock_write(path, Mode.Append, 3, [1])
    append(path, 1)
    assert stock_steps(path) == [expected(step) for step in range(5)]


@pytest.mark.parametrize("damage", ["cut inside a record", "cut between records", "overwritten"])
def test_a_damaged_index_keeps_the_steps_before_the_damage(tmp_path, damage):
    path = tmp_path / "a.bp"
    stock_write(path, Mode.Write, 0, [6])
    index = (path / "md.idx").read_bytes()
    head, tail = index[: -2 * 41], index[-2 * 41 :]
    damaged = head + {"cut inside a record": tail[:20], "overwritten": b"\xff" * 9 + tail[9:]}.get(
        damage, b""
    )
    (path / "md.idx").write_bytes(damaged)
    for command in [("ls",), ("check",), ("ls", "--step", "4")]:
        done = esker(*command, path, check=False)
        assert done.returncode == 1 and b"the 4 steps before that can be read" in done.stderr + done.stdout
    assert our_step(path, 3, ()) == expected(3)
    assert b"cut the damaged index back to 4 steps" in esker("repair", path).stdout
    assert (path / "md.idx.damaged").read_bytes() == damaged
    assert stock_steps(path) == [expected(step) for step in range(4)]


def test_check_names_the_variable_whose_data_is_cut_off(tmp_path):
    append(tmp_path / "a.bp", 3)
    os.truncate(tmp_path / "a.bp" / "data.0", 8 * VALUES + 1)
    done = esker("check", tmp_path / "a.bp", check=False)
    assert done.returncode == 1 and b"x: " in done.stdout and b"step 1: data.0" in done.stdout


def test_a_long_dataset_is_written_in_little_memory(tmp_path):
    path, cap = tmp_path / "a.bp", memory_cap(8 << 20, resource.RLIMIT_DATA)
    run(STEPS, "create", path, "0", input=b"100000\n", preexec_fn=cap)
    assert our_step(path, 99_999, ()) == ({}, expected(99_999)[1])
