"""Comparing what esker.netcdf and netCDF4-python show of a file."""

import math
import warnings

import esker.netcdf
import netCDF4
import numpy as np
import xarray
from conftest import outcome

FORMATS = ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA", "NETCDF4_CLASSIC", "NETCDF4"]
LIBRARIES = [esker.netcdf, netCDF4]
ENGINES = ["esker", "netcdf4"]


def assert_same(ours, theirs, where=""):
    """The same class, dtype, shape, mask and values."""
    assert type(ours) is type(theirs), f"{where}: {type(ours)} is not {type(theirs)}"
    if isinstance(ours, dict):
        assert list(ours) == list(theirs), f"{where}: {list(ours)} is not {list(theirs)}"
        for key in ours:
            assert_same(ours[key], theirs[key], f"{where}/{key}")
    elif isinstance(ours, (list, tuple)):
        assert len(ours) == len(theirs), where
        for one, other in zip(ours, theirs, strict=True):
            assert_same(one, other, where)
    elif isinstance(ours, (np.ndarray, np.generic)) and ours is not np.ma.masked:
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), where
        if isinstance(ours, np.ma.MaskedArray):
            assert_same(np.asarray(ours.mask), np.asarray(theirs.mask), f"{where} mask")
            assert_same(np.asarray(ours.fill_value), np.asarray(theirs.fill_value), f"{where} fill_value")
        if ours.dtype == object:
            assert_same(ours.ravel().tolist(), theirs.ravel().tolist(), where)
        elif ours.dtype.names:
            assert_same(*({name: each[name] for name in each.dtype.names} for each in (ours, theirs)), where)
        else:
            assert np.asarray(ours).tobytes() == np.asarray(theirs).tobytes(), (
                f"{where}: {ours} is not {theirs}"
            )
    else:
        assert ours is theirs or ours == theirs, f"{where}: {ours!r} is not {theirs!r}"


def shown(thing):
    return repr(thing).replace("esker.netcdf", "netCDF4").replace('"<class', "<class").replace('>"', ">")


def attributes(owner):
    return {name: outcome(lambda name=name: owner.getncattr(name)) for name in owner.ncattrs()}


def corner(shape, most):
    """An index for all the values, or else for about the last `most`."""
    if math.prod(shape) <= most:
        return ...
    side = max(1, int(most ** (1 / len(shape))))
    return tuple(slice(max(0, length - side), None) for length in shape)


def variable_facts(variable, most):
    facts = {
        name: getattr(variable, name) for name in ["name", "dimensions", "shape", "ndim", "size", "dtype"]
    }
    for name in ["filters", "chunking", "endian", "quantization"]:
        facts[name] = outcome(getattr(variable, name))
    facts["datatype"], facts["attributes"] = shown(variable.datatype), attributes(variable)
    key = corner(variable.shape, most)
    facts["values"] = outcome(lambda: variable[key])
    variable.set_auto_maskandscale(False)
    variable.set_auto_chartostring(False)
    facts["stored"] = outcome(lambda: variable[key])
    return facts


def group_facts(group, most):
    return {
        "path": group.path,
        "model": group.data_model,
        "attributes": attributes(group),
        "types": [
            {name: shown(each) for name, each in types.items()}
            for types in (group.cmptypes, group.vltypes, group.enumtypes)
        ],
        "dimensions": {name: (len(each), each.isunlimited()) for name, each in group.dimensions.items()},
        "variables": {name: variable_facts(each, most) for name, each in group.variables.items()},
        "groups": {name: group_facts(each, most) for name, each in group.groups.items()},
    }


def facts(library, path, most=20_000):
    """All that a library shows of a file, with up to about `most` values of each variable."""
    with warnings.catch_warnings(), library.Dataset(path) as dataset:
        warnings.simplefilter("ignore")
        return group_facts(dataset, most)


def dataset_facts(dataset, most=20_000):
    def variable(each):
        return {
            "dims": each.dims,
            "shape": each.shape,
            "dtype": (each.dtype, each.dtype.metadata and dict(each.dtype.metadata)),
            "attrs": each.attrs,
            "encoding": dict(sorted(each.encoding.items())),
            "values": outcome(lambda: each[corner(each.shape, most)].values),
        }

    return {
        "attrs": dataset.attrs,
        "encoding": dict(sorted(dataset.encoding.items())),
        "coords": list(dataset.coords),
        "variables": {name: variable(each) for name, each in dataset.variables.items()},
    }


def xarray_facts(engine, path, **options):
    """All that an engine shows of each group of a file."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        groups = xarray.open_groups(path, engine=engine, **options)
        found = {name: dataset_facts(dataset) for name, dataset in groups.items()}
    for dataset in groups.values():
        dataset.close()
    return found
