"""Attributes in a variable's header, which may hold more of them than netCDF-C would put there."""

import random

import esker.netcdf
import h5py
import netCDF4
import numpy as np
import pytest
from conftest import esker as program
from netcdf_comparison import LIBRARIES, assert_same, attributes


def value(rng):
    """A value as both libraries give it back."""
    return rng.choice(
        [
            "x" * rng.choice([1, 5, 40]),
            "y" * rng.choice([2, 3, 3000, 70_000] if rng.random() < 0.2 else [4]),
            np.int16(rng.randrange(99)),
            np.arange(rng.randrange(2, 9), dtype="f8"),
            ["one", "two"] if rng.random() < 0.1 else np.float32(0.5),
        ]
    )


def edit(rng, variable, expected, new):
    old = rng.choice(list(expected)) if expected else None
    action = rng.choice(["add", "add", "replace", "rename", "delete"]) if old else "add"
    if action in ("add", "replace"):
        name = new if action == "add" else old
        expected[name] = value(rng)
        variable.setncattr(name, expected[name])
    elif action == "rename":
        variable.renameAttribute(old, new)
        items = [(new if name == old else name, each) for name, each in expected.items()]
        expected.clear()
        expected.update(items)
    else:
        variable.delncattr(old)
        del expected[old]


@pytest.mark.parametrize("seed", range(6))
def test_either_library_edits_the_attributes_of_a_growing_variable(tmp_path, seed):
    rng, path, records = random.Random(seed), tmp_path / "a.nc", 0
    model = {f"v{n}": {f"a{m}": value(rng) for m in range(n)} for n in [0, 5, 6, 7, 8, 9, 13, 29, 30, 31]}
    model["plain"] = {f"a{m}": f"text {m}" for m in range(28)}
    for session, library in enumerate([esker.netcdf, esker.netcdf, netCDF4, esker.netcdf]):
        with library.Dataset(path, "a" if session else "w") as file:
            if not session:
                file.createDimension("t")
                for name, expected in model.items():
                    file.createVariable(name, "i4", ("t",)).setncatts(expected)
            for turn in range(6):
                file.sync()
                for name, expected in model.items():
                    file[name][records] = records
                    for n in range(rng.choice([0, 0, 1, 3])):
                        edit(rng, file[name], expected, f"new{session}_{turn}_{n}")
                        # netCDF-C fails to delete an attribute that it has yet to rewrite.
                        if library is netCDF4:
                            file.sync()
                records += 1
        if library is netCDF4:
            # It may move what it rewrites or renames.
            with netCDF4.Dataset(path) as file:
                model = {name: {key: model[name][key] for key in file[name].ncattrs()} for name in model}
        program("check", path)
        for reader in LIBRARIES:
            with reader.Dataset(path) as file:
                for name, expected in model.items():
                    assert_same(attributes(file[name]), expected, f"{session} {reader.__name__} {name}")
                    assert file[name][:].tolist() == list(range(records))


def test_only_short_attributes_crowd_a_header(tmp_path):
    notes = {f"note{n}": "short" for n in range(12)}
    with esker.netcdf.Dataset(tmp_path / "a.nc", "w") as file:
        for name in ["short", "long"]:
            file.createVariable(name, "i4").setncatts(notes)
        file.sync()
        file["short"].more, file["long"].more = "short", "long" * 5000
    with h5py.File(tmp_path / "a.nc") as file:
        heaps = [h5py.h5o.get_info(file[name].id).meta_size.attr.heap_size for name in ["short", "long"]]
    assert heaps[0] == 0 < heaps[1]


def test_a_fill_value_after_a_commit_keeps_the_other_attributes(tmp_path):
    notes = {f"note{n}": f"text {n}" for n in range(12)}
    with esker.netcdf.Dataset(tmp_path / "a.nc", "w") as file:
        variable = file.createVariable("v", "i4")
        variable.setncatts(notes)
        file.sync()
        variable.setncatts({"_FillValue": np.int32(7)})
    with netCDF4.Dataset(tmp_path / "a.nc") as file:
        assert attributes(file["v"]) == notes | {"_FillValue": 7}
