"""Jobs on groups, links, attributes, references, dimension scales and virtual datasets."""

import operator
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from . import arrays
from .job import Action, Job, Sample

NAMES = [f"item{n:04}" for n in range(200)]
ROW = np.arange(100.0)
ATTRIBUTES: dict[str, Any] = {
    "integer": 7,
    "float": 0.5,
    "NumPy scalar": np.float32(0.5),
    "bool": True,
    "string": "metres per second",
    "bytes": np.bytes_("metres"),
    "list": [1, 2, 3],
    "list of strings": ["x", "y", "z"],
    "array": ROW,
    "compound": np.zeros(2, [("a", "i4"), ("b", "f8")]),
}


def each(call: Callable[[Any, Any, str], object]) -> Action:
    """Calls `call(h5, f, name)` for each name, and keeps no result."""

    def action(h5: Any, f: Any) -> None:
        for name in NAMES:
            call(h5, f, name)

    return action


def every(call: Callable[[Any, Any, str], object]) -> Action:
    return lambda h5, f: [call(h5, f, name) for name in NAMES]


def again(path: str, call: Callable[[Any], object]) -> Action:
    """Calls `call` many times on one object."""

    def action(h5: Any, f: Any) -> object:
        found = f[path]
        return [call(found) for _ in NAMES]

    return action


def annotated(h5: Any, f: Any, name: str) -> None:
    f.create_dataset(name, data=ROW).attrs.update(units="m", scale=0.5, count=3)


def tree(h5: Any, f: Any) -> None:
    for n in range(200):
        f[f"run{n // 20}/shot{n // 4}/signal{n}"] = ROW


def wide(h5: Any, f: Any) -> None:
    group = f.create_group("g")
    for n in range(5000):
        f[f"item{n:04}"] = group


def ordered(h5: Any, f: Any) -> None:
    group = f.create_group("g", track_order=True)
    for name in NAMES:
        group[name] = ROW


def linked(h5: Any, f: Any) -> None:
    other = f"{f.filename}.linked"
    with h5.File(other, "w") as target:
        target["x"] = f["x"] = ROW
    for name in NAMES:
        f[f"soft/{name}"], f[f"external/{name}"] = h5.SoftLink("/x"), h5.ExternalLink(other, "/x")


def referring(h5: Any, f: Any) -> None:
    f["x"] = arrays.values("small")
    objects, regions = f.create_dataset("objects", (200,), h5.ref_dtype), f["x"].regionref
    objects[:] = [f.create_group(name).ref for name in NAMES]
    f.create_dataset("regions", data=[regions[n % 30, 2:20] for n in range(200)], dtype=h5.regionref_dtype)


def scaled(h5: Any, f: Any) -> None:
    scale = f.create_dataset("scale", data=ROW)
    scale.make_scale("time")
    for name in NAMES:
        axis = f.create_dataset(name, data=ROW).dims[0]
        axis.attach_scale(scale)
        axis.label = "t"


def virtual(h5: Any, f: Any) -> None:
    layout = h5.VirtualLayout((50, 1000), "f8")
    for n in range(50):
        layout[n] = h5.VirtualSource(f.create_dataset(NAMES[n], data=np.arange(1000.0) + n))
    f.create_virtual_dataset("x", layout, -1)


def virtual_over_files(h5: Any, f: Any) -> None:
    layout = h5.VirtualLayout((10, 128, 512), "f8")
    for n in range(10):
        with h5.File(f"{f.filename}.{n}", "w") as source:
            layout[n] = h5.VirtualSource(source.create_dataset("x", data=arrays.values("medium")[:128]))
    f.create_virtual_dataset("x", layout)


FLAT = Sample("flat", each(annotated))
TREE = Sample("tree", tree)
WIDE = Sample("wide", wide)
ORDERED = Sample("ordered", ordered)
LINKED = Sample("linked", linked)
REFERRING = Sample("referring", referring)
SCALED = Sample("scaled", scaled)
VIRTUAL = Sample("virtual", virtual)
OVER_FILES = Sample("virtual over files", virtual_over_files)
FEW = Sample("few attributes", lambda h5, f: f.attrs.update(ATTRIBUTES))
MANY = Sample("many attributes", each(lambda h5, f, name: f.attrs.create(name, 0.5)))


def read_all(h5: Any, f: Any) -> object:
    return [f[name][()] for name in f]


def visited(method: str, h5: Any, f: Any) -> list[str]:
    names: list[str] = []
    getattr(f, method)(lambda name, *found: names.append(name))
    return names


def copy_out(path: str, h5: Any, f: Any) -> None:
    with h5.File(f"{f.filename}.copy", "w") as other:
        f.copy(f[path], other, "copy")


