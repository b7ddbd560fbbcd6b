"""How esker.openpmd's objects behave: handles, indexing, and what is refused."""

import os
import pickle

import esker.openpmd as io
import h5py
import numpy as np
import pytest
from series_cases import config, every_encoding, field, put, read, write

from bench.server import Server


@pytest.fixture(scope="module", params=["bp5", "h5"])
def iteration(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("é s") / f"run.{request.param}"
    write(io, path, "group_based")
    return io.Series(path, io.Access.read_only).iterations[10]


@pytest.mark.parametrize(
    "index", [(), ..., 2, -1, np.s_[1:3], np.s_[..., 4], np.s_[1, 2], np.s_[3:1], np.s_[-2:9, :1]]
)
def test_indexing_is_numpys(iteration, index):
    found = iteration.meshes["E"]["x"][index]
    assert found.shape == field(10)[index].shape and (found == field(10)[index]).all()


@pytest.mark.parametrize("index", [4, -5, np.s_[::2], np.s_[0, 0, 0], None, [0, 1], np.s_[..., ...]])
def test_other_indices_are_refused(iteration, index):
    with pytest.raises(IndexError):
        iteration.meshes["E"]["x"][index]


def test_chunks_are_listed_and_loaded(iteration):
    x, buffer = iteration.meshes["E"]["x"], np.zeros((2, 2))
    x.load_chunk(buffer, [1, 2], [2, 2])
    assert buffer.tolist() == x.load_chunk(np.array([1, 2]), [2, 2]).tolist() == field(10)[1:3, 2:4].tolist()
    chunks = x.available_chunks()
    assert len(chunks) == (2 if x.my_path().series_extension == ".bp5" else 1)
    chunks.merge_chunks()
    assert chunks == [io.WrittenChunkInfo([0, 0], [4, 6])]
    with pytest.raises(RuntimeError, match="does not lie inside"):
        x.load_chunk([3, 0], [2, 6])


def test_objects_can_be_pickled_and_given_to_dask_and_pandas(iteration):
    electrons = pickle.loads(pickle.dumps(iteration.particles["e"]))
    assert pickle.loads(pickle.dumps(electrons.particle_patches["numParticles"])).load() == [13]
    assert electrons.to_df()["id"].tolist() == list(range(13))
    assert (iteration.meshes["E"]["x"].to_dask_array()[::2].compute() == 3 * field(10)[::2]).all()


def test_a_reader_refuses_changes_and_unknown_names(iteration):
    for change in [lambda: iteration.set_attribute("a", 1), lambda: iteration.meshes["rho"].make_constant(1)]:
        with pytest.raises(io.Error, match="reading only"):
            change()
    with pytest.raises(IndexError, match="/data/10/meshes: it has no member B"):
        iteration.meshes["B"]
    with pytest.raises(io.ErrorNoSuchAttribute):
        iteration.get_attribute("absent")


@every_encoding
def test_a_closed_iteration_is_reopened_or_says_why_not(tmp_path, name, encoding):
    with io.Series(tmp_path / name, io.Access.create_linear, config(encoding)) as series:
        first = series.snapshots()[1]
        first.time, rho = 2.5, first.meshes["rho"]
        put(io, rho, field(1))
        series.snapshots()[2].close()
        first.close()
        assert first.time == series.iterations[1].time == 2.5
        for change in [lambda: rho.store_chunk(field(9)), lambda: first.set_dt(1), lambda: first.meshes["B"]]:
            with pytest.raises(io.ErrorWrongAPIUsage, match=r"/data/1.*closed"):
                change()
        for reopen in [first.open, lambda: series.snapshots()[1]]:
            if name.endswith("h5"):
                reopen()
                rho[0, 0] = -1
                first.close()
            else:
                with pytest.raises(io.ErrorWrongAPIUsage, match="BP5 cannot reopen"):
                    reopen()
    with pytest.raises(io.ErrorWrongAPIUsage, match="series is closed"):
        series.snapshots()[3]

    for access in [io.Access.read_only, io.Access.read_linear]:
        first, _ = io.Series(tmp_path / name, access).read_iterations()
        if access == io.Access.read_linear:
            with pytest.raises(io.ErrorWrongAPIUsage, match="closed"):
                first.meshes["rho"][0, 0]
            first.open()
        assert first.meshes["rho"][0, :2].tolist() == [-1 if name.endswith("h5") else 1, 2]


@every_encoding
def test_appending_an_iteration_again_replaces_it(tmp_path, name, encoding):
    for value in [1, 2]:
        with io.Series(tmp_path / name, io.Access.append, config(encoding)) as series:
            put(io, series.iterations[5].meshes["rho"], field(value))
    with io.Series(tmp_path / name, io.Access.append) as series:
        series.iterations[5].time = 1
        del series.iterations[5]
    assert io.Series(tmp_path / name, io.Access.read_only).iterations[5].meshes["rho"][0, 0] == 2


def test_a_chunk_is_read_at_the_flush(tmp_path):
    with io.Series(tmp_path / "a.h5", io.Access.create) as series:
        rho = series.iterations[0].meshes["rho"].reset_dataset(io.Dataset("i8", [4]))
        view, buffer = rho.store_chunk([0], [2]), np.zeros(2, "i8")
        rho.store_chunk(buffer, [2])
        view.current_buffer()[:], buffer[:] = 1, 2
        series.flush()
        buffer[:] = 3
        assert rho[:].tolist() == [1, 1, 2, 2]


def test_a_step_that_bp5_cannot_hold_can_be_put_right(tmp_path):
    with io.Series(tmp_path / "a.bp5", io.Access.create_linear) as series:
        series.snapshots()[0].set_attribute("n", 1)
        series.snapshots()[1].set_attribute("n", 2.0)
        last = series.snapshots()[2]
        last.set_attribute("n", 2.5)
        with pytest.raises(io.Error, match="/data/n has the type int64"):
            last.close()
        with pytest.raises(io.Error, match="empty list"):
            last.set_attribute("n", [])
        last.set_attribute("n", 3)
    assert [each[0]["n"] for each in read(io, tmp_path / "a.bp5", "read_linear").values()] == [1, 2, 3]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.sst", {}, "streaming engine sst"),
        ("a.bp", {"adios2": {"engine": {"type": "SSC"}}}, "streaming engine ssc"),
        ("a.bp", {"adios2": {"engine": {"type": "bp4"}}}, "engine bp4"),
        ("a.bp", {"adios2": {"dataset": {"operators": [{"type": "sz"}]}}}, "operator sz"),
        ("a.json", {}, "json files"),
        ("a", {}, "which format"),
        ("a.h5", {"iteration_encoding": "variable_based"}, "HDF5 has no steps"),
        ("a.h5", {"iteration_encoding": "file_based"}, "%T"),
        ("a.h5", {"iteration_encoding": 3}, "option iteration_encoding"),
        ("a.h5", "{oops", "not JSON"),
        ("a.h5", type("Comm", (), {"Get_rank": None})(), "MPI"),
    ],
)
def test_what_is_unsupported_fails_by_name(tmp_path, name, options, message):
    with pytest.raises(io.Error, match=message):
        io.Series(tmp_path / name, io.Access.create, options)
    assert not os.listdir(tmp_path)


