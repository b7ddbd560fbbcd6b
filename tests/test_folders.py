"""`--recursive`, `--dry-run`, `--only-if-smaller` and `--json`."""

import ctypes
import json
import os
import shutil
import signal
import stat
import struct
import subprocess
import sys
import time

import h5py
import netCDF4
import numpy as np
import pytest
from conftest import ESKER, esker

THEN = 1_000_000_000_123_456_789


def grid(path, kind="NETCDF4", steps=6, name="tas", side=60):
    path.parent.mkdir(parents=True, exist_ok=True)
    with netCDF4.Dataset(path, "w", format=kind) as file:
        for axis, length in ("time", steps), ("y", side), ("x", side):
            file.createDimension(axis, length)
        file.createVariable(name, "f4", ("time", "y", "x"))[:] = np.arange(side) + np.zeros((steps, side, 1))
    os.utime(path, ns=(THEN, THEN))
    return path


@pytest.fixture
def tree(tmp_path):
    top = tmp_path / "raw data"
    grid(top / "a.nc")
    grid(top / "été" / "no ending", "NETCDF3_CLASSIC")
    grid(top / "été" / "deep" / "B.NC", "NETCDF3_64BIT_OFFSET", name="pr")
    grid(top / "tiny.nc", "NETCDF3_CLASSIC", steps=1, side=2)
    with h5py.File(top / "plain.mat", "w", userblock_size=1024) as file:
        file["x"] = np.zeros(50_000)
        file["x"].attrs["flag"] = True
    (top / "README").write_text("notes")
    (top / "empty").mkdir()
    (top / "latest").symlink_to("été")
    return top


def lines(*arguments, command="copy", status=0):
    done = esker(command, "--json", *arguments, check=False)
    assert done.returncode == status, done.stderr
    return {os.path.basename(line["input"]): line for line in map(json.loads, done.stdout.splitlines())}


def statuses(*arguments, **options):
    return {name: line["status"] for name, line in lines("--recursive", *arguments, **options).items()}


def redone(*arguments):
    return {name for name, status in statuses(*arguments).items() if status not in ("skipped", "link")}


def contents(top):
    return {path.relative_to(top): path.is_file() and path.read_bytes() for path in top.rglob("*")}


def test_a_tree_is_mirrored(tree, tmp_path):
    out = tmp_path / "new" / "out"
    (tree / "a.nc").chmod(0o400)
    (tree / "été").chmod(0o700)
    before = contents(tree)
    found = lines("--recursive", "-d", "5", "-s", "--verify", tree, out)
    assert {name: line["status"] for name, line in found.items()} == {
        **dict.fromkeys(["a.nc", "no ending", "B.NC", "tiny.nc"], "copied"),
        **{"plain.mat": "repacked", "README": "other", "latest": "link"},
    }
    assert contents(tree) == before
    assert {str(name) for name in contents(out).keys() ^ before.keys()} == {".esker-done"}
    assert os.readlink(out / "latest") == "été"
    for name in before.keys() - {(out / "latest").relative_to(out)}:
        old, new = (tree / name).stat(), (out / name).stat()
        assert (new.st_mtime_ns, new.st_mode) == (old.st_mtime_ns, old.st_mode)
    line = found["a.nc"]
    assert [line["input_size"], line["output_size"]] == [(top / "a.nc").stat().st_size for top in (tree, out)]
    assert line["verify"] == {"result": "same", "variables": 1, "quantised": {}}
    assert line["seconds"] > 0
    with netCDF4.Dataset(out / "été" / "no ending") as file:
        assert file["tas"].filters()["complevel"] == 5
        assert file["tas"][5, 3, 7] == 7
    with h5py.File(out / "plain.mat") as file:
        assert (file["x"].compression, file["x"].attrs["flag"], file.userblock_size) == ("gzip", True, 1024)