def groups() -> Iterator[Job]:
    job = partial(Job, "groups")
    yield job("create", each(lambda h5, f, name: f.create_group(name)), mode="w")
    yield job("create nested", each(lambda h5, f, name: f.create_group(f"a/{name}/b")), mode="w")
    yield job("create in order", each(lambda h5, f, name: f.create_group(name, track_order=True)), mode="w")
    yield job("require new", each(lambda h5, f, name: f.require_group(name)), mode="w")
    yield job("require old", each(lambda h5, f, name: f.require_group(name)), WIDE, "r+")
    yield job("add one to a wide group", lambda h5, f: bool(f.create_group("new")), WIDE, "r+")
    for kind, sample in (("a group", FLAT), ("a wide group", WIDE)):
        yield job(f"open members of {kind}", each(lambda h5, f, name: f[name]), sample)
        yield job(f"find in {kind}", every(lambda h5, f, name: name in f), sample)
        yield job(f"miss in {kind}", every(lambda h5, f, name: f.get(name + "x")), sample)
        yield job(f"list {kind}", lambda h5, f: list(f), sample)
        yield job(f"first name of {kind}", lambda h5, f: next(iter(f)), sample)
        yield job(f"len of {kind}", lambda h5, f: len(f), sample)
        yield job(f"len of {kind}, repeatedly", lambda h5, f: [len(f) for _ in range(20)], sample)
    yield job("len, repeatedly, while editing", lambda h5, f: [len(f) for _ in range(20)], WIDE, "r+")
    yield job("list in order", lambda h5, f: list(f["g"].keys()), ORDERED)
    yield job("list in reverse", lambda h5, f: list(reversed(f)), FLAT)
    yield job("items", lambda h5, f: [(name, found.shape) for name, found in f.items()], FLAT)
    yield job("open a deep path", each(lambda h5, f, name: f["run3/shot17/signal70"]), TREE)
    yield job("find a deep path", every(lambda h5, f, name: "run3/shot17/signal70" in f), TREE)
    yield job("class of a member", each(lambda h5, f, name: f.get(name, getclass=True)), FLAT)
    for method in ("visit", "visititems", "visit_links", "visititems_links"):
        yield job(method, partial(visited, method), TREE)
    yield job("name", again("run3/shot17", lambda g: g.name), TREE)
    yield job("name, while editing", again("run3/shot17", lambda g: g.name), TREE, "r+")
    yield job("parent and file", again("run3/shot17", lambda g: bool(g.parent and g.file)), TREE)
    yield job("compare and hash", again("run3", lambda g: g in {g, g.id}), TREE)
    yield job("repr", again("run3", repr), TREE)


def links() -> Iterator[Job]:
    job = partial(Job, "links and copies")
    yield job("make hard", each(lambda h5, f, name: f.__setitem__(name, f)), mode="w")
    yield job("make soft", each(lambda h5, f, name: f.__setitem__(name, h5.SoftLink("/x"))), mode="w")
    yield job(
        "make external", each(lambda h5, f, name: f.__setitem__(name, h5.ExternalLink("a", "x"))), mode="w"
    )
    yield job("follow soft", each(lambda h5, f, name: f[f"soft/{name}"]), LINKED)
    yield job("follow external", each(lambda h5, f, name: f[f"external/{name}"]), LINKED)
    yield job("inspect", every(lambda h5, f, name: f.get(f"soft/{name}", getlink=True).path), LINKED)
    yield job("move", each(lambda h5, f, name: f.move(name, name + "x")), FLAT, "r+")
    yield job("delete datasets", each(lambda h5, f, name: f.__delitem__(name)), FLAT, "r+")
    yield job("delete a tree", lambda h5, f: f.clear(), TREE, "r+")
    yield job("copy datasets", each(lambda h5, f, name: f.copy(name, name + "x")), FLAT, "r+")
    yield job("copy a tree to another file", partial(copy_out, "/"), TREE)
    for layout in ("contiguous", "chunked", "gzip"):
        yield job(
            f"copy a {layout} array to another file", partial(copy_out, "x"), arrays.sample(layout, "large")
        )


def attributes() -> Iterator[Job]:
    job = partial(Job, "attributes")

    def write(value: Any, h5: Any, f: Any) -> None:
        for n in range(25):
            attrs = f.create_group(NAMES[n]).attrs
            for name in NAMES[:8]:
                attrs[name] = value

    def read(name: str, found: Any) -> Any:
        return found.attrs[name]

    for kind, value in ATTRIBUTES.items():
        yield job(f"write {kind}", partial(write, value), mode="w")
        yield job(f"read {kind}", again("/", partial(read, kind)), FEW)
    yield job("write many to one object", MANY.fill, mode="w")
    yield job("read many from one object", lambda h5, f: dict(f.attrs), MANY)
    yield job("read those of many objects", every(lambda h5, f, name: dict(f[name].attrs)), FLAT)
    yield job("add to many objects", each(lambda h5, f, name: f[name].attrs.create("new", 1)), FLAT, "r+")
    yield job("list", again("/", lambda g: list(g.attrs)), FEW)
    yield job("len", again("/", lambda g: len(g.attrs)), FEW)
    yield job("find", every(lambda h5, f, name: name in f.attrs), MANY)
    yield job("miss", every(lambda h5, f, name: f.attrs.get(name)), FEW)
    yield job("get_id", every(lambda h5, f, name: f.attrs.get_id(name).shape), MANY)
    yield job("replace", each(lambda h5, f, name: f.attrs.__setitem__("float", 1.5)), FEW, "r+")
    yield job("modify", each(lambda h5, f, name: f.attrs.modify(name, 1.5)), MANY, "r+")
    yield job("delete", each(lambda h5, f, name: f.attrs.__delitem__(name)), MANY, "r+")


