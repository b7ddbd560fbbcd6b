"""Settings of the whole process."""

from collections.abc import Sequence

from esker._native.hdf5 import set_spellings


class H5pyWarning(UserWarning):
    pass


class H5pyDeprecationWarning(H5pyWarning):
    pass


def _pair(names: Sequence[str | bytes], what: str) -> tuple[bytes, bytes]:
    try:
        first, second = (
            name.encode() if isinstance(name, str) else bytes(memoryview(name)) for name in names
        )
    except (TypeError, ValueError):
        raise TypeError(f"{what} must be two strings") from None
    return first, second


class Config:
    """What `get_config` returns."""

    mpi = False
    ros3 = False
    direct_vfd = False
    has_native_complex = True

    def __init__(self) -> None:
        #: Whether new groups, datasets and files remember the order in which their members were made.
        self.track_order = False
        self._truths = (b"FALSE", b"TRUE")
        self._r_name, self._i_name = b"r", b"i"

    @property
    def bool_names(self) -> tuple[bytes, bytes]:
        """The labels of the enumeration that stands for `bool`."""
        return self._truths

    @bool_names.setter
    def bool_names(self, names: Sequence[str | bytes]) -> None:
        self._truths = _pair(names, "bool_names")
        self._apply()

    @property
    def complex_names(self) -> tuple[str, str]:
        """The fields of the compound that stands for a complex number."""
        return self._r_name.decode(), self._i_name.decode()

    @complex_names.setter
    def complex_names(self, names: Sequence[str | bytes]) -> None:
        self._r_name, self._i_name = _pair(names, "complex_names")
        self._apply()

    def _apply(self) -> None:
        set_spellings((*self._truths, self._r_name, self._i_name))


CONFIG = Config()


def get_config() -> Config:
    return CONFIG
