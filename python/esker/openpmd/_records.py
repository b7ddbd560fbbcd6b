"""Meshes, particle species and their records."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from esker._native.openpmd import SeriesHandle

from . import _frames
from ._attributable import Container, Property, WideProperty, setter, wrap
from ._component import SCALAR, Mesh_Record_Component, Patch_Record_Component, Record_Component
from ._enums import Geometry, Powers, Unit_Dimension, seven_powers
from ._errors import ErrorIllegalInOpenPMDStandard, ErrorNotFound, ErrorWrongAPIUsage

if TYPE_CHECKING:
    from typing_extensions import Self

_Component = TypeVar("_Component", bound=Record_Component)


class _Record(Container[_Component], Record_Component):
    """It has components by name, or is scalar: then it is its own component, named SCALAR."""

    __slots__ = ()

    @property
    def scalar(self) -> bool:
        return self._node.describe() is not None

    def _keys(self) -> list[str]:
        return [SCALAR] if self.scalar else self._node.names()

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return Record_Component.__getitem__(self, key)
        if key != SCALAR:
            return wrap(self._member, self._node.member(key))
        if names := self._node.names():
            error = ErrorNotFound if SeriesHandle.of(self._node).access() < 2 else ErrorWrongAPIUsage
            raise error(f"{self.my_path().openPMD_path} is not scalar: it has the components {names}")
        return wrap(self._member, self._node)

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(key, str):
            Container.__setitem__(self, key, value)
        else:
            Record_Component.__setitem__(self, key, value)

    @property
    def unit_dimension(self) -> list[float]:
        return list(map(float, self._items("unitDimension")))

    @unit_dimension.setter
    def unit_dimension(self, value: Powers) -> None:
        self.set_attribute("unitDimension", seven_powers(value, self.unit_dimension))

    set_unit_dimension = setter("unit_dimension")

    def __repr__(self) -> str:
        return f"<openPMD.{type(self).__name__} with {len(self)} component(s)>"


class Record_Component_Container(Container[Record_Component]):
    __slots__ = ()
    _member = Record_Component


class Mesh_Record_Component_Container(Container[Mesh_Record_Component]):
    __slots__ = ()
    _member = Mesh_Record_Component


class Patch_Record_Component_Container(Container[Patch_Record_Component]):
    __slots__ = ()
    _member = Patch_Record_Component


class Record(_Record[Record_Component], Record_Component_Container):
    """One property of the particles of a species."""

    __slots__ = ()
    time_offset = WideProperty[float]("timeOffset", float)
    set_time_offset = setter("time_offset")


class Patch_Record(_Record[Patch_Record_Component], Patch_Record_Component_Container, Patch_Record_Component):
    __slots__ = ()


class Mesh(_Record[Mesh_Record_Component], Mesh_Record_Component_Container, Mesh_Record_Component):
    """A field on a grid."""

    __slots__ = ()
    axis_labels = Property[list[str]]("axisLabels", str, is_list=True)
    data_order = Property[str]("dataOrder", str)
    geometry_parameters = Property[str]("geometryParameters", str)
    grid_global_offset = Property[list[float]]("gridGlobalOffset", float, is_list=True)
    grid_spacing = Property[list[float]]("gridSpacing", float, is_list=True)
    time_offset = Property[float]("timeOffset", float)
    set_axis_labels = setter("axis_labels")
    set_geometry_parameters = setter("geometry_parameters")
    set_grid_global_offset = setter("grid_global_offset")
    set_grid_spacing = setter("grid_spacing")
    set_grid_unit_SI = setter("grid_unit_SI")

    @property
    def geometry_string(self) -> str:
        return str(self._items("geometry")[0])

    @geometry_string.setter
    def geometry_string(self, value: Geometry | str) -> None:
        self.set_geometry(value)

    @property
    def geometry(self) -> Geometry:
        return Geometry.__members__.get(self.geometry_string, Geometry.other)

    @geometry.setter
    def geometry(self, value: Geometry | str) -> None:
        self.set_geometry(value)

    def set_geometry(self, value: Geometry | str) -> Self:
        name = value.name if isinstance(value, Geometry) else value
        is_valid = name in Geometry.__members__ or name.startswith("other:")
        self.set_attribute("geometry", name if is_valid else f"other:{name}")
        return self

    @property
    def grid_unit_SI(self) -> float | list[float]:
        units = list(map(float, self._items("gridUnitSI")))
        return units[0] if len(units) == 1 else units

    @grid_unit_SI.setter
    def grid_unit_SI(self, value: Any) -> None:
        is_list = getattr(value, "ndim", 0) or isinstance(value, Sequence)
        if is_list and wrap(Mesh, SeriesHandle.of(self._node).root()).get_attribute("openPMD").startswith(
            "1."
        ):
            raise ErrorIllegalInOpenPMDStandard("before openPMD 2.0, gridUnitSI is one number for all axes")
        self.set_attribute("gridUnitSI", list(map(float, value)) if is_list else float(value))

    @property
    def grid_unit_dimension(self) -> list[list[float]]:
        """For each axis. Unless the mesh says otherwise, it is a length."""
        if not self.contains_attribute("gridUnitDimension"):
            return [seven_powers({Unit_Dimension.L: 1}) for _ in self.axis_labels]
        powers = self._items("gridUnitDimension")
        return [powers[start : start + 7] for start in range(0, len(powers), 7)]

    @grid_unit_dimension.setter
    def grid_unit_dimension(self, value: Sequence[Powers]) -> None:
        self.set_attribute("gridUnitDimension", [power for axis in value for power in seven_powers(axis)])


class Mesh_Container(Container[Mesh]):
    __slots__ = ()
    _member = Mesh


class Record_Container(Container[Record]):
    __slots__ = ()
    _member = Record


class Patch_Record_Container(Container[Patch_Record]):
    __slots__ = ()
    _member = Patch_Record


class Particle_Patches(Patch_Record_Container):
    """How a species' particles are divided in space."""

    __slots__ = ()

    @property
    def num_patches(self) -> int:
        return self["numParticles"].shape[0] if "numParticles" in self else 0


class ParticleSpecies(Record_Container):
    """The records of one kind of particle."""

    __slots__ = ()
    to_df = _frames.particles_to_dataframe
    to_dask = _frames.particles_to_daskdataframe

    @property
    def particle_patches(self) -> Particle_Patches:
        return wrap(Particle_Patches, self._node.patches())


class Particle_Container(Container[ParticleSpecies]):
    __slots__ = ()
    _member = ParticleSpecies
