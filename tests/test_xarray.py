"""xarray's `engine="esker"` and `esker.xarray.to_netcdf`, beside the netcdf4 engine."""

import contextlib
import pickle

import cftime
import dask
import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray
from esker.xarray import to_netcdf
from netcdf_comparison import ENGINES, FORMATS, assert_same, facts, xarray_facts
from xarray.backends.locks import DummyLock

ENCODING = {
    "heat": {"dtype": "i2", "scale_factor": 0.25, "_FillValue": -99},
    "time": {"units": "hours since 2000-01-01", "dtype": "i4"},
    "wait": {"units": "hours", "dtype": "i4"},
}


def sample(start=0, count=4):
    steps = np.arange(start, start + count)
    heat = steps[:, None] + np.array([0.25, np.nan, 0.5])
    return xarray.Dataset(
        {
            "heat": (("time", "x"), heat, {"units": "K", "range": [1.5, 2.5]}),
            "label": ("time", [f"é{step}" for step in steps]),
            "wait": ("time", pd.to_timedelta(steps, "h")),
            "wet": ("x", [True, False, True]),
            "depth": 4.5,
        },
        {
            "time": pd.Timestamp("2000-01-01") + pd.to_timedelta(steps, "D"),
            "x": [1, 2, 3],
            "site": ("x", [b"a"] * 3),
        },
        {"title": "sample"},
    )


def tree():
    return xarray.DataTree.from_dict({"/": sample()[["wet"]], "/a": sample(), "/a/b": sample()[["heat"]] * 2})


def load(path, **options):
    return xarray.load_dataset(path, engine="netcdf4", **options)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("chunked", [False, True])
def test_it_writes_and_reads_what_the_netcdf4_engine_does(tmp_path, format, chunked):
    data = sample().chunk(time=3) if chunked else sample()
    storage = {"zlib": True, "chunksizes": (2, 3), "least_significant_digit": 2} if "4" in format[:7] else {}
    encoding = ENCODING | {"heat": ENCODING["heat"] | storage}
    if storage:
        # netCDF-C's default depends on how many records there are already.
        encoding |= {name: ENCODING.get(name, {}) | {"chunksizes": (9,)} for name in ("wait", "time")}
        data = data.drop_vars("label")
    options = {"format": format, "encoding": encoding, "unlimited_dims": ["time"]}
    to_netcdf(data, tmp_path / "ours.nc", **options)
    data.to_netcdf(tmp_path / "theirs.nc", engine="netcdf4", **options)
    assert_same(facts(netCDF4, tmp_path / "ours.nc"), facts(netCDF4, tmp_path / "theirs.nc"))
    for options in ({}, {"decode_cf": False}, {"drop_variables": "wet", "decode_times": False}):
        assert_same(*(xarray_facts(engine, tmp_path / "theirs.nc", **options) for engine in ENGINES))


def test_trees_groups_and_arrays(tmp_path):
    path = tmp_path / "ours.nc"
    to_netcdf(tree(), path, encoding={"/a": ENCODING}, unlimited_dims={"/a": ["time"]})
    to_netcdf(sample().heat, path, "a", group="c/d")
    for group in (None, "a", "/c/d"):
        with xarray.open_datatree(path, engine="esker", group=group) as ours:
            xarray.testing.assert_identical(ours, xarray.load_datatree(path, engine="netcdf4", group=group))
    xarray.testing.assert_identical(xarray.load_datatree(path, engine="esker")["a"], tree()["a"])
    xarray.testing.assert_identical(xarray.load_dataarray(path, engine="esker", group="c/d"), sample().heat)
    with pytest.raises(OSError, match="group not found: nope"):
        xarray.open_dataset(path, engine="esker", group="a/nope")


def test_bytes_both_ways():
    xarray.testing.assert_identical(xarray.load_dataset(to_netcdf(sample()), engine="esker"), sample())


