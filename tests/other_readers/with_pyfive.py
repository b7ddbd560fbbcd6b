"""Prints what pyfive reads in files."""

import io
import posixpath
import warnings
import zlib
from functools import partial
from pathlib import Path

import numpy as np
import pyfive
from pyfive.core import Reference
from pyfive.dataobjects import DATATYPE_MSG_TYPE
from serving import UNORDERED, corner, meaningful, serve, tell


def plain(value, paths):
    """A value without the addresses and the padding, which differ between files that hold the same."""
    if isinstance(value, Reference):
        return paths.get(value.address_of_reference)
    if isinstance(value, pyfive.Empty):
        return "empty", str(value.dtype)
    if not isinstance(value, np.ndarray | np.generic):
        return value
    if value.dtype.names:
        return {name: plain(value[name], paths) for name in value.dtype.names}
    if value.dtype == object:
        return value.shape, [plain(item, paths) for item in value.flat]
    return value.dtype.str, value.shape, value.tobytes() if value.nbytes < 64 else zlib.crc32(value.tobytes())


def member_of(group, name):
    member = group[name]
    if isinstance(member, pyfive.Group) and member._dataobjects.find_msg_type(DATATYPE_MSG_TYPE):
        raise TypeError("pyfive takes this named type for a group")
    return member


def find(path, group, found, paths):
    """Opens all that lies under a group."""
    for name in tell(path, "members", lambda: sorted(group)) or []:
        inner, address = posixpath.join(path, name), group._links[name]
        member = tell(inner, "kind", partial(member_of, group, name), lambda member: type(member).__name__)
        if member is not None and not isinstance(address, str) and paths.setdefault(address, inner) == inner:
            found[inner] = member
            if isinstance(member, pyfive.Group):
                find(inner, member, found, paths)


def values(dataset):
    if dataset.dtype.names and dataset.dtype.hasobject:
        raise NotImplementedError("pyfive would take the stored bytes for pointers")
    if not dataset.shape or corner(dataset.shape) == dataset.shape:
        return dataset[()]
    return dataset[tuple(map(slice, corner(dataset.shape)))]


def attribute(item, name, paths):
    if name == UNORDERED:
        return sorted(str(plain(entry, paths)) for entry in item.attrs[name])
    return plain(item.attrs[name], paths)


def describe(path, item, paths):
    if not isinstance(item, pyfive.Group):
        tell(path, "type", lambda: (str(item.dtype), pyfive.check_enum_dtype(item.dtype)))
    if isinstance(item, pyfive.Datatype):
        return
    if isinstance(item, pyfive.Dataset):
        tell(path, "shape", lambda: (item.shape, item.maxshape))
        tell(path, "storage", lambda: (item.chunks, item.compression, item.shuffle, item.fletcher32))
        tell(path, "fill value", lambda: plain(item.fillvalue, paths))
        tell(path, "values", lambda: plain(values(item), paths))
    for name in tell(path, "attributes", lambda: meaningful(sorted(item.attrs))) or []:
        tell(path, f"attribute {name}", partial(attribute, item, name, paths))


def opened(name):
    file = pyfive.File(name)
    # Given a name, it maps contiguous data into memory without regard to the user block.
    return pyfive.File(io.BytesIO(Path(name).read_bytes())) if file.userblock_size else file


def read(name):
    if (file := tell("/", "kind", lambda: opened(name), lambda _: "File")) is not None:
        found, paths = {"/": file}, {file._dataobjects.offset: "/"}
        find("/", file, found, paths)
        for path, item in found.items():
            describe(path, item, paths)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    serve(read)
