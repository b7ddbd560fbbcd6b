"""What esker.netcdf promises of open files: commits, snapshots, threads, processes, and odd files."""

import gc
import os
import pickle
import signal
import sys
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor

import esker.netcdf
import h5py
import netCDF4
import numpy as np
import pytest
from conftest import run
from esker.netcdf import Dataset
from netcdf_comparison import FORMATS, LIBRARIES
from processes import FORK

BOTH = pytest.mark.parametrize("format", ["NETCDF3_CLASSIC", "NETCDF4"])


def make(path, format="NETCDF4", library=netCDF4):
    """A file with two records."""
    with library.Dataset(path, "w", format=format) as file:
        file.createDimension("t"), file.createDimension("x", 3)
        file.createVariable("v", "i4", ("t", "x"), zlib=True)[:] = [[0] * 3, [1] * 3]
    return path


def records(path, library=netCDF4):
    with library.Dataset(path) as file:
        return file["v"][:, 0].tolist()


def python(code, path, **options):
    start = "import os, sys\nfrom esker.netcdf import Dataset\npath = sys.argv[1]\n"
    return run(sys.executable, "-c", start + code, path, **options)


@BOTH
@pytest.mark.parametrize("durable", [False, True])
def test_a_transaction_commits_or_leaves_no_trace(tmp_path, format, durable):
    path = make(tmp_path / "a.nc", format)
    with Dataset(path, "a", durable=durable) as file:
        kept = file["v"]
        with file.transaction():
            kept[2] = 2
        with pytest.raises(ZeroDivisionError), file.transaction():
            kept[3], kept.scale_factor, file.title = 3, 10, "dropped"
            dropped = file.createVariable("w", "f4", "x")
            file.renameVariable("v", "u")
            file.sync()
            assert records(path, esker.netcdf) == [0, 1, 2]
            raise ZeroDivisionError
        assert (list(file.variables), file.ncattrs(), kept[:, 0].tolist()) == (["v"], [], [0, 1, 2])
        with pytest.raises(RuntimeError, match="no longer exists"):
            dropped[:]
        file.createVariable("w", "i2", "t")[3] = 7
        assert file["w"].dtype == "i2"
    assert records(path) == [0, 1, 2, None]


def test_transactions_need_a_writer_and_do_not_nest(tmp_path):
    path = make(tmp_path / "a.nc")
    with Dataset(path) as file, pytest.raises(RuntimeError, match="open for writing"), file.transaction():
        pass
    with Dataset(path, "a") as file, file.transaction():
        with pytest.raises(RuntimeError, match="inside a transaction"), file.transaction():
            pass
        file["v"][2] = 2
    assert records(path) == [0, 1, 2]


@BOTH
def test_a_reader_keeps_its_commit_until_it_refreshes(tmp_path, format):
    path = make(tmp_path / "a.nc", format)
    with Dataset(path, "a") as writer, Dataset(path) as reader:
        variable = reader["v"]
        writer["v"][2] = 2
        assert not reader.refresh() and not reader.wait(0.01)
        writer["v"].missing_value = 1
        writer.createVariable("w", "f4", "x")
        writer.sync()
        assert (variable[:, 0].tolist(), list(reader.variables)) == ([0, 1], ["v"])
        assert reader.wait(60)
        assert (variable[:, 0].tolist(), list(reader.variables)) == ([0, None, 2], ["v", "w"])


@BOTH
@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        ("", [0, 1, 2, 3]),
        ("raise SystemExit(3)", [0, 1, 2, 3]),
        ("cycle = [file]; cycle.append(cycle); del file", [0, 1, 2, 3]),
        ("open = file.transaction(); open.__enter__(); file['v'][4] = 4", [0, 1, 2, 3]),
        ("class Log:\n def __del__(self): file['v'][[4]] = 4\nlog = Log()", [0, 1, 2, 3, 4]),
        ("import ctypes; ctypes.pythonapi.Py_IncRef(ctypes.py_object(file))", [0, 1, 2, 3]),
        ("os.kill(os.getpid(), 9)", [0, 1, 2]),
    ],
)
def test_an_orderly_exit_commits_and_a_kill_keeps_the_last_commit(tmp_path, format, ending, expected):
    path = make(tmp_path / "a.nc", format)
    code = f"file = Dataset(path, 'a'); file['v'][2] = 2; file.sync(); file['v'][3] = 3\n{ending}"
    assert python(code, path, check=False).stderr == b""
    assert [records(path, library) for library in LIBRARIES] == [expected] * 2