@pytest.mark.parametrize("parallel", [False, True])
def test_many_files_read_in_parallel_through_a_small_cache(tmp_path, parallel):
    for number in range(6):
        sample(4 * number)[["heat"]].to_netcdf(tmp_path / f"{number}.nc", engine="netcdf4")
    with xarray.set_options(file_cache_maxsize=1), dask.config.set(scheduler="threads", num_workers=4):
        options = {"parallel": parallel, "chunks": {"time": 1}, "compat": "override", "coords": "minimal"}
        with xarray.open_mfdataset(str(tmp_path / "*.nc"), engine="esker", **options) as found:
            xarray.testing.assert_identical(found.load(), sample(0, 24)[["heat"]])


def test_reads_are_lazy_take_no_lock_and_pickle(tmp_path):
    path = tmp_path / "a.nc"
    sample().to_netcdf(path, engine="netcdf4", encoding={"heat": {"fletcher32": True, "chunksizes": (1, 3)}})
    path.write_bytes(path.read_bytes().replace(np.float64(2.25).tobytes(), bytes(8)))
    with xarray.open_dataset(path, engine="esker") as found:
        assert isinstance(found._close.__self__.lock, DummyLock)
        copy = pickle.loads(pickle.dumps(found))
    key = {"time": [3, 0, 0], "x": slice(None, None, -2)}
    xarray.testing.assert_identical(copy.heat[key], sample().heat[key])
    with pytest.raises(RuntimeError, match="checksum"):
        copy.heat.load()
    copy.close()
    netCDF4.Dataset(path, "a").close()


@pytest.mark.parametrize("format", ["NETCDF3_64BIT_OFFSET", "NETCDF4"])
@pytest.mark.parametrize("chunked", [False, True])
def test_records_are_appended_in_the_encoding_of_the_file(tmp_path, format, chunked):
    path = tmp_path / "a.nc"
    to_netcdf(sample(), path, format=format, append_dim="time", encoding=ENCODING)
    with xarray.open_dataset(path, engine="esker") as earlier:
        for start in (4, 7):
            more = sample(start, 3).transpose()
            to_netcdf(more.chunk(time=2) if chunked else more, path, append_dim="time")
        xarray.testing.assert_identical(earlier, sample())
    xarray.testing.assert_identical(load(path), sample(0, 10))
    assert load(path, decode_cf=False).time.values.tolist() == list(range(0, 240, 24))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: data.assign(other=data.heat), "no variable 'other'"),
        (lambda data: data.assign_coords(x=[3, 2, 1]), "coordinate 'x' differs"),
        (lambda data: data.drop_vars(["x", "wet", "site"]).isel(x=[0]), "has length 3, not 1"),
        (lambda data: data.assign_coords(time=data.time + np.timedelta64(1, "s")), "cannot express"),
        (lambda data: data.assign(heat=data.heat.isel(x=0, drop=True)), "its dimensions are"),
        (lambda data: data.assign(heat=data.heat * 1e6), "cannot express"),
        (lambda data: data.assign(heat=data.heat.isel(time=0, drop=True)), "its dimensions are"),
        (lambda data: data.assign_coords(site=("x", [b"b"] * 3)), "coordinate 'site' differs"),
        (lambda data: data.assign(heat=data.heat.assign_attrs(units="degC")), "its units is 'K'"),
    ],
)
@pytest.mark.filterwarnings("ignore:Times can't be serialized", "ignore:invalid value")
def test_records_that_do_not_fit_are_refused(tmp_path, change, cause):
    to_netcdf(sample(), tmp_path / "a.nc", encoding=ENCODING, unlimited_dims="time")
    with pytest.raises(ValueError, match=cause):
        to_netcdf(change(sample(4)), tmp_path / "a.nc", append_dim="time")
    xarray.testing.assert_identical(load(tmp_path / "a.nc"), sample())


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize(
    ("first", "encoding", "second", "fits"),
    [
        ("a", {}, "a longer one", True),
        (1, {}, 2.0, True),
        (1, {}, 2.5, False),
        (1, {}, np.nan, False),
        (True, {}, 5, False),
        (1.0, {"dtype": "f4"}, np.inf, True),
        (1.0, {"dtype": "f4"}, 1e300, False),
        (
            pd.Timestamp("2000"),
            {"dtype": "i4", "units": "seconds since 2000-01-01"},
            pd.Timestamp("2060"),
            True,
        ),
        (
            pd.Timestamp("2000"),
            {"dtype": "i4", "units": "seconds since 2000-01-01"},
            pd.Timestamp("2100"),
            False,
        ),
        (
            pd.Timestamp("2000"),
            {"dtype": "i4", "_FillValue": -1, "units": "days since 2000-01-01"},
            None,
            True,
        ),
        (pd.Timedelta(1, "s"), {"dtype": "i2", "units": "seconds"}, pd.Timedelta(1, "D"), False),
    ],
)
@pytest.mark.filterwarnings("ignore:saving variable")
def test_a_value_is_appended_whole_or_refused(tmp_path, first, encoding, second, fits, chunked):
    def record(value):
        values = np.array(["NaT"], "M8[ns]") if value is None else np.array(pd.Series([value]).tolist())
        return xarray.Dataset({"v": ("t", values)}, {"lat": ("x", [0.1, 0.2])})

    path, more = tmp_path / "a.nc", record(second)
    to_netcdf(record(first), path, append_dim="t", encoding={"v": encoding, "lat": {"dtype": "f4"}})
    with contextlib.nullcontext() if fits else pytest.raises(ValueError, match="cannot express"):
        to_netcdf(more.chunk() if chunked else more, path, append_dim="t")
    expected = [record(first).v.values, *([more.v.values] if fits else [])]
    np.testing.assert_array_equal(load(path).v, np.concatenate(expected))


