"""openPMD-api's enumerations, with its numbers."""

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
