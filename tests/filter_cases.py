"""Datasets that cover every filter, as arguments for h5py's `create_dataset`."""

from dataclasses import dataclass, field

import h5py
import hdf5plugin
import numpy as np
from h5py import h5p, h5t, h5z


@dataclass
class Case:
    name: str
    data: np.ndarray
    options: dict = field(default_factory=dict)
    writable: bool = True
    # What stock reads back is then the expected value, not `data`.
    lossy: bool = False

    def create(self, group):
        options = {"chunks": self.data.shape, **self.options}
        if "dcpl" in options:
            options["dcpl"] = options["dcpl"].copy()
        return group.create_dataset(self.name, data=self.data, **options)


def waves(dtype, shape=(37, 53), height=50):
    """Smooth values with some noise and a flat stretch, as measurements have."""
    count = int(np.prod(shape))
    noise = np.random.default_rng(count).normal(size=count)
    values = height * (1.2 + np.sin(np.arange(count) / 40) + noise / 100)
    values[count // 3 : count // 2] = 7
    return values.reshape(shape).astype(dtype)


def noise(dtype, count=3001):
    return np.frombuffer(np.random.default_rng(count).bytes(count * np.dtype(dtype).itemsize), dtype)


def records(count=501):
    data = np.zeros(count, [("a", "<i2"), ("b", ">f8"), ("c", "S3")])
    data["a"], data["b"], data["c"] = waves("i2", count), waves("f8", count), b"ab"
    return data


SAMPLES = {
    "u1": waves("u1"),
    "i2be": waves(">i2", height=9000),
    "f4": waves("<f4"),
    "f8_large": waves("<f8", (9, 131, 127)),
    "records": records(),
    "noise": noise("<u4"),
    "zeros": np.zeros((40, 50), "<i4"),
    "tiny": waves("<i4", 3),
}


def lossless():
    yield "deflate", {"compression": "gzip"}, True
    yield "shuffle", {"shuffle": True}, True
    yield "fletcher32", {"fletcher32": True}, True
    yield "shuffle_deflate_fletcher32", {"shuffle": True, "compression": "gzip", "fletcher32": True}, True
    yield "lzf", {"compression": "lzf"}, True
    yield "shuffle_lzf", {"compression": "lzf", "shuffle": True}, True
    yield "bzip2", hdf5plugin.BZip2(), True
    for level in (-5, 3):
        yield f"zstd_{level}", hdf5plugin.Zstd(level), True
    for block in (0, 100):
        yield f"lz4_{block}", hdf5plugin.LZ4(block), True
    for codec in ("none", "lz4", "zstd"):
        for block in (0, 24, 1000):
            yield f"bitshuffle_{codec}_{block}", hdf5plugin.Bitshuffle(block, cname=codec), True
    yield "blosc_level_0", hdf5plugin.Blosc(clevel=0), True
    yield "blosc2_level_0", hdf5plugin.Blosc2(clevel=0), False
    for codec in ("blosclz", "lz4", "lz4hc", "snappy", "zlib", "zstd"):
        for shuffle in range(3):
            yield f"blosc_{codec}_{shuffle}", hdf5plugin.Blosc(codec, 3, shuffle), True
        for stage in range(4) if codec != "snappy" else ():
            yield f"blosc2_{codec}_{stage}", hdf5plugin.Blosc2(codec, 3, stage), False


def narrowed(base, precision, offset=0):
    datatype = base.copy()
    datatype.set_precision(precision)
    datatype.set_offset(offset)
    datatype.set_size(base.get_size())
    return datatype


def szip():
    for method in ("ec", "nn"):
        for block in (2, 10, 32):
            options = {"compression": "szip", "compression_opts": (method, block)}
            samples = {name: SAMPLES[name] for name in ("u1", "i2be", "f4", "f8_large", "noise", "zeros")}
            samples["sparse"] = (noise("u1", 20011) > 235).astype("<u2")
            samples["narrow_rows"] = waves("<u2", (300, 3))
            for name, data in samples.items():
                yield Case(f"szip_{method}_{block}_{name}", data, options)
            for bits in (7, 12, 20):
                datatype = narrowed({7: h5t.STD_U8LE, 12: h5t.STD_U16LE, 20: h5t.STD_U32BE}[bits], bits)
                data = waves("u4", height=2 ** (bits - 2))
                narrow = {**options, "dtype": h5py.Datatype(datatype)}
                yield Case(f"szip_{method}_{block}_{bits}_bits", data, narrow)


def nbit():
    dcpl = h5p.create(h5p.DATASET_CREATE)
    dcpl.set_filter(h5z.FILTER_NBIT, h5z.FLAG_OPTIONAL)
    short_float = h5t.IEEE_F32BE.copy()
    short_float.set_fields(26, 20, 6, 7, 13)
    short_float.set_offset(7)
    short_float.set_precision(20)
    short_float.set_size(4)
    short_float.set_ebias(31)
    compound = h5t.create(h5t.COMPOUND, 24)
    compound.insert(b"a", 0, narrowed(h5t.STD_I16BE, 9, 3))
    compound.insert(b"b", 4, h5t.array_create(narrowed(h5t.STD_U32LE, 11, 14), (3,)))
    compound.insert(b"c", 17, h5t.py_create(np.dtype("S5")))
    rows = np.zeros(99, [("a", "i2"), ("b", "u4", 3), ("c", "S5")])
    rows["a"], rows["b"], rows["c"] = waves("i2", 99) - 60, waves("u4", (99, 3)), b"text"
    for name, datatype, data in [
        ("whole", h5t.STD_I32LE, waves("i4")),
        ("u1", narrowed(h5t.STD_U8LE, 3, 2), waves("u1", height=3)),
        ("i4", narrowed(h5t.STD_I32LE, 17, 4), waves("i4") - 60),
        ("u8be", narrowed(h5t.STD_U64BE, 61, 1), waves("u8", height=2.0**59)),
        ("float", short_float, waves("i4").astype("f4")),
        ("compound", compound, rows),
    ]:
        yield Case(f"nbit_{name}", data, {"dtype": h5py.Datatype(datatype), "dcpl": dcpl})


def scale_offset():
    for dtype in ("i1", "u1", "<i2", ">u2", ">i4", "<u4", "<i8", ">i8", "<u8"):
        name = f"scaleoffset_{dtype}".replace("<", "le_").replace(">", "be_")
        limits = np.iinfo(dtype)
        data = waves(dtype) if limits.min == 0 else (waves("i1") - 60).astype(dtype)
        extremes = np.array([limits.min, limits.max, 1, limits.max - 1, limits.min + 1], dtype)
        yield Case(name, data, {"scaleoffset": 0})
        yield Case(f"{name}_fill", data, {"scaleoffset": 0, "fillvalue": data[0, 0], "chunks": (20, 20)})
        yield Case(f"{name}_constant", np.full(50, 9, dtype), {"scaleoffset": 0})
        yield Case(f"{name}_whole_range", extremes, {"scaleoffset": 0})
        yield Case(f"{name}_half_range", (extremes // 3).astype(dtype), {"scaleoffset": 0})
        yield Case(f"{name}_all_bits", extremes, {"scaleoffset": limits.bits})
        yield Case(f"{name}_5_bits", data, {"scaleoffset": 5}, lossy=True)
    for name, dtype in [("f4", "<f4"), ("f4be", ">f4"), ("f8", "<f8"), ("f8be", ">f8")]:
        data = (waves("f8") - 60).astype(dtype)
        for digits in (0, 3):
            options = {"scaleoffset": digits, "compression": "gzip", "shuffle": True}
            yield Case(f"scaleoffset_{name}_{digits}", data, options, lossy=True)
        yield Case(f"scaleoffset_{name}_fill", data, {"scaleoffset": 2, "fillvalue": -53}, lossy=True)
        yield Case(f"scaleoffset_{name}_wide", (data * 1e20).astype(dtype), {"scaleoffset": 2}, lossy=True)


def zfp():
    modes = {
        "default": {},
        "rate": {"rate": 7.5},
        "precision": {"precision": 14},
        "accuracy": {"accuracy": 0.01},
        "reversible": {"reversible": True},
        "expert": {"minbits": 40, "maxbits": 300, "maxprec": 20, "minexp": -9},
    }
    for mode, settings in modes.items():
        for dtype, shape in [("f4", (101,)), ("f8", (9, 1, 14)), ("i4", (5, 6, 7)), ("i8", (3, 4, 5, 6))]:
            options = dict(hdf5plugin.Zfp(**settings))
            yield Case(f"zfp_{mode}_{dtype}", waves(dtype, shape), options, writable=False, lossy=True)


def cases():
    for name, options, writable in lossless():
        for sample, data in SAMPLES.items():
            yield Case(f"{name}_{sample}", data, dict(options), writable)
    for family in (szip, nbit, scale_offset, zfp):
        yield from family()