@pytest.mark.parametrize("encoding", [{"dtype": "i2"}, {"dtype": "f4"}, {"dtype": "i2", "scale_factor": 1.0}])
def test_an_appended_value_never_becomes_missing(tmp_path, encoding):
    def append(value):
        keys = {"v": encoding | {"_FillValue": -9}}
        to_netcdf(xarray.Dataset({"v": ("t", [value])}), tmp_path / "a.nc", append_dim="t", encoding=keys)

    append(1.0)
    append(np.nan)
    with pytest.raises(ValueError, match="_FillValue"):
        append(-9.0)
    np.testing.assert_array_equal(load(tmp_path / "a.nc").v, [1, np.nan])


def test_a_fixed_dimension_cannot_grow(tmp_path):
    to_netcdf(sample(), tmp_path / "a.nc")
    for name, cause in {"time": "not an unlimited dimension", "nope": "no dimension 'nope'"}.items():
        with pytest.raises(ValueError, match=cause):
            to_netcdf(sample(4), tmp_path / "a.nc", append_dim=name)


def test_a_write_that_fails_leaves_the_file_as_it_was(tmp_path):
    def fail(block):
        return block + 1 // int(block[0, 0] < 2)

    to_netcdf(sample(), tmp_path / "a.nc")
    data = sample().chunk(time=1)
    data["new"] = data.heat.copy(data=data.heat.data.map_blocks(fail, dtype="f8"))
    with pytest.raises(ZeroDivisionError):
        to_netcdf(data.assign(depth=9.0), tmp_path / "a.nc", "a")
    xarray.testing.assert_identical(load(tmp_path / "a.nc"), sample())


def test_a_file_is_not_replaced_by_what_is_still_to_be_read_from_it(tmp_path):
    to_netcdf(sample(), tmp_path / "a.nc")
    with xarray.open_dataset(tmp_path / "a.nc", engine="esker") as lazy:
        with pytest.raises(PermissionError):
            to_netcdf(lazy, tmp_path / "a.nc")
        to_netcdf(lazy.chunk().heat.rename("double") * 2, tmp_path / "a.nc", "a")
    with pytest.raises(PermissionError, match="load it first"):
        to_netcdf(lazy, tmp_path / "a.nc")
    to_netcdf(xarray.load_dataset(tmp_path / "a.nc", engine="esker"), tmp_path / "a.nc")
    np.testing.assert_array_equal(load(tmp_path / "a.nc").double, sample().heat * 2)


