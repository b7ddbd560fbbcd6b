"""Writes small inputs for each fuzz target, with the stock libraries: `python fuzz/seeds.py FOLDER`."""

import gzip
import json
import shutil
import struct
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import adios2
import h5py
import hdf5plugin
import netCDF4
import numpy as np
import openpmd_api
import versioned_hdf5

FIXTURES = Path(__file__).resolve().parent.parent / "tests" / "fixtures"
VALUES = np.arange(24, dtype="i4").reshape(4, 6)


def links(file: Any) -> None:
    group = file.create_group("many", track_order=file.libver[0] != "earliest")
    file["a/b"] = 1
    for number in range(30):
        group[f"link {number}"] = file["a"]
    file["soft"] = h5py.SoftLink("/a/b")
    file["outside"] = h5py.ExternalLink("none.h5", "/")


def attributes(file: Any) -> None:
    file.attrs.update({f"number {number}": number for number in range(12)})
    file.attrs.update({"text": "é", "fixed": np.bytes_("ab"), "none": h5py.Empty("f4"), "long": np.ones(600)})


def types(file: Any) -> None:
    flag = h5py.enum_dtype({"no": 0, "yes": 1}, basetype=">i2")
    file["type"] = np.dtype([("a", ">f2", (2, 2)), ("b", flag), ("c", "S3"), ("d", "V2"), ("e", "c8")])
    file.create_dataset("records", (2,), file["type"])[0, "c"] = b"abc"
    file.create_dataset("ragged", (2,), h5py.vlen_dtype("i2"))[1] = [1, 2, 3]
    file.create_dataset("strings", (3,), h5py.string_dtype(), fillvalue="none")[0] = "one"


def references(file: Any) -> None:
    file["grid"], file["x"] = VALUES, np.arange(4.0)
    file["x"].make_scale("x")
    file["grid"].dims[0].attach_scale(file["x"])
    file.attrs["object"] = file["grid"].ref
    regions = file.create_dataset("regions", (2,), h5py.regionref_dtype)
    regions[:] = [file["grid"].regionref[1:3, ::2], file["grid"].regionref[VALUES > 20]]


def virtual(file: Any) -> None:
    source = h5py.VirtualSource(file.create_dataset("source", data=VALUES, chunks=(2, 3)))
    layout = h5py.VirtualLayout((6, 6), "i4")
    layout[:2, :3], layout[2::2] = source[2:, 3:], source[:2]
    file.create_virtual_dataset("virtual", layout, fillvalue=-1)
    file.create_dataset("outside", (2,), "i1", external=[("none.raw", 0, 2)])


def versions(file: Any) -> None:
    history = versioned_hdf5.VersionedHDF5File(file)
    with history.stage_version("one") as group:
        group.create_dataset("grid", data=VALUES, chunks=(2, 4))
    with history.stage_version("two") as group:
        group["grid"][0, 0] = 9


def chunks(**options: Any) -> Callable[[Any], None]:
    def write(file: Any) -> None:
        file.create_dataset("plain", data=VALUES, **options)
        file.create_dataset("packed", data=VALUES, compression="gzip", shuffle=True, **options)

    return write


HDF5 = {
    **{write.__name__: write for write in [links, attributes, types, references, virtual, versions]},
    "single": chunks(chunks=(4, 6)),
    "fixed": chunks(chunks=(3, 2), fillvalue=7),
    "extensible": chunks(chunks=(1, 1), maxshape=(None, 6)),
    "tree": chunks(chunks=(2, 2), maxshape=(None, None)),
}


def netcdf(path: Path, kind: Any) -> None:
    with netCDF4.Dataset(path, "w", format=kind) as file:
        file.createDimension("time", None)
        file.createDimension("x", 3)
        file.setncatts({"title": "seed", "range": [1.5, 2]})
        time = file.createVariable("time", "f8", ("time",))
        time.units, time[:] = "days since 2000-1-1", [0, 1]
        file.createVariable("depth", "i2", ("time", "x"), fill_value=-1)[1] = [1, 2, 3]
        file.createVariable("name", "S1", ("x",))[0] = "a"
        if kind == "NETCDF4":
            group = file.createGroup("inner")
            pair = group.createCompoundType(np.dtype([("a", "i1"), ("b", "f4", (2,))]), "pair")
            group.createVariable("pairs", pair, ("x",))
            group.createVariable("flag", group.createEnumType("u1", "yes_no", {"no": 0, "yes": 255}))
            group.createVariable("ragged", group.createVLType("i4", "list"), ("x",))[0] = np.ones(2, "i4")
            group.createVariable("words", str, ("x",))[0] = "word"


