"""openPMD-api and Esker taking turns on one series: appending, restarting, and being killed."""

import os
import random
import shutil
import signal

import adios2
import esker.openpmd as io
import numpy as np
import openpmd_api as stock
import pytest
from conftest import esker
from processes import child, in_child
from series_cases import config, every_encoding, put

VARIABLE = "variable_based"


def options(encoding, **parameters):
    return config(encoding, adios2={"engine": {"parameters": parameters}})


def fill(library, iteration, index, turn):
    iteration.time = turn
    x = iteration.meshes["E"]["x"]
    x.reset_dataset(library.Dataset(np.dtype("f8"), [2, 3]))
    x[:1], x[1:] = np.full((1, 3), float(index)), np.full((1, 3), float(turn))
    x.position = [0.5, index / 10]
    put(library, iteration.meshes["flag"], np.full(1 + index % 3, turn, "i1"))
    iteration.meshes["sign"].reset_dataset(library.Dataset(np.dtype("i1"), [2])).make_constant(np.int8(-turn))
    if index % 3 == 2:
        put(library, iteration.meshes[f"guest{index % 2}"], np.full(2, turn * 1j))
    position = iteration.particles["e"]["position"]
    position.time_offset = index / 10
    put(library, position["x"], np.full(index % 2 + 1, index, "f4"))
    put(library, iteration.particles["e"]["positionOffset"]["x"], np.zeros(index % 2 + 1, "u4"))


def expected(index, turn):
    meshes = {"E": [[index] * 3, [turn] * 3], "flag": [turn] * (1 + index % 3), "sign": [-turn] * 2}
    if index % 3 == 2:
        meshes[f"guest{index % 2}"] = [turn * 1j] * 2
    return index, turn, meshes, [index] * (index % 2 + 1), [0.5, index / 10], index / 10


def contents(index, iteration):
    parts = {name: mesh["x"] if name == "E" else mesh for name, mesh in iteration.meshes.items()}
    position = iteration.particles["e"]["position"]
    meshes, x = {name: part.load_chunk() for name, part in parts.items()}, position["x"].load_chunk()
    iteration.series_flush()
    meshes = {name: values.tolist() for name, values in meshes.items()}
    return index, iteration.time, meshes, x.tolist(), list(parts["E"].position), position.time_offset


def read_here(library, path, access):
    series = library.Series(str(path), getattr(library.Access, access))
    if access == "read_linear":
        return [contents(each.iteration_index, each) for each in series.read_iterations()]
    return [contents(index, series.iterations[index].open()) for index in list(series.iterations)]


def write_here(library, path, given, indices, turn, is_killed=False):
    series = library.Series(str(path), library.Access.append_linear, given)
    for index in indices:
        iteration = series.snapshots()[index]
        fill(library, iteration, index, turn)
        if is_killed and index == indices[-1]:
            series.flush()
            os.kill(os.getpid(), signal.SIGKILL)
        iteration.close()
    series.close()


def write(*arguments):
    """In another process, since the stock library may crash."""
    in_child(write_here, *arguments)


def write_until_killed(path, given, indices, turn):
    """The last of `indices` is flushed, and never closed."""
    with child(lambda _: write_here(io, path, given, indices, turn, is_killed=True)) as writer:
        writer.process.join()
        assert writer.process.exitcode == -signal.SIGKILL


def assert_holds(path, model, libraries=(io, stock), note=None):
    for library in libraries:
        for access in ["read_only", "read_linear"]:
            found = in_child(read_here, library, path, access)
            assert found == [expected(*each) for each in model], (library.__name__, access, note)


