"""Jobs on whole files: opening them, and files that are not on disk."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from . import arrays, objects
from .job import Action, Job, Sample

SMALL = Sample("small", lambda h5, f: f.create_dataset("x", data=np.arange(100)))


def reopen(mode: str, h5: Any, path: str) -> None:
    for _ in range(20):
        h5.File(path, mode).close()


def glance(h5: Any, path: str) -> Any:
    for _ in range(20):
        with h5.File(path) as f:
            found = f["x"][:]
    return found


def small_files(h5: Any, path: str) -> None:
    for _ in range(10):
        with h5.File(path, "w") as f:
            f["x"] = np.arange(100)
            f.attrs["title"] = "a small file"


def reopen_to_add(h5: Any, f: Any) -> None:
    path = f.filename
    f.close()
    for n in range(10):
        with h5.File(path, "a") as again:
            again[f"x{n}"] = np.arange(100)


def flushes(h5: Any, f: Any) -> None:
    for n in range(20):
        f[f"x{n}"] = np.arange(100)
        f.flush()


@contextmanager
def through(opener: Callable[[str], Any], mode: str, h5: Any, path: str) -> Iterator[Any]:
    with opener(path) as stream, h5.File(stream, mode) as f:
        yield f


def inside(opener: Callable[[Any, str], Any], action: Action, h5: Any, path: str) -> object:
    with opener(h5, path) as f:
        return action(h5, f)


def write_array(layout: str, h5: Any, f: Any) -> None:
    f.create_dataset("x", data=arrays.values("large"), **arrays.LAYOUTS[layout])


def jobs() -> Iterator[Job]:
    yield Job("files", "open and close", partial(reopen, "r"), SMALL, None)
    yield Job("files", "open and close for editing", partial(reopen, "r+"), SMALL, None)
    yield Job("files", "open and close, many objects", partial(reopen, "r"), objects.TREE, None)
    yield Job("files", "open, read and close", glance, SMALL, None)
    yield Job("files", "create empty", partial(reopen, "w"), mode=None)
    yield Job("files", "create small", small_files, mode=None)
    yield Job("files", "reopen to add a dataset", reopen_to_add, SMALL, "r+")
    yield Job("files", "flush after each dataset", flushes, mode="w")
    yield Job("files", "flush with no change", lambda h5, f: [f.flush() for _ in range(200)], SMALL, "r+")
    yield Job("files", "is_hdf5", lambda h5, path: [h5.is_hdf5(path) for _ in range(100)], SMALL, None)
    yield Job(
        "files",
        "properties",
        lambda h5, f: [(f.filename, f.mode, f.driver, f.userblock_size, bool(f)) for _ in range(200)],
        SMALL,
    )

    images: dict[str, bytes] = {}

    def image(path: str) -> bytes:
        return images.get(path) or images.setdefault(path, Path(path).read_bytes())

    readers: dict[str, Callable[[Any, str], Any]] = {
        "an open file": partial(through, partial(open, mode="rb"), "r"),
        "an open file that can be written": partial(through, partial(open, mode="r+b"), "r"),
        "BytesIO": partial(through, lambda path: io.BytesIO(image(path)), "r"),
        "the core driver": lambda h5, path: h5.File(path, driver="core"),
        "an image": lambda h5, path: h5.File.in_memory(image(path)),
    }
    reads: dict[str, tuple[Sample, Action]] = {
        "a small file": (SMALL, lambda h5, f: f["x"][:]),
        "a contiguous array": (arrays.sample("contiguous", "large"), lambda h5, f: f["x"][:]),
        "a chunked array": (arrays.sample("chunked", "large"), lambda h5, f: f["x"][:]),
        "a deflated array": (arrays.sample("gzip", "medium"), lambda h5, f: f["x"][:]),
        "rows": (arrays.sample("contiguous", "medium"), arrays.READS["row by row"]),
        "many datasets": (objects.FLAT, objects.read_all),
    }
    for source, opener in readers.items():
        for what, (sample, action) in reads.items():
            yield Job(
                "file objects", f"read {what} from {source}", partial(inside, opener, action), sample, None
            )

    writers: dict[str, Callable[[Any, str], Any]] = {
        "an open file": partial(through, partial(open, mode="w+b"), "w"),
        "BytesIO": partial(through, lambda path: io.BytesIO(), "w"),
        "the core driver": lambda h5, path: h5.File(path, "w", driver="core"),
        "memory": lambda h5, path: h5.File.in_memory(),
    }
    writes: dict[str, Action] = {
        "a small file": lambda h5, f: f.__setitem__("x", np.arange(100)),
        "a contiguous array": partial(write_array, "contiguous"),
        "a chunked array": partial(write_array, "chunked"),
        "many datasets": objects.FLAT.fill,
    }
    for target, opener in writers.items():
        for what, action in writes.items():
            yield Job("file objects", f"write {what} to {target}", partial(inside, opener, action), mode=None)