def test_a_second_run_redoes_only_what_changed(tree, tmp_path):
    out = tmp_path / "out"
    (tree / "a.nc").chmod(0o444)
    everything = redone("-d", "5", tree, out)
    assert redone("-d", "5", "--threads", "1", tree, out) == set()
    # Neither its size nor its time tells.
    time.sleep(0.02)
    grid(tree / "été" / "no ending", "NETCDF3_CLASSIC", name="uas")
    (out / "tiny.nc").unlink()
    (out / "README").write_text("NOTES")
    assert redone("-d", "5", tree, out) == {"no ending", "tiny.nc", "README"}
    assert redone("-d", "5", "--verify", tree, out) == everything
    assert redone("-d", "5", tree, out) == set()
    assert redone("-d", "4", tree, out) == everything
    record = out / ".esker-done"
    record.write_bytes(record.read_bytes()[:-20] + b"\xff\0")
    assert len(redone("-d", "4", tree, out)) == 1


def test_a_tree_is_compressed_in_place(tree):
    os.link(tree / "a.nc", tree / "twin.nc")
    before, flags = contents(tree), ("-d", "5", "--only-if-smaller", tree, tree / "été" / "..")
    found = statuses(*flags)
    assert [found[name] for name in ("a.nc", "twin.nc", "tiny.nc")] == ["copied", "copied", "kept"]
    changed = {str(name) for name, held in contents(tree).items() if held != before.get(name)}
    assert changed == {"a.nc", "twin.nc", "été/no ending", "été/deep/B.NC", "plain.mat", ".esker-done"}
    assert (tree / "a.nc").stat().st_mtime_ns == THEN
    assert redone(*flags) == {"README"}


def test_a_bad_file_does_not_stop_the_rest(tree, tmp_path):
    (tree / "cut.nc").write_bytes((tree / "a.nc").read_bytes()[:3000])
    (tree / "download.nc").write_text("<html>Please log in</html>")
    os.mkfifo(tree / "pipe")
    done = esker("copy", "--recursive", "-d", "1", tree, tmp_path / "out", check=False)
    assert done.returncode == 1
    assert b"10 files: 4 copied; 1 repacked;" in done.stdout
    assert b"; 3 failed" in done.stdout
    assert [name in done.stderr for name in (b"cut.nc: ", b"download.nc: ", b"pipe: ")] == [True] * 3
    found = lines("--recursive", "-d", "1", tree, tmp_path / "out", status=1)
    assert (found["a.nc"]["status"], found["cut.nc"]["status"]) == ("skipped", "failed")
    assert "neither HDF5 nor netCDF" in found["download.nc"]["error"]
    assert not (tmp_path / "out" / "cut.nc").exists()


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_an_interrupted_run_goes_on(tmp_path, number):
    top, out = tmp_path / "in", tmp_path / "out"
    grid(top / "0.nc", steps=1)
    for count in range(1, 600):
        shutil.copy(top / "0.nc", top / f"{count}.nc")
    command = [ESKER, "copy", "--recursive", "--json", "-d", "1", top, out]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as run:
        early = [os.path.basename(json.loads(run.stdout.readline())["input"]) for _ in range(5)]
        run.send_signal(number)
        run.stdout.read()
    assert run.returncode == -number
    found = statuses("-d", "1", top, out)
    assert {found[name] for name in early} == {"skipped"}
    assert set(found.values()) == {"skipped", "copied"}
    assert set(os.listdir(out)) == {*os.listdir(top), ".esker-done"}


def test_a_dry_run_writes_nothing(tree, tmp_path):
    before = contents(tmp_path)
    shown = esker("copy", "--recursive", "--dry-run", "-d", "1", tree, tmp_path / "out").stdout.decode()
    assert f"would copy: {tree}/a.nc -> {tmp_path}/out/a.nc\n" in shown
    assert statuses("--dry-run", tree, tree)["plain.mat"] == "repacked"
    assert lines("--dry-run", tree / "a.nc", tmp_path / "b.nc")["a.nc"]["output_size"] is None
    assert lines("--dry-run", "-F", "no,zstd", tree / "a.nc", tmp_path / "b.nc", status=1)["a.nc"]["error"]
    assert contents(tmp_path) == before


