"""Series whose writers are still running, never close them, or are killed."""

import os
import signal
import subprocess
import sys

import esker.openpmd as io
import numpy as np
import openpmd_api as stock
import pytest
from conftest import esker, run
from series_cases import config, every_encoding, put, read, write

# It stores half of a step, waits for a line if it is asked to, and says when the step is closed.
WRITER = """
import itertools, sys, numpy as np, esker.openpmd as io
series = io.Series(sys.argv[1], io.Access.create_linear, sys.argv[2])
for index in itertools.count():
    iteration = series.snapshots()[index]
    rho = iteration.meshes["rho"].reset_dataset(io.Dataset("i8", [4]))
    rho[:2] = np.full(2, index)
    series.flush()
    command = input() if sys.argv[3:] else ""
    rho[2:] = np.full(2, index)
    iteration.close()
    print(index, flush=True)
    if command == "last":
        break
"""


def start(path, encoding, *paced):
    command = [sys.executable, "-c", WRITER, path, config(encoding), *paced]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)


def values(found):
    return {index: each[1]["rho"][1]["\vScalar"][2] for index, each in found.items()}


def test_a_series_that_is_never_closed_is_sound(tmp_path):
    script = """
import esker.openpmd as io
config = '{"iteration_encoding": "variable_based", "adios2": {"engine": {"type": "bp5", "parameters": {"StatsLevel": "0"}}}}'
series = io.Series("run.bp5", io.Access_Type.create_linear, config)
for i in range(300):
    series.snapshots()[i].close()
"""  # noqa: E501
    paths = os.pathsep.join(map(os.path.abspath, sys.path))
    run(sys.executable, "-c", script, cwd=tmp_path, env={**os.environ, "PYTHONPATH": paths})
    assert b"nothing to repair" in esker("repair", tmp_path / "run.bp5").stdout
    assert list(stock.Series(str(tmp_path / "run.bp5"), stock.Access.read_only).iterations) == list(
        range(300)
    )


@every_encoding
@pytest.mark.parametrize("ending", ["closes", "dies"])
def test_a_reader_follows_a_writer_to_its_end(tmp_path, name, encoding, ending):
    with start(tmp_path / name, encoding, "paced") as writer:
        print(file=writer.stdin)
        assert writer.stdout.readline() == "0\n"
        seen = []
        for iteration in io.Series(tmp_path / name, io.Access.read_linear).read_iterations():
            seen.append(iteration.meshes["rho"][:].tolist())
            if len(seen) < 5:
                print("last" if (len(seen), ending) == (4, "closes") else "", file=writer.stdin)
            elif ending == "dies":
                writer.kill()
        assert seen == [[index] * 4 for index in range(5)]


@every_encoding
def test_every_closed_step_survives_a_kill(tmp_path, name, encoding):
    with start(tmp_path / name, encoding) as writer:
        while int(writer.stdout.readline()) < 12:
            pass
        writer.send_signal(signal.SIGKILL)
        closed = 13 + len(writer.stdout.readlines())
    found = values(read(io, tmp_path / name))
    assert closed <= len(found) <= closed + 1 and found == {index: [index] * 4 for index in range(len(found))}
    assert values(read(io, tmp_path / name, "read_linear")) == found
    esker("repair", tmp_path / name)
    esker("check", tmp_path / name)
    assert values(read(stock, tmp_path / name)) == found
    with io.Series(tmp_path / name, io.Access.append_linear) as series:
        put(io, series.snapshots()[10**6].meshes["rho"], np.arange(4))
    assert values(read(stock, tmp_path / name)) == {**found, 10**6: [0, 1, 2, 3]}


@pytest.mark.parametrize("encoding", ["variable_based", "group_based"])
def test_a_truncated_index_keeps_the_steps_before_the_damage(tmp_path, encoding):
    write(io, tmp_path / "a.bp5", encoding)
    whole, index = read(io, tmp_path / "a.bp5"), tmp_path / "a.bp5" / "md.idx"
    os.truncate(index, index.stat().st_size - 50)
    for access in [io.Access.read_only, io.Access.read_linear]:
        with pytest.warns(RuntimeWarning, match=r"md.idx.*truncated"):
            series = io.Series(tmp_path / "a.bp5", access)
        seen = []
        with pytest.raises(io.Error, match=r"md.idx.*the 2 steps before that can be read"):
            seen.extend(iteration.iteration_index for iteration in series.read_iterations())
        assert seen == [0, 10]
        with pytest.raises(io.Error, match=r"no iteration 35.*truncated"):
            series.iterations[35]
    esker("repair", tmp_path / "a.bp5")
    assert read(stock, tmp_path / "a.bp5") == {index: whole[index] for index in [0, 10]}


@every_encoding
def test_a_forked_child_leaves_the_writer_alone(tmp_path, name, encoding):
    script = """
import os, sys, esker.openpmd as io
series = io.Series(sys.argv[1], io.Access.create_linear, sys.argv[2])
series.snapshots()[0].time = 1
series.flush()
if os.fork():
    os.wait()
    series.snapshots()[0].time = 2
"""
    assert not run(sys.executable, "-c", script, tmp_path / name, config(encoding)).stderr
    assert read(io, tmp_path / name)[0][0]["time"] == 2