def test_an_unknown_option_gives_a_warning(tmp_path):
    with pytest.warns(UserWarning, match=r"hdf5.dataset.chunk$"):
        io.Series(tmp_path / "a.h5", io.Access.create, {"hdf5": {"dataset": {"chunk": [2]}}})
    assert io.merge_json('{"a": 1, "b": {"c": 2}}', '{"a": null, "b": {"d": 3}}') == '{"b":{"c":2,"d":3}}'


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("method", ["flush", "series_flush", "iteration_flush"])
def test_a_flush_names_the_options_that_it_does_not_apply(tmp_path, method):
    with io.Series(tmp_path / "a.bp5", io.Access.create) as series:
        flush = getattr(series, method)
        flush("")
        flush('adios2.engine.preferred_flush_target = "Buffer"')
        flush({"hdf5": {"independent_stores": True}})
        with pytest.warns(UserWarning, match="preferred_flush_target = new_step$"):
            flush('adios2.engine.preferred_flush_target = "new_step"')
        with pytest.warns(UserWarning, match="durable = True$"):
            flush({"durable": True})
        with pytest.raises(io.ErrorBackendConfigSchema, match="not JSON"):
            flush("{oops")


def test_file_names_keep_their_padding_and_their_ending(tmp_path):
    write(io, tmp_path / "run_%04T.h5", "file_based", indices=[7])
    write(io, tmp_path / "run_%T.%E", "file_based", "append", [8])
    assert sorted(os.listdir(tmp_path)) == ["run_0007.h5", "run_0008.h5"]
    assert list(io.Series(tmp_path / "run_0008.h5", io.Access.read_only).iterations) == [8]
    with pytest.raises(io.Error, match="no file matches"):
        io.Series(tmp_path / "run_%02T.h5", io.Access.read_only)