def test_a_delayed_write(tmp_path):
    delayed = to_netcdf(sample().chunk(time=1), tmp_path / "a.nc", compute=False, encoding=ENCODING)
    assert load(tmp_path / "a.nc", decode_times=False).heat.isnull().all()
    delayed.compute()
    xarray.testing.assert_identical(load(tmp_path / "a.nc"), sample())


def test_a_delayed_write_replaces_at_once_and_keeps_what_is_added_meanwhile(tmp_path):
    to_netcdf(xarray.Dataset({"old": 1}), path := tmp_path / "a.nc")
    delayed = to_netcdf(xarray.Dataset({"v": ("x", [1.0, 2.0])}).chunk(x=1), path, group="g", compute=False)
    assert not load(path).variables and list(load(path, group="g")) == ["v"]
    to_netcdf(xarray.Dataset({"mask": 2}), path, "a")
    delayed.compute()
    assert load(path).mask == 2 and load(path, group="g").v.values.tolist() == [1, 2]


def failing():
    data = sample().chunk(time=1)
    return data.assign(heat=data.heat.copy(data=data.heat.data.map_blocks(lambda _: 1 // 0, dtype="f8")))


@pytest.mark.parametrize("format", ["NETCDF3_64BIT_OFFSET", "NETCDF4"])
def test_an_old_file_stays_until_the_new_one_is_whole(tmp_path, format):
    (path := tmp_path / "a.nc").write_bytes(b"old")
    with pytest.raises(ValueError, match="zlibb"):
        to_netcdf(sample(), path, format=format, encoding={"heat": {"zlibb": True}})
    for target in (path, tmp_path / "new.nc"):
        with pytest.raises(ZeroDivisionError):
            to_netcdf(failing(), target, format=format, encoding=ENCODING)
    assert list(tmp_path.iterdir()) == [path]
    with pytest.raises(ValueError, match="zlibb"):
        to_netcdf(sample(), path, format=format, encoding={"heat": {"zlibb": True}}, compute=False)
    assert path.read_bytes() == b"old"
    to_netcdf(sample().chunk(time=1), path, format=format, encoding=ENCODING, compute=False).compute()
    with xarray.open_dataset(path, engine="esker") as found:
        with pytest.raises(BlockingIOError):
            to_netcdf(sample(4), path)
        xarray.testing.assert_identical(found, sample())


def step(*times, **attributes):
    return xarray.Dataset({"a": ("time", np.ones(len(times)))}, {"time": ("time", list(times), attributes)})


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    "start",
    [
        pd.Timestamp("2024"),
        pd.Timestamp("2024").as_unit("ns"),
        cftime.DatetimeNoLeap(1, 1, 1),
        pd.Timedelta(0),
    ],
)
def test_later_times_fit_the_units_that_the_first_chose(tmp_path, format, start):
    gaps = [pd.Timedelta(gap).to_pytimedelta() for gap in ("0h", "1h", "61min", "3661.25s", "30000D")]
    steps = [step(start + gap) for gap in gaps]
    for each in steps:
        each["bounds"] = ("time", "side"), np.stack([each.time.values] * 2, 1)
        if each.time.dtype.kind != "m":
            each.time.attrs["bounds"] = "bounds"
        to_netcdf(each, tmp_path / "a.nc", format=format, append_dim="time")
        assert not each.time.encoding
    xarray.testing.assert_equal(load(tmp_path / "a.nc"), xarray.concat(steps, "time"))


@pytest.mark.parametrize(
    ("encoding", "fits"),
    [
        ({"units": "days since 2000-01-01"}, True),
        ({"dtype": "i4"}, True),
        ({"units": "days since 1900-01-01", "dtype": "f4"}, False),
    ],
)
def test_an_hour_is_appended_exactly_or_refused(tmp_path, encoding, fits):
    times = pd.date_range("2024", periods=2, freq="h")
    to_netcdf(step(times[0]), tmp_path / "a.nc", append_dim="time", encoding={"time": encoding})
    with contextlib.nullcontext() if fits else pytest.raises(ValueError, match="cannot express"):
        to_netcdf(step(times[1]), tmp_path / "a.nc", append_dim="time")
    assert list(load(tmp_path / "a.nc").indexes["time"].round("us")) == list(times[: 1 + fits])


@pytest.mark.parametrize("format", ["NETCDF3_CLASSIC", "NETCDF4"])
@pytest.mark.parametrize("calendar", ["standard", "360_day"])
@pytest.mark.parametrize("gap", ["h", "D"])
def test_a_loop_goes_on_from_a_lone_date_that_xarray_wrote(tmp_path, format, calendar, gap):
    whole = step(*xarray.date_range("2024", periods=3, freq=gap, calendar=calendar))
    whole.isel(time=[0]).to_netcdf(
        tmp_path / "a.nc", engine="netcdf4", format=format, unlimited_dims=["time"]
    )
    for record in (1, 2):
        to_netcdf(whole.isel(time=[record]), tmp_path / "a.nc", append_dim="time")
    xarray.testing.assert_equal(found := load(tmp_path / "a.nc"), whole)
    assert found.time.encoding["units"].startswith("days") == (gap == "D")


SINCE = "days since 2000-01-01"


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        (step(cftime.DatetimeNoLeap(2000, 1, 1)), step(cftime.Datetime360Day(2001, 6, 1)), "calendar"),
        (step(cftime.DatetimeNoLeap(2000, 1, 1)), step(pd.Timestamp("2001")), "calendar"),
        (step(pd.Timestamp("2000")), step(cftime.DatetimeJulian(2001, 1, 1)), "calendar"),
        (step(0, units=SINCE), step(cftime.DatetimeNoLeap(2001, 1, 1)), "calendar"),
        (step(0, units=SINCE), step(1, units=SINCE, calendar="360_day"), "calendar"),
        (step(0, units=SINCE, calendar="360_day"), step(1, units=SINCE), "calendar"),
        (
            step(cftime.DatetimeGregorian(1500, 1, 1)),
            step(cftime.DatetimeProlepticGregorian(1501, 1, 1)),
            "calendar",
        ),
        (step(cftime.DatetimeGregorian(2000, 1, 1)), step(pd.Timestamp("2001")), None),
        (step(pd.Timestamp("2000")), step(cftime.DatetimeGregorian(2001, 1, 1)), None),
        (step(0, units=SINCE, calendar="gregorian"), step(1, units=SINCE, calendar="standard"), None),
        (step(0, units=SINCE, calendar="365_day"), step(cftime.DatetimeNoLeap(2001, 1, 1)), None),
        (step(0), step(cftime.DatetimeNoLeap(2001, 1, 1)), "no units"),
        (step(pd.Timestamp("2000")), step(pd.Timedelta("1D")), "cannot express"),
        (step(pd.Timestamp("2000")), step(pd.Timestamp("2000")), "repeat or go back"),
        (
            step(cftime.DatetimeNoLeap(2000, 1, 1)),
            step(cftime.DatetimeNoLeap(1999, 1, 1)),
            "repeat or go back",
        ),
        (step(0.0, 2.0), step(1.0, 3.0), "repeat or go back"),
        (step(0.0, np.nan), step(0.0), "repeat or go back"),
        (step(0), step(2, 1), "repeat or go back"),
    ],
)
@pytest.mark.filterwarnings("ignore:Unable to decode time axis")
def test_appended_times_keep_the_calendar_and_go_on(tmp_path, first, second, cause):
    to_netcdf(first, tmp_path / "a.nc", append_dim="time")
    with pytest.raises(ValueError, match=cause) if cause else contextlib.nullcontext():
        to_netcdf(second, tmp_path / "a.nc", append_dim="time")
    assert load(tmp_path / "a.nc").sizes["time"] == first.sizes["time"] + (not cause)


