"""Filters by name, quantising and chosen chunks in `esker copy`."""

import json

import h5py
import hdf5plugin  # noqa: F401
import netCDF4
import numpy as np
import pytest
from conftest import esker, stock

VALUES = (np.random.default_rng(1).lognormal(0, 6, (40, 50, 60)) - 1).astype("f4")


@pytest.fixture
def source(tmp_path):
    with netCDF4.Dataset(tmp_path / "in.nc", "w") as file:
        for name, length in ("t", None), ("y", 50), ("x", 60), ("nv", 2):
            file.createDimension(name, length)
        file.createVariable("v", "f4", ("t", "y", "x"), zlib=True, shuffle=False)[:] = VALUES
        file.createVariable("d", ">f8", ("t", "y", "x"), endian="big")[:] = VALUES / np.float64(3)
        file.createVariable("n", "i4", ("y", "x"), zlib=True, shuffle=True, fletcher32=True)[:] = np.arange(
            60
        )
        for name, axes in {"x": "x", "edge": "x nv", "where": "y x", "area": "y x", "nav_lat": "y x"}.items():
            file.createVariable(name, "f8", axes.split())[:] = np.pi
        file["x"].bounds = "edge"
        file["v"].setncatts({"coordinates": "/where", "cell_measures": "area: area"})
    return tmp_path / "in.nc"


def copied(source, *flags):
    out = source.with_name("out.nc")
    done = esker("copy", "--verify", *flags, source, out)
    return out, done.stderr.decode()


def pipeline(path, name):
    with h5py.File(path) as file:
        settings = file[name].id.get_create_plist()
        return [settings.get_filter(at)[0] for at in range(settings.get_nfilters())]


@pytest.mark.parametrize(
    ("flags", "of_v", "of_n"),
    [
        ("-F *,shuffle|zstd,3", [2, 32015], [3, 2, 32015]),
        ("-F *,32015,3", [32015], [3, 2, 32015]),
        ("-s -F v,Zstandard", [2, 32015], [3, 2, 1]),
        ("-s", [2, 1], [3, 2, 1]),
        ("-F v,fletcher32", [3, 1], [3, 2, 1]),
        ("-F v&n,blosc", [32001], [3, 32001]),
        ("-F v,bitshuffle", [32008], [3, 2, 1]),
        ("-F v,bzip2 -F n,gzip,9", [307], [3, 2, 1]),
        ("-F v,lz4 -F n,lzf", [32004], [3, 2, 32000]),
        ("-F v,szip", [4], [3, 2, 1]),
        ("-F n,scaleoffset,2,0", [1], [6, 3, 2, 1]),
    ],
)
def test_a_named_filter_replaces_the_inputs_compressor(source, flags, of_v, of_n):
    out, said = copied(source, *flags.split())
    assert (pipeline(out, "v"), pipeline(out, "n"), said) == (of_v, of_n, "")
    with h5py.File(out) as file:
        assert np.array_equal(file["v"], VALUES)
        assert np.array_equal(file["n"][7], np.arange(60))
    stock("ncdump", "-hs", out)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("-F *,zest", "there is no filter"),
        ("-F zstd,3", "as in '*,zstd,3'"),
        ("--significant-digits x=3", "never quantised"),
        ("--significant-bits edge=3", "never quantised"),
        ("--significant-digits n=3", "no float"),
        ("--significant-digits nope=3", "no variable"),
        ("--significant-digits 0", "from 1 to 15"),
        ("--significant-digits 3 -3", "cannot be quantised"),
        ("--chunk-size 4", "give a unit"),
        ("--chunk-for rows", "maps, series or balanced"),
    ],
)
def test_a_bad_request_is_named(source, flags, cause):
    done = esker("copy", *flags.split(), source, source.with_name("out.nc"), check=False)
    assert done.returncode != 0
    assert cause in done.stderr.decode()


@pytest.mark.parametrize(("flag", "mode"), [("digits", "GranularBitRound"), ("bits", "BitRound")])
@pytest.mark.parametrize("kept", [1, 3, 6])
def test_quantising_gives_netcdf_cs_values_and_record(source, tmp_path, flag, mode, kept):
    out, _ = copied(source, "-d", "1", f"--significant-{flag}", str(kept))
    with netCDF4.Dataset(tmp_path / "stock.nc", "w") as theirs, netCDF4.Dataset(out) as ours:
        with netCDF4.Dataset(source) as original:
            theirs.createDimension("i", VALUES.size)
            for name, kind in ("v", "f4"), ("d", "f8"):
                twin = theirs.createVariable(name, kind, "i", significant_digits=kept, quantize_mode=mode)
                twin[:] = original[name][:].ravel()
                assert np.array_equal(ours[name][:].ravel(), twin[:])
                assert ours[name].quantization() == (kept, mode)
        for name in "x", "edge", "where", "area", "nav_lat":
            assert (ours[name][:] == np.pi).all()
            assert ours[name].quantization() is None


def test_verify_gives_the_errors_and_the_last_word_on_a_variable_stands(source, tmp_path):
    flags = "--significant-digits d=2 --significant-bits d=20 --significant-digits 3 -d 1 --verify --json"
    found = json.loads(esker("copy", *flags.split(), source, tmp_path / "out.nc").stdout)["verify"]
    with netCDF4.Dataset(tmp_path / "out.nc") as file:
        assert file["d"].quantization() == (20, "BitRound")
        error = abs(file["v"][:].astype("f8") - VALUES)
    assert found["result"] == "within precision"
    assert found["quantised"]["v"] == {
        "largest_error": error.max(),
        "largest_relative_error": (error / abs(VALUES)).max(),
    }


