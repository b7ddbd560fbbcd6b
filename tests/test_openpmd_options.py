"""Each of openPMD-api's options and environment variables is honoured, only tunes it, or is named."""

import os
import re

import adios2
import esker.openpmd as io
import h5py
import numpy as np
import pytest
from series_cases import put

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
PARAMETERS = "adios2.engine.parameters"


def write(path, options="", shape=(3,)):
    with io.Series(path, io.Access.create_linear, options) as series:
        put(io, series.snapshots()[0].meshes["rho"], np.full(shape, 7.0))


def give(monkeypatch, setting):
    """A setting is a line of TOML, or a variable and its value."""
    name, value = setting.split(" = ")
    if name.startswith("OPENPMD"):
        monkeypatch.setenv(name, value)
        return name, ""
    return name, setting


@pytest.mark.parametrize(
    "setting",
    [
        f"{PARAMETERS}.FlattenSteps = 'on'",
        f"{PARAMETERS}.Profile = 'On'",
        f"{PARAMETERS}.BurstBufferPath = 'fast'",
        f"{PARAMETERS}.DataFileTransport = 'other'",
        f"{PARAMETERS}.AppendAfterStep = 2",
        "adios2.engine.preferred_flush_target = 'new_step'",
        "adios2.use_group_table = false",
        "adios2.modifiable_attributes = false",
        "OPENPMD_ADIOS2_PRETEND_ENGINE = sst",
        "OPENPMD2_ADIOS2_USE_GROUP_TABLE = 0",
        "OPENPMD_ADIOS2_HAVE_PROFILING = 1",
        "OPENPMD_BP5_GROUPENCODING_MAX_STEPS = 5",
    ],
)
def test_what_a_bp5_writer_does_not_honour_is_named_before_any_file_changes(tmp_path, monkeypatch, setting):
    name, options = give(monkeypatch, setting)
    with pytest.raises(UserWarning, match=f"does not honour.*: {name}$"):
        write(tmp_path / "a.bp5", options)
    assert not os.listdir(tmp_path)
    write(tmp_path / "a.h5", options)


@pytest.mark.parametrize(
    "setting",
    [
        f"{PARAMETERS}.SelectSteps = '0'",
        f"{PARAMETERS}.IgnoreFlattenSteps = 'true'",
        f"{PARAMETERS}.ReaderShortCircuitReads = 'true'",
        "adios2.engine.access_mode = 'Read'",
        "verify_homogeneous_extents = true",
        "OPENPMD_VERIFY_HOMOGENEOUS_EXTENTS = 1",
    ],
)
def test_what_a_reader_does_not_honour_is_named(tmp_path, monkeypatch, setting):
    write(tmp_path / "a.bp5")
    name, options = give(monkeypatch, setting)
    with pytest.warns(UserWarning, match=f": {name}$"):
        io.Series(tmp_path / "a.bp5", io.Access.read_only, options)


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ("adios2.dataset.operators = [{ type = 'blosc', clevel = 1 }]", "adios2.dataset.operators.clevel"),
        ("hdf5.dataset.permanent_filters = { type = 'zlib', level = 4 }", "permanent_filters.level"),
        ("hdf5.dataset = [{ cfg = {}, selects = 'a' }]", "hdf5.dataset.selects"),
    ],
)
def test_a_stray_key_is_named_at_any_depth(tmp_path, options, name):
    with pytest.warns(UserWarning, match=re.escape(name) + "$"):
        write(tmp_path / "a.h5", options)


def test_dropping_steps_is_named_where_it_does_not_apply(tmp_path):
    write(tmp_path / "a_%T.bp5")
    io.Series(tmp_path / "a_%T.bp5", io.Access.append, f"{PARAMETERS}.AppendAfterSteps = 0").close()
    with pytest.warns(UserWarning, match="AppendAfterSteps$"):
        io.Series(tmp_path / "a_%T.bp5", io.Access.append, f"{PARAMETERS}.AppendAfterSteps = 1").close()
    with pytest.raises(io.ErrorBackendConfigSchema, match="AppendAfterSteps must be a whole number"):
        io.Series(tmp_path / "b.bp5", io.Access.append, f"{PARAMETERS}.AppendAfterSteps = 'all'")


def test_tuning_and_what_esker_does_anyway_pass_in_silence(tmp_path, monkeypatch):
    for name in [
        "OPENPMD_ADIOS2_ASYNC_WRITE",
        "OPENPMD2_ADIOS2_USE_GROUP_TABLE",
        "OPENPMD_ADIOS2_HAVE_PROFILING",
    ]:
        monkeypatch.setenv(name, "1")
    options = """
        verify_homogeneous_extents = false
        adios2.use_group_table = true
        adios2.engine.preferred_flush_target = "buffer"
        [adios2.engine.parameters]
        BufferChunkSize = "1GB"
        NumAggregators = 4
        FlattenSteps = "off"
        Profile = "Off"
        OpenTimeoutSecs = -1
    """
    write(tmp_path / "a.bp5", options)
    assert io.Series(tmp_path / "a.bp5", io.Access.read_only, options).iterations[0].meshes["rho"][1] == 7


def test_the_environment_is_honoured_unless_an_option_overrides_it(tmp_path, monkeypatch):
    def written(options=""):
        write(tmp_path / "a.bp5", options)
        write(tmp_path / "a.h5", options)
        with adios2.FileReader(str(tmp_path / "a.bp5")) as steps, h5py.File(tmp_path / "a.h5") as file:
            most = steps.available_variables()["/data/meshes/rho"]["Max"]
            return float(most), file["data/0/meshes/rho"].chunks

    assert written() == (0, (3,))
    monkeypatch.setenv("OPENPMD_ADIOS2_STATS_LEVEL", "1")
    monkeypatch.setenv("OPENPMD_HDF5_CHUNKS", "none")
    assert written() == (7, None)
    monkeypatch.setenv("OPENPMD_ADIOS2_ENGINE", "BP4")
    with pytest.raises(io.Error, match="the engine bp4 is not supported"):
        written()
    options = f"{PARAMETERS}.StatsLevel = 0\nhdf5.dataset.chunks = 'auto'\nadios2.engine.type = 'bp5'"
    assert written(options) == (0, (3,))


def test_a_selected_dataset_keeps_the_defaults_that_it_does_not_override(tmp_path):
    options = """
        [[hdf5.dataset]]
        cfg.permanent_filters = [{ id = "shuffle", flags = 1 }, { id = "Fletcher32" }]
        [[hdf5.dataset]]
        select = "meshes/rho"
        cfg.chunks = [2]
    """
    write(tmp_path / "a.h5", options)
    with h5py.File(tmp_path / "a.h5") as file:
        rho = file["data/0/meshes/rho"]
        assert (rho.chunks, rho.shuffle, rho.fletcher32) == ((2,), True, True)
        assert rho.id.get_create_plist().get_filter(0)[1] == h5py.h5z.FLAG_OPTIONAL


def test_an_array_that_comes_whole_is_cut_into_slabs(tmp_path):
    write(tmp_path / "a.h5", shape=(5, 40, 1000))
    with h5py.File(tmp_path / "a.h5") as file:
        rho = file["data/0/meshes/rho"]
        assert rho.chunks == (3, 40, 1000) and (rho[...] == 7).all()
