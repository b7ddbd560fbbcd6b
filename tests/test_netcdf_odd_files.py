"""netCDF-4 files that netCDF-C would not write today, but h5py, h5copy or an older release did."""

import os

import esker.netcdf
import h5py
import netCDF4
import numpy as np
import pytest
import xarray
from conftest import STOCK, outcome, run, stock
from conftest import esker as program
from netcdf_comparison import LIBRARIES, assert_same, facts

AXES = {
    "/top": ("t", "x"),
    "/g/own": ("u", "y"),
    "/g/mixed": ("x", "y", "t"),
    "/g/y": ("y", "z"),
    "/h/own": ("w",),
}


def make_groups(path):
    """`x`, `y` and `w` are equally long, so only the scales tell them apart."""
    with netCDF4.Dataset(path, "w") as f:
        dimensions = {"/": {"t": None, "x": 3}, "g": {"u": None, "y": 3, "z": 2}, "h": {"w": 3}}
        for group, lengths in dimensions.items():
            for name, length in lengths.items():
                (f if group == "/" else f.createGroup(group)).createDimension(name, length)
        for name, axes in AXES.items():
            shape = [{"t": 2, "u": 5, "z": 2}.get(axis, 3) for axis in axes]
            f.createVariable(name, "i4", axes)[:] = np.arange(np.prod(shape)).reshape(shape)


def number_again(path, new):
    """Gives the dimensions other ids, which `new` lists by the old ones."""

    def visit(name, found):
        for attribute in {"_Netcdf4Dimid", "_Netcdf4Coordinates"} & set(found.attrs):
            found.attrs.modify(attribute, np.int32(new)[found.attrs[attribute]])

    with h5py.File(path, "a") as f:
        f.visititems(visit)


@pytest.fixture(params=[[0, 1, 0, 1, 2, 0], [0, 1, 1, 2, 3, 1], [0, 1, 2, 3, 4, 3]], ids=str)
def repeating(request, tmp_path):
    """A file whose ids repeat, and one that is the same but for that."""
    paths = tmp_path / "repeating.nc", tmp_path / "sound.nc"
    for path in paths:
        make_groups(path)
    number_again(paths[0], request.param)
    return paths


def body(done):
    return done.stdout.split(b"\n", 1)[1]


def test_repeated_ids_read_as_distinct_ones_do(repeating, tmp_path):
    path, sound = repeating
    assert_same(facts(esker.netcdf, path), facts(netCDF4, sound))
    for first in AXES:
        with esker.netcdf.Dataset(path) as f:
            assert {name: f[name].dimensions for name in [first, *AXES]} == AXES
    with xarray.open_dataset(path, engine="esker", group="g") as ours:
        assert ours["mixed"].dims == AXES["/g/mixed"] and ours.sizes["u"] == 5
    assert body(program("dump", path)) == body(stock("ncdump", sound))
    program("copy", "--verify", path, tmp_path / "copy.nc")
    assert body(stock("ncdump", tmp_path / "copy.nc")) == body(stock("ncdump", sound))
    program("diff", path, sound)


def test_repeated_ids_differ_in_the_c_library(repeating, prefix):
    path, sound = repeating
    preloaded = os.environ | {"LD_PRELOAD": str(prefix / "lib" / "libnetcdf.so.22")}
    ours = body(run(STOCK / "bin" / "ncdump", path, env=preloaded))
    # ncdump lists a group's dimensions by their ids.
    assert sorted(ours.splitlines()) == sorted(body(stock("ncdump", sound)).splitlines())


@pytest.mark.parametrize("first", AXES)
def test_a_definition_gives_stock_distinct_ids(repeating, first):
    for path in repeating:
        with esker.netcdf.Dataset(path, "a") as f:
            assert f[first].dimensions == AXES[first]
            f["g"].createVariable("new", "i4", ("t", "x", "y"))[:2] = 7
    for library in LIBRARIES:
        with library.Dataset(repeating[0]) as f, netCDF4.Dataset(repeating[1]) as sound:
            for name, axes in (AXES | {"/g/new": ("t", "x", "y")}).items():
                assert f[name].dimensions == axes
                assert_same(f[name][:], sound[name][:])


def test_a_group_that_h5copy_brought_in_keeps_its_dimensions(tmp_path):
    path, other = tmp_path / "merged.nc", tmp_path / "other.nc"
    make_groups(path)
    with netCDF4.Dataset(other, "w") as f:
        group = f.createGroup("copied")
        group.createDimension("a", 3), group.createDimension("b", 4)
        group.createVariable("v", "i4", ("a", "b"))[:] = 1
    stock("h5copy", "-i", other, "-o", path, "-s", "copied", "-d", "copied")
    axes = AXES | {"/copied/v": ("a", "b")}
    with esker.netcdf.Dataset(path, "a") as f:
        assert {name: f[name].dimensions for name in axes} == axes
        f.createDimension("new", 1)
    with netCDF4.Dataset(path, "a") as f:
        f["copied"].createVariable("a", "i4", ("a",))[:] = 2
    with netCDF4.Dataset(path) as f:
        assert {name: f[name].dimensions for name in axes} == axes