def datasets() -> Iterator[Job]:
    job = partial(Job, "small datasets")
    creations: dict[str, Callable[[Any, Any, str], object]] = {
        "create from data": lambda h5, f, name: f.create_dataset(name, data=ROW),
        "create by assignment": lambda h5, f, name: f.__setitem__(name, ROW),
        "create in a group": lambda h5, f, name: f.create_dataset(f"a/b/{name}", data=ROW),
        "create from a list": lambda h5, f, name: f.create_dataset(name, data=[1, 2, 3]),
        "create with a dtype": lambda h5, f, name: f.create_dataset(name, data=ROW, dtype="f4"),
        "create a scalar": lambda h5, f, name: f.__setitem__(name, 0.5),
        "create a string": lambda h5, f, name: f.__setitem__(name, name),
        "create unwritten": lambda h5, f, name: f.create_dataset(name, (100, 100), "f4"),
        "create with a fill value": lambda h5, f, name: f.create_dataset(name, (100,), "f4", fillvalue=1),
        "create empty": lambda h5, f, name: f.create_dataset(name, data=h5.Empty("f4")),
        "create resizable": lambda h5, f, name: f.create_dataset(name, data=ROW, maxshape=(None,)),
        "create deflated": lambda h5, f, name: f.create_dataset(name, data=ROW, compression="gzip"),
        "create with attributes": annotated,
        "require new": lambda h5, f, name: f.require_dataset(name, (100,), "f8"),
        "name a type": lambda h5, f, name: f.__setitem__(name, ROW.dtype),
    }
    for name, call in creations.items():
        yield job(name, each(call), mode="w")
    yield job("require old", each(creations["require new"]), FLAT, "r+")
    yield job("create like", each(lambda h5, f, name: f.create_dataset_like(name + "x", f[name])), FLAT, "r+")
    yield job("read", read_all, FLAT)
    yield job("overwrite", each(lambda h5, f, name: f[name].__setitem__(..., ROW)), FLAT, "r+")
    yield job("survey", every(lambda h5, f, name: (f[name].shape, f[name].dtype, f[name].chunks)), FLAT)
    scalars = Sample("scalars", each(creations["create a scalar"]))
    yield job("read scalars", read_all, scalars)
    yield job("read strings", read_all, Sample("texts", each(creations["create a string"])))
    yield job("read a scalar, repeatedly", again(NAMES[0], lambda d: d[()]), scalars)
    yield job("write a scalar, repeatedly", again(NAMES[0], lambda d: d.__setitem__((), 1.5)), scalars, "r+")
    properties = [
        ("shape", "ndim", "size"),
        ("dtype", "nbytes"),
        ("chunks", "maxshape", "fillvalue"),
        ("compression", "compression_opts", "shuffle", "fletcher32", "scaleoffset"),
        ("is_virtual", "external", "is_scale"),
    ]
    deflated = arrays.sample("gzip", "small")
    for names in properties:
        yield job(", ".join(names), again("x", operator.attrgetter(*names)), deflated)
    yield job("len", again("x", len), deflated)
    yield job("shape, while editing", again("x", lambda d: d.shape), deflated, "r+")


def relations() -> Iterator[Job]:
    job = partial(Job, "references and scales")
    yield job("write references", referring, mode="w")
    yield job("read references", lambda h5, f: len(f["objects"][:]), REFERRING)
    yield job("follow references", lambda h5, f: [bool(f[ref]) for ref in f["objects"][:]], REFERRING)
    yield job(
        "name what references lead to", lambda h5, f: [f[r].name for r in f["objects"][::10]], REFERRING
    )
    yield job("read regions", lambda h5, f: [f[ref][ref] for ref in f["regions"][:]], REFERRING)
    yield job("attach scales", scaled, mode="w")
    yield job("read scales", every(lambda h5, f, name: f[name].dims[0][0][:]), SCALED)
    yield job(
        "list scales", every(lambda h5, f, name: (f[name].dims[0].keys(), f[name].dims[0].label)), SCALED
    )
    yield job(
        "detach scales", each(lambda h5, f, name: f[name].dims[0].detach_scale(f["scale"])), SCALED, "r+"
    )

    job = partial(Job, "virtual datasets")
    yield job("create", virtual, mode="w")
    yield job("list sources", lambda h5, f: [it.dset_name for it in f["x"].virtual_sources()], VIRTUAL)
    for kind, sample in (("in one file", VIRTUAL), ("over files", OVER_FILES)):
        yield job(f"read whole, {kind}", lambda h5, f: f["x"][:], sample)
        yield job(f"read across sources, {kind}", lambda h5, f: f["x"][:, 5], sample)
        yield job(f"read source by source, {kind}", lambda h5, f: list(f["x"]), sample)


def jobs() -> Iterator[Job]:
    for family in (groups, links, attributes, datasets, relations):
        yield from family()
