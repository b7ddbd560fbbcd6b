"""Jobs for h5py or Esker. For each session, a job gets the module and the open file from `yield`."""

import numpy as np

JOBS = {}
POINT = np.dtype([("id", "i2"), ("at", ">f8"), ("tag", "S3")])


def job(function):
    JOBS[function.__name__] = function
    return function


def shuffled(count):
    return np.random.default_rng(count).permutation(count).tolist()


def append(dataset, values):
    dataset.resize(len(dataset) + len(values), 0)
    dataset[-len(values) :] = values


@job
def appends():
    """A node of the index holds 64 chunks, so these trees gain a second level and a third."""
    _, f = yield
    for name, count in [("none", 0), ("one", 1), ("full", 64), ("two levels", 4090), ("three levels", 4200)]:
        f.create_dataset(name, data=np.arange(count, dtype="i2"), chunks=(1,), maxshape=(None,))
    f.create_dataset("rows", (0, 9), "f4", chunks=(2, 4), maxshape=(None, 9), compression="gzip")
    for _ in range(2):
        _, f = yield
        for step in range(8):
            for name in ["none", "one", "full", "two levels", "three levels"]:
                append(f[name], np.arange(5) - step)
            append(f["rows"], np.full((3, 9), step))
            f.flush()


@job
def insertions():
    _, f = yield
    f.create_dataset("scattered", (600,), "i4", chunks=(1,))
    f.create_dataset("backward", (300,), "i4", chunks=(1,), compression="gzip")
    f.create_dataset("sparse", (90, 70), "f8", chunks=(3, 2), fillvalue=-1)[40, 30] = 1
    f.create_dataset("far", (1 << 40,), "u1", chunks=(16,))[:16] = 3
    for half in range(2):
        _, f = yield
        for n, place in enumerate(shuffled(600)[half::2]):
            f["scattered"][place] = place
            f["sparse"][place % 90, place % 67] = n
            if n % 40 == 0:
                f.flush()
        for end in range(300 - 150 * half, 150 - 150 * half, -30):
            f["backward"][end - 30 : end] = np.arange(end - 30, end)
            f.flush()
        f["far"][(1 << 39) + half] = 4


@job
def resizes():
    _, f = yield
    for name in ["shrunk", "emptied", "refilled", "widened", "narrowed"]:
        values = np.arange(40 * 30, dtype="i4").reshape(40, 30)
        f.create_dataset(name, data=values, chunks=(3, 2), maxshape=(None, None), fillvalue=7)
    f.create_dataset("cube", data=np.ones((2, 2, 2)), chunks=(1, 2, 1), maxshape=(None, 5, None))
    f.create_dataset("single", data=np.arange(4), chunks=(4,))
    _, f = yield
    f["shrunk"].resize((4, 30))
    f["emptied"].resize((0, 30))
    f["refilled"].resize((0, 0))
    f["narrowed"].resize((40, 5))
    f["widened"].resize((40, 50))
    f["widened"][:, 30:] = -1
    f["single"].resize((3,))
    _, f = yield
    f["refilled"].resize((20, 25))
    f["refilled"][...] = 5
    f["narrowed"].resize((44, 9))
    f["narrowed"][...] = f["narrowed"][...] + 1
    f["cube"].resize((9, 5, 8))
    f["cube"][...] = np.arange(8)


@job
def filters():
    _, f = yield
    values = np.sin(np.arange(50 * 40)).reshape(50, 40)
    options = {
        "deflated": {"compression": "gzip"},
        "stored": {"compression": "gzip", "compression_opts": 0},
        "shuffled": {"shuffle": True},
        "summed": {"fletcher32": True},
        "all three": {"compression": 9, "shuffle": True, "fletcher32": True},
        "lzf": {"compression": "lzf"},
        "scaled": {"scaleoffset": 3},
    }
    for name, more in options.items():
        f.create_dataset(name, data=values.round(2), chunks=(16, 16), maxshape=(None, 40), **more)
    f.create_dataset("one chunk", data=values, chunks=values.shape, compression="gzip")
    f.create_dataset(
        "large chunks", data=np.arange(200_000) / 7, chunks=(90_000,), shuffle=True, compression=5
    )
    _, f = yield
    for name in options.keys() - {"scaled"}:
        f[name][5:20, 3] = 0
        append(f[name], values[:20])
    f["one chunk"][3] = 1


