"""openPMD-api's enumerations, with its numbers."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from enum import Enum


class _Numbered(Enum):
    def __index__(self) -> int:
        return int(self._value_)


class Access(_Numbered):
    read_only = read_random_access = 0
    read_linear = 1
    read_write = 2
    create_random_access = create = 3
    create_linear = 4
    append_random_access = append = 5
    append_linear = 6


class Iteration_Encoding(_Numbered):
    file_based = 0
    group_based = 1
    variable_based = 2


class Geometry(_Numbered):
    cartesian = 0
    thetaMode = 1
    cylindrical = 2
    spherical = 3
    other = 4


class Unit_Dimension(_Numbered):
    """The SI's base quantities: length, mass, time, current, temperature, amount and luminous intensity."""

    L = 0
    M = 1
    T = 2
    I = 3  # noqa: E741
    theta = 4
    N = 5
    J = 6

    def as_index(self) -> int:
        return int(self)

    @classmethod
    def from_index(cls, index: int) -> Unit_Dimension:
        return cls(index)

    @staticmethod
    def as_array(powers: Powers) -> list[float]:
        return seven_powers(powers)

    @staticmethod
    def as_arrays(many: Iterable[Powers]) -> list[list[float]]:
        return list(map(seven_powers, many))

    @classmethod
    def as_map(cls, powers: Powers, skip_zeros: bool = True) -> dict[Unit_Dimension, float]:
        pairs = zip(cls, seven_powers(powers), strict=True)
        return {quantity: power for quantity, power in pairs if power or not skip_zeros}

    @classmethod
    def as_maps(cls, many: Iterable[Powers], skip_zeros: bool = True) -> list[dict[Unit_Dimension, float]]:
        return [cls.as_map(powers, skip_zeros) for powers in many]


Powers = Mapping[Unit_Dimension, float] | Sequence[float]


def seven_powers(given: Powers, old: Sequence[float] = (0.0,) * 7) -> list[float]:
    if isinstance(given, Mapping):
        named = {Unit_Dimension(key).value: power for key, power in given.items()}
        return [float(named.get(place, power)) for place, power in enumerate(old)]
    if len(given) != 7:
        raise TypeError("a unit's dimension is seven powers, or a dict of some by Unit_Dimension")
    return list(map(float, given))


class Datatype(_Numbered):
    CHAR = 0
    UCHAR = 1
    SCHAR = 2
    SHORT = 3
    INT = 4
    LONG = 5
    LONGLONG = 6
    USHORT = 7
    UINT = 8
    ULONG = 9
    ULONGLONG = 10
    FLOAT = 11
    DOUBLE = 12
    LONG_DOUBLE = 13
    CFLOAT = 14
    CDOUBLE = 15
    CLONG_DOUBLE = 16
    STRING = 17
    VEC_CHAR = 18
    VEC_SHORT = 19
    VEC_INT = 20
    VEC_LONG = 21
    VEC_LONGLONG = 22
    VEC_UCHAR = 23
    VEC_USHORT = 24
    VEC_UINT = 25
    VEC_ULONG = 26
    VEC_ULONGLONG = 27
    VEC_FLOAT = 28
    VEC_DOUBLE = 29
    VEC_LONG_DOUBLE = 30
    VEC_STRING = 35
    ARR_DBL_7 = 36
    BOOL = 37
    UNDEFINED = 38