def test_a_name_must_be_in_some_file_and_need_not_be_in_all(tree, tmp_path):
    out = tmp_path / "out"
    assert "failed" not in statuses("-F", "pr,zstd", "-c", "time/100,x/30", "-M", "0", tree, out).values()
    with netCDF4.Dataset(out / "été" / "deep" / "B.NC") as file:
        assert (file["pr"].filters()["zstd"], file["pr"].chunking()) == (True, [6, 60, 30])
    done = esker(
        "copy", "--recursive", "--significant-digits", "tsa=3", tree, tmp_path / "other", check=False
    )
    assert (done.returncode, done.stderr) == (1, b'esker: no file in the folder has a variable "tsa"\n')
    assert not (tmp_path / "other").exists()


def test_the_output_may_lie_inside_the_input_and_not_around_it(tree):
    assert len(redone(tree, tree / "out")) == 6
    assert redone(tree, tree / "out") == set()
    assert b"lies inside the output" in esker("copy", "--recursive", tree / "été", tree, check=False).stderr
    assert b"give --recursive" in esker("copy", tree, tree / "x", check=False).stderr


def test_nothing_is_written_through_a_link_in_the_output(tree, tmp_path):
    out, elsewhere = tmp_path / "out", tmp_path / "elsewhere"
    out.mkdir(), elsewhere.mkdir()
    (out / "a.nc").symlink_to(tree / "a.nc")
    (out / "été").symlink_to(elsewhere)
    (tree / "away").symlink_to(elsewhere)
    before = contents(tree)
    assert "the link is kept" in lines("--recursive", "-d", "1", tree, out)["away"]["warnings"][0]
    assert (contents(tree), os.listdir(elsewhere)) == (before, [])
    assert stat.S_ISREG((out / "a.nc").lstat().st_mode)


def test_repack_takes_a_folder(tree):
    found = statuses("-d", "1", tree, command="repack")
    assert [found[name] for name in ("a.nc", "plain.mat", "tiny.nc")] == ["repacked", "repacked", "other"]


def test_one_file_that_would_grow_keeps_its_bytes(tree, tmp_path):
    out = tmp_path / "out.nc"
    done = esker("copy", "-d", "5", "--only-if-smaller", "--verify", tree / "tiny.nc", out)
    assert b"no smaller" in done.stderr
    assert out.read_bytes() == (tree / "tiny.nc").read_bytes()
    assert lines("-d", "5", "--only-if-smaller", tree / "a.nc", out)["a.nc"]["status"] == "copied"
    # The input has what the subset was to leave out.
    assert esker("copy", "--only-if-smaller", "-V", "tas", tree / "a.nc", out, check=False).returncode == 1


def test_swapped_folders_do_not_replace_the_originals(tree, tmp_path):
    out = tmp_path / "out"
    statuses("-d", "1", tree, tree)
    statuses("-d", "1", "--significant-digits", "tas=1", tree, out)
    before = contents(tree)
    assert b"name the input folder first" in esker("copy", "--recursive", out, tree, check=False).stderr
    assert contents(tree) == before
    assert redone(out, tmp_path / "third") == redone("--force", out, tree)


def test_repack_replaces_only_its_own_outputs_unasked(tree, tmp_path):
    out = grid(tmp_path / "out" / "plain.mat").parent
    assert "--force" in lines("--recursive", tree, out, command="repack", status=1)["plain.mat"]["error"]
    grid(tree / "a.nc", name="other")
    assert statuses(tree, out, command="repack", status=1)["a.nc"] == "repacked"


