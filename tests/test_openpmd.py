"""esker.openpmd against openPMD-api, ADIOS2 and the validator."""

import sys
from pathlib import Path

import adios2
import esker.openpmd as io
import h5py
import numpy as np
import openpmd_api as stock
import pytest
from conftest import CORPUS, run
from series_cases import INDICES, attributes, config, every_encoding, field, put, read, write

both_ways = pytest.mark.parametrize(("writer", "reader"), [(io, stock), (stock, io)], ids=["ours", "theirs"])
both_formats = pytest.mark.parametrize("ending", ["bp5", "h5"])


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    path = tmp_path_factory.mktemp("expected") / "run_%T.h5"
    write(stock, path, "file_based")
    found = read(stock, path)
    assert found[35][1]["E"][1]["x"][2] == field(35).tolist() and "guest" in found[10][1]
    return found


@every_encoding
@both_ways
def test_a_series_reads_the_same_in_the_other_library(tmp_path, name, encoding, writer, reader, expected):
    write(writer, tmp_path / name, encoding)
    assert read(reader, tmp_path / name) == expected
    assert read(reader, tmp_path / name, "read_linear") == expected
    roots = [library.Series(str(tmp_path / name), library.Access.read_only) for library in (io, stock)]
    assert attributes(roots[0]) == attributes(roots[1])
    assert roots[0].iteration_encoding.name == roots[1].iteration_encoding.name == encoding


@every_encoding
@both_ways
def test_either_library_appends_to_the_other(tmp_path, name, encoding, writer, reader, expected):
    write(writer, tmp_path / name, encoding, indices=INDICES[:2])
    write(reader, tmp_path / name, encoding, "append_linear", INDICES[2:])
    assert read(io, tmp_path / name) == read(io, tmp_path / name, "read_linear") == expected
    assert read(stock, tmp_path / name, "read_linear") == expected


@every_encoding
def test_iterations_can_be_open_side_by_side(tmp_path, name, encoding):
    series = io.Series(tmp_path / name, io.Access.create, config(encoding))
    for index in [7, 3, 5]:
        series.iterations[index].meshes["rho"].reset_dataset(io.Dataset("f8", [4, 6]))
    for row in range(4):
        for index in [7, 3, 5]:
            series.iterations[index].meshes["rho"][row] = field(index)[row]
        series.flush()
    series.iterations[5].close()
    del series
    for library in (io, stock):
        found = read(library, tmp_path / name)
        assert {n: each[1]["rho"][1]["\vScalar"][2] for n, each in found.items()} == {
            n: field(n).tolist() for n in [3, 5, 7]
        }


def test_stock_groups_in_a_single_step_are_read(tmp_path):
    series = stock.Series(str(tmp_path / "a.bp5"), stock.Access.create)
    for index in [1, 2]:
        put(stock, series.iterations[index].meshes["rho"], field(index))
    series.close()
    assert read(io, tmp_path / "a.bp5", "read_linear") == read(stock, tmp_path / "a.bp5")


def test_adios2_reads_our_steps_and_statistics(tmp_path):
    write(io, tmp_path / "run.bp5", "variable_based", adios2={"engine": {"parameters": {"StatsLevel": 1}}})
    with adios2.Stream(str(tmp_path / "run.bp5"), "r") as stream:
        for index, step in zip(INDICES, stream.steps(), strict=True):
            assert step.read_attribute("/data/snapshot") == [index]
            assert (step.read("/data/meshes/E/x") == field(index)).all()
            assert float(step.available_variables()["/data/meshes/E/x"]["Max"]) == 23 + index


@pytest.mark.parametrize("name", ["run.h5", "run_%T.h5"])
def test_the_validator_passes_our_hdf5(tmp_path, name):
    write(io, tmp_path / name, "file_based" if "%" in name else "group_based", indices=[10])
    validator = Path(sys.executable).with_name("openPMD_check_h5")
    assert b"Result: 0 Errors" in run(validator, "-i", tmp_path / name.replace("%T", "10")).stdout


