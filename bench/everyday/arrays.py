"""Jobs on arrays of numbers, over layouts, sizes and kinds of index."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from .job import Action, Job, Sample

SHAPES = {"small": (32, 32), "medium": (512, 512), "large": (2000, 1000)}
LAYOUTS: dict[str, dict[str, Any]] = {
    "contiguous": {},
    "chunked": {"chunks": True},
    "gzip": {"compression": "gzip"},
    "small chunks": {"chunks": (8, 16)},
    "shuffled gzip": {"compression": "gzip", "shuffle": True},
    "lzf": {"compression": "lzf"},
    "fletcher32": {"fletcher32": True},
    "scaleoffset": {"scaleoffset": 2},
    "szip": {"compression": "szip"},
}
COMMON = list(LAYOUTS)[:3]
PLACES = np.random.default_rng(1).integers(0, 500, (200, 2)).tolist()
LISTED = sorted({row for row, _ in PLACES})


@cache
def values(size: str) -> Any:
    """A smooth field with noise, rounded as an instrument would."""
    y, x = np.indices(SHAPES[size])
    return (20 * np.sin(y / 90) * np.cos(x / 70) + np.random.default_rng(0).random(y.shape)).round(2)


@cache
def mask(share: float) -> Any:
    return np.random.default_rng(2).random(SHAPES["medium"]) < share


def create(layout: str, size: str, h5: Any, f: Any) -> None:
    f.create_dataset("x", data=values(size), **LAYOUTS[layout])


@cache
def sample(layout: str, size: str) -> Sample:
    return Sample(f"{size} {layout}", partial(create, layout, size))


def on_x(call: Callable[[Any], object]) -> Action:
    return lambda h5, f: call(f["x"])


def read_direct(dtype: str, dataset: Any) -> Any:
    dataset.read_direct(out := np.empty(dataset.shape, dtype))
    return out


def read_rows_direct(dataset: Any) -> Any:
    out = np.empty((200, dataset.shape[1]))
    for n in range(200):
        dataset.read_direct(out, np.s_[n], np.s_[n])
    return out


READS: dict[str, Action] = {
    "a block": on_x(lambda d: d[100:400, 100:400]),
    "with strides": on_x(lambda d: d[::3, ::2]),
    "row by row": on_x(lambda d: [d[n] for n in range(200)]),
    "by iteration": on_x(list),
    "random rows": on_x(lambda d: [d[y] for y, _ in PLACES]),
    "column by column": on_x(lambda d: [d[:, n] for n in range(20)]),
    "small boxes": on_x(lambda d: [d[y : y + 8, x : x + 8] for y, x in PLACES]),
    "single elements": on_x(lambda d: [d[y, x] for y, x in PLACES]),
    "a list of rows": on_x(lambda d: d[LISTED]),
    "a list of columns": on_x(lambda d: d[:, LISTED]),
    "a mask of rows": on_x(lambda d: d[mask(0.3)[0]]),
    "a sparse mask": on_x(lambda d: d[mask(0.005)]),
    "a dense mask": on_x(lambda d: d[mask(0.3)]),
    "MultiBlockSlice": lambda h5, f: f["x"][h5.MultiBlockSlice(0, 16, None, 4)],
    "read_direct of rows": on_x(read_rows_direct),
}
WHOLE_READS: dict[str, Action] = {
    "read_direct": on_x(partial(read_direct, "f8")),
    "read_direct as float32": on_x(partial(read_direct, "f4")),
    "astype float32": on_x(lambda d: d.astype("f4")[:]),
    "astype int16": on_x(lambda d: d.astype("i2")[:]),
}


def assign(keys: Callable[[], Any], dataset: Any) -> None:
    whole = values("medium")
    for key in keys():
        dataset[key] = whole[key]


WRITES: dict[str, Callable[[Any], object]] = {
    "whole": partial(assign, lambda: [...]),
    "a block": partial(assign, lambda: [np.s_[100:400, 100:400]]),
    "with strides": partial(assign, lambda: [np.s_[::3, ::2]]),
    "row by row": partial(assign, lambda: range(200)),
    "column by column": partial(assign, lambda: [np.s_[:, n] for n in range(10)]),
    "single elements": partial(assign, lambda: map(tuple, PLACES)),
    "a list of rows": partial(assign, lambda: [LISTED]),
    "a mask": partial(assign, lambda: [mask(0.02)]),
    "one value everywhere": lambda d: d.__setitem__(..., 1.5),
    "from float32": lambda d: d.__setitem__(..., values("medium").astype("f4")),
    "write_direct": lambda d: d.write_direct(values("medium")),
}


def fill(layout: str, write: Callable[[Any], object], h5: Any, f: Any) -> None:
    write(f.create_dataset("x", SHAPES["medium"], "f8", **LAYOUTS[layout]))


def append(layout: str, rows: int, count: int, flush: bool, h5: Any, f: Any) -> None:
    dataset = f.require_dataset("x", (0, 512), "f8", maxshape=(None, 512), **LAYOUTS[layout])
    for _ in range(count):
        dataset.resize(len(dataset) + rows, axis=0)
        dataset[-rows:] = values("medium")[:rows]
        if flush:
            f.flush()


def append_values(h5: Any, f: Any) -> None:
    dataset = f.create_dataset("x", (0,), "f8", maxshape=(None,))
    for n in range(200):
        dataset.resize((n + 1,))
        dataset[n] = 0.5


def frames(flush: bool, options: dict[str, Any], h5: Any, f: Any) -> None:
    stack = f.create_dataset("x", (16, 256, 512), "f8", **options)
    for n in range(16):
        stack[n] = values("medium")[:256]
        if flush:
            f.flush()


def write_chunks(h5: Any, f: Any) -> None:
    dataset, chunk = (
        f.create_dataset("x", (200, 4096), "f8", chunks=(1, 4096)),
        values("medium")[:8].tobytes(),
    )
    for n in range(200):
        dataset.id.write_direct_chunk((n, 0), chunk)


def chunk_sizes(dataset: Any) -> list[int]:
    sizes: list[int] = []
    dataset.id.chunk_iter(lambda info: sizes.append(info.size))
    return sizes


def cube(depth: int, options: dict[str, Any], h5: Any, f: Any) -> None:
    f.create_dataset(
        "x", data=np.tile(values("large").reshape(200, 100, 100).astype("f4"), (depth, 1, 1)), **options
    )


#: Over a stack of images.
LOOPS: dict[str, Callable[[Any], object]] = {
    "frame by frame": lambda d: [frame.max() for frame in d],
    "in batches": lambda d: [d[n : n + 32].max() for n in range(0, 200, 32)],
    "random frames": lambda d: [d[n % 200].max() for n, _ in PLACES[:50]],
    "random crops": lambda d: [d[y % 200, x % 68 : x % 68 + 32, :32] for y, x in PLACES],
    "neighbouring series": lambda d: [d[:, 50, n] for n in range(50)],
    "random series": lambda d: [d[:, y % 100, x % 100] for y, x in PLACES[:20]],
    "cross sections": lambda d: [d[:, n] for n in range(20)],
    "nested elements": lambda d: [d[0, y, x] for y in range(20) for x in range(20)],
}


def loops() -> Iterator[Job]:
    layouts = {layout: LAYOUTS[layout] for layout in COMMON} | {"a chunk a frame": {"chunks": (1, 100, 100)}}
    for layout, options in layouts.items():
        stack = Sample(f"stack, {layout}", partial(cube, 1, options))
        for name, loop in LOOPS.items():
            yield Job("loops over a stack", f"{name}, {layout}", on_x(loop), stack)
    for layout in ("contiguous", "a chunk a frame"):
        stack = Sample(f"deep stack, {layout}", partial(cube, 8, layouts[layout]))
        for name in ("neighbouring series", "random series", "cross sections"):
            yield Job("loops over a stack", f"{name} of 64 MB, {layout}", on_x(LOOPS[name]), stack)
    for layout in COMMON:
        for name in ("row by row", "column by column", "single elements"):
            yield Job(
                "reading parts",
                f"{name}, {layout}, while editing",
                READS[name],
                sample(layout, "medium"),
                "r+",
            )
        yield Job(
            "reading parts", f"rows, opening each time, {layout}", each_time_opened, sample(layout, "medium")
        )


def each_time_opened(h5: Any, f: Any) -> list[Any]:
    return [f["x"][n] for n in range(50)]


def jobs() -> Iterator[Job]:
    yield from loops()
    for layout in LAYOUTS:
        for size in SHAPES if layout in COMMON else ["medium"]:
            yield Job("whole arrays", f"read {size}, {layout}", on_x(lambda d: d[:]), sample(layout, size))
            if (size, layout) != ("large", "gzip"):
                yield Job("whole arrays", f"write {size}, {layout}", partial(create, layout, size), mode="w")
    yield Job("whole arrays", "numpy.asarray", on_x(np.asarray), sample("contiguous", "medium"))
    yield Job(
        "whole arrays", "write transposed", lambda h5, f: f.__setitem__("x", values("large").T), mode="w"
    )
    unwritten = Sample("unwritten", lambda h5, f: f.create_dataset("x", SHAPES["large"], "f8", chunks=True))
    yield Job("whole arrays", "read unwritten", on_x(lambda d: d[:]), unwritten)
    for layout in COMMON:
        for name, action in WHOLE_READS.items():
            size = "medium" if layout == "gzip" else "large"
            yield Job("conversions", f"{name}, {layout}", action, sample(layout, size))
        for name, action in READS.items():
            yield Job("reading parts", f"{name}, {layout}", action, sample(layout, "medium"))
        for name, write in WRITES.items():
            yield Job("writing parts", f"{name}, {layout}", partial(fill, layout, write), mode="w")
            if layout != "gzip" or name in ("a block", "row by row"):
                yield Job("overwriting", f"{name}, {layout}", on_x(write), sample(layout, "medium"), "r+")

    job = partial(Job, "appending", mode="w")
    for layout in COMMON[1:]:
        yield job(f"rows, {layout}", partial(append, layout, 1, 200, False))
        yield job(f"blocks, {layout}", partial(append, layout, 64, 8, False))
        yield job(f"rows with flushes, {layout}", partial(append, layout, 1, 10, True))
    grown = Sample("grown", partial(append, "chunked", 512, 1, False))
    yield job("to an old dataset", partial(append, "chunked", 1, 50, False), grown, mode="r+")
    yield job("shrink", on_x(lambda d: d.resize(100, axis=0)), grown, mode="r+")
    yield job("single values", append_values)
    for layout, options in (("contiguous", {}), ("chunked", {"chunks": (1, 256, 512)})):
        yield job(f"frames, {layout}", partial(frames, False, options))
        yield job(f"frames with flushes, {layout}", partial(frames, True, options))

    job, raw = partial(Job, "chunks"), Sample("raw chunks", write_chunks)
    yield job("write_direct_chunk", write_chunks, mode="w")
    yield job("read_direct_chunk", on_x(lambda d: [d.id.read_direct_chunk((n, 0)) for n in range(200)]), raw)
    yield job("get_chunk_info", on_x(lambda d: [d.id.get_chunk_info(n).size for n in range(200)]), raw)
    yield job(
        "by coordinates", on_x(lambda d: [d.id.get_chunk_info_by_coord((n, 0)).size for n in range(200)]), raw
    )
    many = sample("small chunks", "medium")
    yield job("chunk_iter", on_x(chunk_sizes), many)
    yield job("get_num_chunks", on_x(lambda d: d.id.get_num_chunks()), many)
    yield job("get_storage_size", on_x(lambda d: d.id.get_storage_size()), many)
    yield job("iter_chunks", on_x(lambda d: list(d.iter_chunks())), many)
    yield job(
        "read by iter_chunks", on_x(lambda d: [d[part] for part in d.iter_chunks()]), sample("gzip", "medium")
    )