@BOTH
def test_a_file_closes_when_its_last_handle_goes(tmp_path, format):
    path = make(tmp_path / "a.nc", format)
    gc.disable()
    try:
        variable = Dataset(path, "a")["v"]
        variable[2] = 2
        del variable
        with netCDF4.Dataset(path, "a") as file:
            assert file["v"][2, 0] == 2
    finally:
        gc.enable()


@BOTH
@pytest.mark.parametrize("mode", ["r", "a"])
def test_names_outlive_their_file(tmp_path, format, mode):
    with Dataset(make(tmp_path / "a.nc", format), mode) as file:
        variables, dimensions = file.variables.keys(), file.dimensions.keys()
    assert (list(variables), "x" in dimensions, len(dimensions)) == (["v"], True, 2)


@pytest.mark.parametrize("appending", [False, True])
def test_a_classic_file_that_was_renamed_keeps_its_changes_and_spares_its_successor(tmp_path, appending):
    path = make(tmp_path / "a.nc", "NETCDF3_CLASSIC")
    file = Dataset(path, "a")
    for size in (9_000, 90_000):
        file.history = "x" * size
        file.sync()
    file.history = "x" * 900_000
    if appending:
        file["v"][2] = 2
    path.rename(tmp_path / "old.nc")
    path.write_text("another file")
    file.close()
    assert path.read_text() == "another file"
    assert records(tmp_path / "old.nc") == [0, 1, 2][: 2 + appending]
    assert sorted(os.listdir(tmp_path)) == ["a.nc", "old.nc"]


@BOTH
def test_a_closed_file_says_so(tmp_path, format):
    with Dataset(make(tmp_path / "a.nc", format)) as file:
        variable, dimension = file["v"], file.dimensions["t"]
    assert not file.isopen()
    for use in (lambda: variable[0], lambda: len(dimension), lambda: file["v"], file.close):
        with pytest.raises(RuntimeError, match="closed"):
            use()


def test_a_scalar_string_reads_the_same_from_fifty_unclosed_handles(tmp_path):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        file.createVariable("name", str)[...] = "the same"
    files = [Dataset(tmp_path / "a.nc") for _ in range(50)]
    assert {file["name"][...] for file in files} == {"the same"}
    assert {Dataset(tmp_path / "a.nc")["name"][...] for _ in range(50)} == {"the same"}


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("maker", LIBRARIES)
def test_overwriting_the_first_record_keeps_the_length(tmp_path, format, maker):
    path = make(tmp_path / "a.nc", format, maker)
    for key in (0, slice(1), [0]):
        with Dataset(path, "a") as file:
            file["v"][key] = 9
            assert len(file.dimensions["t"]) == 2
        assert [records(path, library) for library in LIBRARIES] == [[9, 1]] * 2


@pytest.mark.parametrize("format", FORMATS[:3])
def test_a_classic_file_cut_short_reads_up_to_the_cut(tmp_path, format):
    path = make(tmp_path / "a.nc", format)
    os.truncate(path, path.stat().st_size - 5)
    with Dataset(path) as file:
        assert (file["v"][0].tolist(), file["v"][1, 0]) == ([0, 0, 0], 1)
        for key in (1, (1, 1), ..., (slice(None), 2)):
            with pytest.raises(RuntimeError, match=r"a\.nc.*v.*truncated"):
                file["v"][key]
    with pytest.raises(OSError, match="truncated"):
        Dataset(path, "a")


