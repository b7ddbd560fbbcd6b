"""What h5py's interface shows of a file, as plain values that can be compared between libraries."""

import numpy as np
from conftest import outcome

#: More elements than this are sampled.
MOST_ELEMENTS = 200_000
SETTINGS = """
shape maxshape size ndim nbytes chunks compression compression_opts shuffle fletcher32 scaleoffset external
is_virtual is_scale filter_ids filter_names
"""


def plain_dtype(dtype):
    """A dtype with its metadata, which `==` ignores."""
    if not isinstance(dtype, np.dtype):
        return getattr(dtype, "__name__", dtype)
    if dtype.subdtype:
        return plain_dtype(dtype.base), dtype.shape
    if dtype.names is not None:
        return [
            (name, plain_dtype(dtype[name]), dtype.fields[name][1]) for name in dtype.names
        ], dtype.itemsize
    return dtype.str, {key: plain_dtype(value) for key, value in (dtype.metadata or {}).items()}


def plain(value, file, name_of=lambda member: member.name):
    kind = type(value).__name__
    if kind == "Empty":
        return kind, plain_dtype(value.dtype)
    if kind == "Reference":
        return kind, bool(value) and outcome(lambda: name_of(file[value]))
    if kind == "RegionReference":
        return kind, bool(value) and outcome(lambda: (name_of(file[value]), plain(file[value][value], file)))
    if not isinstance(value, np.ndarray | np.generic):
        return value
    return kind, value.shape, plain_dtype(value.dtype), _elements(np.asarray(value), file, name_of)


def _elements(array, file, name_of):
    if array.dtype.names is not None:
        return [_elements(array[name], file, name_of) for name in array.dtype.names]
    if array.dtype.hasobject:
        return [plain(item, file, name_of) for item in array.flat]
    if array.dtype.type in (np.longdouble, np.clongdouble):
        # Their bytes include padding.
        return list(map(repr, array.flat))
    if array.dtype.kind == "f":
        array = np.where(np.isnan(array), array.dtype.type("nan"), array)
    return array.tobytes()


def sample(dataset):
    """An index for all of a small dataset, or for a corner and a stride of a large one."""
    if (dataset.size or 0) <= MOST_ELEMENTS:
        return ()
    side = int(MOST_ELEMENTS ** (1 / dataset.ndim))
    return tuple(slice(max(0, length - 2 * side), length, 2) for length in dataset.shape)


def facts(file):
    """Each fact about the file, under a key that says what it is."""
    found, members, paths = {}, {"/": file}, {}
    # In a file with cycles, h5py may never find a referenced object's own name.
    name_of = paths.get

    def note(key, call):
        found[key] = outcome(lambda: plain(call(), file, name_of))

    def link(name, link):
        found[name, "link"] = (
            type(link).__name__,
            getattr(link, "path", None),
            getattr(link, "filename", None),
        )

    note("visit", lambda: file.visititems(members.__setitem__))
    paths.update({member: path for path, member in members.items()})
    note("visit links", lambda: file.visititems_links(link))
    found["order"], found["user block"] = list(members), file.userblock_size
    for path, member in members.items():
        kind = found[path, "class"] = type(member).__name__
        names = found[path, "attributes"] = outcome(lambda m=member: list(m.attrs))
        for name in names if isinstance(names, list) else ():
            note((path, "attribute", name), lambda m=member, n=name: m.attrs[n])
        if kind in ("File", "Group"):
            note((path, "members"), lambda m=member: [(n, type(m.get(n)).__name__) for n in m])
            continue
        note((path, "dtype"), lambda m=member: plain_dtype(m.dtype))
        if kind == "Dataset":
            for setting in [*SETTINGS.split(), "fillvalue"]:
                note((path, setting), lambda m=member, s=setting: getattr(m, s))
            note((path, "values"), lambda m=member: m[sample(m)])
            note(
                (path, "dims"),
                lambda m=member: [(d.label, [(n, name_of(s)) for n, s in d.items()]) for d in m.dims],
            )
    return found
