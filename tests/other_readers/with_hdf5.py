"""Prints what HDF5 1.8 reads in files.

The argument is the folder of its libraries. With a file as a second argument, it changes that one instead.
"""

import ctypes as c
import math
import posixpath
import sys
import zlib
from functools import partial
from os import fsdecode as text
from os import fsencode as raw

import numpy as np
from serving import UNORDERED, corner, meaningful, serve, tell

STRING, COMPOUND, REFERENCE, SEQUENCE, ARRAY = 3, 6, 7, 9, 10
GROUP, DATASET = 0, 1
CHUNKED, NULL_SPACE = 2, 2
UNLIMITED = (1 << 64) - 1
size = c.c_uint64


class Library:
    """Its functions, which raise an exception where they return a negative number."""

    def __init__(self, path):
        self.library = c.CDLL(path)

    def __getattr__(self, name):
        def call(*arguments):
            if (result := getattr(self.library, name)(*arguments)) < 0:
                raise OSError(f"{name} failed")
            return result

        return call


class Status(c.Structure):
    """The start of an `H5O_info_t`, and room for the rest."""

    _fields_ = [("file", size), ("address", size), ("kind", c.c_int), ("links", c.c_uint), ("_", size * 32)]


h5 = Library(f"{sys.argv[1]}/libhdf5_hl.so")
h5.library.H5Tget_member_name.restype = c.c_char_p
h5.library.H5Tget_member_offset.restype = size


def names(iterate, location):
    found = []
    visit = c.CFUNCTYPE(c.c_int, c.c_int, c.c_char_p)(lambda _, name: found.append(text(name)) or 0)
    iterate(location, 0, 0, None, visit, None)
    return found


def status(location):
    h5.H5Oget_info(location, c.byref(found := Status()))
    return found


def type_text(datatype):
    buffer = c.create_string_buffer(1 << 20)
    h5.H5LTdtype_to_text(datatype, buffer, 0, c.byref(size(len(buffer))))
    return " ".join(text(buffer.value).split()), h5.H5Tcommitted(datatype)


def extent(space):
    """The shape and the maximum shape, or `None` twice for a null space."""
    if h5.H5Sget_simple_extent_type(space) == NULL_SPACE:
        return None, None
    now, most = (size * 32)(), (size * 32)()
    rank = h5.H5Sget_simple_extent_dims(space, now, most)
    return tuple(now[:rank]), tuple(most[:rank])


def columns(at, count, step, members):
    """Many compounds, a member at a time."""
    table = np.frombuffer(c.string_at(at, count * step), "u1").reshape(count, step)
    parts = [(table[:, offset : offset + length].copy(), decode) for offset, length, decode in members]
    return [decode(part.ctypes.data, count) for part, decode in parts]


class File:
    def __init__(self, handle):
        self.handle, self.paths, self.found = handle, {}, {}

    def decoder(self, datatype):
        """A function from an address and a count to those elements, without addresses or padding."""
        kind, step = h5.H5Tget_class(datatype), h5.H5Tget_size(datatype)

        def each(decode):
            return lambda at, count: [decode(at + n * step) for n in range(count)]

        if kind == COMPOUND:
            types = [h5.H5Tget_member_type(datatype, n) for n in range(h5.H5Tget_nmembers(datatype))]
            members = [
                (h5.H5Tget_member_offset(datatype, n), h5.H5Tget_size(member), self.decoder(member))
                for n, member in enumerate(types)
            ]
            rows = each(lambda at: [decode(at + offset, 1) for offset, _, decode in members])
            return lambda at, count: rows(at, count) if count < 5000 else columns(at, count, step, members)
        if kind == ARRAY:
            base = h5.H5Tget_super(datatype)
            decode, length = self.decoder(base), step // h5.H5Tget_size(base)
            return lambda at, count: decode(at, count * length)
        if kind == SEQUENCE:
            decode = self.decoder(h5.H5Tget_super(datatype))
            return each(lambda at: decode(size.from_address(at + 8).value, size.from_address(at).value))
        if kind == STRING and h5.H5Tis_variable_str(datatype):
            return each(lambda at: c.c_char_p.from_address(at).value)
        if kind == REFERENCE:
            return each(self.target if step == 8 else self.region)
        return lambda at, count: (zlib.crc32 if count * step > 64 else bytes)(c.string_at(at, count * step))

    def target(self, at):
        return self.paths.get(size.from_address(at).value)

    def region(self, at):
        if not any(c.string_at(at, 12)):
            return None
        space = h5.H5Rget_region(self.handle, 1, c.c_void_p(at))
        h5.H5Sget_select_bounds(space, low := (size * 4)(), high := (size * 4)())
        address = status(h5.H5Rdereference(self.handle, 1, c.c_void_p(at))).address
        return self.paths.get(address), h5.H5Sget_select_npoints(space), list(low), list(high)

    def elements(self, datatype, shape, read):
        count = 0 if shape is None else math.prod(shape)
        buffer = c.create_string_buffer(max(1, count * h5.H5Tget_size(datatype)))
        read(buffer)
        return self.decoder(datatype)(c.addressof(buffer), count)

    def values(self, dataset):
        datatype, space, memory = h5.H5Dget_type(dataset), h5.H5Dget_space(dataset), 0
        shape = extent(space)[0]
        if shape and corner(shape) != shape:
            shape = corner(shape)
            counts = (size * len(shape))(*shape)
            h5.H5Sselect_hyperslab(space, 0, (size * len(shape))(), None, counts, None)
            memory = h5.H5Screate_simple(len(shape), counts, None)
        return self.elements(datatype, shape, lambda to: h5.H5Dread(dataset, datatype, memory, space, 0, to))

    def attribute(self, location, name):
        attribute = h5.H5Aopen(location, raw(name), 0)
        datatype, shape = h5.H5Aget_type(attribute), extent(h5.H5Aget_space(attribute))[0]
        values = self.elements(datatype, shape, lambda to: h5.H5Aread(attribute, datatype, to))
        h5.H5Aclose(attribute)
        return sorted(values, key=repr) if name == UNORDERED else values, shape, type_text(datatype)

    def find(self, path, item):
        """Opens all that lies under an object."""
        if self.paths.setdefault(status(item).address, path) != path:
            return
        self.found[path] = item
        if status(item).kind != GROUP:
            return
        for name in tell(path, "members", lambda: names(h5.H5Literate, item)) or []:
            inner = posixpath.join(path, name)
            member = tell(inner, "kind", partial(h5.H5Oopen, item, raw(name), 0), kind_of)
            if member is not None:
                self.find(inner, member)

    def describe(self, path, item):
        if (kind := status(item).kind) == DATASET:
            tell(path, "type", lambda: type_text(h5.H5Dget_type(item)))
            tell(path, "shape", lambda: extent(h5.H5Dget_space(item)))
            tell(path, "storage", lambda: storage(h5.H5Dget_create_plist(item)))
            tell(path, "values", lambda: self.values(item))
            tell(path, "addresses in values", lambda: has_addresses(h5.H5Dget_type(item)), bool)
        elif kind != GROUP:
            tell(path, "type", lambda: type_text(item))
        for name in tell(path, "attributes", lambda: meaningful(names(h5.H5Aiterate2, item))) or []:
            tell(path, f"attribute {name}", partial(self.attribute, item, name))
            tell(path, f"addresses in attribute {name}", partial(attribute_has_addresses, item, name), bool)