def test_dates_are_counted_in_the_calendar_that_a_file_only_implies(tmp_path):
    to_netcdf(step(730000, units="days since 0001-01-01"), tmp_path / "a.nc", append_dim="time")
    to_netcdf(step(pd.Timestamp("2024")), tmp_path / "a.nc", append_dim="time")
    with netCDF4.Dataset(tmp_path / "a.nc") as file:
        assert str(cftime.num2date(file["time"][1], file["time"].units)) == "2024-01-01 00:00:00"


HOURS = pd.date_range("2020", periods=4, freq="h")


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize(("fraction", "unit"), [("0s", "seconds"), ("1ms", "microseconds"), ("1ns", "nano")])
def test_times_are_in_seconds_unless_the_first_need_less(tmp_path, fraction, unit, chunked):
    data = step(HOURS[0]).assign(seen=("time", [HOURS[0].as_unit("ns") + pd.Timedelta(fraction)]))
    to_netcdf(data.chunk() if chunked else data, tmp_path / "a.nc", append_dim="time")
    xarray.testing.assert_equal(found := load(tmp_path / "a.nc"), data)
    assert found.time.encoding["units"].startswith("seconds") and found.seen.encoding["units"].startswith(
        unit
    )


def test_a_loop_may_ask_for_a_calendar(tmp_path):
    for time in HOURS:
        to_netcdf(step(time), tmp_path / "a.nc", append_dim="time", encoding={"time": {"calendar": "noleap"}})
    assert list(load(tmp_path / "a.nc").time.values) == [
        cftime.DatetimeNoLeap(2020, 1, 1, h) for h in range(4)
    ]


