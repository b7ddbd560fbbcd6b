"""`esker repack` keeps all that the stock library can see in a file."""

import ctypes
import math
import re
import resource
import shutil

import esker as ours
import h5py
import hdf5plugin  # noqa: F401
import numpy as np
import pytest
from conftest import corpus_files, corpus_id, esker, stock
from h5py import h5, h5a, h5d, h5f, h5g, h5i, h5l, h5o, h5p, h5r, h5s, h5t, h5z


class Comparison:
    """Walks two files in step. Objects that are one in the first must be one in the second."""

    def __init__(self, first, second):
        self.files = first.id, second.id
        self.partners = {}
        self.pending = []
        self.needs_h5dump = False
        self.meet(h5o.open(first.id, b"/"), h5o.open(second.id, b"/"))
        while self.pending:
            self.objects(*self.pending.pop())
        assert len(set(self.partners.values())) == len(self.partners)

    def meet(self, a, b):
        here, there = (h5g.get_objinfo(side).objno for side in (a, b))
        if here not in self.partners:
            self.pending.append((a, b))
        assert self.partners.setdefault(here, there) == there

    def objects(self, a, b):
        assert type(a) is type(b)
        if isinstance(a, h5g.GroupID):
            self.groups(a, b)
        elif isinstance(a, h5d.DatasetID):
            self.datasets(a, b)
        else:
            assert a.equal(b)
        tracked = a.get_create_plist().get_attr_creation_order() if not isinstance(a, h5t.TypeID) else 0
        names = attribute_names(a, tracked)
        assert names == attribute_names(b, tracked)
        for name in names:
            x, y = h5a.open(a, name), h5a.open(b, name)
            assert x.shape == y.shape
            self.types(x.get_type(), y.get_type())
            self.values(x, y, lambda attribute, out, memory: attribute.read(out, mtype=memory))

    def groups(self, a, b):
        tracked = a.get_create_plist().get_link_creation_order()
        names = link_names(a, tracked)
        assert names == link_names(b, tracked)
        assert a.get_comment(b".") == b.get_comment(b".")
        for name in names:
            kind = a.links.get_info(name).type
            assert kind == b.links.get_info(name).type
            if kind == h5l.TYPE_HARD:
                assert a.get_comment(name) == b.get_comment(name)
                self.meet(h5o.open(a, name), h5o.open(b, name))
            elif kind in (h5l.TYPE_SOFT, h5l.TYPE_EXTERNAL):
                assert a.links.get_val(name) == b.links.get_val(name)

    def datasets(self, a, b):
        self.types(a.get_type(), b.get_type())
        assert storage(a) == storage(b)
        plist = a.get_create_plist()
        if plist.get_layout() == h5d.VIRTUAL or plist.get_external_count():
            return
        assert a.shape == b.shape
        decodable = all(h5z.filter_avail(plist.get_filter(n)[0]) for n in range(plist.get_nfilters()))
        if plist.get_layout() == h5d.CHUNKED and (not decodable or math.prod(a.shape) > 1 << 24):
            assert stored_chunks(a) == stored_chunks(b)
        elif a.get_storage_size():
            self.values(a, b, lambda dataset, out, memory: dataset.read(h5s.ALL, h5s.ALL, out, memory))

    def types(self, a, b):
        if a.get_class() == h5t.STRING:
            # The byte order of a string's characters is not kept, and means nothing.
            assert h5py.check_string_dtype(a.dtype) == h5py.check_string_dtype(b.dtype)
            assert a.get_strpad() == b.get_strpad()
        else:
            assert a.equal(b)
        assert a.committed() == b.committed()
        if a.committed():
            self.meet(a, b)

    def values(self, a, b, read):
        if a.shape is None or 0 in a.shape:
            return
        if is_beyond_h5py(a.get_type()):
            self.needs_h5dump = True
            return
        raw = not has_addresses(a.get_type())
        x, y = (np.zeros(a.shape, f"V{a.get_type().get_size()}" if raw else a.dtype) for _ in "xy")
        read(a, x, a.get_type() if raw else h5t.py_create(a.dtype))
        read(b, y, b.get_type() if raw else h5t.py_create(b.dtype))
        self.elements(x, y)

    def elements(self, x, y):
        if isinstance(x, h5py.Reference):
            assert is_live(x, self.files[0]) == bool(y)
            if y:
                self.meet(*map(h5r.dereference, (x, y), self.files))
            if y and isinstance(x, h5py.RegionReference):
                here, there = map(h5r.get_region, (x, y), self.files)
                assert selected(here) == selected(there)
        elif not isinstance(x, np.ndarray):
            assert x == y
        elif x.dtype.names:
            for name in x.dtype.names:
                self.elements(x[name], y[name])
        elif x.dtype.hasobject:
            for p, q in zip(x.flat, y.flat, strict=True):
                self.elements(p, q)
        else:
            assert x.tobytes() == y.tobytes()


