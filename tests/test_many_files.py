"""`esker ls` and `esker check` on many files, and on folders."""

import json
import os
import shutil

import pytest
from conftest import ROOT, esker

GOOD = [f"tree/{n:02} é" for n in range(30)] + ["tree/inner/run.bp", "tree/z.txt"]


@pytest.fixture(autouse=True)
def tree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "tests/fixtures/ranks.bp", GOOD[-2])
    for number, name in enumerate([*GOOD[:-2], GOOD[-1]]):
        shutil.copy(ROOT / ["examples/ocean.nc", "tests/fixtures/stock.h5"][number % 2], name)
    (tmp_path / "tree/notes").write_text("not data")
    (tmp_path / "tree/inner/loop").symlink_to("..")


def spoil():
    shutil.copy(GOOD[1], "tree/10 cut")
    os.truncate("tree/10 cut", 50)
    with open("tree/20 download.NC", "w") as f:
        f.write("<html>")


def test_check_reports_in_order_and_goes_on_after_a_bad_file():
    *lines, summary = esker("check", "tree", text=True).stdout.splitlines()
    assert [line.partition(": sound")[0] for line in lines] == GOOD and summary == "32 files passed"
    spoil()
    done = esker("check", "tree", "absent", check=False, text=True, env={"ESKER_THREADS": "8"})
    assert done.returncode == 1 and [it for it in done.stdout.splitlines() if "cut" not in it] == lines
    names = [line.split(": ")[1] for line in done.stderr.splitlines()]
    assert names == ["tree/10 cut", "tree/20 download.NC", "absent", "3 of 35 files did not pass"]


def test_ls_gives_each_file_its_own_listing_or_line():
    chosen = [GOOD[1], GOOD[-2], GOOD[0]]
    assert esker("ls", *chosen).stdout == b"\n".join(esker("ls", name).stdout for name in chosen)
    spoil()
    done = esker("ls", "--json", "tree", check=False)
    lines = {line["file"]: line for line in map(json.loads, done.stdout.splitlines())}
    assert [name for name, line in lines.items() if "error" not in line] == GOOD and len(lines) == 34
    assert all(lines[name] == json.loads(esker("ls", "--json", name).stdout) for name in chosen)
    assert done.returncode == 1 and done.stderr.endswith(b"2 of 34 files could not be read\n")


@pytest.mark.parametrize("command", ["ls", "check"])
def test_a_folder_without_data_is_an_error(command):
    os.mkdir("empty")
    done = esker(command, "empty", check=False)
    assert done.returncode == 1 and done.stderr.startswith(b"esker: empty: the folder holds no HDF5 file")