def test_a_run_ends_its_work_when_nobody_reads_the_report(tree, tmp_path):
    (tree / "z.nc").write_text("not data")
    reading, writing = os.pipe()
    os.close(reading)
    for flags, out in (["--json"], tmp_path / "one"), ([], tmp_path / "two"):
        assert (
            subprocess.run([ESKER, "copy", "--recursive", *flags, tree, out], stdout=writing).returncode == 1
        )
        assert len(contents(out)) == len(contents(tree))
    os.close(writing)


def test_a_folder_loses_nothing_that_netcdf_cannot_describe(tree, tmp_path):
    with h5py.File(tree / "a.nc", "r+") as file:
        file["pointer"] = file["tas"].ref
    found = lines("--recursive", "-4", "-d1", "--significant-digits", "tas=2", tree, tmp_path / "out")
    assert [found[name]["status"] for name in ("a.nc", "plain.mat")] == ["repacked"] * 2
    assert [found[name]["quantised"] for name in ("a.nc", "no ending", "plain.mat")] == [["tas"], ["tas"], []]
    assert found["a.nc"]["warnings"] == found["plain.mat"]["warnings"] == []
    esker("diff", "--ignore-attributes", "_Quantize*", tree / "a.nc", tmp_path / "out" / "a.nc")


@pytest.mark.parametrize(
    ("flags", "words"),
    [("-F tsa,zstd", 'has a variable "tsa"'), ("-c tsa:1,2", 'has a variable "tsa"'), ("-c tas:1,2", "3")],
)
def test_a_wrong_name_is_found_among_netcdf_and_plain_hdf5(tree, tmp_path, flags, words):
    done = esker("copy", "--recursive", *flags.split(), tree, tmp_path / "out", check=False)
    assert done.returncode == 1 and words in done.stderr.decode()
    assert (b"no file" in done.stderr) == ("tsa" in flags)


def test_a_dry_run_gives_the_warnings_and_what_it_would_quantise(tree, tmp_path):
    (tree / "away").symlink_to(tmp_path)
    flags = "--recursive", "--significant-digits", "tas,x=3", tree, tmp_path / "out"
    assert b"a.nc, and quantise tas\n" in esker("copy", "--dry-run", *flags).stdout
    dry, real = (
        {name: [line[key] for key in ("status", "warnings", "quantised")] for name, line in found.items()}
        for found in (lines("--dry-run", *flags), lines(*flags))
    )
    assert dry == real and dry["away"][1] and dry["a.nc"][1]
    joined = lines("--dry-run", "--join", tree / "a.nc", tree / "a.nc", tmp_path / "both.nc")["a.nc"]
    assert joined["input_size"] == 2 * (tree / "a.nc").stat().st_size and not (tmp_path / "both.nc").exists()


def test_a_mirror_follows_links_and_the_permissions_of_folders(tree, tmp_path):
    out = tmp_path / "out"
    (tree / "empty").chmod(0o555)
    statuses("--verify", tree, out)
    (tree / "été").chmod(0o700)
    (tree / "tiny.nc").unlink()
    (tree / "tiny.nc").symlink_to("a.nc")
    assert lines("--recursive", tree, out)["a.nc"]["verify"] == {"result": "verified before"}
    assert [stat.S_IMODE((out / name).stat().st_mode) for name in ("empty", "été")] == [0o555, 0o700]
    assert os.readlink(out / "tiny.nc") == "a.nc"


@pytest.mark.parametrize("command", ["copy", "repack"])
def test_a_file_that_cannot_be_renamed_over_is_compressed_in_place(tree, command):
    with (path := tree / "a.nc").open("r+b") as held:
        subprocess.run([ESKER, command, "-d1", path, path], pass_fds=[held.fileno()], check=True)
        assert os.fstat(held.fileno()).st_ino == path.stat().st_ino
    with netCDF4.Dataset(path) as file:
        assert (file["tas"].filters()["complevel"], file["tas"][5, 3, 7]) == (1, 7)


