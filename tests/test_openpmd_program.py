"""The program on openPMD series."""

import itertools
import json
import os
import subprocess

import esker.openpmd as io
import h5py
import numpy as np
import openpmd_api as stock
import pytest
from conftest import CORPUS, ESKER, esker
from series_cases import ENCODINGS, INDICES, config, every_encoding, field, put, read, write


def test_a_series_goes_through_every_encoding_unchanged(tmp_path):
    steps = [("0.h5", "group_based")] + [
        (f"{n}{name}", each) for n, (name, each) in enumerate(ENCODINGS * 2, 1)
    ]
    steps[6:] = reversed(steps[6:])
    write(stock, tmp_path / "0.h5", "group_based")
    expected = read(stock, tmp_path / "0.h5")
    for (source, _), (target, encoding) in itertools.pairwise(steps):
        esker("copy", "--encoding", encoding, tmp_path / source, tmp_path / target)
        series = io.Series(tmp_path / target, io.Access.read_only)
        assert (series.iteration_encoding.name, series.software) == (encoding, "openPMD-api")
        assert read(stock, tmp_path / target) == expected
    assert not [name for name in os.listdir(tmp_path) if name.startswith(".")]


def test_a_copy_takes_a_bare_name_and_replaces_what_has_it(tmp_path):
    write(io, tmp_path / "a.h5", "group_based")
    for _ in range(2):
        esker("copy", "a.h5", "b.bp5", cwd=tmp_path)
    assert sorted(os.listdir(tmp_path)) == ["a.h5", "b.bp5"]
    assert read(io, tmp_path / "b.bp5") == read(io, tmp_path / "a.h5")


def test_a_copy_picks_its_encoding_and_compresses(tmp_path):
    write(io, tmp_path / "a_%T.h5", "file_based")
    with h5py.File(tmp_path / "a_10.h5", "r+") as file:
        file["data/10/diagnostics/energy"] = np.arange(3.0)
    esker("copy", "--operator", "blosc", tmp_path / "a_%T.h5", tmp_path / "b.bp")
    assert io.Series(tmp_path / "b.bp", io.Access.read_only).iteration_encoding.name == "variable_based"
    esker("copy", "-d5", "-s", tmp_path / "b.bp", tmp_path / "c.h5")
    with h5py.File(tmp_path / "c.h5") as file:
        assert file["data/20/meshes/E/x"].compression_opts == 5 and "diagnostics" not in file["data/20"]
        assert file["data/10/diagnostics/energy"][:].tolist() == [0, 1, 2]


@pytest.mark.parametrize("path", sorted(CORPUS.glob("openpmd/*.h5")), ids=lambda path: path.name)
def test_the_corpus_converts_to_bp5(tmp_path, path):
    esker("copy", path, tmp_path / "a.bp5")
    assert read(stock, tmp_path / "a.bp5") == read(stock, path)


def test_a_copy_that_fails_leaves_the_output_as_it_was(tmp_path):
    with io.Series(tmp_path / "a.h5", io.Access.create) as series:
        put(io, series.iterations[0].meshes["rho"], field(0))
        put(io, series.iterations[1].meshes["rho"], field(0).astype("f4"))
    write(io, tmp_path / "b.bp5", "variable_based")
    before = read(io, tmp_path / "b.bp5")

    def refusal(*flags):
        done = esker("copy", *flags, tmp_path / "a.h5", tmp_path / "b.bp5", check=False)
        assert done.returncode == 1 and sorted(os.listdir(tmp_path)) == ["a.h5", "b.bp5"]
        return done.stderr.decode()

    assert "BP5 cannot change" in refusal() and "--deflate does not apply" in refusal("-d1")
    with h5py.File(tmp_path / "a.h5", "r+") as file:
        file["input"] = 1
    assert "/input lies outside the iterations" in refusal("--encoding", "group_based")
    assert read(io, tmp_path / "b.bp5") == before


@every_encoding
def test_ls_and_check_know_a_series(tmp_path, name, encoding):
    write(io, tmp_path / name, encoding)
    text = esker("ls", tmp_path / name).stdout.decode()
    assert f"an openPMD series of 4 iterations, {encoding}" in text and "iterations 0, 10, 20, 35\n" in text
    listing = json.loads(esker("ls", "--json", "--iteration", "10", tmp_path / name).stdout)
    assert listing["iterations"] == INDICES
    assert {"path": "meshes/guest", "type": "float32", "shape": [1, 1], "constant": False} in listing[
        "components"
    ]
    report = esker("check", tmp_path / name).stdout.decode()
    assert report.count("sound") == report.count("openPMD series") == (4 if "%" in name else 1)
    assert "lacks" not in report