@job
def numbers():
    _, f = yield
    for code in ["i1", "u1", "<i2", ">u2", ">i4", "u4", "i8", ">u8", "f4", ">f4", "f8", ">f8", "c8", "?"]:
        values = np.arange(6).astype(code)
        f[code] = f.attrs[code] = values
        f.create_dataset(f"chunked {code}", data=values, chunks=(4,))
        f[f"scalar {code}"] = f[code].attrs["scalar"] = values[1]
    _, f = yield
    f[">i4"][2] = f["scalar f8"][()] = -5
    f["f4"].attrs["scalar"] = "no longer"


@job
def layouts():
    h5, f = yield
    properties = h5.h5p.create(h5.h5p.DATASET_CREATE)
    properties.set_layout(h5.h5d.COMPACT)
    for name, count in [("compact", 5), ("large compact", 7000)]:
        f.create_dataset(name, data=np.arange(count), dcpl=properties)
    f.create_dataset("unwritten", (4, 3), "f4")
    f.create_dataset("unwritten scalar", (), "i2")
    f.create_dataset("filled", (4, 3), "f4", fillvalue=2.5)
    f.create_dataset("filled chunks", (4, 3), "i2", chunks=(2, 2), fillvalue=-3)
    f.create_dataset("written later", (2000,), "i4", fillvalue=9)
    f.create_dataset("timed", data=[1, 2], track_times=True)
    f["empty"], f["flat"], f["null"] = np.zeros(0), np.zeros((3, 0)), h5.Empty("f4")
    f.attrs["empty"], f.attrs["null"] = np.zeros(0), h5.Empty("i4")
    h5, f = yield
    f["compact"][1] = f["large compact"][6000] = f["written later"][5] = -1
    f["compact"].attrs["units"] = f["large compact"].attrs["units"] = f["timed"].attrs["units"] = "m"


@job
def strings():
    h5, f = yield
    words, text = [f"wörd {n}" * (n % 7) for n in range(400)], h5.string_dtype()
    f["words"], f["scalar"], f["bytes"], f["long"] = words, "ünï", b"ascii", ["x" * 9000, "y" * 70_000, ""]
    f["fixed"] = f.attrs["fixed"] = np.array([b"ab", b"", b"cdef"])
    f.create_dataset("chunked", data=words, dtype=text, chunks=(7,), maxshape=(None,))
    f.create_dataset("deflated", data=words, dtype=text, chunks=(50,), compression="gzip")
    f.create_dataset("partly", (9,), text)[2] = "third"
    f.create_dataset("partly chunked", (9,), text, chunks=(3,))[2] = "third"
    f.create_dataset("filled", (6,), text, chunks=(3,), fillvalue="none")[1::3] = ["a", "b"]
    f.attrs.update({"words": words[:20], "one": "é", "blank": "", "fixed one": np.bytes_("abc")})
    for session in range(2):
        h5, f = yield
        f["words"][session:300:2] = words[150:300]
        append(f["chunked"], words[:30])
        f.flush()
        f["chunked"][:200] = words[200:]
        f.attrs["one"] = f["scalar"][()] = f"session {session}"


@job
def lists():
    h5, f = yield
    f.create_dataset("contiguous", (4,), h5.vlen_dtype("i4"))
    f.create_dataset("chunked", (4,), h5.vlen_dtype("f8"), chunks=(2,), maxshape=(None,))
    f["with a string"] = np.array([(1, "one"), (2, "two")], [("id", "i4"), ("name", h5.string_dtype())])
    f["plain"] = [1]
    for n in range(4):
        f["contiguous"][n], f["chunked"][n] = np.arange(n + 2), np.arange(300.0 * n + 2)
    f.attrs.create("ragged", f["contiguous"][1:], dtype=h5.vlen_dtype("i4"))
    h5, f = yield
    f["contiguous"][2], f["chunked"][0] = [7, 8, 9], [0.5, 1.5]


