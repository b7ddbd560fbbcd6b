"""Options in JSON or TOML."""

import contextlib
import functools
import json
import re
import warnings
from collections.abc import Iterator
from typing import Any, TypeVar

from esker._native.openpmd import DatasetOptions, Options, merge_options

from ._errors import ErrorBackendConfigSchema, ErrorWrongAPIUsage

_Parsed = TypeVar("_Parsed", Options, DatasetOptions)
# What tunes a flush of openPMD-api's, and changes nothing in a file.
_FLUSH_TUNING = re.compile(
    r"adios2\.engine\.preferred_flush_target = (buffer|disk)(_override)?|hdf5\.independent_stores = .*",
    re.IGNORECASE,
)


def as_text(options: Any) -> str:
    return options if isinstance(options, str) else json.dumps(options)


@contextlib.contextmanager
def _as_schema_errors() -> Iterator[None]:
    try:
        yield
    except ErrorWrongAPIUsage as error:
        raise ErrorBackendConfigSchema(*error.args) from None


def parse(kind: type[_Parsed], text: str) -> _Parsed:
    with _as_schema_errors():
        options = kind(text)
    if unused := options.unused():
        warnings.warn(f"these options mean nothing to Esker: {', '.join(unused)}", stacklevel=3)
    return options


@functools.lru_cache(64)
def for_dataset(text: str) -> DatasetOptions:
    """A writer gives the same few in every iteration."""
    return parse(DatasetOptions, text)


def _settings(table: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _settings(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key} = {value}"


def check_flush(options: Any) -> None:
    """A flush applies no options, so it names those that ask for more than tuning."""
    if options == "{}":
        return
    with _as_schema_errors():
        table = json.loads(merge_options("{}", as_text(options)))
    if not isinstance(table, dict):
        raise ErrorBackendConfigSchema(f"the options of a flush must be a table, not {table}")
    if unused := [each for each in _settings(table) if not _FLUSH_TUNING.fullmatch(each)]:
        warnings.warn(f"these options mean nothing to a flush in Esker: {', '.join(unused)}", stacklevel=3)


def merge_json(default_value: str = "{}", overwrite: str = "{}") -> str:
    """Lays one set of options over another. A null removes a key."""
    return merge_options(default_value, overwrite)
