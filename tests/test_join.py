"""`esker copy --join`: many files end to end along their record dimension."""

import netCDF4
import numpy as np
import pytest
from conftest import esker, stock


def write(path, records, kind="NETCDF4", chunk=2, width=5, units="K", datatype="f4", unlimited=True):
    """The records with these numbers. Each value tells its own place."""
    records = np.array(records, "i4")
    with netCDF4.Dataset(path, "w", format=kind) as f:
        f.createDimension("t", None if unlimited else len(records))
        f.createDimension("x", width)
        f.createVariable("x", "i4", ("x",))[:] = np.arange(width)
        f.createVariable("t", "i4", ("t",))[:] = records
        v = f.createVariable("v", datatype, ("t", "x"), zlib=True, chunksizes=(chunk, 3))
        v.units = units
        v[:] = 100 * records[:, None] + np.arange(width)
        if kind == "NETCDF4":
            group = f.createGroup("g")
            group.createVariable("words", str, ("t",))[:] = np.array([f"é{n}" for n in records], object)
            group.createVariable("turned", "i4", ("x", "t"))[:] = np.outer(np.arange(width), records)
            group.createVariable("unwritten", "i2", ("t",), fill_value=-7)
    return path


def dump(path, *flags):
    lines = stock("ncdump", "-nx", *flags, path).stdout.splitlines()
    return [line for line in lines if b"_NCProperties" not in line]


@pytest.mark.parametrize("flags", ["", "-u -M0", "-d0 -c t/7,x/2 --memory 1M"])
@pytest.mark.parametrize("kind", ["NETCDF4", "NETCDF3_CLASSIC"])
@pytest.mark.parametrize("counts", [[4, 2, 6], [3, 0, 1, 5], [0, 2], [1] * 20])
def test_a_join_equals_the_copy_of_one_file_with_all_the_records(tmp_path, counts, kind, flags):
    ends = np.cumsum(counts)
    ranges = [range(end - count, end) for count, end in zip(counts, ends, strict=True)]
    parts = [write(tmp_path / f"{n} é.nc", records, kind) for n, records in enumerate(ranges)]
    whole = write(tmp_path / "whole.nc", range(ends[-1]), kind)
    esker("copy", "--join", "--verify", *flags.split(), *parts, tmp_path / "joined.nc")
    esker("copy", *flags.split(), whole, tmp_path / "copied.nc")
    assert dump(tmp_path / "joined.nc") == dump(tmp_path / "copied.nc")


def test_the_files_may_be_stored_differently_and_the_first_may_be_the_target(tmp_path):
    kinds = [("NETCDF4_CLASSIC", 2), ("NETCDF3_64BIT_OFFSET", 2), ("NETCDF4_CLASSIC", 4)]
    parts = [write(tmp_path / f"{n}.nc", range(4 * n, 4 * n + 4), *kind) for n, kind in enumerate(kinds)]
    write(parts[1], range(4, 8), *kinds[1], unlimited=False)
    esker("copy", "--join", "--force", *parts, parts[0])
    assert dump(parts[0]) == dump(write(tmp_path / "whole.nc", range(12), "NETCDF4_CLASSIC"))


@pytest.mark.parametrize(
    ("second", "words"),
    [
        ({"width": 6}, "x=6"),
        ({"units": "degC"}, "attribute units differs"),
        ({"datatype": "f8"}, "another type"),
        ({"kind": "NETCDF4_CLASSIC"}, "it lacks the record variable"),
    ],
)
def test_a_file_that_cannot_follow_is_named(tmp_path, second, words):
    parts = [write(tmp_path / "a.nc", [0, 1]), write(tmp_path / "b.nc", [2, 3], **second)]
    message = esker("copy", "--join", *parts, tmp_path / "c.nc", check=False).stderr.decode()
    assert words in message and "b.nc" in message and not (tmp_path / "c.nc").exists()


def test_several_inputs_need_the_flag(tmp_path):
    parts = [write(tmp_path / f"{n}.nc", [n]) for n in range(3)]
    before = parts[-1].read_bytes()
    assert b"--join" in esker("copy", *parts, check=False).stderr and parts[-1].read_bytes() == before


def refusal(*arguments):
    """The message of a copy that must change none of the files."""
    before = [path.read_bytes() for path in arguments if not isinstance(path, str) and path.exists()]
    done = esker("copy", *arguments, check=False)
    assert before == [path.read_bytes() for path in arguments if not isinstance(path, str) and path.exists()]
    assert done.returncode == 1
    return done.stderr.decode()


def test_a_join_replaces_nothing_unasked(tmp_path):
    a, b, c = (write(tmp_path / f"{n}.nc", [n]) for n in range(3))
    (link := tmp_path / "link.nc").symlink_to(b)
    assert "--force" in refusal("--join", a, b, c) and "--force" in refusal("--join", a, b)
    assert "later input" in refusal("--join", "--force", a, b, link)
    assert "repeat or go back" in refusal("--join", "--force", b, a, b)
    assert esker("copy", "--join", "--force", a, b, c).stderr == b""


@pytest.mark.parametrize("flag", ["-vt", "-Vt", "-gg", "-Gg"])
def test_a_subset_replaces_its_input_only_by_force(tmp_path, flag):
    path = write(tmp_path / "a.nc", [0])
    assert "--force" in refusal(flag, path, path)
    esker("copy", "--force", flag, path, path)