def filtered_chunks() -> Iterator[bytes]:
    """Chunks in the form that the target `filters` takes."""
    plugins: Any = hdf5plugin
    wave = np.sin(np.arange(192) / 9).reshape(12, 16) * 50
    integers: list[Any] = [
        *({"compression": name} for name in ["gzip", "lzf", "szip"]),
        *({name: True} for name in ["shuffle", "fletcher32", "scaleoffset"]),
        *(plugins.Bitshuffle(cname=name) for name in ["none", "lz4", "zstd"]),
        *(plugins.Blosc(cname=name) for name in ["blosclz", "lz4", "snappy", "zlib", "zstd"]),
        *(plugins.Blosc2(filters=number) for number in range(4)),
        *(plugin() for plugin in [plugins.BZip2, plugins.LZ4, plugins.Zstd]),
    ]
    floats: list[Any] = [{"scaleoffset": 2}, plugins.Zfp(rate=8), plugins.Zfp(reversible=True)]
    cases = [(wave.astype("i4"), it) for it in integers] + [(wave, it) for it in floats]
    narrow, nbit = h5py.h5t.STD_I32LE.copy(), h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    narrow.set_precision(20)
    nbit.set_filter(h5py.h5z.FILTER_NBIT)
    cases.append((wave.astype("i4"), {"dtype": h5py.Datatype(narrow), "dcpl": nbit}))
    with h5py.File.in_memory() as file:
        for values, options in cases:
            dataset = file.create_dataset(None, data=values, chunks=values.shape, **options)
            number, _, parameters, _ = dataset.id.get_create_plist().get_filter(0)
            head = struct.pack(f"<3H{len(parameters)}I", number, len(parameters), values.nbytes, *parameters)
            yield head + dataset.id.read_direct_chunk((0, 0))[1]


def write_series(path: Path, encoding: str) -> Path:
    written = openpmd_api.Series(str(path), openpmd_api.Access.create, f'iteration_encoding = "{encoding}"')
    for index in [0, 10]:
        iteration = written.write_iterations()[index]
        mesh, charge = iteration.meshes["E"]["x"], iteration.particles["e"]["charge"]
        mesh.reset_dataset(openpmd_api.Dataset(VALUES.dtype, VALUES.shape))
        mesh.store_chunk(VALUES)
        charge.reset_dataset(openpmd_api.Dataset(np.dtype("f8"), [3]))
        charge.make_constant(-1.0)
        iteration.set_attribute("flag", True)
        iteration.close()
    written.close()
    return path


def bp5_datasets(folder: Path) -> Iterator[Path]:
    yield from FIXTURES.glob("*.bp")
    yield from (write_series(folder / f"{it}.bp5", it) for it in ["group_based", "variable_based"])
    for one_time in ["true", "false"]:
        adios = adios2.Adios()
        io = adios.declare_io("seed")
        io.set_parameters({"UseOneTimeAttributes": one_time, "StripeSize": "8"})
        io.define_attribute("text", "words")
        io.define_attribute("numbers", np.ones(2, "f4"))
        with adios2.Stream(io, str(folder / f"{one_time}.bp"), "w") as stream:
            for _ in stream.steps(2):
                stream.write("name", "word")
                stream.write("complex", np.array(1j))
                stream.write("grid", VALUES, [8, 6], [2, 0], [4, 6])
        yield folder / f"{one_time}.bp"
    for name, parameters in [("blosc", {}), ("zfp", {"rate": "8"})]:
        series = openpmd_api.Series(str(folder / f"{name}_%T.bp5"), openpmd_api.Access.create)
        options = json.dumps(
            {"adios2": {"dataset": {"operators": [{"type": name, "parameters": parameters}]}}}
        )
        mesh = series.iterations[0].meshes["x"]
        mesh.reset_dataset(openpmd_api.Dataset(np.dtype("f8"), [8, 12], options))
        mesh.store_chunk(np.arange(96.0).reshape(8, 12))
        series.close()
        yield folder / f"{name}_0.bp5"


def write_seeds(root: Path) -> None:
    for target in ["bp5", "filters", "hdf5", "log", "netcdf"]:
        (root / target).mkdir(parents=True, exist_ok=True)
    for name, write in HDF5.items():
        for version in ["earliest", "latest"]:
            with h5py.File(root / "hdf5" / f"{name}-{version}", "w", libver=version) as file:
                write(file)
    write_series(root / "hdf5" / "series.h5", "group_based")
    for kind in ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA", "NETCDF4"]:
        netcdf(root / "netcdf" / kind, kind)
    for name in ["types-earliest", "references-earliest"]:
        shutil.copy(root / "hdf5" / name, root / "netcdf")
    for number, chunk in enumerate(filtered_chunks()):
        (root / "filters" / str(number)).write_bytes(chunk)
    with tempfile.TemporaryDirectory() as folder:
        for dataset in bp5_datasets(Path(folder)):
            files = [dataset / name for name in ["md.idx", "md.0", "mmd.0", "data.0", "data.1"]]
            joined = b"\nnext\n".join(file.read_bytes() for file in files if file.exists())
            (root / "bp5" / dataset.name).write_bytes(joined)
    for path in FIXTURES.glob("**/*unrecovered*"):
        shutil.copy(path, root / ("log" if path.suffix == ".h5" else "netcdf"))
    for path in FIXTURES.glob("**/*.h5.gz"):
        image = gzip.decompress(path.read_bytes()).replace(bytes(64 << 10), b"\nzeros\n")
        (root / "log" / path.stem).write_bytes(image)


if __name__ == "__main__":
    write_seeds(Path(sys.argv[1]))