@every_encoding
@pytest.mark.parametrize("seed", range(3))
def test_the_libraries_take_turns(tmp_path, name, encoding, seed):
    chance, path, model, history = random.Random(f"{seed}{name}{encoding}"), tmp_path / name, [], []
    has_steps = name == "run.bp5"
    # ADIOS2 cannot read what it has written both with and without statistics.
    stock_parameters = {"StatsLevel": "1"} if seed == 2 else {}
    first = ["ours", "theirs", "killed"][seed]
    for turn, who in enumerate([first, *chance.sample(["ours", "theirs", "killed"] * 2, 4), "theirs"], 1):
        parameters = dict(stock_parameters) if who == "theirs" else {}
        if has_steps and model and chance.random() < 0.3:
            kept = chance.randint(1, len(model))
            parameters["AppendAfterSteps"] = chance.choice([kept, kept - len(model) - 1])
            del model[kept:]
        start = model[-1][0] + 1 if model else 0
        indices, given = range(start, start + chance.randint(1, 3)), options(encoding, **parameters)
        history.append((who, indices, parameters))
        if who == "killed":
            write_until_killed(path, given, [*indices, indices.stop], turn)
        else:
            write(io if who == "ours" else stock, path, given, indices, turn)
        model += [(index, turn) for index in indices]
        # A stock reader waits for the dead writer of a BP5 dataset.
        assert_holds(path, model, [io] if has_steps and who == "killed" else [io, stock], history)
    esker("check", path)


