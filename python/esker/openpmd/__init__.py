"""openPMD series in BP5 and HDF5, with openPMD-api's interface: `import esker.openpmd as io`."""

from esker._native import __version__

from ._attributable import Attributable, AttributablePath
from ._component import (
    Base_Record_Component,
    Dynamic_Memory_View,
    Mesh_Record_Component,
    Patch_Record_Component,
    Record_Component,
)
from ._dataset import ChunkInfo, ChunkTable, Dataset, WrittenChunkInfo
from ._enums import Access, Datatype, Geometry, Iteration_Encoding, Unit_Dimension
from ._errors import (
    Error,
    ErrorBackendConfigSchema,
    ErrorIllegalInOpenPMDStandard,
    ErrorInternal,
    ErrorNoSuchAttribute,
    ErrorOperationUnsupportedInBackend,
    ErrorWrongAPIUsage,
)
from ._frames import (
    iterations_to_dataframe,
    particles_to_daskdataframe,
    particles_to_dataframe,
    record_component_to_daskarray,
)
from ._iterations import IndexedIteration, Iteration, Iteration_Container, Snapshots
from ._listing import list_series
from ._options import merge_json
from ._records import (
    Mesh,
    Mesh_Container,
    Mesh_Record_Component_Container,
    Particle_Container,
    Particle_Patches,
    ParticleSpecies,
    Patch_Record,
    Patch_Record_Component_Container,
    Patch_Record_Container,
    Record,
    Record_Component_Container,
    Record_Container,
)
from ._series import Series
from ._types import determine_datatype

__license__ = "MIT OR Apache-2.0"

Access_Type = Access
file_extensions = ["bp", "bp5", "h5"]
variants = {"adios1": False, "adios2": True, "hdf5": True, "json": False, "mpi": False, "toml": False}

__all__ = [
    "Access",
    "Access_Type",
    "Attributable",
    "AttributablePath",
    "Base_Record_Component",
    "ChunkInfo",
    "ChunkTable",
    "Dataset",
    "Datatype",
    "Dynamic_Memory_View",
    "Error",
    "ErrorBackendConfigSchema",
    "ErrorIllegalInOpenPMDStandard",
    "ErrorInternal",
    "ErrorNoSuchAttribute",
    "ErrorOperationUnsupportedInBackend",
    "ErrorWrongAPIUsage",
    "Geometry",
    "IndexedIteration",
    "Iteration",
    "Iteration_Container",
    "Iteration_Encoding",
    "Mesh",
    "Mesh_Container",
    "Mesh_Record_Component",
    "Mesh_Record_Component_Container",
    "ParticleSpecies",
    "Particle_Container",
    "Particle_Patches",
    "Patch_Record",
    "Patch_Record_Component",
    "Patch_Record_Component_Container",
    "Patch_Record_Container",
    "Record",
    "Record_Component",
    "Record_Component_Container",
    "Record_Container",
    "Series",
    "Snapshots",
    "Unit_Dimension",
    "WrittenChunkInfo",
    "__version__",
    "determine_datatype",
    "file_extensions",
    "iterations_to_dataframe",
    "list_series",
    "merge_json",
    "particles_to_daskdataframe",
    "particles_to_dataframe",
    "record_component_to_daskarray",
    "variants",
]
