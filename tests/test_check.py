"""`esker check`, `esker repair` and `esker watch`."""

import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager

import esker
import esker.netcdf
import h5py
import netCDF4
import numpy as np
import pytest
from conftest import CORPUS, ESKER, ROOT, corpus_files, run, stock
from conftest import esker as program

NAMES = [f"name {n}" for n in range(700)]


def dense_links(group):
    for name in NAMES:
        group[name] = h5py.SoftLink("/bystander")


def dense_attributes(group):
    group.attrs.update({name: 0 for name in NAMES[:20]})


def late_attributes(group):
    group.file.flush()
    group.create_group("in the way")
    group.attrs.update({name: np.zeros(40) for name in NAMES[:5]})


def chunked(**options):
    return lambda group: group.create_dataset("data", data=np.ones((600, 1)), chunks=(1, 1), **options)


def strings(group):
    group["data"] = ["some", "words"]


# A structure's signature, the format that has it, what makes one, and the object that owns it.
STRUCTURES = [
    (b"OHDR", "latest", strings, "/victim/data"),
    (b"OCHK", "latest", late_attributes, "/victim"),
    (b"GCOL", "latest", strings, "/victim/data"),
    *(
        (name, "latest", dense_links, "/victim")
        for name in b"FRHP FHIB FHDB BTHD BTIN BTLF FSHD FSSE".split()
    ),
    *((name, "latest", dense_attributes, "/victim") for name in b"FRHP FHDB BTHD BTLF".split()),
    *((name, "latest", chunked(), "/victim/data") for name in b"FAHD FADB".split()),
    *(
        (name, "latest", chunked(maxshape=(None, 1)), "/victim/data")
        for name in b"EAHD EAIB EASB EADB".split()
    ),
    *((name, "latest", chunked(maxshape=(None, None)), "/victim/data") for name in b"BTHD BTIN BTLF".split()),
    *((name, "earliest", dense_links, "/victim") for name in b"TREE SNOD HEAP".split()),
    (b"TREE", "earliest", chunked(), "/victim/data"),
]
UNSEALED = {b"GCOL", b"TREE", b"SNOD", b"HEAP"}


def flip(path, *offsets):
    image = bytearray(path.read_bytes())
    for offset in offsets:
        image[offset] ^= 0x10
    path.write_bytes(image)


def damaged_objects(path):
    done = program("check", path, check=False, text=True)
    assert done.returncode == 1 and re.fullmatch(f"esker: {path}: damaged: \\d+ faults? in .*\n", done.stderr)
    return {line.split(": ")[1] for line in done.stdout.splitlines()}


@pytest.mark.parametrize(("signature", "libver", "fill", "owner"), STRUCTURES)
def test_check_names_the_owner_of_each_kind_of_damaged_structure(tmp_path, signature, libver, fill, owner):
    path = tmp_path / "file.h5"
    with h5py.File(path, "w", libver=libver) as f:
        f["bystander"] = [1]
        fill(f.create_group("victim"))
    assert b": sound: " in program("check", path).stdout
    # Past the signature and the version, only a checksum can show the change.
    flip(path, path.read_bytes().rindex(signature) + (0 if signature in UNSEALED else 12))
    assert damaged_objects(path) == {owner}


def test_check_decodes_every_chunk_and_goes_on_after_a_fault(tmp_path):
    path, offsets = tmp_path / "file.h5", []
    with h5py.File(path, "w") as f:
        for name, options in [("a", {"compression": "gzip"}), ("b", {}), ("c/d", {"fletcher32": True})]:
            dataset = f.create_dataset(name, data=np.arange(1000), chunks=(100,), **options)
            offsets += [dataset.id.get_chunk_info(n).byte_offset + 20 for n in (3, 7) if options]
    assert program("check", path, text=True).stdout == f"{path}: sound: 5 objects and 30 chunks\n"
    flip(path, *offsets)
    assert damaged_objects(path) == {"/a", "/c/d"}
    assert b"/a: chunk [3] and 1 more: " in program("check", path, check=False).stdout


def test_check_finds_objects_that_share_bytes_and_a_link_count_that_is_too_low(tmp_path):
    path = tmp_path / "file.h5"
    with h5py.File(path, "w", libver="earliest") as f:
        first, second = (f.create_dataset(name, data=np.ones(500)).id.get_offset() for name in "ab")
        f["d"] = f.create_group("c")
        header = h5py.h5o.get_info(f["c"].id).addr
    image = bytearray(path.read_bytes().replace(second.to_bytes(8, "little"), first.to_bytes(8, "little")))
    image[header + 4] = 1
    path.write_bytes(image)
    assert damaged_objects(path) == {"/a", "/b", "/c"}


