"""Paths and names as people type them work, or get a message that names the cause."""

import gzip
import os
import shutil

import h5py
import pytest
from conftest import ROOT, esker

OCEAN, RANKS = ROOT / "examples" / "ocean.nc", ROOT / "tests" / "fixtures" / "ranks.bp"


def refusal(*arguments, cwd):
    done = esker(*arguments, check=False, cwd=cwd, timeout=60)
    assert done.returncode in (1, 2)
    return done.stderr.decode()


@pytest.mark.parametrize("stem", [b"a b", "e\u0301".encode(), b"latin\xe9", b"red\x1b[31m"])
def test_odd_names_work_and_never_drive_the_terminal(tmp_path, stem):
    file, folder = tmp_path / os.fsdecode(stem + b".NC"), f"{tmp_path}/{os.fsdecode(stem)}.BP/"
    esker("copy", "-4", OCEAN, file)
    esker("copy", RANKS, folder)
    esker("repack", file)
    esker("diff", OCEAN, file)
    with h5py.File(file, "a") as opened:
        opened[stem] = 1
    commands = [(name, path) for name in ["ls", "check", "repair"] for path in [file, folder]]
    for command in [*commands, ("dump", "-h", file), ("watch", "-n0", folder)]:
        assert b"\x1b" not in esker(*command).stdout


@pytest.mark.parametrize(
    ("output", "cause"),
    [("~/x.bp", "not expanded ~"), ("gs://b/x.bp", "must start with s3"), ("-", "streamed")],
)
def test_what_was_not_meant_as_a_path_makes_nothing(tmp_path, output, cause):
    assert cause in refusal("copy", RANKS, output, cwd=tmp_path)
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("command", ["ls", "dump", "check", "log", "repack", "repair", "watch"])
def test_what_is_not_read_is_named(tmp_path, command):
    (tmp_path / "old.hdf").write_bytes(b"\x0e\x03\x13\x01" + bytes(99))
    (tmp_path / "a.nc.gz").write_bytes(gzip.compress(b"CDF"))
    (tmp_path / "store").mkdir()
    (tmp_path / "store" / "zarr.json").touch()
    os.mkfifo(tmp_path / "stream")
    for name, cause in {"old.hdf": "HDF4", "a.nc.gz": "gzip", "store": "Zarr", "stream": "a pipe"}.items():
        message = refusal(command, name, cwd=tmp_path)
        assert name in message and cause in message


def test_a_command_says_what_it_does_not_take(tmp_path):
    shutil.copytree(RANKS, tmp_path / "r.bp")
    assert "a BP5 dataset" in refusal("dump", "r.bp", cwd=tmp_path)
    assert "not a pattern" in refusal("diff", "a_%T.h5", "b_%T.h5", cwd=tmp_path)
    assert "only an openPMD series" in refusal("copy", OCEAN, "out.bp", cwd=tmp_path)
    with h5py.File(tmp_path / "latin.h5", "w") as file:
        file[b"temp\xe9"] = 1
    message = refusal("copy", "latin.h5", "out.nc", cwd=tmp_path)
    assert message.startswith("esker: latin.h5: cannot be copied to out.nc: ") and "must be UTF-8" in message
