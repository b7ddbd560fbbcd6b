"""The h5py wheel, unmodified, on Esker's libhdf5: its own tests, and writers that die."""

import os
import random
import signal
import subprocess
import sys
import time
from fnmatch import fnmatch
from pathlib import Path
from xml.etree import ElementTree

import h5py
import numpy as np
import pytest
from conftest import ROOT, esker, run
from test_run import installed  # noqa: F401

SUITE = Path(h5py.__file__).parent / "tests"
# test_ros3.py reaches the network.
MODULES = sorted(str(p.relative_to(SUITE)) for p in SUITE.rglob("test_*.py") if p.name != "test_ros3.py")
# Each line is a pattern for the ids of tests, then why they fail.
LINES = (ROOT / "tests" / "h5py_failures.txt").read_text().splitlines()
EXPECTED = [line.partition(": ")[0] for line in LINES if line and not line.startswith("#")]

WRITER = """
import sys, h5py, numpy as np
file = h5py.File(sys.argv[1], "a")
if "rows" not in file:
    file.create_dataset("rows", (0, 100), "i8", maxshape=(None, 100), chunks=(7, 100), compression="gzip")
    file["same"] = np.zeros(5000, "i8")
rows = file["rows"]
while True:
    step = len(rows) + 1
    rows.resize(step, 0)
    rows[-1] = step
    file["same"][::2] = step
    file.attrs["step"] = str(step)
    file.create_group(f"steps/{step}")
    file.pop(f"steps/{step - 20}", None)
    file.flush()
    print(step, flush=True)
"""


@pytest.fixture
def python(request):
    """The command for a Python that runs on Esker's libraries."""
    if command := os.environ.get("ESKER_RUN"):
        return [*command.split(), sys.executable]
    return [request.getfixturevalue("installed") / "bin" / "esker", "run", sys.executable]


def test_the_wheel_is_on_our_library(python):
    assert b"eskerh5" in run(*python, "-c", "import h5py; print(open('/proc/self/maps').read())").stdout


def test_h5py_passes_its_own_tests(python, tmp_path):
    options = ["-p", "no:cacheprovider", "--rootdir", SUITE, "--junitxml", tmp_path / "report.xml"]
    # Nothing is forbidden to root.
    options += ["-k", "not test_append_permissions"] if os.geteuid() == 0 else []
    done = run(*python, "-m", "pytest", *options, *(SUITE / m for m in MODULES), cwd=tmp_path, check=False)
    assert done.returncode in (0, 1), done.stdout.decode()[-2000:] + done.stderr.decode()[-2000:]
    cases = list(ElementTree.parse(tmp_path / "report.xml").iter("testcase"))
    failed = {
        f"{case.get('classname')}.{case.get('name')}": child.get("message")
        for case in cases
        for child in case
        if child.tag in ("failure", "error")
    }
    assert len(cases) > 800
    assert {name: why for name, why in failed.items() if not any(fnmatch(name, p) for p in EXPECTED)} == {}
    assert [p for p in EXPECTED if not any(fnmatch(name, p) for name in failed)] == []


def test_a_killed_writer_leaves_its_last_flush(python, tmp_path):
    path, rng = tmp_path / "killed.h5", random.Random(0)
    for _ in range(int(os.environ.get("ESKER_KILLS", "10"))):
        with subprocess.Popen([*python, "-c", WRITER, path], stdout=subprocess.PIPE) as writer:
            first = writer.stdout.readline()
            time.sleep(rng.random() / 20)
            writer.send_signal(signal.SIGKILL)
            reported = int((first + writer.stdout.read()).split()[-1])
        # Stock reads a copy that has been recovered, so that the next writer meets the file as it was left.
        copy = tmp_path / "copy.h5"
        copy.write_bytes(path.read_bytes())
        esker("repair", copy)
        with h5py.File(copy) as file:
            step = int(file.attrs["step"])
            assert step in (reported, reported + 1)
            assert np.array_equal(file["rows"], np.arange(1, step + 1).repeat(100).reshape(-1, 100))
            assert np.array_equal(file["same"], [step, 0] * 2500)
            assert sorted(map(int, file["steps"])) == list(range(max(step - 19, 1), step + 1))


@pytest.mark.parametrize("mode", ["wb", "w+b"])
@pytest.mark.parametrize("ending", ["file.close()", "file.flush(); h5py.h5i.inc_ref(file.id)"])
def test_a_file_object_is_written_without_being_read(python, tmp_path, mode, ending):
    """The second ending leaves the file open after the interpreter has gone."""
    program = f"""
import sys, h5py, numpy as np
file = h5py.File(open(sys.argv[1], "{mode}"), "w")
for number in range(20):
    file.create_dataset(f"packed/{{number}}", data=np.arange(100_000), chunks=(9000,), compression="gzip")
    file[f"plain/{{number}}"] = np.arange(100_000)
    file.attrs["text"] = str(number)
    if number % 7 == 0:
        file.flush()
{ending}
"""
    assert run(*python, "-c", program, tmp_path / "object.h5", timeout=300).stderr == b""
    with h5py.File(tmp_path / "object.h5") as file:
        assert file.attrs["text"] == "19"
        assert all(
            np.array_equal(array, np.arange(100_000)) for group in file.values() for array in group.values()
        )