@pytest.mark.parametrize("format", ["NETCDF3_CLASSIC", "NETCDF4"])
@pytest.mark.parametrize("width", ["1h", "1D"])
@pytest.mark.parametrize("lead", ["0D", "1D"])
@pytest.mark.filterwarnings("ignore:Variable .* has datetime type and a bounds")
def test_a_loop_goes_on_from_a_plain_write_with_bounds_and_durations(tmp_path, format, width, lead):
    whole = step(*HOURS, bounds="edges").assign(
        edges=(("time", "side"), np.stack([HOURS, HOURS + pd.Timedelta(width)], 1)),
        lead=("time", HOURS - HOURS[0] + pd.Timedelta(lead)),
    )
    to_netcdf(whole.isel(time=[0]), tmp_path / "a.nc", format=format, unlimited_dims=["time"])
    for record in (1, 2, 3):
        to_netcdf(whole.isel(time=[record]), tmp_path / "a.nc", append_dim="time")
    xarray.testing.assert_equal(load(tmp_path / "a.nc"), whole)


@pytest.mark.parametrize("dimension", ["time", "record"])
def test_an_append_needs_later_times_and_all_that_cannot_be_missing(tmp_path, dimension):
    def record(hour):
        return xarray.Dataset(
            {"a": (dimension, [1.0]), "n": (dimension, [3])}, {"time": (dimension, [HOURS[hour]])}
        )

    to_netcdf(record(1), path := tmp_path / "a.nc", append_dim=dimension)
    refused = {"repeat": record(1), "'n'": record(2).drop_vars("n"), "'time'": record(2).drop_vars("time")}
    for cause, data in refused.items():
        with pytest.raises(ValueError, match=cause):
            to_netcdf(data, path, append_dim=dimension)
    to_netcdf(record(2).drop_vars("a"), path, append_dim=dimension)
    np.testing.assert_array_equal(load(path).a, [1, np.nan])


def test_an_append_under_a_client_is_one_commit(tmp_path):
    from distributed import Client

    to_netcdf(sample(), path := tmp_path / "a.nc", append_dim="time", encoding=ENCODING)
    more = sample(4).chunk(time=1, x=2)
    broken = more.assign(heat=more.heat.copy(data=more.heat.data.map_blocks(lambda _: 1 // 0, dtype="f8")))
    with Client(n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None):
        with pytest.raises(ZeroDivisionError):
            to_netcdf(broken, path, append_dim="time")
        xarray.testing.assert_identical(load(path), sample())
        to_netcdf(more, path, append_dim="time")
    xarray.testing.assert_identical(load(path), sample(0, 4 + more.sizes["time"]))
