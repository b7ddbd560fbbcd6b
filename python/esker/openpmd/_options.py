"""Options in JSON or TOML."""

import functools
import json
import warnings
from typing import Any, TypeVar

from esker._native.openpmd import DatasetOptions, Options, merge_options

from ._errors import ErrorBackendConfigSchema, ErrorWrongAPIUsage

_Parsed = TypeVar("_Parsed", Options, DatasetOptions)


def as_text(options: Any) -> str:
    return options if isinstance(options, str) else json.dumps(options)


def parse(kind: type[_Parsed], text: str) -> _Parsed:
    try:
        options = kind(text)
    except ErrorWrongAPIUsage as error:
        raise ErrorBackendConfigSchema(*error.args) from None
    if unused := options.unused():
        warnings.warn(f"these options mean nothing to Esker: {', '.join(unused)}", stacklevel=3)
    return options


@functools.lru_cache(64)
def for_dataset(text: str) -> DatasetOptions:
    """A writer gives the same few in every iteration."""
    return parse(DatasetOptions, text)


def merge_json(default_value: str = "{}", overwrite: str = "{}") -> str:
    """Lays one set of options over another. A null removes a key."""
    return merge_options(default_value, overwrite)
