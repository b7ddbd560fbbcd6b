"""BP5 against the stock library, in both directions."""

import bz2
import json
import os
import shutil

import numpy as np
import openpmd_api
import pytest
from adios2.bindings import LocalValueDim, Mode
from bp5_oracle import DTYPES, exact, listing, objects, opened, our_steps, plain, put, stock_steps
from conftest import CORPUS, ROOT, esker

from bench.server import Server

RANKS = ROOT / "tests" / "fixtures" / "ranks.bp"
JOINED = 2**64 - 2


def noise(rng, dtype, shape):
    values = rng.integers(0 if np.dtype(dtype).kind == "u" else -120, 120, shape).astype(dtype)
    return values * {"f": 0.1, "c": 0.5 + 1j}.get(values.dtype.kind, 1)


def every_kind(path, mode=Mode.Write, **parameters):
    rng = np.random.default_rng(1)
    with opened(path, mode, **parameters) as (io, engine):
        if "UseOneTimeAttributes" not in parameters:  # Stock crashes on this.
            io.DefineAttribute("texts", ["", "é", "two words"])
        each = io.DefineVariable("each", np.array(0), [LocalValueDim])
        for step in range(4):
            engine.BeginStep()
            io.DefineAttribute(f"text {step}", "é" * step)
            for dtype in list(DTYPES.values())[step % 2 :: 1 + step // 2]:
                io.DefineAttribute(f"{dtype}/{step}", noise(rng, dtype, 3))
                io.DefineAttribute(f"{dtype}/{step} alone", np.asarray(noise(rng, dtype, ())))
                put(io, engine, f"scalar_{dtype}", noise(rng, dtype, ()))
                for row in [2, 0, 1]:
                    put(io, engine, dtype, noise(rng, dtype, (2, 3)), (4 + step, 5), (row, row))
            engine.PerformDataWrite()
            put(io, engine, "a/b_1 é", "text" * step)
            engine.Put(each, np.array(step), Mode.Sync)
            put(io, engine, "nothing", np.zeros((0, 2)), (3, 2), (1, 0))
            for length in range(1, step + 2):
                put(io, engine, "local", noise(rng, "i2", (length, 1, 2)))
                put(io, engine, "joined", noise(rng, "f4", (2, length)), (2, JOINED))
            engine.EndStep()
        engine.BeginStep()
        engine.EndStep()
    return path


def assert_alike(path, steps, skip=()):
    """Both read it alike, and the stock library reads the same in Esker's copy."""
    expected, copy = stock_steps(path, skip), path.parent / "copy.bp"
    assert len(expected) == steps
    assert our_steps(path, skip) == expected
    assert b"sound" in esker("check", path).stdout
    esker("copy", path, copy)
    assert stock_steps(copy, skip) == expected


@pytest.mark.parametrize(
    "parameters",
    [{}, {"StatsLevel": "0"}, {"UseOneTimeAttributes": "false"}],
    ids=str,
)
def test_every_kind_of_variable_and_attribute(tmp_path, parameters):
    assert_alike(every_kind(tmp_path / "a.bp", **parameters), 5)


def test_steps_that_stock_appended_or_cut_back(tmp_path):
    path = every_kind(every_kind(tmp_path / "a.bp"), Mode.Append, AppendAfterSteps="2")
    assert_alike(path, 7)


def test_stock_appends_to_what_esker_wrote(tmp_path):
    esker("copy", every_kind(tmp_path / "a.bp"), tmp_path / "b.bp")
    for name in ["a.bp", "b.bp"]:
        every_kind(tmp_path / name, Mode.Append)
    skip = ["joined", "each"]  # The copy has them as plain arrays.
    expected = stock_steps(tmp_path / "a.bp", skip)
    assert our_steps(tmp_path / "b.bp", skip) == stock_steps(tmp_path / "b.bp", skip) == expected


def test_a_column_major_writer(tmp_path):
    path = every_kind(tmp_path / "a.bp")
    with (path / "md.idx").open("r+b") as index:
        index.seek(40)
        index.write(b"y")
    assert objects(path, 0, "variable")["f8"]["shape"] == [5, 4]
    assert objects(path, 2, "variable")["joined"]["shape"] == [6, 2]
    assert_alike(path, 5, skip=["joined"])  # Stock joins along the axis that it found before reversing.


def test_steps_that_ask_to_be_shown_as_one(tmp_path):
    with opened(tmp_path / "a.bp", Mode.Write, FlattenSteps="on") as (io, engine):
        for step in range(3):
            engine.BeginStep()
            put(io, engine, "x", np.arange(2) + step, (6,), (2 * step,))
            engine.EndStep()
    assert listing(tmp_path / "a.bp")["steps"] == 1
    blocks = objects(tmp_path / "a.bp", 0, "variable")["x"]["blocks"]
    assert [(block["start"], block["values"]) for block in blocks] == [
        ([2 * n], [n, n + 1]) for n in range(3)
    ]


def test_thousands_of_variables_and_blocks(tmp_path):
    with opened(tmp_path / "a.bp", Mode.Write) as (io, engine):
        for step in range(2):
            engine.BeginStep()
            for number in range(step, 2500, 1 + step):
                put(io, engine, f"a variable with a long name {number}", number)
            for number in range(1000):
                put(io, engine, "x", [number], (1000,), (number,))
            engine.EndStep()
    assert_alike(tmp_path / "a.bp", 2)


def test_several_writers_and_subfiles(tmp_path):
    path = shutil.copytree(RANKS, tmp_path / "a.bp")
    assert_alike(path, 3, skip=["packed"])  # The wheel has no bzip2.
    for variables, _ in our_steps(path):
        assert variables["packed"] == variables["grid"]
    assert [block["writer"] for block in objects(path, 1, "variable")["local"]["blocks"]] == [0, 2]


@pytest.mark.parametrize("source", sorted(CORPUS.glob("**/*.bp")), ids=lambda path: path.name)
def test_corpus(source, tmp_path):
    # Each was made by one program on several machines, and not every stock build reads them all.
    expected = stock_steps(source.with_name(source.name.replace("s390x", "2.10")))
    esker("copy", source, tmp_path / "copy.bp")
    assert our_steps(source) == stock_steps(tmp_path / "copy.bp") == expected


def test_statistics_and_random_access_to_a_copy(tmp_path):
    def summary(path):
        with opened(path, Mode.ReadRandomAccess) as (io, engine):
            names = set(DTYPES.values()) - {"int8"}
            blocks = {name: engine.BlocksInfo(name, 0) for name in names}
            variable, values = io.InquireVariable("int8"), np.zeros((2, 4, 5), "i1")
            variable.SetStepSelection((0, 2))
            variable.SetSelection(((0, 0), (4, 5)))
            engine.Get(variable, values, Mode.Sync)
            arrays = {name: it for name, it in io.AvailableVariables().items() if name in names}
            return arrays, blocks, values.tolist()

    esker("copy", every_kind(tmp_path / "a.bp"), tmp_path / "b.bp")
    assert summary(tmp_path / "b.bp") == summary(tmp_path / "a.bp")
    for name in ["a.bp", "b.bp"]:
        found = objects(tmp_path / name, 0, "variable")
        for block in (block for dtype in ["int16", "uint64", "f4", "f8"] for block in found[dtype]["blocks"]):
            assert (block["min"], block["max"]) == (min(block["values"]), max(block["values"]))


def compressed(path, values, name, parameters):
    """The `adios2` wheel has no operators, but openPMD-api's has Blosc2 and ZFP."""
    series = openpmd_api.Series(str(path), openpmd_api.Access.create)
    mesh = series.iterations[0].meshes["x"]
    options = {"adios2": {"dataset": {"operators": [{"type": name, "parameters": parameters}]}}}
    mesh.reset_dataset(openpmd_api.Dataset(values.dtype, values.shape, json.dumps(options)))
    mesh.store_chunk(values)
    series.close()
    return path


def decompressed(path):
    series = openpmd_api.Series(str(path), openpmd_api.Access.read_only)
    values = series.iterations[0].meshes["x"].load_chunk()
    series.close()
    return plain(values.ravel())


def wave(dtype, *shape):
    values = (1000 * np.sin(np.arange(np.prod(shape)) / 50)).round(1).astype(dtype).reshape(shape)
    return values * (1 - 2j) if values.dtype.kind == "c" else values


@pytest.mark.parametrize(
    ("values", "name", "parameters"),
    [
        *(
            (wave("f8", 90, 100), "blosc", {"compressor": it})
            for it in ["blosclz", "lz4", "lz4hc", "zlib", "zstd"]
        ),
        *((wave("i2", 7777), "blosc", {"doshuffle": f"BLOSC_{it}SHUFFLE"}) for it in ["NO", "BIT"]),
        (wave("f4", 5), "blosc", {}),
        (np.zeros(50_000), "blosc", {}),
        (np.random.default_rng(1).integers(0, 256, 999, "u1"), "blosc", {}),
        (wave("f8", 999), "zfp", {"accuracy": "0.01"}),
        (wave("f4", 9, 1, 30), "zfp", {"rate": "9.5"}),
        (wave("c16", 5, 6, 7), "zfp", {"precision": "20"}),
        (wave("i4", 3, 5, 6, 7), "zfp", {"rate": "30"}),
        (wave("f8", 2, 3, 4, 5, 6), "zfp", {"accuracy": "1e-3"}),
        (wave("i8", 50, 9), "zfp", {}),
    ],
)
def test_operators_that_stock_wrote(tmp_path, values, name, parameters):
    path = compressed(tmp_path / "a.bp5", values, name, parameters)
    assert (path / "data.0").read_bytes()[0] == {"blosc": 0, "zfp": 7}[name]
    found = objects(path, 0, "variable")["/data/0/meshes/x"]
    assert exact(found["type"], found["blocks"][0]["values"]) == decompressed(path)


@pytest.mark.parametrize(
    "operator",
    ["blosc", "Blosc,compressor=zstd,clevel=5", "blosc,compressor=zlib,doshuffle=BLOSC_BITSHUFFLE", "null"],
)
def test_stock_reads_our_operators(tmp_path, operator):
    values = wave("f8", 90, 100).round()
    esker(
        "copy", "--operator", operator, compressed(tmp_path / "a.bp5", values, "null", {}), tmp_path / "b.bp5"
    )
    assert decompressed(tmp_path / "b.bp5") == plain(values.ravel())
    assert ((tmp_path / "b.bp5" / "data.0").stat().st_size < values.nbytes) == (operator != "null")


def test_our_bzip2_block_is_laid_out_as_stock_lays_it_out(tmp_path):
    esker("copy", "--operator", "bzip2", RANKS, tmp_path / "a.bp")
    assert our_steps(tmp_path / "a.bp") == our_steps(RANKS)
    stock, ours = ((path / "data.0").read_bytes() for path in [RANKS, tmp_path / "a.bp"])
    stream = bz2.compress(np.arange(60, dtype="i2").tobytes(), 1)
    assert stock[stock.index(stream) - 36 :].startswith(ours[ours.index(stream) - 36 :][: 36 + len(stream)])


def test_an_operator_that_is_missing_is_named(tmp_path):
    done = esker("copy", "--operator", "zfp,rate=8", RANKS, tmp_path / "a.bp", check=False)
    assert done.returncode == 2 and b"the operator zfp cannot be written" in done.stderr
    path = compressed(tmp_path / "b.bp5", wave("f8", 99), "blosc", {})
    with (path / "data.0").open("r+b") as data:
        data.write(b"\6")
    done = esker("copy", path, tmp_path / "a.bp", check=False)
    assert b"/data/0/meshes/x: the block at byte 0: the operator sz is not supported" in done.stderr
    assert not (tmp_path / "a.bp").exists()


def test_ls_as_text():
    assert esker("ls", "ranks.bp/", cwd=RANKS.parent).stdout.decode().splitlines() == [
        "ranks.bp/  BP5, 3 steps",
        "variables",
        "  each    2       int64_t  3 steps  2 blocks",
        "  grid    3×40    int16_t  3 steps  2 blocks",
        "  joined  3×2     float    3 steps  2 blocks",
        "  local   local   float    3 steps  2 blocks",
        "  packed  3×40    int16_t  3 steps  2 blocks",
        "  time    scalar  double   3 steps  = 1.0",
        "attributes",
        '  rank 0  string  = "of 2"',
        '  rank 1  string  = "of 2"',
        '  rank 2  string  = "of 3"',
    ]


def test_a_url():
    with Server(RANKS.parent) as server:
        assert our_steps(f"{server.url}/ranks.bp") == our_steps(RANKS)


@pytest.mark.parametrize("name", ["with space é.BP5", os.fsdecode(b"latin \xe9.bp")])
def test_names_as_people_type_them_and_a_copy_in_place(tmp_path, name):
    esker("copy", RANKS, tmp_path / name)
    esker("copy", "--operator", "blosc", name, name, cwd=tmp_path)
    assert sorted(os.listdir(tmp_path / name)) == ["data.0", "md.0", "md.idx", "mmd.0"]
    assert our_steps((tmp_path / name).rename(tmp_path / "no ending")) == our_steps(RANKS)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["ls", "--step", "3", RANKS], "there is no step 3: the dataset has 3"),
        (["ls", "empty.bp"], "md.idx"),
        (["check", "bp4.bp"], "BP4 is not supported"),
        (["copy", "-d", "5", RANKS, "a.bp"], "--deflate does not apply"),
        (["copy", RANKS, "file.bp"], "a file is in its way"),
        (["copy", "--operator", "blosc", ROOT / "examples" / "ocean.nc", "a.nc"], "only for BP5"),
    ],
)
def test_mistakes_are_named(tmp_path, arguments, cause):
    (tmp_path / "empty.bp").mkdir()
    (tmp_path / "file.bp").touch()
    with opened(tmp_path / "bp4.bp", Mode.Write) as (_, engine):
        engine.BeginStep()
        engine.EndStep()
    with (tmp_path / "bp4.bp" / "md.idx").open("r+b") as index:
        index.seek(37)
        index.write(b"\4")
    done = esker(*arguments, cwd=tmp_path, check=False)
    assert done.returncode == 1 and cause in done.stderr.decode()