ODD_FILLS = {
    "wider": ("f4", -999.0),
    "narrower": ("f8", np.float32(-999)),
    "inexact": ("f4", -999.1),
    "out_of_range": ("i2", np.int32(100_000)),
    "not_a_number": ("i2", np.nan),
    "same_size": ("i4", np.float32(-999)),
    "text": ("f4", np.bytes_("-999")),
    "several": ("f4", np.float32([-999, 3])),
    "none": ("f4", h5py.Empty("f4")),
}


def make_fills(path, fills):
    with h5py.File(path, "w", track_order=True) as f:
        f.create_dataset("t", data=[0.0, 1, 2], maxshape=(None,)).make_scale("t")
        for name, (dtype, fill) in fills.items():
            f.create_dataset(name, data=[1, -999, 3], dtype=dtype, maxshape=(None,))
            f[name].dims[0].attach_scale(f["t"])
            f[name].attrs["_FillValue"] = fill


def fills_and_values(path):
    with netCDF4.Dataset(path) as f:
        return {
            name: (f[name]._FillValue, outcome(lambda name=name: f[name][:].tolist())) for name in ODD_FILLS
        }


@pytest.mark.filterwarnings("ignore")
def test_a_copy_keeps_any_fill_value(tmp_path):
    paths = [tmp_path / name for name in ["made.nc", "deflated.nc", "classic.nc", "back.nc"]]
    make_fills(paths[0], ODD_FILLS)
    for source, target, flags in zip(paths, paths[1:], [["-d", "1"], ["-3"], ["-d", "1"]], strict=False):
        program("copy", "--verify", *flags, source, target)
        program("diff", paths[0], target)
        assert_same(fills_and_values(target), fills_and_values(paths[0]))


def test_a_fill_value_narrows_for_a_format_without_its_type(tmp_path):
    source, target = tmp_path / "made.nc", tmp_path / "classic.nc"
    make_fills(source, {"v": ("i2", -999)})
    program("copy", "-3", source, target)
    with netCDF4.Dataset(target) as f:
        assert (f["v"]._FillValue.dtype, f["v"][:].tolist()) == ("i2", [1, None, 3])
    make_fills(source, {"v": ("i2", 100_000)})
    assert b"_FillValue" in program("copy", "-3", source, target, check=False).stderr


def test_a_join_compares_fill_values_as_numbers(tmp_path):
    paths = [tmp_path / f"{number}.nc" for number in range(4)]
    for path, fill in zip(paths, [-999.0, np.float32(-999), np.float32(-998)], strict=False):
        make_fills(path, {"v": ("f4", fill)})
    program("copy", "--join", "--verify", *paths[:2], paths[3])
    with netCDF4.Dataset(paths[3]) as f:
        assert f["v"][:].tolist() == [1, None, 3] * 2
    assert b"_FillValue differs" in program("copy", "--join", "--force", *paths, check=False).stderr


@pytest.mark.parametrize("tracked", [True, False])
def test_a_file_without_netcdfs_marks_equals_its_copy(tmp_path, tracked):
    source, target = tmp_path / "old.nc", tmp_path / "copy.nc"
    with h5py.File(source, "w", track_order=tracked) as f:
        f.create_dataset("time", data=np.arange(5.0)).make_scale("time")
        f.create_dataset("g/v", data=np.ones(5)).dims[0].attach_scale(f["time"])
        f["pairs"] = np.ones((2, 3), "i4,f8")
        f["flags"] = [True, False]
    program("copy", "-d", "1", source, target)
    program("diff", source, target)
    program("diff", target, source)
    with netCDF4.Dataset(target, "a") as f:
        f["g/v"][3] = 2
    assert program("diff", source, target, check=False).stdout.startswith(
        b"/g/v: 1 of 5 values differs at [3]\n"
    )


def test_diff_compares_an_attribute_that_netcdf_refuses(tmp_path):
    plain, marked = tmp_path / "plain.h5", tmp_path / "marked.nc"
    netCDF4.Dataset(marked, "w").close()
    with h5py.File(plain, "w") as f:
        f.attrs["matrix"] = np.eye(2)
    done = program("diff", plain, marked, check=False)
    assert (done.returncode, done.stdout) == (1, b"/: attribute matrix: only in %s\n" % bytes(plain))


def test_an_unknown_option_is_named(tmp_path):
    with pytest.warns(UserWarning, match="durabel"):
        esker.netcdf.Dataset(tmp_path / "a.nc", "w", durabel=True).close()
