"""Jobs over the types of element: numbers, compounds, strings and lists."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from .arrays import on_x
from .job import Job, Sample

RECORD = np.dtype([("time", "f8"), ("count", "i4"), ("place", "f4", 3), ("label", "S8"), ("valid", "?")])


def numbers(dtype: Any, h5: Any) -> Any:
    return (np.arange(250_000) % 101).astype(dtype)


def words(count: int = 20_000) -> list[str]:
    return [f"sample {n * n}" for n in range(count)]


def records(h5: Any) -> Any:
    found = np.zeros(200_000, RECORD)
    found["time"] = found["count"] = np.arange(len(found))
    return found


def lists(h5: Any) -> Any:
    found = np.empty(5000, h5.vlen_dtype("i4"))
    found[:] = [np.arange(n % 40 + 1, dtype="i4") for n in range(len(found))]
    return found


#: Each makes the values, given the library.
TYPES: dict[str, Callable[[Any], Any]] = {
    **{name: partial(numbers, name) for name in ("uint8", "int64", "float16", ">f4", "complex128", "bool")},
    "enum": lambda h5: numbers(h5.enum_dtype({f"n{n}": n for n in range(101)}), h5),
    "opaque": lambda h5: numbers(h5.opaque_dtype("M8[s]"), h5),
    "compound": records,
    "compound with a string": lambda h5: np.array(
        list(enumerate(words(5000))), [("number", "i8"), ("name", h5.string_dtype())]
    ),
    "fixed strings": lambda h5: np.array(words(), "S20"),
    "strings": lambda h5: np.array(words(), h5.string_dtype()),
    "StringDType": lambda h5: np.array(words(), "T"),
    "long strings": lambda h5: np.array([word * 500 for word in words(200)], h5.string_dtype()),
    "lists": lists,
}


@cache
def values(kind: str, h5: Any) -> Any:
    return TYPES[kind](h5)


def create(kind: str, h5: Any, f: Any, **options: Any) -> None:
    f.create_dataset("x", data=values(kind, h5), **options)


@cache
def sample(kind: str) -> Sample:
    return Sample(kind, partial(create, kind))


def one_by_one(kind: str, h5: Any, f: Any) -> None:
    given = values(kind, h5)
    dataset = f.create_dataset("x", (200,), given.dtype)
    for n in range(200):
        dataset[n] = given[n]


def overwrite(kind: str, h5: Any, f: Any) -> None:
    f["x"][:] = values(kind, h5)


def jobs() -> Iterator[Job]:
    for kind in TYPES:
        family = "strings and lists" if "string" in kind.lower() or kind == "lists" else "other types"
        yield Job(family, f"write {kind}", partial(create, kind), mode="w")
        yield Job(family, f"write {kind} one by one", partial(one_by_one, kind), mode="w")
        if kind != "StringDType":
            yield Job(family, f"read {kind}", on_x(lambda d: d[:]), sample(kind))
            yield Job(
                family, f"read {kind} one by one", on_x(lambda d: [d[n] for n in range(200)]), sample(kind)
            )

    job, listed = partial(Job, "strings and lists"), words()
    yield job("write a list of str", lambda h5, f: f.__setitem__("x", listed), mode="w")
    yield job("overwrite strings", partial(overwrite, "strings"), sample("strings"), "r+")
    for kind in ("strings", "fixed strings"):
        yield job(f"asstr of {kind}", on_x(lambda d: d.asstr()[:]), sample(kind))
        yield job(f"astype StringDType of {kind}", on_x(lambda d: d.astype("T")[:]), sample(kind))
    yield job("asstr one by one", on_x(lambda d: [d.asstr()[n] for n in range(200)]), sample("strings"))

    job = partial(Job, "conversions")
    yield job("astype float64 of integers", on_x(lambda d: d.astype("f8")[:]), sample("int64"))
    yield job("astype float32 of bytes", on_x(lambda d: d.astype("f4")[:]), sample("uint8"))
    yield job("astype of another byte order", on_x(lambda d: d.astype("<f4")[:]), sample(">f4"))
    yield job(
        "astype of slices", on_x(lambda d: [d.astype("f4")[n : n + 9] for n in range(200)]), sample("int64")
    )
    yield job("write as float32", partial(create, "int64", dtype="f4"), mode="w")
    chunked = Sample("chunked compound", partial(create, "compound", chunks=True))
    for layout, table in (("contiguous", sample("compound")), ("chunked", chunked)):
        yield job(f"one field, {layout}", on_x(lambda d: d["time"]), table)
        yield job(f"two fields, {layout}", on_x(lambda d: d.fields(["count", "place"])[:]), table)
        yield job(f"a field one by one, {layout}", on_x(lambda d: [d[n, "time"] for n in range(200)]), table)
        yield job(
            f"write a field, {layout}",
            on_x(lambda d: d.__setitem__("count", np.ones(len(d), "i4"))),
            table,
            "r+",
        )