@job
def types():
    h5, f = yield
    points = np.array([(n, n / 2, b"p%d" % n) for n in range(9)], POINT)
    sky = h5.enum_dtype({"clear": 0, "cloudy": 1, "stormy weather": 42}, "u1")
    samples = {
        "compound": points,
        "aligned": points.astype(np.dtype(POINT.descr, align=True)),
        "nested": np.array([(point, 3) for point in points], [("point", POINT), ("count", "u1")]),
        "wide": np.ones(2, [("text", "S70000"), ("last", "i4")]),
        "many fields": np.ones(2, [(f"field {n}", "i2") for n in range(200)]),
        "with an array": np.ones(3, [("grid", "f4", (2, 3)), ("id", "i4")]),
        "with an enum": np.array([(1, 42)], [("id", "i4"), ("sky", sky)]),
        "enum": np.array([0, 42, 1], sky),
        "opaque": np.array([b"abc", b"def"], "V3"),
    }
    for name, values in samples.items():
        f[name] = values
        f.create_dataset(f"chunked {name}", data=values, chunks=(2,), maxshape=(None,))
    for name in ["compound", "aligned", "many fields", "enum"]:
        f[name].attrs["sample"] = samples[name]
    f.create_dataset("array", (3,), np.dtype("(2,2)i2"))[...] = np.arange(12).reshape(3, 2, 2)
    h5, f = yield
    for name, values in samples.items():
        append(f[f"chunked {name}"], values)
        f[name].attrs["note"] = 1


@job
def named_types():
    h5, f = yield
    f["point"], f["sky"], f["real"] = POINT, h5.enum_dtype({"clear": 0, "cloudy": 1}, "i2"), np.dtype("f4")
    f["species"] = h5.enum_dtype({f"species {n}": n for n in range(400)}, "i2")
    f["plain"] = [1]
    for session in range(2):
        for name in ["point", "sky", "real"]:
            f.create_dataset(f"{name} {session}", data=np.ones(3, f[name].dtype), dtype=f[name])
        f[f"real {session}"].attrs.create("typed", 1.5, dtype=f["real"])
        f["point"].attrs[f"note {session}"] = "named"
        h5, f = yield
    del f["sky 0"]
    f["taxa"] = f["species"]


@job
def references():
    h5, f = yield
    f["target"], group = np.arange(20).reshape(4, 5), f.create_group("group")
    f["objects"] = np.array([f["target"].ref, group.ref], h5.ref_dtype)
    f.create_dataset("regions", (1,), h5.regionref_dtype)[0] = f["target"].regionref[1:3, 2:]
    group.attrs["target"] = f["target"].ref
    h5, f = yield
    f["later"] = [1, 2]
    f["objects"][1] = f["later"].ref
    f["later"].attrs["region"] = f["target"].regionref[::2]


@job
def scales():
    _, f = yield
    for name, length in [("x", 3), ("y", 4)]:
        f[name] = np.arange(length) / 2
        f[name].make_scale(name)
    for session in range(2):
        for n in range(12):
            field = f.create_dataset(f"field {session} {n}", data=np.full((4, 3), n))
            field.dims[0].attach_scale(f["y"])
            field.dims[1].attach_scale(f["x"])
            field.dims[1].label = "across"
        _, f = yield
    f["field 0 3"].dims[0].detach_scale(f["y"])
    f["field 0 3"].dims[1].detach_scale(f["x"])


@job
def links():
    h5, f = yield
    f["target"] = [1, 2, 3]
    f.create_group("a/b/c")["é"] = [4]
    f["soft"], f["a/soft"] = h5.SoftLink("/target"), h5.SoftLink("/a/b/c")
    f["a/twin"], f["doomed"], f["n" * 300] = f["target"], [5], [6]
    f.create_group("empty")
    f.create_group("emptied")["last"] = 1
    h5, f = yield
    f.move("a/b", "moved")
    del f["doomed"], f["a/soft"], f["emptied/last"]
    f["a/soft"], f["empty/second twin"] = h5.SoftLink("/moved/c"), f["target"]
    f.copy("moved", "copied")