def test_check_names_what_a_truncated_file_has_lost(tmp_path):
    path = tmp_path / "file.h5"
    with h5py.File(path, "w") as f:
        f["early"], f["late"] = np.ones(1000), np.ones(1000)
    path.write_bytes(path.read_bytes()[:-10])
    assert damaged_objects(path) == {"the superblock", "/late"}

    path = tmp_path / "file.nc"
    with netCDF4.Dataset(path, "w", format="NETCDF3_CLASSIC") as f:
        f.createDimension("x", 100)
        for name in ("early", "late"):
            f.createVariable(name, "f8", ("x",))
    assert program("check", path, text=True).stdout == f"{path}: sound: 2 variables\n"
    path.write_bytes(path.read_bytes()[:-10])
    assert damaged_objects(path) == {"/late"}


def test_check_says_what_it_cannot_decode_and_passes_it(tmp_path):
    path = tmp_path / "file.h5"
    with h5py.File(path, "w") as f:
        data = f.create_dataset("data", (4,), "u1", compression=40000, allow_unknown_filter=True)
        data.id.write_direct_chunk((0,), b"what")
    report = program("check", path, text=True).stdout
    assert re.search("/data: not checked: .*40000", report) and "sound but for 1 part not checked" in report


def test_check_takes_many_files_and_counts_those_that_fail(tmp_path):
    (tmp_path / "text").write_text("not HDF5")
    sound = ROOT / "tests" / "fixtures" / "stock.h5"
    done = program("check", tmp_path / "text", tmp_path / "absent", sound, check=False, text=True)
    assert done.returncode == 1 and done.stdout.startswith(f"{sound}: sound")
    assert "not an HDF5 file" in done.stderr and done.stderr.endswith("2 of 3 files did not pass\n")


@pytest.mark.skipif(not corpus_files(), reason="there is no corpus")
def test_check_passes_the_corpus():
    done = program("check", *corpus_files(), check=False, text=True)
    failed = re.findall(f"^esker: {CORPUS}/(.*?): ", done.stderr, re.MULTILINE)
    assert failed == []


def die(path, code):
    """Runs `code` in a process that is then killed."""
    script = f"import os, sys; path = sys.argv[1]\n{code}\nos.kill(os.getpid(), 9)"
    done = run(sys.executable, "-c", script, path, check=False, cwd=ROOT / "python")
    assert done.returncode == -signal.SIGKILL, done.stderr


@pytest.mark.parametrize("swmr", [False, True])
def test_repair_clears_what_a_dead_stock_writer_left_as_h5clear_does(tmp_path, swmr):
    path, twin = tmp_path / "file.h5", tmp_path / "twin.h5"
    die(
        path,
        f"""import h5py
f = h5py.File(path, "w", libver="latest")
data = f.create_dataset("data", data=[1, 2], chunks=(2,), maxshape=(None,))
if {swmr}:
    f.swmr_mode = True
    data.resize((2000,))
    data[2:] = 3
(data if {swmr} else f).flush()""",
    )
    shutil.copy(path, twin)
    with pytest.raises(OSError, match="h5clear"):
        h5py.File(path)
    with pytest.raises(OSError, match="esker repair"):
        esker.File(path, "r+")
    assert damaged_objects(path) == {"the superblock"} and path.read_bytes() == twin.read_bytes()

    assert b"cleared the status flags" in program("repair", path).stdout
    stock("h5clear", "--status", "--increment=0", twin)
    assert path.read_bytes() == twin.read_bytes()
    with h5py.File(path, "r+") as f:
        assert list(f["data"]) == [1, 2] + [3] * 1998 * swmr
    program("check", path)


def test_repair_takes_the_log_and_the_padding_off_a_dead_writers_file(tmp_path):
    path = tmp_path / "file.h5"
    die(path, "import esker\nf = esker.File(path, 'w')\nf['kept'] = [1]\nf.flush()\nf['lost'] = [2] * 99_999")
    assert b"it has a commit log" in program("check", path).stdout
    assert program("repair", path, text=True).stdout == f"{path}: removed the commit log\n"
    assert program("repair", path, text=True).stdout == f"{path}: nothing to repair\n"
    assert path.stat().st_size < 4096
    with h5py.File(path) as f:
        assert list(f) == ["kept"]


