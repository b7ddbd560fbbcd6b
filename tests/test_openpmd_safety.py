"""Series and BP5 datasets on a cluster's mounts, under a quota, and through a loss of power."""

import json
import re
import shutil
import sys

import esker.openpmd as io
import openpmd_api as stock
import pytest
from conftest import ESKER, ROOT, esker, run
from test_mounts import MOUNTS, SERVE, library, start  # noqa: F401

NAMES = ["s.bp5", "s.h5", "s_%T.bp5", "s_%T.h5"]
STEP = SERVE[: SERVE.index("for line in")]
IS_WRITTEN = "assert io.Series({!r}, io.Access.read_only).refresh() is {}"


def indices(path, library=io):  # noqa: F811
    return list(library.Series(str(path), library.Access.read_only).iterations)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def python(code):
    return sys.executable, "-c", STEP + code


def writing(name, mode, steps):
    return f"s = io.Series({str(name)!r}, io.Access.{mode}_linear); [step(s, i) for i in {steps}]\n"


def traced(tmp_path, *command):
    """The syncs, each as the name of its file, and the renames."""
    log = tmp_path / "log"
    run("strace", "-fyo", log, "-e", "trace=fsync,fdatasync,syncfs,rename,renameat,renameat2", *command)
    lines = [line for line in log.read_text().splitlines() if line.endswith("= 0")]
    return ["rename" if "rename" in line[:20] else re.search("([^/]*)>", line)[1] for line in lines]


@pytest.mark.parametrize("mount", MOUNTS)
def test_a_follower_waits_until_the_writer_closes_or_dies(start, mount):  # noqa: F811
    reader, writer = start(mount), start(mount)
    for name in NAMES:
        writer(writing(name, "create", [0]))
        reader(IS_WRITTEN.format(name, True))
        reader.send(f"assert follow({name!r}) == [0, 1]")
        writer("step(s, 1); s.close()")
        reader()
        writer(writing(name, "append", []))
        reader(IS_WRITTEN.format(name, True))
        writer("step(s, 2); globals().setdefault('kept', []).append(s)")
    writer.kill()
    for name in NAMES:
        reader(f"assert follow({name!r}) == [0, 1, 2]")


@pytest.mark.parametrize("mount", MOUNTS)
def test_a_second_appender_is_refused_until_the_first_has_died(start, tmp_path, mount):  # noqa: F811
    first, second = start(mount), start(mount)
    first(writing("s.bp5", "append", [0]))
    for mode in ["append", "create"]:
        assert "another writer" in second.error(writing("s.bp5", mode, [9]))
    first("step(s, 1)")
    first.kill()
    second(writing("s.bp5", "append", [2]) + "s.close()")
    assert indices(tmp_path / "s.bp5", stock) == [0, 1, 2]


def test_a_writer_on_another_machine_is_waited_for_and_stops_if_it_is_replaced(start, tmp_path):  # noqa: F811
    first, second = start("unseen", NODE="far"), start("unseen")
    for name in reversed(NAMES):
        first(writing(name, "create", [0]))
        second(IS_WRITTEN.format(name, True))
        if name != "s.bp5":
            first("s.close()")
            second(IS_WRITTEN.format(name, False))
    run("touch", "-d", "-2 minutes", tmp_path / "s.bp5" / "esker.writer")
    second(writing("s.bp5", "append", [1]))
    assert "another writer has taken the dataset over" in first.error("step(s, 9)")
    first.error("s.close()")
    second("step(s, 2); s.close()")
    assert indices(tmp_path / "s.bp5", stock) == [0, 1, 2]


@pytest.mark.parametrize("name", NAMES)
def test_a_short_job_syncs_nothing_and_a_copy_syncs_before_it_replaces(tmp_path, name):
    assert set(traced(tmp_path, *python(writing(tmp_path / name, "create", [0])))) <= {"rename"}
    shutil.copytree(tmp_path, tmp_path / "in")
    calls = traced(tmp_path, ESKER, "copy", tmp_path / "in" / name, tmp_path / name)
    synced = calls[: calls.index("rename")]
    assert {"data.0", "md.0", "mmd.0", "md.idx"} <= set(synced) if name.endswith("bp5") else synced
    assert not list(tmp_path.glob(".*"))


def test_a_long_file_based_series_syncs_its_finished_files(tmp_path):
    code = "import time; time.sleep(4); step(s, 2); step(s, 3); s.close()"
    calls = traced(tmp_path, *python(writing(tmp_path / "s_%T.h5", "create", [0, 1]) + code))
    files = [call for call in calls if call != tmp_path.name]
    assert files == ["rename"] * 2 + [".s_2.h5.draft", "rename", "s_0.h5", "s_1.h5", "rename", "s_3.h5"]


@pytest.mark.parametrize("file", ["data.0", "md.0", "mmd.0", "md.idx"])
@pytest.mark.parametrize("source", ["in.bp5", "in.h5"])
def test_an_error_in_closing_fails_a_copy_and_leaves_the_old_dataset(tmp_path, source, file):
    run(*python(writing(tmp_path / source, "create", [0]) + writing(tmp_path / "s.bp5", "create", [7])))
    before, draft = contents(tmp_path), tmp_path / ".s.bp5.draft" / file
    quota = ["strace", "-fo", "/dev/null", "-e", "inject=close:error=EDQUOT", "-P", draft]
    done = run(*quota, ESKER, "copy", tmp_path / source, tmp_path / "s.bp5", check=False)
    assert done.returncode and b"quota" in done.stderr and contents(tmp_path) == before


@pytest.mark.parametrize(("torn", "kept"), [(None, 6), ("data.0", 5), ("md.0", 5), ("md.idx", 5)])
def test_the_seals_that_a_release_left_tell_which_steps_are_whole(tmp_path, torn, kept):
    path = shutil.copytree(ROOT / "tests" / "fixtures" / "0.2.0" / "unsynced.bp5", tmp_path / "s.bp5")
    if torn:
        (path / torn).write_bytes((path / torn).read_bytes()[:-8] + bytes(8))
    assert indices(path) == list(range(kept))
    run(*python(writing(path, "append", [9])))
    assert indices(path, stock) == [*range(kept), 9]


@pytest.mark.parametrize("kept", [1, 4, 6])
def test_a_stock_appender_that_is_killed_after_esker_was_keeps_its_steps(tmp_path, kept):
    path = shutil.copytree(ROOT / "tests" / "fixtures" / "0.2.0" / "unsynced.bp5", tmp_path / "s.bp5")
    options = json.dumps({"adios2": {"engine": {"parameters": {"AppendAfterSteps": str(kept)}}}})
    code = f"""
import openpmd_api as io, os
s = io.Series({str(path)!r}, io.Access.append_linear, {options!r})
for index in range(10, 14): step(s, index)
os._exit(0)
"""
    run(*python(code))
    assert indices(path) == [*range(kept), *range(10, 14)]
    assert io.Series(path, io.Access.read_only).refresh()
    esker("repair", path)
    assert indices(path, stock) == indices(path) == [*range(kept), *range(10, 14)]