DIGITS = "_QuantizeGranularBitRoundNumberOfSignificantDigits"
NOISE = 1 + np.random.default_rng(0).random(3000)


def as_netcdf_rounds(values, path):
    with netCDF4.Dataset(path, "w") as file:
        file.createDimension("n", values.size)
        rounding = {"significant_digits": 3, "quantize_mode": "GranularBitRound"}
        file.createVariable("v", values.dtype.str[1:], "n", **rounding)[:] = values.ravel()
    with netCDF4.Dataset(path) as file:
        return file["v"][:].data.reshape(values.shape)


@pytest.mark.parametrize("flags", ["", "-d1 -s", "--cloud -d1 --chunk-size 8kB"])
def test_the_named_datasets_of_plain_hdf5_are_quantised(tmp_path, flags):
    (top := tmp_path / "in").mkdir()
    with h5py.File(top / "p.h5", "w") as file:
        file["g/big"], file["one"], file["timestamps"] = NOISE.astype(">f4"), NOISE[0], NOISE
        file.create_dataset("packed", data=NOISE, compression="gzip", shuffle=True, compression_opts=1)
        file.create_dataset("gaps", (9000,), "f8", chunks=(700,), fillvalue=-999.99)[:3000] = NOISE
        file["alias"], file["pointer"] = file["packed"], file["one"].ref
    names = ["/g/big", "gaps", "one", "packed"]
    arguments = "--recursive", "--verify", *flags.split(), "--significant-digits", ",".join(names) + "=3"
    assert lines("--dry-run", *arguments, top, tmp_path / "out")["p.h5"]["quantised"] == names
    done = esker("copy", "--json", *arguments, top, tmp_path / "out", text=True)
    line = json.loads(done.stdout)
    assert (line["status"], line["quantised"], line["verify"]["result"]) == (
        "repacked",
        names,
        "within precision",
    )
    assert "1 quantised" in done.stderr and "saves nothing" in done.stderr
    with h5py.File(top / "p.h5") as old, h5py.File(tmp_path / "out" / "p.h5") as new:
        assert list(new) == list(old) and not new.attrs and new[new["pointer"][()]] == new["one"]
        assert (new["timestamps"][:] == NOISE).all() and not new["timestamps"].attrs
        for name in names:
            before, after = np.asarray(old[name]), np.asarray(new[name])
            expected = np.where(before < 0, before, as_netcdf_rounds(before, tmp_path / "oracle.nc"))
            np.testing.assert_array_equal(after, expected)
            assert after.dtype == before.dtype and new[name].attrs[DIGITS].tolist() == [3]
            assert line["verify"]["quantised"][name]["largest_error"] == abs(after - before).max() > 0
    assert lines(*arguments, top, tmp_path / "out")["p.h5"]["quantised"] is None
    assert lines(*arguments, tmp_path / "out", tmp_path / "again")["p.h5"]["quantised"] == []


def test_a_number_alone_fails_for_floats_of_plain_hdf5_and_rounds_those_of_netcdf(tree, tmp_path):
    with h5py.File(tree / "counts.h5", "w") as file:
        file["counts"], file["latitude"] = np.arange(9), NOISE
    with netCDF4.Dataset(tree / "a.nc", "a") as file:
        file["tas"][0, 0] = file.createVariable("x", "f4", "x")[:] = NOISE[:60]
    with h5py.File(tree / "a.nc", "r+") as file:
        file["pointer"] = file["tas"].ref
    before = (tree / "plain.mat").read_bytes()
    for flags in ["--dry-run"], []:
        found = lines("--recursive", "-d1", "--significant-digits", "3", *flags, tree, tree, status=1)
        assert "as in x=N" in found["plain.mat"]["error"] and (tree / "plain.mat").read_bytes() == before
        for name, rounded in ("counts.h5", []), ("a.nc", ["tas"]):
            assert [found[name][key] for key in ("status", "quantised", "warnings")] == [
                "repacked",
                rounded,
                [],
            ]
    with netCDF4.Dataset(tree / "a.nc") as file:
        values = NOISE[:60].astype("f4")
        assert (file["x"][:] == values).all() and file["tas"].quantization() == (3, "GranularBitRound")
        assert (file["tas"][0, 0] == as_netcdf_rounds(values, tmp_path / "oracle.nc")).all()