@pytest.mark.parametrize("level", [None, 0, 1])
@pytest.mark.parametrize("source", ["ours", "copy of ours", "copy of theirs", "copy of 0.1.0", "converted"])
def test_stock_appends_with_or_without_statistics(tmp_path, source, level):
    path, first = tmp_path / "b.bp5", tmp_path / ("a.h5" if source == "converted" else "a.bp5")
    given = options(VARIABLE, StatsLevel=1) if source == "copy of 0.1.0" else "{}"
    write(stock if source in ("copy of theirs", "converted") else io, first, given, range(3), 1)
    if source == "ours":
        first.rename(path)
    else:
        esker("copy", first, path)
    write(stock, path, "{}" if level is None else options(VARIABLE, StatsLevel=level), range(3, 6), 2)
    assert_holds(path, [(index, 1 + index // 3) for index in range(6)])


@pytest.mark.parametrize(("theirs", "ours"), [(0, 1), (1, 0)])
def test_a_variable_keeps_its_statistics_whatever_an_appender_asks(tmp_path, theirs, ours):
    write(stock, tmp_path / "a.bp5", options(VARIABLE, StatsLevel=theirs), range(3), 1)
    write(io, tmp_path / "a.bp5", options(VARIABLE, StatsLevel=ours), range(3, 5), 2)
    esker("copy", tmp_path / "a.bp5", tmp_path / "b.bp5")
    for path in [tmp_path / "a.bp5", tmp_path / "b.bp5"]:
        assert_holds(path, [(index, 1 + index // 3) for index in range(5)])
        with adios2.FileReader(str(path)) as file:
            assert float(file.available_variables()["/data/meshes/E/x"]["Max"]) == 4 * theirs


@pytest.mark.parametrize("maker", [io, stock], ids=["ours", "theirs"])
def test_a_restart_keeps_the_steps_that_adios2_keeps(tmp_path, maker):
    write(maker, tmp_path / "a.bp5", "{}", range(4), 1)
    cases = [(0, 0), (2, 2), (4, 4), (9, 4), (-1, 4), (-2, 3), (-5, 0), (-9, 0), (" +3", 3), (1.9, 1)]
    for number, (value, kept) in enumerate(cases):
        toml = f"[adios2.engine.parameters]\nappendafterSTEPS = {value!r}"
        given = toml if number % 2 else options(VARIABLE, AppendAfterSteps=value)
        for library in (io, stock):
            path = shutil.copytree(tmp_path / "a.bp5", tmp_path / f"{number}{library.__name__}.bp5")
            write(library, path, given, [7], 2)
            model = [expected(index, 1) for index in range(kept)] + [expected(7, 2)]
            assert read_here(io, path, "read_only") == model, (library.__name__, value)
            if library is io:
                assert in_child(read_here, stock, path, "read_linear") == model, value


@pytest.mark.parametrize("library", [io, stock], ids=["ours", "theirs"])
@pytest.mark.parametrize("kept", [256, 257, 300])
def test_a_restart_among_keyframes_and_runs(tmp_path, library, kept):
    path, later = str(tmp_path / "a.bp5"), range(5000, 5900, 3)
    for writer, given, indices in [(io, {}, range(600)), (library, {"AppendAfterSteps": kept}, later)]:
        series = writer.Series(path, writer.Access.append_linear, options(VARIABLE, **given))
        for index in indices:
            series.snapshots()[index].time = index
            if index == 400:
                series.snapshots()[index].comment = "dropped"
        series.close()
    found = io.Series(path, io.Access.read_only).iterations
    assert [(n, each.time) for n, each in found.items()] == [(n, n) for n in [*range(kept), *later]]
    assert "comment" not in found[later[-1]].attributes


@pytest.mark.parametrize("library", [io, stock], ids=["ours", "theirs"])
def test_a_restart_keeps_iterations_that_were_open_beside_those_that_go(tmp_path, library):
    with io.Series(tmp_path / "a.bp5", io.Access.create, config(VARIABLE)) as series:
        for index in [2, 1, 0]:
            fill(io, series.iterations[index], index, 1)
            series.flush()
    write(library, tmp_path / "a.bp5", options(VARIABLE, AppendAfterSteps=1), range(1, 5), 2)
    assert_holds(tmp_path / "a.bp5", [(0, 1), (1, 2), (2, 2), (3, 2), (4, 2)])


def test_a_restart_that_is_refused_drops_nothing_and_one_that_is_not_ends_its_readers(tmp_path):
    path = tmp_path / "a.bp5"
    write(io, path, "{}", range(3), 1)
    reader = io.Series(path, io.Access.read_only)
    x = reader.iterations[2].meshes["E"]["x"]
    with pytest.raises(io.Error, match="cannot be continued as group_based"):
        io.Series(path, io.Access.append, options("group_based", AppendAfterSteps=1))
    with pytest.warns(UserWarning, match="AppendAfterSteps"):
        io.Series(path, io.Access.read_write, options(VARIABLE, AppendAfterSteps=1)).close()
    assert x[1, 0] == 1
    write(io, path, options(VARIABLE, AppendAfterSteps=1), range(1, 4), 2)
    for call in [x.load_chunk, reader.refresh, lambda: reader.iterations[1]]:
        with pytest.raises(io.Error, match="cut back"):
            call()


@pytest.mark.parametrize("mender", ["repair", "append"])
def test_stock_appends_after_a_kill_between_a_steps_metadata_and_its_record(tmp_path, mender):
    path = tmp_path / "a.bp5"
    write_until_killed(path, "{}", range(4), 1)
    os.truncate(path / "md.idx", (path / "md.idx").stat().st_size - 41)
    write(stock, path, "{}", [2, 3], 2)
    model = [(0, 1), (1, 1), (2, 2), (3, 2)]
    assert_holds(path, model, [io])
    assert b"step 2: a killed writer's bytes" in esker("check", path, check=False).stdout
    if mender == "repair":
        assert b"made stock readers pass over" in esker("repair", path).stdout
    else:
        write(io, path, "{}", [4], 3)
        model.append((4, 3))
    assert_holds(path, model)
    esker("check", path)


def test_a_stock_writer_that_follows_a_killed_one_is_not_taken_for_dead(tmp_path):
    path = tmp_path / "a.bp5"
    write_until_killed(path, "{}", range(2), 1)
    series = stock.Series(str(path), stock.Access.append_linear)
    fill(stock, series.snapshots()[1], 1, 2)
    series.snapshots()[1].close()
    assert io.Series(path, io.Access.read_only).refresh()
    with pytest.raises(io.Error, match="takes no lock"):
        io.Series(path, io.Access.append_linear)
    series.close()


@pytest.mark.parametrize("name", ["a.h5", "a_%T.h5"])
def test_stock_fills_an_hdf5_iteration_of_ours_again(tmp_path, name):
    write(io, tmp_path / name, "{}", [0, 1], 1)
    series = stock.Series(str(tmp_path / name), stock.Access.read_write)
    put(stock, series.iterations[1].meshes["E"]["x"], np.eye(2, 3))
    series.close()
    assert read_here(io, tmp_path / name, "read_only")[1][2]["E"] == np.eye(2, 3).tolist()