def test_check_names_what_the_standard_misses(tmp_path):
    write(io, tmp_path / "a.h5", "group_based")
    with h5py.File(tmp_path / "a.h5", "r+") as file:
        del file["data/10/meshes/E/x"].attrs["unitSI"]
        assert file["data/10/meshes/E/y"].attrs["value"] == 10
    assert b"lacks 1 attribute that openPMD requires, such as /data/10/meshes/E/x/unitSI" in (
        esker("check", tmp_path / "a.h5").stdout
    )
    with h5py.File(tmp_path / "a.h5", "r+") as file:
        file["data/20/meshes/E/y"].attrs["shape"] = -1
    done = esker("check", tmp_path / "a.h5", check=False)
    assert done.returncode == 1 and b"iteration 20: /data/20/meshes/E/y: a constant needs" in done.stdout


@every_encoding
def test_watch_reports_each_iteration(tmp_path, name, encoding):
    series = io.Series(tmp_path / name, io.Access.create_linear, config(encoding))
    series.snapshots()[5].close()
    with subprocess.Popen(
        [ESKER, "watch", "-n2", tmp_path / name], stdout=subprocess.PIPE, text=True
    ) as watcher:
        try:
            assert watcher.stdout.readline().endswith("an openPMD series of 1 iteration\n")
            put(io, series.snapshots()[3].meshes["rho"], field(0))
            series.snapshots()[3].close()
            lines = [watcher.stdout.readline().split() for _ in range(3)]
            assert lines[:2] == [["change", "1"], ["iteration", "3"]] and lines[2][:2] == [
                "meshes/rho",
                "float64",
            ]
            series.close()
            assert watcher.stdout.read() == "change 2\n  the writer has gone\n"
        finally:
            watcher.kill()


def small(path, indices, value=1):
    with io.Series(str(path), io.Access.create) as series:
        for index in indices:
            component = series.write_iterations()[index].meshes["E"]["x"]
            component.reset_dataset(io.Dataset(np.dtype("u1"), [4]))
            component.store_chunk(np.full(4, value, "u1"))
    return path


@pytest.mark.parametrize("name", ["o.h5", "o.bp5"])
def test_a_copy_inherits_from_what_it_replaces(tmp_path, name):
    source, target = small(tmp_path / "a.bp5", [0]), small(tmp_path / name, [5])
    file = target / "data.0" if target.is_dir() else target
    file.chmod(0o600)
    os.link(file, tmp_path / "link")
    if os.geteuid() == 0:
        os.chown(file, 5, 6)
    before = file.stat()
    assert b"other hard links" in esker("copy", source, target).stderr
    after = file.stat()
    assert (after.st_mode, after.st_uid, after.st_gid) == (before.st_mode, before.st_uid, before.st_gid)


@pytest.mark.parametrize("ending", ["h5", "bp5"])
def test_a_copy_onto_a_pattern_never_mixes_two_runs(tmp_path, ending):
    def contents():
        return {path: path.read_bytes() for path in target.parent.rglob("*") if path.is_file()}

    target = small(tmp_path / "out" / f"o_%T.{ending}", [0, 1, 2], 2)
    before, source = contents(), small(tmp_path / "a_%T.h5", [0, 1])
    assert b"would be mixed" in esker("copy", source, target, check=False).stderr
    small(source, [0, 1, 2])
    os.truncate(tmp_path / "a_2.h5", 900)
    assert esker("copy", source, target, check=False).returncode == 1 and contents() == before
    esker("copy", small(source, [0, 1, 2]), target)
    assert contents().keys() == before.keys() and contents() != before and len(os.listdir(target.parent)) == 3


def test_a_bp5_file_that_leads_out_of_its_folder_is_refused(tmp_path, monkeypatch):
    path = small(tmp_path / "a.bp5", [0])
    before = (path / "data.0").rename(private := tmp_path / "private").read_bytes()
    (path / "data.0").symlink_to(private)
    assert b"ESKER_CONFINE=0" in esker("copy", path, tmp_path / "b.bp5", check=False).stderr
    with pytest.raises(Exception, match="ESKER_CONFINE=0"), io.Series(str(path), io.Access.append) as series:
        component = series.write_iterations()[1].meshes["E"]["x"]
        component.reset_dataset(io.Dataset(np.dtype("u1"), [4]))
        component.store_chunk(np.ones(4, "u1"))
    assert private.read_bytes() == before
    monkeypatch.setenv("ESKER_CONFINE", "0")
    esker("copy", path, tmp_path / "b.bp5")