@pytest.mark.parametrize("path", sorted(CORPUS.glob("openpmd*/*.h5")), ids=lambda path: path.name)
def test_the_corpus_reads_as_in_stock(path):
    try:
        theirs = read(stock, path)
    except stock.Error:
        with pytest.raises(io.Error, match=f"{path.name}.*(basePath|iterationEncoding)"):
            read(io, path)
    else:
        assert read(io, path) == read(io, path, "read_linear") == theirs


VALUES = {
    "flag": True,
    "small": 3,
    "large": -(2**40),
    "real": 0.1,
    "text": "naïve",
    "texts": ["a", "bc"],
    "one": [4.0],
    "raw": b"ab",
    **{name: np.dtype(name).type(7) for name in ["i2", "u8", "f4", "longdouble", "c8", "c16"]},
    **{f"{name}s": np.array([1, 2], name) for name in ["i4", "u2", "f4", "longdouble", "c16"]},
    **{f"many{n}": float(n) for n in range(40)},
}


@both_formats
@both_ways
def test_attributes_of_every_type(tmp_path, ending, writer, reader):
    path = str(tmp_path / f"a.{ending}")
    series = writer.Series(path, writer.Access.create)
    for name, value in VALUES.items():
        series.iterations[0].set_attribute(name, value)
    series.close()
    ours, theirs = (library.Series(path, library.Access.read_only) for library in (io, stock))
    found = attributes(ours.iterations[0])
    assert found == attributes(theirs.iterations[0])
    assert (found["flag"], found["large"], found["texts"], found["c16s"]) == (
        True,
        -(2**40),
        ["a", "bc"],
        [1, 2],
    )
    assert found["flag"] is True and ours.iterations[0].attribute_dtypes["u2s"] == "u2"


@both_formats
@both_ways
def test_datasets_of_every_type(tmp_path, ending, writer, reader):
    names = ["i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8", "longdouble", "c8", "c16"]
    names += ["clongdouble"] * (ending == "h5")
    series = writer.Series(str(tmp_path / f"a.{ending}"), writer.Access.create)
    for name in names:
        put(writer, series.iterations[0].meshes[name], np.arange(5).astype(name))
    series.close()
    series = reader.Series(str(tmp_path / f"a.{ending}"), reader.Access.read_only)
    found = {name: series.iterations[0].meshes[name][:] for name in names}
    series.flush()
    assert all(
        each.dtype == name and (each == np.arange(5).astype(name)).all() for name, each in found.items()
    )


def test_compression_and_chunks_follow_the_options(tmp_path):
    values = np.zeros((300, 200))
    options = """
        [[adios2.dataset]]
        select = "meshes/r.*"
        cfg.operators = [{ type = "blosc", parameters.clevel = 3 }]
        [hdf5.dataset]
        chunks = [100, 50]
        permanent_filters = [{ id = 2 }, { type = "zlib", aggression = 4 }]
    """
    (tmp_path / "options.toml").write_text(options)
    for ending in ["bp5", "h5"]:
        with io.Series(tmp_path / f"a.{ending}", io.Access.create, f"@{tmp_path}/options.toml") as series:
            put(io, series.iterations[0].meshes["rho"], values)
            put(io, series.iterations[0].meshes["plain"], values[:10])
        assert read(stock, tmp_path / f"a.{ending}")[0][1]["rho"][1]["\vScalar"][2] == values.tolist()
    assert values[:10].nbytes < (tmp_path / "a.bp5/data.0").stat().st_size < values.nbytes / 10
    with h5py.File(tmp_path / "a.h5") as file:
        rho = file["data/0/meshes/rho"]
        assert (rho.chunks, rho.shuffle, rho.compression_opts) == ((100, 50), True, 4)