def has_addresses(datatype):
    """Whether it has references, or lists in an array or a list."""
    holds_items = h5.H5Tget_class(datatype) in (ARRAY, SEQUENCE)
    nested = holds_items and h5.H5Tdetect_class(h5.H5Tget_super(datatype), SEQUENCE)
    return nested or h5.H5Tdetect_class(datatype, REFERENCE)


def attribute_has_addresses(location, name):
    return has_addresses(h5.H5Aget_type(h5.H5Aopen(location, raw(name), 0)))


def kind_of(item):
    return ["group", "dataset", "type"][status(item).kind]


def storage(properties):
    layout, chunks = h5.H5Pget_layout(properties), (size * 32)()
    rank = h5.H5Pget_chunk(properties, 32, chunks) if layout == CHUNKED else 0
    return layout, chunks[:rank], h5.H5Pget_nfilters(properties)


def read(name):
    root = tell("/", "kind", lambda: h5.H5Oopen(h5.H5Fopen(raw(name), 0, 0), b"/", 0), kind_of)
    if root is not None:
        file = File(root)
        file.find("/", root)
        for path, item in file.found.items():
            file.describe(path, item)


def lengthen(dataset):
    """Adds rows enough for a node of the index to split, if the first axis is unlimited."""
    shape, most = extent(h5.H5Dget_space(dataset))
    if shape and most[0] == UNLIMITED:
        sizes = size * len(shape)
        h5.H5Dset_extent(dataset, sizes(shape[0] + 70, *shape[1:]))
        space, counts = h5.H5Dget_space(dataset), sizes(70, *shape[1:])
        h5.H5Sselect_hyperslab(space, 0, sizes(shape[0]), None, counts, None)
        values = (c.c_int * math.prod(counts))(*range(math.prod(counts)))
        h5.H5Dwrite(dataset, native_int(), h5.H5Screate_simple(len(shape), counts, None), space, 0, values)


def native_int():
    return c.c_int.in_dll(h5.library, "H5T_NATIVE_INT_g")


def change(name):
    """Gives every object an attribute, every group a member, and every dataset that can grow more rows."""
    file = File(h5.H5Oopen(h5.H5Fopen(raw(name), 1, 0), b"/", 0))
    file.find("/", file.handle)
    for item in file.found.values():
        attribute = h5.H5Acreate2(item, b"added by 1.8", native_int(), h5.H5Screate(0), 0, 0)
        h5.H5Awrite(attribute, native_int(), c.byref(c.c_int(18)))
        if status(item).kind == GROUP:
            h5.H5Gcreate2(item, b"added by 1.8", 0, 0, 0)
        elif status(item).kind == DATASET:
            lengthen(item)
    h5.H5close()


if __name__ == "__main__":
    if sys.argv[2:]:
        change(sys.argv[2])
    else:
        h5.H5Eset_auto2(0, None, None)
        serve(read)