@BOTH
def test_a_file_that_is_in_use_is_not_replaced(tmp_path, format):
    path = make(tmp_path / "a.nc", format)
    with Dataset(path, "a") as writer:
        writer["v"][2] = 2
        writer.sync()
        before = path.read_bytes()
        assert b"BlockingIOError" in python("Dataset(path, 'w')", path, check=False).stderr
        assert path.read_bytes() == before
    with Dataset(path) as reader:
        with pytest.raises(BlockingIOError):
            Dataset(path, "w")
        assert reader["v"][:, 0].tolist() == [0, 1, 2]


def latin1_file(path, format):
    if format == "NETCDF4":
        with h5py.File(path, "w", track_order=True) as file:
            file[b"temp\xe9"] = [1, 2]
            file[b"temp\xe9"].attrs[b"unit\xe9"] = np.bytes_(b"\xb0C")
    else:
        with netCDF4.Dataset(path, "w", format=format) as file:
            file.createDimension("x", 2)
            file.createVariable("tempQ", "i4", "x")[:] = [1, 2]
            file["tempQ"].unitQ = b"\xb0C"
        path.write_bytes(path.read_bytes().replace(b"Q", b"\xe9"))


@BOTH
def test_names_and_text_in_latin1(tmp_path, format):
    latin1_file(tmp_path / "a.nc", format)
    with Dataset(tmp_path / "a.nc", "a") as file:
        [(name, variable)] = file.variables.items()
        [attribute] = variable.ncattrs()
        assert [each.encode(errors="surrogateescape") for each in (name, attribute)] == [
            b"temp\xe9",
            b"unit\xe9",
        ]
        assert file[name][:].tolist() == [1, 2]
        assert (variable.getncattr(attribute), variable.getncattr(attribute, "latin-1")) == ("\ufffdC", "°C")
        variable.setncattr(attribute, b"\xb0F")
        file.renameVariable(name, "tempé")
        variable.renameAttribute(attribute, "unité")
    with netCDF4.Dataset(tmp_path / "a.nc") as file:
        assert file["tempé"].getncattr("unité", "latin-1") == "°F"


@BOTH
@pytest.mark.parametrize("name", [b"caf\xe9 1.nc", "café 1.NC".encode()])
def test_a_path_need_not_be_utf8(tmp_path, format, name):
    path = tmp_path / os.fsdecode(name)
    make(path, format, esker.netcdf)
    assert os.listdir(bytes(tmp_path)) == [name]
    for given in (path, str(path), bytes(path)):
        with Dataset(given) as file:
            assert (file.filepath(), len(file["v"])) == (str(path), 2)
    with Dataset(bytes(path).decode("latin-1"), encoding="latin-1") as file:
        assert len(pickle.loads(pickle.dumps(file))["v"]) == 2


@BOTH
def test_two_threads_read_while_a_third_appends(tmp_path, format):
    path = make(tmp_path / "a.nc", format)
    done = threading.Event()
    with Dataset(path, "a") as writer, ThreadPoolExecutor(2) as pool:

        def follow(file, move):
            while True:
                last = done.is_set()
                move()
                seen = file["v"][:]
                # Through the writer's own handle, a record shows as soon as it has room.
                assert (seen == np.arange(len(seen))[:, None]).filled(file is writer).all()
                if last:
                    return len(seen)

        reader = Dataset(path)
        followers = [pool.submit(follow, reader, reader.refresh), pool.submit(follow, writer, int)]
        try:
            for record in range(2, 60):
                writer["v"][record] = record
                writer.sync()
        finally:
            done.set()
        assert [each.result() for each in followers] == [60, 60]


def test_threads_share_one_reader(tmp_path):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        file.createDimension("t")
        for number in range(40):
            file.createVariable(f"g{number % 4}/v{number}", "i4", "t", zlib=True)[:] = np.arange(999) * number
    with Dataset(tmp_path / "a.nc") as file, ThreadPoolExecutor(4) as pool:
        sums = pool.map(lambda number: file[f"g{number % 4}/v{number}"][:].sum(), [*range(40)] * 3)
        assert list(sums) == [number * 999 * 499 for number in range(40)] * 3