@job
def soft_links():
    """netCDF-Java reads them only in a symbol table. A node has 8 links and 32 nodes below it."""
    h5, f = yield
    f["values"], f["group/inner"] = [1, 2], [3]
    for count in [1, 8, 9, 300]:
        group = f.create_group(f"{count} links")
        for n in range(1, count):
            group[f"link {n}"] = f["values"]
        group["soft"] = h5.SoftLink("/values")
    for name in ["gains one", "loses it"]:
        for n in range(20):
            f.create_group(f"{name}/{n}")
    f["loses it/soft"] = h5.SoftLink("/values")
    h5, f = yield
    f["gains one/soft"] = h5.SoftLink("/group/inner")
    for count in [1, 8, 9, 300]:
        f[f"{count} links/other"] = h5.SoftLink("/group")
        f.flush()
        f[f"{count} links/new"] = count
    del f["loses it/soft"], f["300 links/link 7"]


@job
def cycles():
    h5, f = yield
    f["a/b/c/values"] = f["d/e/values"] = [1, 2]
    f["a/b/c/up"] = f["a"]
    f.create_group("g/h")
    f["g/h/up"], f["g/outside"] = f["g"], h5.ExternalLink("absent.h5", "/")
    _, f = yield
    f["a/more"], f["d/e/up"] = [3], f["d"]


@job
def many_links():
    """Groups that pass from their header to a heap and back, and heaps and trees that grow levels."""
    _, f = yield
    f["target"] = 1
    target = f["target"]
    for count in [8, 9, 60, 1300]:
        group = f.create_group(f"{count} links")
        for n in range(count):
            group[f"link {n}"] = target
    group = f.create_group("long names")
    for n in range(40):
        group[f"{n} " + "x" * (5000 if n % 10 == 9 else 2000)] = target
    for session in range(2):
        _, f = yield
        target = f["target"]
        for name in ["8 links", "60 links", "1300 links", "long names"]:
            for n in range(6):
                f[name][f"new {session} {n}"] = target
                f.flush()
        for n in range(session, 40, 2):
            del f[f"1300 links/link {7 * n}"]
            f.move(f"60 links/link {n}", f"60 links/renamed {n}")
            f.flush()
        del f[f"9 links/link {session}"]


@job
def many_attributes():
    _, f = yield
    for count in [8, 9, 60, 200]:
        attributes = f.create_dataset(f"{count} attributes", data=[count]).attrs
        for n in range(count):
            attributes[f"note {n}"] = [n, f"text {n}", np.arange(n % 50 + 1.0)][n % 3]
    for session in range(2):
        _, f = yield
        for count in [8, 60, 200]:
            for n in range(6):
                f[f"{count} attributes"].attrs[f"new é {session} {n}"] = n
                f.flush()
        for n in range(session, 40, 2):
            del f["200 attributes"].attrs[f"note {3 * n}"]
            f["60 attributes"].attrs[f"note {n}"] = "changed"
            f.flush()
        del f["9 attributes"].attrs[f"note {session}"]


@job
def large_attributes():
    """Headers that continue, objects too large for a heap's blocks, and heaps with blocks of every size."""
    _, f = yield
    for name, count, length in [
        ("continued", 6, 900),
        ("longest", 2, 8000),
        ("huge", 30, 600),
        ("deep", 90, 480),
    ]:
        f[name] = [1]
        for n in range(count):
            f[name].attrs[f"values {n}"] = np.arange(length) + n
    for length in range(0, 48):
        f.create_group(f"padded {length}").attrs["text"] = np.bytes_("x" * (5 * length + 1))
    _, f = yield
    for name in ["continued", "longest", "huge", "deep"]:
        f[name].attrs["values 1"] = np.arange(700.0)
        f.flush()
        f[name].attrs["small"] = 1
    for length in range(0, 48):
        f[f"padded {length}"].attrs["more"] = np.bytes_("y" * (length + 1))
