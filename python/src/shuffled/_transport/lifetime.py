"""What becomes of a client that is dropped, left open at exit, or inherited through fork."""

import atexit
import multiprocessing
import multiprocessing.util
import os
import weakref
from collections.abc import Callable
from typing import TypeAlias

from .._errors import ClosedError
from .monitor import Monitor

Abandoner: TypeAlias = "weakref.finalize[[], object]"

# A link's thread keeps its monitor here for as long as it has anything left to say.
_abandoners: weakref.WeakKeyDictionary[Monitor, Abandoner] = weakref.WeakKeyDictionary()
_hooked_children: set[int] = set()


def track(client: object, monitor: Monitor, abandon: Callable[[], None]) -> Abandoner:
    """Call abandon once client can no longer be used, unless the result is detached first.

    It must neither wait nor refer to client.
    """
    finalizer = weakref.finalize(client, abandon)
    finalizer.atexit = False
    _abandoners[monitor] = finalizer
    if multiprocessing.parent_process() and os.getpid() not in _hooked_children:
        # A child of multiprocessing may leave without running atexit's functions.
        _hooked_children.add(os.getpid())
        multiprocessing.util.Finalize(None, _at_exit, exitpriority=0)
    return finalizer


def _at_exit() -> None:
    clients = list(_abandoners.items())
    for _, finalizer in clients:
        if details := finalizer.detach():
            details[1]()
    for monitor, _ in clients:
        monitor.join()


def _after_fork() -> None:
    for monitor, finalizer in list(_abandoners.items()):
        finalizer.detach()
        monitor.disown(
            ClosedError(
                f"this client was made in process {os.getppid()}, and does not survive fork: "
                "make one in the child"
            )
        )
    _abandoners.clear()


atexit.register(_at_exit)
os.register_at_fork(after_in_child=_after_fork)
