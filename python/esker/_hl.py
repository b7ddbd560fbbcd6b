"""Private names of h5py's that other packages import, such as `_hl.dataset.Dataset` and `_hl.base.Empty`."""

import math
import os
import sys
from types import ModuleType
from typing import Any

import esker
from esker import filters


def _module(name: str, public: str, **others: Any) -> ModuleType:
    module = sys.modules[f"{__name__}.{name}"] = ModuleType(f"{__name__}.{name}")
    vars(module).update({member: getattr(esker, member) for member in public.split()}, **others)
    return module


def _is_empty_dataspace(identifier: Any) -> bool:
    return identifier.shape is None


sys.modules[f"{__name__}.filters"] = filters
attrs = _module("attrs", "AttributeManager")
base = _module("base", "Empty HLObject is_hdf5", product=math.prod, is_empty_dataspace=_is_empty_dataspace)
compat = _module("compat", "", filename_encode=os.fsencode, filename_decode=os.fsdecode)
dataset = _module("dataset", "Dataset", _LEGACY_GZIP_COMPRESSION_VALS=frozenset(range(10)))
datatype = _module("datatype", "Datatype")
files = _module("files", "File", mpi=False, ros3=False, direct_vfd=False, _drivers=esker.registered_drivers())
group = _module("group", "ExternalLink Group HardLink SoftLink")
vds = _module("vds", "VirtualLayout VirtualSource", vds_support=True)