@pytest.mark.parametrize(
    ("name", "backend", "made"),
    [
        ("q", "hdf5", "q.h5"),
        ("q.dat", "hdf5", "q.dat.h5"),
        ("q.bp", "hdf5", "q.h5"),
        ("q.%E", "hdf5", "q.h5"),
        ("q_%T", "hdf5", "q_1.h5"),
        ("q", "adios2", "q"),
    ],
)
def test_the_backend_gives_the_ending_that_it_does_in_openpmd_api(tmp_path, name, backend, made):
    with io.Series(tmp_path / name, io.Access.create, {"backend": backend}) as series:
        series.iterations[1].time = 2.0
    assert os.listdir(tmp_path) == [made]
    assert io.Series(tmp_path / name, io.Access.read_only, {"backend": backend}).iterations[1].time == 2


def test_foreign_hdf5_is_read_as_far_as_it_is_openpmd(tmp_path):
    write(io, tmp_path / "a.h5", "group_based", indices=[10])
    with h5py.File(tmp_path / "a.h5", "r+") as file:
        file.move("data/10", "data/0010")
        meshes = file["data/0010/meshes"]
        meshes["swapped"], meshes["loop"], meshes["pairs"] = (
            np.arange(3, dtype=">f2"),
            meshes,
            np.zeros(2, "i4,i4"),
        )
        meshes.attrs["note"] = "variable length"
    meshes = io.Series(tmp_path / "a.h5", io.Access.read_only).iterations[10].meshes
    assert meshes["swapped"][:].tolist() == [0, 1, 2] and meshes.get_attribute("note") == "variable length"
    for name, cause in [("loop", "holds itself"), ("pairs", "no type for")]:
        with pytest.raises(io.Error, match=f"meshes/{name}.*{cause}"):
            meshes[name][:]


@pytest.mark.parametrize(("name", "encoding"), [("a.bp5", "variable_based"), ("a.h5", "group_based")])
def test_a_series_is_read_from_a_url(tmp_path, name, encoding):
    write(io, tmp_path / name, encoding)
    with Server(tmp_path) as server:
        assert read(io, f"{server.url}/{name}") == read(io, tmp_path / name)


def test_a_units_dimension_converts_between_its_forms():
    unit, powers = io.Unit_Dimension, [0, 1, 0, 0, 0, 0, -2]
    named = {unit.M: 1, unit.J: -2}
    assert (unit.as_array(named), unit.as_arrays([named])) == (powers, [powers])
    assert (unit.as_map(powers), unit.as_maps([powers])) == (named, [named])
    assert list(unit.as_map(powers, skip_zeros=False).values()) == powers
    assert (unit.T.as_index(), unit.from_index(2)) == (2, unit.T)