def attribute_names(owner, tracked):
    names = []
    h5a.iterate(owner, names.append, index_type=h5.INDEX_CRT_ORDER if tracked else h5.INDEX_NAME)
    return names


def link_names(group, tracked):
    names = []
    group.links.iterate(names.append, idx_type=h5.INDEX_CRT_ORDER if tracked else h5.INDEX_NAME)
    return names


def has_addresses(datatype):
    kind = datatype.get_class()
    if kind == h5t.COMPOUND:
        return any(has_addresses(datatype.get_member_type(n)) for n in range(datatype.get_nmembers()))
    if kind == h5t.ARRAY:
        return has_addresses(datatype.get_super())
    return kind in (h5t.VLEN, h5t.REFERENCE) or (kind == h5t.STRING and datatype.is_variable_str())


def is_beyond_h5py(datatype):
    """It has no dtype for the revised references, and crashes on a list of region references."""
    if datatype.get_class() == h5t.VLEN:
        return datatype.get_super() == h5t.STD_REF_DSETREG or is_beyond_h5py(datatype.get_super())
    if datatype.get_class() == h5t.COMPOUND:
        return any(is_beyond_h5py(datatype.get_member_type(n)) for n in range(datatype.get_nmembers()))
    return datatype.get_class() == h5t.REFERENCE and datatype.get_size() > 12


def storage(dataset):
    plist = dataset.get_create_plist()
    layout = plist.get_layout()
    space = dataset.get_space()
    return (
        layout,
        dataset.shape is not None and space.get_simple_extent_dims(True),
        layout == h5d.CHUNKED and plist.get_chunk(),
        layout == h5d.VIRTUAL and [source[1:3] for source in h5py.Dataset(dataset).virtual_sources()],
        [plist.get_filter(n)[:3] for n in range(plist.get_nfilters())],
        [plist.get_external(n) for n in range(plist.get_external_count())],
        plist.fill_value_defined(),
    )


def is_live(reference, file):
    try:
        return h5r.dereference(reference, file) is not None
    except (KeyError, ValueError):
        return False


def selected(space):
    kind = space.get_select_type()
    if kind == h5s.SEL_POINTS:
        return space.get_select_elem_pointlist().tolist()
    return space.get_select_hyper_blocklist().tolist() if kind == h5s.SEL_HYPERSLABS else kind


def dumped(path, folder):
    """h5dump's text, without the file's name and the numbers that it gives objects."""
    text = stock("h5dump", "-R", "--noindex", "--width=0", path, cwd=folder).stdout
    return re.sub(rb'\d+ "/', b'"/', text.replace(bytes(path), b""))


def stored_chunks(dataset):
    offsets = []
    dataset.chunk_iter(lambda chunk: offsets.append(chunk.chunk_offset))
    return {offset: dataset.read_direct_chunk(offset) for offset in offsets}


def repacked(source, target):
    esker("repack", source, target)
    with h5py.File(source) as first, h5py.File(target) as second:
        if Comparison(first, second).needs_h5dump:
            assert dumped(source, source.parent) == dumped(target, source.parent)
    return target