def test_read_handles_pickle_with_their_switches(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Dataset(make("a.nc"), "a") as file:
        file.createVariable("g/w", "i2", "t", fill_value=5)
        with pytest.raises(NotImplementedError, match="open for reading"):
            pickle.dumps(file["v"])
    for file in (Dataset("a.nc"), Dataset("nowhere", memory=(tmp_path / "a.nc").read_bytes())):
        file["g"].set_auto_mask(False)
        file["v"].set_always_mask(False)
        pickled = pickle.dumps([file["g"], file["v"], file.dimensions["t"]])
        monkeypatch.chdir("/")
        group, variable, dimension = pickle.loads(pickled)
        assert (group["w"][:].tolist(), type(variable[:]), len(dimension)) == ([5, 5], np.ndarray, 2)


@BOTH
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_reads_but_leaves_the_writer_alone(tmp_path, format):
    path = make(tmp_path / "a.nc", format)

    def child():
        assert reader["v"][:, 0].tolist() == [0, 1]
        with pytest.raises(RuntimeError, match="forked"):
            writer["v"][5] = 5
        writer.close(), reader.close()

    with Dataset(path, "a") as writer, Dataset(path) as reader:
        writer["v"][2] = 2
        process = FORK.Process(target=child)
        process.start(), process.join()
        assert (process.exitcode, reader.refresh()) == (0, False)
        writer["v"][3] = 3
    assert records(path) == [0, 1, 2, 3]


def test_ctrl_c_interrupts_a_long_read(tmp_path):
    with h5py.File(tmp_path / "long.h5", "w") as file:
        dataset = file.create_dataset("v", (9999, 2**22), "u1", chunks=(1, 2**22), compression="gzip")
        chunk = zlib.compress(bytes(2**22))
        for row in range(3000):
            dataset.id.write_direct_chunk((row, 0), chunk)

    def interrupt(*_):
        # This refusal shows that the read has not ended.
        with pytest.raises(RuntimeError, match="signal handler"):
            variable[0, 0]
        raise KeyboardInterrupt

    with Dataset(tmp_path / "long.h5") as file:
        variable, former = file["v"], signal.signal(signal.SIGVTALRM, interrupt)
        variable[0, 0]
        try:
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
                variable[:, 0]
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            signal.signal(signal.SIGVTALRM, former)
        assert variable[1, 0] == 0


def test_a_confined_file_names_no_file_outside_its_folder(tmp_path):
    (tmp_path / "inner").mkdir()
    with h5py.File(tmp_path / "inner" / "a.h5", "w") as file:
        file["v"] = h5py.ExternalLink(make(tmp_path / "outer.nc"), "v")
    assert Dataset(tmp_path / "inner" / "a.h5")["v"][1, 0] == 1
    with pytest.raises(RuntimeError, match="outer"):
        pickle.loads(pickle.dumps(Dataset(tmp_path / "inner" / "a.h5", confine=True)))["v"]


def test_members_are_found_without_reading_the_others(tmp_path):
    path = make(tmp_path / "a.nc")
    with netCDF4.Dataset(path, "a") as file:
        file.createVariable("damaged", "f4", "x")
    with h5py.File(path) as file:
        address = h5py.h5o.get_info(file["damaged"].id).addr
    with open(path, "r+b") as raw:
        raw.seek(address)
        raw.write(b"junk")
    with Dataset(path) as file:
        assert "v" in file.variables.keys() and "w" not in file.variables and len(file.dimensions["x"]) == 3  # noqa: SIM118
        assert (file.variables["v"].dimensions, file["v"][1].tolist()) == (("t", "x"), [1, 1, 1])
        with pytest.raises(RuntimeError, match="damaged"):
            list(file.variables)