@pytest.mark.parametrize("name", ["a.h5", "a_%T.h5"])
@pytest.mark.parametrize("maker", [io, stock], ids=["ours", "theirs"])
def test_read_write_changes_what_is_there(tmp_path, name, maker):
    write(maker, tmp_path / name, "file_based" if "%" in name else "group_based")
    with io.Series(tmp_path / name, io.Access.read_write) as series:
        series.author = "B"
        iteration = series.iterations[10]
        iteration.meshes["E"]["x"][2, 3] = -1.0
        assert iteration.meshes["E"]["x"][2, 2:4].tolist() == [24, -1]
        iteration.time = 99
        iteration.delete_attribute("labels")
        del iteration.meshes["guest"], series.iterations[20]
        series.iterations[40] = series.iterations[0]
    found = read(stock, tmp_path / name)
    assert sorted(found) == [0, 10, 35, 40] and found[40] == found[0]
    assert found[10][0]["time"] == 99 and "labels" not in found[10][0] and "guest" not in found[10][1]
    assert found[10][1]["E"][1]["x"][2][2][3] == -1
    assert stock.Series(str(tmp_path / name), stock.Access.read_only).author == "B"


@both_formats
def test_datasets_grow_and_join(tmp_path, ending):
    with io.Series(tmp_path / f"a.{ending}", io.Access.create) as series:
        grown, joined, bare = (series.iterations[0].meshes[name] for name in ["grown", "joined", "bare"])
        grown.reset_dataset(io.Dataset("i8", [2], {"resizable": True}))
        joined.reset_dataset(io.Dataset("i8", [io.Dataset.JOINED_DIMENSION]))
        bare.reset_dataset(io.Dataset("i8", [3]))
        for start in [0, 2, 4]:
            grown.reset_dataset(io.Dataset([start + 2]))
            grown[start:] = np.array([start, start + 1])
            joined.store_chunk(np.array([start, start + 1]))
            series.flush()
    for library in (io, stock):
        meshes = read(library, tmp_path / f"a.{ending}")[0][1]
        assert [meshes[name][1]["\vScalar"][2] for name in ["grown", "joined"]] == [list(range(6))] * 2
        assert meshes["bare"][1]["\vScalar"][1][0] == [3]


@every_encoding
def test_attributes_set_after_the_last_iteration_are_kept(tmp_path, name, encoding):
    with io.Series(tmp_path / name, io.Access.create_linear, config(encoding)) as series:
        for index in [1, 2]:
            put(io, series.snapshots()[index].meshes["rho"], field(index))
            series.snapshots()[index].close()
        series.comment = "finished"
    assert io.Series(tmp_path / name, io.Access.read_only).comment == "finished"
    for access in ["read_only", "read_linear"]:
        found = read(io, tmp_path / name, access)
        assert found == read(stock, tmp_path / name, access) and sorted(found) == [1, 2]
        assert found[2][1]["rho"][1]["\vScalar"][2] == field(2).tolist()


@both_formats
@both_ways
def test_meshes_and_particles_can_lie_elsewhere(tmp_path, ending, writer, reader):
    series = writer.Series(str(tmp_path / f"a.{ending}"), writer.Access.create)
    put(writer, series.iterations[0].meshes["rho"], field(0))
    series.meshes_path = "my/fields"
    series.close()
    assert read(reader, tmp_path / f"a.{ending}")[0][1]["rho"][1]["\vScalar"][2] == field(0).tolist()


def test_stock_reads_past_the_hints_in_a_long_series(tmp_path):
    indices = [*range(0, 900, 3), 5000, *range(1000, 1600, 2)]
    with io.Series(tmp_path / "a.bp5", io.Access.create_linear) as series:
        for index in indices:
            series.snapshots()[index].time = index
    for library in (io, stock):
        series = library.Series(str(tmp_path / "a.bp5"), library.Access.read_only)
        assert [(n, each.time) for n, each in series.iterations.items()] == [(n, n) for n in sorted(indices)]