def test_stock_netcdf_changes_a_dimension_after_a_repair(tmp_path):
    path, packed = tmp_path / "file.nc", tmp_path / "packed.nc"
    with netCDF4.Dataset(path, "w") as f:
        f.createDimension("x", 2)
        f.createVariable("a", "i4", ("x",))[:] = [1, 2]
    # So Esker 0.1.0 left a file if it was killed.
    with h5py.File(path, "a") as f:
        del f["x"].attrs["REFERENCE_LIST"]
        f.attrs["REFERENCE_LIST"] = b"The dimension scales' lists of users are out of date."
    program("repack", path, packed)
    for file in [path, packed]:
        assert b"`esker repair`" in program("check", file).stdout
        assert b"listed the variables" in program("repair", file).stdout
        assert b"repair" not in program("check", file.name, cwd=tmp_path).stdout
        with netCDF4.Dataset(file, "a") as f:
            f.renameDimension("x", "y")
            f.createVariable("y", "f4", ("y",))[:] = [0.5, 1.5]
        with netCDF4.Dataset(file) as f:
            assert (f["a"].dimensions, list(f["a"][:])) == (("y",), [1, 2])


@pytest.mark.parametrize("library", [esker, h5py])
def test_repair_leaves_a_live_writer_alone(tmp_path, library):
    path = tmp_path / "file.h5"
    with library.File(path, "w", libver="latest") as f:
        f["data"] = [1]
        f.flush()
        before = path.read_bytes()
        done = program("repair", path, check=False)
        assert done.returncode == 1 and b"unable to lock" in done.stderr and path.read_bytes() == before


def test_repair_keeps_the_log_for_a_reader_of_an_older_commit(tmp_path):
    path = tmp_path / "file.h5"
    with esker.File(path, "w") as f:
        f["data"] = [1]
    with esker.File(path) as reader:
        die(path, "import esker\nf = esker.File(path, 'r+')\nf['data'][0] = 2\nf.flush()")
        assert b"kept the commit log" in program("repair", path).stdout
        assert reader["data"][0] == 1
    assert b"removed the commit log" in program("repair", path).stdout


@contextmanager
def watching(path, changes):
    """Gives a function that reads so many lines of the output."""
    command = ["timeout", "120", ESKER, "watch", "-n", str(changes), path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watcher:
        try:
            assert watcher.stdout.readline().startswith(f"watching {path}: ")
            yield lambda count: [watcher.stdout.readline().strip() for _ in range(count)]
            assert watcher.stdout.read() == "" and watcher.wait() == 0
        finally:
            watcher.terminate()


def test_watch_prints_each_commit_even_if_the_writer_has_gone_on(tmp_path):
    path = tmp_path / "file.h5"
    with esker.File(path, "w") as f:
        f["old/data"] = [1]
    with watching(path, 4) as lines:
        with esker.File(path, "r+") as f:
            data = f.create_dataset("run/signal", (0,), "f4", maxshape=(None,))
            f["latest"] = esker.SoftLink("/run")
            f.flush()
            data.resize((3,))
            data[:] = 1
            data.attrs["units"] = "V"
            f.flush()
            data.attrs["units"] = "mV"
            del f["old"]
        with esker.File(path, "r+") as f:
            f["run/signal"][0] = 2
            del f["run/signal"].attrs["units"]
        assert lines(13) == [
            *["change 1", "+ /latest  soft link to /run", "+ /run  group", "+ /run/signal  dataset (0)"],
            *["change 2", "~ /run/signal  (0) -> (3), written", "+ /run/signal  attribute units"],
            *["change 3", "- /old", "~ /run/signal  attribute units"],
            *["change 4", "~ /run/signal  written", "- /run/signal  attribute units"],
        ]


def test_watch_follows_a_stock_swmr_writer(tmp_path):
    with h5py.File(tmp_path / "file.h5", "w", libver="latest") as f:
        data = f.create_dataset("data", (0,), "f4", maxshape=(None,))
        f.swmr_mode = True
        with watching(f.filename, 2) as lines:
            for length in (1, 2):
                data.resize((length,))
                data.flush()
                assert lines(2) == [f"change {length}", f"~ /data  ({length - 1}) -> ({length})"]


def test_watch_follows_a_classic_file_through_a_rename(tmp_path):
    path = tmp_path / "file.nc"
    with esker.netcdf.Dataset(path, "w", format="NETCDF3_CLASSIC") as f:
        f.createDimension("t", None)
        f.createVariable("a", "i4", ("t",))[:] = [1]
        f.sync()
        with watching(path, 2) as lines:
            f.createVariable("b", "i4", ("t",))
            f.sync()
            assert lines(2) == ["change 1", "+ /b  variable (1)"]
            f["a"][1] = 2
            f.sync()
            assert lines(4) == [
                "change 2",
                "~ /a  (1) -> (2)",
                "~ /b  (1) -> (2)",
                "~ dimension t  (1) -> (2)",
            ]
