"""cftime's date functions. cftime is imported when one is first called."""

import importlib
from typing import Any


def _cftime() -> Any:
    try:
        return importlib.import_module("cftime")
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            "the date functions need cftime: pip install cftime", name="cftime"
        ) from error


def date2num(*arguments: Any, **options: Any) -> Any:
    """`cftime.date2num`: dates as numbers in the given units and calendar."""
    return _cftime().date2num(*arguments, **options)


def num2date(*arguments: Any, **options: Any) -> Any:
    """`cftime.num2date`: numbers in the given units and calendar as dates."""
    return _cftime().num2date(*arguments, **options)


def date2index(*arguments: Any, **options: Any) -> Any:
    """`cftime.date2index`: the places of dates along a time variable."""
    return _cftime().date2index(*arguments, **options)