def write_everything(path, libver, track_order):
    with h5py.File(path, "w", libver=libver, track_order=track_order, userblock_size=1024) as f:
        group = f.create_group("z/y", track_order=track_order)
        group["up"], group["self"] = f["/"], group
        f["soft"], f["outside"] = h5py.SoftLink("/nowhere"), h5py.ExternalLink("other.h5", "/x")
        data = f.create_dataset(
            "data", (40, 9), ">i4", chunks=(7, 4), maxshape=(None, 9), fillvalue=-3, compression=4
        )
        data[3:20] = np.arange(9)
        for n in range(30, 0, -1):
            group[f"link {n}"] = data
            group.attrs[f"attribute {n}"] = np.arange(n)
        f.id.set_comment(b"data", b"a comment")
        members = [
            ("text", h5py.string_dtype()),
            ("object", h5py.ref_dtype),
            ("region", h5py.regionref_dtype),
        ]
        f["type"] = np.dtype(members)
        f["type"].attrs["about"] = group.ref
        table = f.create_dataset("table", (5,), f["type"], chunks=(2,), compression="lzf")
        table[0] = "first", table.ref, data.regionref[2:30:3, [1, 2, 5]]
        table[4] = "last", f["type"].ref, data.regionref[np.eye(40, 9, dtype=bool)]
        f.attrs.create("row", table[:1], dtype=f["type"])
        f["unnamed"] = np.dtype("f2")
        f.create_dataset("halves", data=[1, 2], dtype=f["unnamed"])
        del f["unnamed"]
        f["x"] = np.arange(9.0)
        f["x"].make_scale("x")
        data.dims[1].attach_scale(f["x"])
        f["empty"], f["scalar"], f["none"] = h5py.Empty("f4"), "text", np.zeros((0, 3))
        f.create_dataset("unwritten", (1 << 40,), "u1")
        f.create_dataset("elsewhere", (4,), "u1", external=[("elsewhere.bin", 0, 4)])
        layout = h5py.VirtualLayout((2, 9), "f8")
        layout[1] = h5py.VirtualSource(f["x"])
        f.create_virtual_dataset("virtual", layout, fillvalue=5)
    with open(path, "r+b") as raw:
        raw.write(b"#!user block")
    return path


@pytest.mark.parametrize("track_order", [False, True])
@pytest.mark.parametrize("libver", ["earliest", "v110", "latest"])
def test_every_kind_of_object_link_and_reference_is_kept(tmp_path, libver, track_order):
    source = write_everything(tmp_path / "in.h5", libver, track_order)
    target = repacked(source, tmp_path / "out.h5")
    assert target.read_bytes()[:1024] == source.read_bytes()[:1024]
    with h5py.File(target, "r+") as f:
        assert f["virtual"][:, 3].tolist() == [5, 3] and f["data"][39, 0] == -3
        assert f["data"].dims[1]["x"] == f["x"]
        f["data"].resize(50, 0)
        f["data"][45] = 1


def test_space_is_reclaimed_in_place_and_references_to_the_deleted_are_null(tmp_path):
    path = tmp_path / "in.h5"
    with h5py.File(path, "w") as f:
        f["gone"], f["kept"] = np.ones(1 << 18), np.arange(1000)
        f.attrs["both"] = [f["gone"].ref, f["kept"].ref]
        del f["gone"]
    esker("repack", path)
    assert path.stat().st_size < 20_000 and list(tmp_path.iterdir()) == [path]
    with h5py.File(path) as f:
        gone, kept = f.attrs["both"]
        assert not gone and f[kept][999] == 999


def test_a_file_with_short_addresses_keeps_its_strings(tmp_path):
    plist = h5p.create(h5p.FILE_CREATE)
    plist.set_sizes(4, 4)
    with h5py.File(h5f.create(bytes(tmp_path / "in.h5"), fcpl=plist)) as f:
        f["rows"] = np.array([(1, "one", 2)], [("a", "i1"), ("b", h5py.string_dtype()), ("c", "i2")])
    esker("repack", tmp_path / "in.h5")
    with h5py.File(tmp_path / "in.h5") as f:
        assert f["rows"][0].tolist() == (1, b"one", 2)


