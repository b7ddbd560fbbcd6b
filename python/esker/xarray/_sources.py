"""What xarray may be given in place of a path."""

from __future__ import annotations

import os
from typing import Any
from urllib.parse import urlsplit


def is_file_object(source: Any) -> bool:
    return hasattr(source, "read") and hasattr(source, "seek")


def _local(url: str) -> str:
    """The path in a `file:` URL (RFC 8089). One that asks for Zarr or the like is left to be refused."""
    from urllib.request import url2pathname

    parts = urlsplit(url)
    is_here = parts.netloc.lower() in ("", "localhost")
    # fsspec puts any path after the scheme as it is, with no escapes.
    literal = url[len("file:") :].removeprefix("//")
    if is_here or os.name == "nt":
        path = url2pathname(parts.path if is_here else f"//{parts.netloc}{parts.path}")
        if parts.fragment in ("", "mode=bytes") and (os.path.exists(path) or not os.path.exists(literal)):
            return path
    if os.path.exists(literal):
        return literal
    if not is_here:
        raise ValueError("a file URL cannot name another host: give file:///PATH")
    return url


def location(path: str | os.PathLike[str]) -> str:
    """An absolute path, or a remote URL."""
    name = os.fspath(path)
    if name[:6].lower() == "file:/":
        name = _local(name)
    return name if "://" in name else os.path.abspath(os.path.expanduser(name))