@pytest.mark.parametrize("last", [[3, 4], [0], [5, 4]])
def test_times_that_repeat_or_go_back_are_warned_of(tmp_path, last):
    parts = [write(tmp_path / f"{n}.nc", records) for n, records in enumerate([[1], [2, 3], [], last])]
    message = esker("copy", "--join", *parts, tmp_path / "all.nc").stderr.decode()
    assert message == f"esker: warning: the times repeat or go back in {parts[3]}\n"


def test_grids_and_calendars_must_agree(tmp_path):
    a, b = (write(tmp_path / f"{n}.nc", [n]) for n in range(2))
    with netCDF4.Dataset(b, "a") as f:
        f["t"].calendar = "Gregorian"
        f["x"][:] = f["x"][::-1]
    assert "coordinate /x differs" in refusal("--join", a, b, tmp_path / "all.nc")
    assert b"coordinates are not" in esker("copy", "--join", "--force", a, b, tmp_path / "all.nc").stderr
    with netCDF4.Dataset(b, "a") as f:
        f["t"].calendar = "noleap"
    assert "calendar differs" in refusal("--join", "--force", a, b, tmp_path / "all.nc")


def located(path, times, name, values):
    with netCDF4.Dataset(path, "w") as f:
        f.createDimension("record", None)
        f.createDimension("x", 2)
        f.createVariable("time", "f8", "record")[:] = times
        f.createVariable("v", "f4", ("record", "x")).coordinates = "time lat"
        f.createVariable(name, str if values.dtype == object else values.dtype, "x")[:] = values
    return path


@pytest.mark.parametrize(
    ("name", "first", "second", "agree"),
    [
        ("x", np.array(["Oslo", "Rome"], object), np.array(["Rome", "Oslo"], object), False),
        ("x", np.array(["Oslo", "Rome"], object), np.array(["Oslo", "Rome"], object), True),
        ("lat", np.array([1.0, 2]), np.array([1.0, np.nan]), False),
        ("x", np.array([5e6, 5e6 + 1]), np.array([5e6 + 1, 5e6 + 2]), False),
        ("lat", np.array([0.1, 0.3]), np.array([0.1, 0.1 + 0.2]), True),
        ("lat", np.array([0.1, 0.3]), np.array([0.1, 0.3], "f4"), True),
    ],
)
def test_coordinates_of_every_kind_are_compared(tmp_path, name, first, second, agree):
    parts = [located(tmp_path / f"{n}.nc", [n], name, values) for n, values in enumerate([first, second])]
    done = esker("copy", "--join", *parts, tmp_path / "all.nc", check=False)
    assert done.stderr == b"" if agree else f"coordinate /{name} differs".encode() in done.stderr


@pytest.mark.parametrize("last", [[1, 2], [2, 3, 3, 4], [2, 9, 7]])
def test_all_times_are_checked_whatever_their_dimension(tmp_path, last):
    parts = [located(tmp_path / f"{n}.nc", times, "x", np.ones(2)) for n, times in enumerate([[0, 1], last])]
    assert b"repeat or go back" in esker("copy", "--join", *parts, tmp_path / "all.nc").stderr


@pytest.mark.parametrize(
    ("name", "first", "second"),
    [("valid_range", [0, 10], [0, 100]), ("valid_max", 10, None), ("flag_meanings", "bad good", "good bad")],
)
def test_what_would_misread_the_later_values_is_refused_or_left_out(tmp_path, name, first, second):
    a, b, out = (tmp_path / f"{name}.nc" for name in "abc")
    for number, (path, value) in enumerate([(a, first), (b, second)]):
        with netCDF4.Dataset(path, "w") as f:
            f.createDimension("time")
            f.createVariable("v", "i4", "time")[:] = [1 + 50 * number]
            f["v"].setncatts({"actual_range": number, "valid_min": 0} | ({name: value} if value else {}))
            f.createVariable("time", "i4", "time")[:] = [number]
            f["time"].setncatts({"units": "days since 2000-01-01", "valid_max": number})
    assert f"attribute {name} of /v differs" in refusal("--join", a, b, out)
    assert f"left out: /v:{name}\n" in esker("copy", "--join", "--force", a, b, out).stderr.decode()
    with netCDF4.Dataset(out) as f:
        assert (f["v"][:].tolist(), f["time"][:].tolist(), f["v"].ncattrs()) == (
            [1, 51],
            [0, 1],
            ["valid_min"],
        )


@pytest.mark.parametrize(
    ("name", "value", "warns"), [("base", 1, False), ("base", 2, True), ("new", 1, True)]
)
def test_a_later_files_other_variables_are_not_dropped_in_silence(tmp_path, name, value, warns):
    a, b = write(tmp_path / "a.nc", range(2)), write(tmp_path / "b.nc", range(2, 4))
    for path, (called, held) in (a, ("base", 1)), (b, (name, value)):
        with netCDF4.Dataset(path, "a") as f:
            f.createVariable(called, "i4")[...] = held
    said = esker("copy", "--join", a, b, tmp_path / "c.nc").stderr.decode()
    assert said.endswith(f"differs in /{name}\n") if warns else not said