def test_quantising_changes_no_mask(tmp_path):
    values = np.array([-999.9, 1e20, 9.96921e36, np.nan, 3.4e38, 1e-44, 0.9991, -7.001, 5.5, 0.12345], "f4")
    with netCDF4.Dataset(tmp_path / "in.nc", "w", format="NETCDF3_CLASSIC") as file:
        file.createDimension("i", len(values))
        for name, fill in ("marked", -999.9), ("limited", None), ("wide", None):
            file.createVariable(name, "f4", "i", fill_value=fill)[:] = values
        file["marked"].setncattr("missing_value", np.array([1e20, -7]))
        file["limited"].valid_range = np.array([-8, 0.9995], "f4")
    out, said = copied(tmp_path / "in.nc", "--significant-digits", "2")
    assert "saves nothing without compression" in said
    with h5py.File(out) as file:
        changed = {name: np.flatnonzero(file[name][:].view("u4") != values.view("u4")) for name in file}
    assert changed["marked"].tolist() == [6, 9]
    assert changed["limited"].tolist() == [7, 9]
    assert changed["wide"].tolist() == [0, 1, 6, 7, 9]


def test_quantising_again_only_coarsens(source):
    for digits, expected in ("4", 4), ("6", 4), ("2", 2):
        esker("copy", "-d", "1", "--verify", "--significant-digits", digits, source, source)
        with netCDF4.Dataset(source) as file:
            assert file["v"].quantization() == (expected, "GranularBitRound")
    esker("copy", "--significant-bits", "3", source, source)
    with h5py.File(source) as file:
        assert [name for name in file["v"].attrs if "Quantize" in name] == [
            "_QuantizeBitRoundNumberOfSignificantBits"
        ]


@pytest.mark.parametrize(
    ("flags", "chunks"),
    [
        ("--chunk-for maps --chunk-size 12kB", [1, 50, 60]),
        ("--chunk-for time-series --chunk-size 16kB", [40, 10, 10]),
        ("--chunk-for series --chunk-size 1kB -u", [40, 3, 2]),
        ("--chunk-size 30kB", [10, 25, 30]),
        ("--chunk-size 16kB --chunk-for series -c y/50", [40, 50, 2]),
        ("--chunk-for balanced", [40, 50, 60]),
    ],
)
def test_chunks_are_chosen(source, flags, chunks):
    out, said = copied(source, *flags.split())
    with netCDF4.Dataset(out) as file:
        assert (file["v"].chunking(), said) == (chunks, "")


def test_chunks_that_are_too_small_get_a_warning(source):
    assert "-M 0" in copied(source, "-u", "-c", "t/1,y/5,x/5")[1]
    assert copied(source, "-u", "-c", "t/1,y/5,x/5", "-M", "0")[1] == ""


def test_a_copy_of_plain_hdf5_says_so(tmp_path):
    with h5py.File(tmp_path / "cells.h5ad", "w") as file:
        file["X"] = np.arange(5)
    assert "plain HDF5" in copied(tmp_path / "cells.h5ad")[1]
    before = (tmp_path / "cells.h5ad").read_bytes()
    assert b"esker repack" in esker("copy", *[tmp_path / "cells.h5ad"] * 2, check=False).stderr
    assert (tmp_path / "cells.h5ad").read_bytes() == before


def test_coordinates_are_known_by_any_of_their_signs(tmp_path):
    spared = {"XLONG_M": {}, "time_whole": {}, "coordx": {}, "c1": {}, "c2": {}, "TLAT": {}}
    spared |= {"a": {"units": "degrees latitude"}, "b": {"standard_name": "projection_x_coordinate"}}
    spared |= {"c": {"long_name": "Longitude of the cell"}, "d": {"units": "degrees_W"}}
    rounded = {"long_wave": {}, "latent": {"units": "degrees_C"}, "wind": {"units": "degrees"}}
    with netCDF4.Dataset(tmp_path / "in.nc", "w") as file:
        file.createDimension("i", 3)
        for name, attributes in (spared | rounded).items():
            file.createVariable(name, "f8", "i")[:] = np.pi
            file[name].setncatts(attributes)
        file["wind"].setncattr_string("coordinates", ["c1", "c2"])
    done = esker("copy", "--json", "--significant-digits", "2", tmp_path / "in.nc", tmp_path / "out.nc")
    assert json.loads(done.stdout)["quantised"] == list(rounded)
    with netCDF4.Dataset(tmp_path / "out.nc") as file:
        assert {name for name in file.variables if file[name][0] == np.pi} == set(spared)


def test_a_join_claims_only_the_precision_that_all_of_it_has(source):
    first, out = source.with_name("first.nc"), source.with_name("out.nc")
    esker("copy", "--significant-digits", "3", source, first)
    esker("copy", "--join", first, source, out)
    with netCDF4.Dataset(out) as file:
        assert file["v"].quantization() is None
    esker("copy", "--join", "--force", "--verify", "--significant-digits", "3", first, source, out)
    with netCDF4.Dataset(out) as file:
        assert file["v"].quantization() == (3, "GranularBitRound")
        assert np.array_equal(file["v"][:40], file["v"][40:])


def test_a_request_that_is_met_gets_no_warning(source):
    assert copied(source, "-c", "t/1,y/50,x/59")[1] == ""
    assert copied(source, "-F", "*,zstd", "-F", "v,none")[1] == ""
