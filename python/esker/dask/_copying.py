"""`esker copy` as a function."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Mapping
from contextlib import ExitStack

import dask
import distributed

from esker._native import cluster

from ._workers import Workers, current_client

Location = str | os.PathLike[str]
Names = str | Iterable[str] | None
Precision = int | Mapping[str, int] | Names

# The second pass of a staged rechunk sends blocks of values as arguments, on purpose.
_SETTINGS = {"distributed.admin.large-graph-warning-threshold": "1 TB"}


def _each(given: Names) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())


def _text(value: object) -> str | None:
    return None if value is None or value is False else str(value)


def _joined(names: Names) -> str | None:
    return None if names is None else ",".join(_each(names))


def _precisions(given: Precision) -> list[str]:
    if isinstance(given, Mapping):
        return [f"{name}={kept}" for name, kept in given.items()]
    return _each(given) if given is None or isinstance(given, Iterable) else [str(given)]


def copy(
    sources: Location | Iterable[Location],
    target: Location,
    *,
    kind: str | None = None,
    deflate: int | None = None,
    shuffle: bool = False,
    chunks: Mapping[str, int] | Names = None,
    chunk_size: int | str | None = None,
    chunk_for: str | None = None,
    cloud: bool = False,
    filter: Names = None,
    significant_digits: Precision = None,
    significant_bits: Precision = None,
    min_chunk_bytes: int | str | None = None,
    fix_unlimited: bool = False,
    variables: Names = None,
    only_variables: Names = None,
    groups: Names = None,
    only_groups: Names = None,
    threads: int | None = None,
    memory: int | str | None = None,
    verify: bool = False,
    force: bool = False,
    join_along: str | None = None,
    client: distributed.Client | None = None,
) -> None:
    """Makes the file that `esker copy` makes. Each option means what the flag of that long name means.

    Several `sources` are joined along their record dimension, in the order given. The workers must reach them
    under the same names. Without a client, given or current, this process does the work.
    """
    if isinstance(chunks, Mapping):
        chunks = ",".join(f"{name}/{length}" for name, length in chunks.items()) or None
    flags = {
        "kind": _text(kind),
        "deflate": _text(deflate),
        "shuffle": bool(shuffle),
        "chunks": _each(chunks),
        "chunk_size": _text(chunk_size),
        "chunk_for": _text(chunk_for),
        "cloud": bool(cloud),
        "filter": _each(filter),
        "significant_digits": _precisions(significant_digits),
        "significant_bits": _precisions(significant_bits),
        "min_chunk_bytes": _text(min_chunk_bytes),
        "fix_unlimited": bool(fix_unlimited),
        "variables": _joined(variables),
        "only_variables": _joined(only_variables),
        "groups": _joined(groups),
        "only_groups": _joined(only_groups),
        "threads": _text(threads),
        "memory": _text(memory),
        "verify": bool(verify),
        "force": bool(force),
        "join_along": join_along,
    }
    paths = [sources] if isinstance(sources, (str, os.PathLike)) else sources
    client = current_client(client)
    workers = None if client is None else Workers(client)
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(_SETTINGS))
        if workers:
            stack.callback(workers.stop)
        names = [os.path.expanduser(path) for path in paths]
        messages = cluster.copy(names, os.path.expanduser(target), flags, workers)
    for message in messages:
        warnings.warn(message, stacklevel=2)


def connect(address: str, stack: ExitStack) -> Workers:
    """The workers for `esker copy --scheduler`, until `stack` closes."""
    warnings.formatwarning = lambda message, *_, **__: f"esker: warning: {message}\n"
    stack.enter_context(dask.config.set(_SETTINGS))
    return Workers(stack.enter_context(distributed.Client(address)))
