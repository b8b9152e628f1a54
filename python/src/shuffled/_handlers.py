"""Refuses handlers whose body a consumer would never run."""

import inspect
from collections.abc import Coroutine

_USE_ASYNC = "Consumer cannot await it: use a plain function, or AsyncConsumer"


def check(name: str, handler: object, *, awaited: bool) -> None:
    """Check a handler that a consumer is given."""
    if not callable(handler):
        raise TypeError(f"{name} must be callable, not {type(handler).__name__}")
    for function in (handler, type(handler).__call__):
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(f"{name} is a generator function, which would not run: remove yield")
        if inspect.iscoroutinefunction(function) and not awaited:
            raise TypeError(f"{name} is an async function, and {_USE_ASYNC}")


def check_result(result: object) -> None:
    """Check what a handler has returned to a consumer that does not await."""
    if isinstance(result, Coroutine):
        result.close()
        raise TypeError(f"on_event or on_confirm_needed returned {result!r}, and {_USE_ASYNC}")