def test_revised_references_point_to_the_copies(tmp_path):
    # h5py has no call that makes them, but its extension modules reach the library's own.
    library, identifier = ctypes.CDLL(h5r.__file__), ctypes.c_int64
    with h5py.File(tmp_path / "in.h5", "w") as f:
        f["data"] = np.arange(100, 110)
        f["data"].attrs["label"] = 77
        space = f["data"].id.get_space()
        space.select_hyperslab((2,), (3,), (2,))
        references = (ctypes.c_char * 64 * 4)()
        file, default = identifier(f.id.id), identifier(0)
        assert library.H5Rcreate_object(file, b"data", default, references[0]) == 0
        assert library.H5Rcreate_region(file, b"data", identifier(space.id), default, references[1]) == 0
        assert library.H5Rcreate_attr(file, b"data", b"label", default, references[2]) == 0
        datatype = h5t.typewrap(identifier.in_dll(library, "H5T_STD_REF_g").value)
        h5i.inc_ref(datatype)
        dataset = h5d.create(f.id, b"references", datatype, h5s.create_simple((4,)))
        ids = identifier(dataset.id), identifier(datatype.id), default, default, default
        assert library.H5Dwrite(*ids, references) == 0
        for reference in references[:3]:
            library.H5Rdestroy(reference)
    text = dumped(repacked(tmp_path / "in.h5", tmp_path / "out.h5"), tmp_path)
    assert b"REGION_TYPE" in text and b"/data/label" in text


def test_a_failure_leaves_the_target_as_it_was(tmp_path):
    source, target = tmp_path / "in.h5", tmp_path / "out.h5"
    with h5py.File(source, "w") as f:
        f["data"] = np.ones(100_000)
    target.write_bytes(b"former")
    cut = shutil.copy(source, tmp_path / "cut.h5")
    with open(cut, "r+b") as raw:
        raw.truncate(400_000)

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    for path, limit in [(cut, None), (target, None), (tmp_path / "missing.h5", None), (source, small_disk)]:
        done = esker("repack", path, target, check=False, preexec_fn=limit)
        assert done.returncode == 1 and done.stderr.count(b"\n") == 1
        assert target.read_bytes() == b"former" and len(list(tmp_path.iterdir())) == 3


def test_a_fill_value_refers_to_an_object_that_is_copied_later(tmp_path):
    with ours.File(tmp_path / "in.h5", "w") as f:
        f["z/target"] = [1]
        f.create_dataset("a", (2,), ours.ref_dtype, fillvalue=f["z/target"].ref)
    esker("repack", tmp_path / "in.h5", tmp_path / "out.h5")
    with h5py.File(tmp_path / "out.h5") as f:
        assert f[f["a"][1]] == f["z/target"]


# The stock library cannot read this one's attribute.
CORPUS = [p for p in corpus_files() if h5py.is_hdf5(p) and p.name != "globalheaps_test.hdf5"]


@pytest.mark.parametrize("path", CORPUS, ids=corpus_id)
def test_corpus(tmp_path, path):
    repacked(path, tmp_path / "out.h5").unlink()


def test_a_named_type_keeps_the_order_of_its_attributes(tmp_path):
    library, handle = ctypes.CDLL(h5t.__file__), ctypes.c_int64
    library.H5Pcreate.restype = handle
    with h5py.File(path := tmp_path / "a.h5", "w") as f:
        settings = handle(library.H5Pcreate(handle.in_dll(library, "H5P_CLS_DATATYPE_CREATE_ID_g")))
        library.H5Pset_attr_creation_order(settings, h5p.CRT_ORDER_TRACKED | h5p.CRT_ORDER_INDEXED)
        datatype = h5t.STD_I8LE.copy()
        library.H5Tcommit2(handle(f.id.id), b"t", handle(datatype.id), handle(0), settings, handle(0))
        f["t"].attrs.update(c=1, b=2, a=3)
    esker("repack", path)
    with h5py.File(path) as f:
        assert list(f["t"].attrs) == ["c", "b", "a"]
