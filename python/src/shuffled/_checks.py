"""Checks of arguments, whose errors name the value and the limit."""

import contextlib
import operator
from collections.abc import Iterator, Sequence
from typing import Any

from ._errors import InvalidError


def integer(name: str, value: Any, low: int, high: int) -> int:
    """Return value, which may be of any integer type, as an int from low to high."""
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an int, not {type(value).__name__}") from None
    if not low <= number <= high:
        raise InvalidError(f"{name} is {number}; it must be from {low} to {high}")
    return number


def seconds(name: str, value: object, low: float, high: float) -> float:
    """Return value as a duration from low to high."""
    if not isinstance(value, int | float):
        raise TypeError(f"{name} must be a number of seconds, not {type(value).__name__}")
    if not low <= value <= high:
        raise InvalidError(f"{name} is {value}; it must be from {low} to {high} seconds")
    return value


def text(name: str, value: object, low: int, high: int) -> bytes:
    """Return value as UTF-8 of low to high bytes. The error never shows it."""
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a str, not {type(value).__name__}")
    data = value.encode(errors="surrogateescape")
    if not low <= len(data) <= high:
        raise InvalidError(f"{name} has {len(data)} bytes; it must have {low} to {high}")
    return data


def choice(name: str, value: str, choices: Sequence[str]) -> int:
    """Return value's place among choices."""
    if value not in choices:
        raise InvalidError(f"{name} is {value!r}; it must be one of {', '.join(choices)}")
    return choices.index(value)


@contextlib.contextmanager
def extra(name: str, feature: str) -> Iterator[None]:
    """Guard imports of optional packages, so that their absence names the extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{feature} needs {error.name}: pip install 'shuffled[{name}]'", name=error.name
        ) from error
