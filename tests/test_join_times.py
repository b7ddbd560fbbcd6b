"""`esker copy --join` along fixed dimensions, and over times whose units differ."""

import cftime
import netCDF4
import numpy as np
import pytest
import xarray as xr
from conftest import esker
from distributed import Client
from esker import dask as cluster

DAYS = "days since 2000-01-01"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(path, times, units, kind="f8", format="NETCDF4", attributes=(), **storage):
    with netCDF4.Dataset(path, "w", format=format) as f:
        f.createDimension("time", len(times))
        f.createDimension("two", 2)
        time = f.createVariable("time", kind, "time", **storage)
        time.setncatts({"units": units, "bounds": "edges", **dict(attributes)})
        time[:] = times
        f.createVariable("edges", kind, ("time", "two"), **storage)[:] = np.ma.stack([times, times], 1)
    return path


def joined(*arguments):
    """The times, whose bounds must be the same, and the warnings."""
    done = esker("copy", "--join", "--force", "--verify", *arguments, "all.nc")
    with netCDF4.Dataset("all.nc") as f:
        assert f["edges"][:, 1].tolist() == f["time"][:].tolist()
        return f["time"][:], done.stderr.decode()


def refusal(*arguments):
    done = esker("copy", "--join", *arguments, "none.nc", check=False, text=True)
    assert done.returncode == 1
    return done.stderr


@pytest.mark.parametrize(
    "calendar", ["standard", "proleptic_gregorian", "julian", "noleap", "366_day", "360_day"]
)
def test_the_dates_are_those_that_cftime_reads_in_each_file(calendar):
    units = [
        "hours since 1582-1-1",
        "days since 0001-01-01 00:00:0.0",
        "Minutes since 1900-02-28T12:30:00Z",
        "seconds since 2024-02-28 06:00:00 -06:30",
        "milliseconds since 2100-03-01 00:00:00.5",
    ]
    times, attributes = np.array([0, 700, 90_000]), {"calendar": calendar}
    found, _ = joined(*(write(f"{n}.nc", times, it, attributes=attributes) for n, it in enumerate(units)))
    dates = np.concatenate([cftime.num2date(times, it, calendar) for it in units])
    np.testing.assert_allclose(found, cftime.date2num(dates, units[0], calendar).astype("f8"), rtol=3e-16)


@pytest.mark.parametrize(
    ("kind", "times", "units", "expected", "result"),
    [
        ("i4", [24, 48], "hours since 2000-01-02", [2, 3], "i4"),
        ("i4", [12, 24], "hours since 2000-01-02", [1.5, 2], "f8"),
        ("i2", [0], "days since 2100-01-01", [36525], "f8"),
        ("f4", [12], "hours since 2000-01-02", [1.5], "f4"),
        ("f4", [1], "hours since 2000-01-02", [25 / 24], "f8"),
    ],
)
@pytest.mark.parametrize("flags", ["-3", "-d0", "-d1 -s -M0 -c time/2"])
def test_the_type_is_kept_if_it_holds_the_times_and_else_is_widened(
    kind, times, units, expected, result, flags
):
    storage = {"endian": "big", "compression": "zlib", "fill_value": 99}
    first = write(
        "a.nc",
        np.ma.array([0, 0], mask=[0, 1]),
        DAYS,
        f">{kind}",
        attributes={"valid_max": np.int8(1)},
        **storage,
    )
    later = write(
        "b.nc", np.ma.array([*times, 0], mask=[0] * len(times) + [1]), units, "i4", "NETCDF3_CLASSIC"
    )
    found, warnings = joined(*flags.split(), first, later)
    assert found.tolist() == [0, None, *expected, None] and found.dtype.str[1:] == result
    assert ("become double" in warnings) == (kind != result)


def test_a_time_never_becomes_the_fill_value():
    message = refusal(write("a.nc", [0], DAYS, fill_value=99), write("b.nc", [0], "days since 2000-04-09"))
    assert "b.nc: /" in message and "nor a double" in message


def test_nanoseconds_are_exact_or_refused():
    first = write("a.nc", [2**60 + 1], "nanoseconds since 1970-01-01", "i8")
    later = write("b.nc", [1], "ns since 2020-01-01 00:00:00.000000002", "i8")
    assert joined(first, later)[0].tolist() == [2**60 + 1, 1577836800 * 10**9 + 3]
    assert "nor a double" in refusal(write("c.nc", [0], DAYS, "i8"), later)
    assert "nor a double" in refusal(first, write("d.nc", [0], "days since 3000-01-01", "i8"))


NANOSECONDS = "nanoseconds since 1970-01-01"


@pytest.mark.parametrize(("kind", "start"), [("i8", 1_700_000_000 * 10**9), ("u8", 2**63)])
@pytest.mark.parametrize("days", [0, 1])
@pytest.mark.parametrize(("steps", "goes_back"), [([3, 4], False), ([2, 3], True), ([4, 3], True)])
def test_the_order_of_nanoseconds_is_exact(kind, start, days, steps, goes_back):
    first = write("a.nc", np.array([start + 1, start + 2], kind), NANOSECONDS, kind)
    times = np.array([start + it - days * 86400 * 10**9 for it in steps], kind)
    found, warnings = joined(first, write("b.nc", times, f"nanoseconds since 1970-01-0{1 + days}", kind))
    assert found.tolist() == [start + it for it in (1, 2, *steps)]
    assert warnings == goes_back * "esker: warning: the times repeat or go back in b.nc\n"


