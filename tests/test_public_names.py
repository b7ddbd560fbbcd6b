"""A name that the Python package offers is there for good, so each is a peer's or is listed here."""

import importlib
import inspect
import pkgutil

import esker
import pytest

PEERS = {
    "esker.filters": "h5py._hl.filters",
    "esker.netcdf": "netCDF4",
    "esker.openpmd": "openpmd_api",
    "esker.versioned": "versioned_hdf5",
    "esker": "h5py",
}
OWN = {"esker.dask": {"copy", "to_netcdf"}, "esker.xarray": {"EskerBackendEntrypoint", "to_netcdf"}}
MODULES = [
    "esker",
    *(it.name for it in pkgutil.walk_packages(esker.__path__, "esker.") if "._" not in it.name),
]


def defined_in(module):
    """Its `__all__`, and whatever else it does not merely import."""
    public = {name: value for name, value in vars(module).items() if not name.startswith("_")}
    own = {name for name, value in public.items() if inspect.getmodule(value) is module}
    return own | set(getattr(module, "__all__", public))


@pytest.mark.parametrize("name", MODULES)
def test_a_module_offers_only_its_peers_names(name):
    offered = defined_in(importlib.import_module(name))
    if name in OWN:
        assert offered == OWN[name]
        return
    ours = next(prefix for prefix in PEERS if name.startswith(prefix))
    assert offered <= set(dir(importlib.import_module(PEERS[ours] + name.removeprefix(ours))))