@pytest.mark.parametrize("name", ["counts", "pointer", "half", "virtual"])
def test_a_dataset_that_cannot_be_quantised_fails_its_file(tmp_path, name):
    (top := tmp_path / "in").mkdir()
    with h5py.File(top / "p.h5", "w") as file:
        file["counts"], file["half"], file["x"] = np.arange(9), NOISE.astype("f2"), NOISE
        file["pointer"], layout = file["x"].ref, h5py.VirtualLayout(NOISE.shape, "f8")
        layout[:] = h5py.VirtualSource(file["x"])
        file.create_virtual_dataset("virtual", layout)
    found = lines("--recursive", "--significant-bits", f"{name}=3", top, tmp_path / "out", status=1)
    assert "cannot be quantised" in found["p.h5"]["error"] and not (tmp_path / "out" / "p.h5").exists()


def test_every_command_has_the_same_words_for_a_failed_download(tmp_path):
    (top := tmp_path / "in").mkdir()
    (top / "a.nc").write_text("<html>")
    for command in ["ls", top], ["check", top], ["copy", "--recursive", top, tmp_path / "out"]:
        assert f"{top / 'a.nc'}: it is neither HDF5 nor" in esker(*command, check=False, text=True).stderr


@pytest.mark.skipif(sys.platform != "linux", reason="it watches the file with inotify")
def test_a_run_opens_its_record_once(tree, tmp_path):
    out, libc, opened, closed = tmp_path / "out", ctypes.CDLL(None), 0x20, 0x18
    esker("copy", "--recursive", tree, out)
    with open(libc.inotify_init1(os.O_NONBLOCK), "rb", buffering=0) as events:
        libc.inotify_add_watch(events.fileno(), bytes(out / ".esker-done"), opened | closed)
        esker("copy", "--recursive", tree, out)
        assert [event[1] for event in struct.iter_unpack("iIII", events.read(4096))].count(opened) == 1


@pytest.mark.parametrize("command", ["copy", "repack"])
@pytest.mark.parametrize("layout", [[], ["--cloud"]])
def test_the_output_has_the_same_bytes_each_time_on_any_number_of_threads(tmp_path, command, layout):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        file.createDimension("y", 600), file.createDimension("x", 3000)
        for name in "abc":
            file.createVariable(name, "f4", ("y", "x"))[::7] = NOISE
    flags, images = [*layout, "-F", "a&b,zstd", "-c", "a:9,3000", "-c", "c:contiguous"], set()
    for threads in "1", "2", "5":
        esker(command, "--threads", threads, *flags, tmp_path / "a.nc", out := tmp_path / f"{threads}.nc")
        images.add(out.read_bytes())
    assert len(images) == 1
    with h5py.File(out) as file:
        assert file["a"].id.get_num_chunks() > 60


def test_flags_that_cannot_apply_are_named(tree, tmp_path):
    out = tmp_path / "out.nc"
    warnings = lines("-d5", "-s", "-c", "x/9", "-3", tree / "a.nc", out)["a.nc"]["warnings"]
    assert warnings == ["a classic file has no chunks or filters, so it ignores -d, -s, -c"]
    assert lines("-3", "-d0", "-c", "/", tree / "a.nc", out)["a.nc"]["warnings"] == []
    assert "'*,zstd,3'" in lines("-F", "zstd", tree / "a.nc", out, status=1)["a.nc"]["error"]
    done = esker("copy", "--recursive", "--operator", "bzip2", tree, tree, check=False, text=True)
    assert done.returncode == 2 and "cannot be used with" in done.stderr