def test_a_missing_time_of_xarrays_does_not_go_back():
    first = write("a.nc", [1, 2], NANOSECONDS, "i8")
    assert joined(first, write("b.nc", [-(2**63), 3], NANOSECONDS, "i8"))[1] == ""


def test_fractions_become_the_nearest_nanosecond_or_double():
    start = 1_704_067_200 * 10**9
    later = write("b.nc", [-0.25, 0.1, 1.5], "milliseconds since 2024-01-01")
    exact = [0, start - 250_000, start + 100_000, start + 1_500_000]
    for kind, expected in ("i8", exact), ("f8", [float(it) for it in exact]):
        found, warnings = joined(write("a.nc", [0], NANOSECONDS, kind), later)
        assert (found.tolist(), warnings) == (expected, "")
    first = write("a.nc", [0], "nanoseconds since 2024-01-01 00:00:00.000000001", "i8")
    later = write("b.nc", [start // 10**9 + 0.5], "seconds since 1970-01-01")
    assert joined(first, later)[0].tolist() == [0, 499_999_999]


def test_nanoseconds_are_not_rounded_for_another_files_sake():
    first = write("a.nc", [2**60 + 1], NANOSECONDS, "i8")
    message = refusal(first, write("b.nc", [0], "days since 2300-01-01", "i8"))
    assert "a.nc: " in message and "another file's times need a double" in message


def test_a_coordinate_that_differs_by_a_nanosecond_is_refused():
    for name, step in ("a.nc", 1), ("b.nc", 2):
        with netCDF4.Dataset(write(name, [step], DAYS), "a") as f:
            f.createVariable("two", "i8", "two")[:] = [0, 2**60 + step]
    assert "its coordinate /two differs" in refusal("a.nc", "b.nc")


@pytest.mark.parametrize(
    ("units", "attributes", "words"),
    [
        ("months since 2001-01-01", {}, "months is no unit of fixed length"),
        ("days since 2001-02-29", {}, "names no date of the standard calendar"),
        ("days since 2001-01-01 00:00 CET", {}, "names no date"),
        ("days", {}, "attribute units differs"),
        ("days since 2001-01-01", {"calendar": "noleap"}, "its calendar differs"),
        ("days since 1500-01-01", {"calendar": "proleptic_gregorian"}, "before 15 October 1582"),
        ("days since 2001-01-01", {"scale_factor": 2.0}, "differs"),
    ],
)
def test_times_that_cannot_be_converted_are_refused(units, attributes, words):
    assert words in refusal(write("a.nc", [0], DAYS), write("b.nc", [0], units, attributes=attributes))


def test_the_order_is_judged_after_the_conversion():
    first = write("a.nc", [0, 1], DAYS)
    assert joined(first, write("b.nc", [0], "days since 2000-01-03"))[1] == ""
    assert "repeat or go back in b.nc" in joined(first, write("b.nc", [24], "hours since 2000-01-01"))[1]


def test_xarrays_files_are_joined_here_and_on_a_cluster():
    hours = np.array([0, 24, 48, 49, 50, 51], "m8[h]").astype("m8[ns]")
    seen = np.where(np.arange(6) % 2, np.datetime64("2001") + hours, np.datetime64("NaT", "ns"))
    whole = xr.Dataset({"seen": ("t", seen), "lead": ("t", hours)}, {"t": np.datetime64("2001") + hours})
    names = [f"{n}.nc" for n in range(3)]
    for number, name in enumerate(names):
        whole.isel(t=slice(2 * number, 2 * number + 2)).to_netcdf(name, engine="netcdf4")
    esker("copy", "--join", *names, "here.nc")
    loopback = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": None}
    with Client(processes=False, n_workers=1, **loopback), pytest.warns(UserWarning, match="become double"):
        cluster.copy(names, "there.nc", deflate=1, min_chunk_bytes=0, verify=True, join_along="t")
    esker("diff", "here.nc", "there.nc")
    with xr.open_dataset("here.nc", engine="netcdf4") as found:
        for name in whole.variables:
            np.testing.assert_array_equal(found[name].dt.round("us"), whole[name])


@pytest.mark.parametrize("format", ["NETCDF4", "NETCDF3_CLASSIC"])
def test_any_dimension_can_be_named(format):
    whole = xr.Dataset({"v": (("t", "x é"), np.arange(21.0).reshape(3, 7))}, {"x é": np.arange(7.0)})
    whole["t"] = ("t", [0.0, 1, 2], {"units": DAYS})
    west, east = whole.isel({"x é": slice(4)}), whole.isel({"x é": slice(4, 7)})
    options = {"format": format, "engine": "netcdf4", "unlimited_dims": "t"}
    west.to_netcdf("a.nc", **options)
    east.assign_coords(t=("t", [24.0, 48, 72], {"units": "hours since 1999-12-31"})).to_netcdf(
        "b.nc", **options
    )
    esker("copy", "--join-along", "x é", "--verify", "a.nc", "b.nc", "all.nc")
    xr.testing.assert_identical(xr.load_dataset("all.nc", decode_times=False), whole)
    assert "no dimension y" in refusal("--join-along", "y", "a.nc", "b.nc")
    east.assign_coords(t=("t", [0.0, 1, 2], {"units": "days since 2001-01-01"})).to_netcdf("b.nc", **options)
    assert "coordinate /t differs" in refusal("--join-along", "x é", "a.nc", "b.nc")
    west.drop_vars("t").to_netcdf("a.nc")
    assert "--join-along" in refusal("a.nc", "a.nc")
