"""Part of h5py's `h5z`: the filters' numbers, and which are built in."""

from esker._h5.plists import FLAG_MANDATORY, FLAG_OPTIONAL
from esker._native import hdf5 as _hdf5

__all__ = [
    "FILTER_CONFIG_DECODE_ENABLED",
    "FILTER_CONFIG_ENCODE_ENABLED",
    "FILTER_DEFLATE",
    "FILTER_FLETCHER32",
    "FILTER_LZF",
    "FILTER_NBIT",
    "FILTER_SCALEOFFSET",
    "FILTER_SHUFFLE",
    "FILTER_SZIP",
    "FLAG_MANDATORY",
    "FLAG_OPTIONAL",
    "filter_avail",
    "get_filter_info",
]

(
    FILTER_DEFLATE,
    FILTER_SHUFFLE,
    FILTER_FLETCHER32,
    FILTER_SZIP,
    FILTER_NBIT,
    FILTER_SCALEOFFSET,
    FILTER_LZF,
) = (
    _hdf5.FILTERS[name] for name in ("deflate", "shuffle", "fletcher32", "szip", "nbit", "scaleoffset", "lzf")
)
FILTER_CONFIG_ENCODE_ENABLED, FILTER_CONFIG_DECODE_ENABLED = 1, 2


def filter_avail(filter_code: int) -> bool:
    return _hdf5.can_decode(filter_code)


def get_filter_info(filter_code: int) -> int:
    if not filter_avail(filter_code):
        raise RuntimeError(f"filter {filter_code} is not built in")
    return FILTER_CONFIG_DECODE_ENABLED | FILTER_CONFIG_ENCODE_ENABLED * _hdf5.can_encode(filter_code)
