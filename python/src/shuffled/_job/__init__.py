"""One call that does a whole job on this machine."""

import contextlib
import multiprocessing
import os
import secrets
import sys
from collections.abc import Callable, Iterable
from typing import Any, Literal, TypeVar

from .. import _checks
from .._daemon import Daemon
from .._options import MAX_GRACE_SECONDS, MAX_TIMEOUT_SECONDS
from .._producer import Producer
from .._protocol.declaration import MAX_PARALLELISM
from .._protocol.frames import MAX_RECORD_BYTES
from .._tables import TableLike
from .feeds import JobKey, open_feed
from .pool import Pool
from .worker import Task

R = TypeVar("R")
StartMethod = Literal["fork", "forkserver", "spawn"]

_EXCHANGE = "job"
_DAEMON_MIB = 512  # enough for the largest record
_DAEMON_MIB_PER_WORKER = 1


def run(
    function: Callable[[Any], R],
    data: Iterable[Any] | TableLike,
    *,
    key: JobKey,
    workers: int | None = None,
    start_method: StartMethod | None = None,
) -> list[R]:
    """Split data among worker processes by key, and return what function returns in each.

    All rows with one key reach one worker, in order. The data is read as the workers keep
    up. A worker's exception is raised here at once, with its traceback as the cause, and a
    worker that dies or calls sys.exit raises WorkerError. No process outlives the call.

    Args:
        function: Called once in each worker with its share: an iterator of records or, for
            tables, a pyarrow.RecordBatchReader. What it leaves unread is dropped, and once
            it has returned in every worker, no more of the data is read.
        data: An iterable of records that can be pickled. Or a pyarrow table or batch reader,
            a pandas or Polars frame, or an iterable of tables or frames.
        key: For tables, a column's name or a list of them. For records, a function that
            returns the key, or a record's index, item or attribute, or a list of those. A key
            is a str, an int, bytes, a date, a time, None or a tuple of those.
        workers: The number of processes. The default is one for each processor.
        start_method: As in multiprocessing, whose default applies, unless that is "fork" and
            Polars is loaded. Polars hangs in a forked child, so the default is then "spawn".

    Returns:
        Each worker's result. That of a key's worker is at consumer_of(key, workers).
    """
    if not callable(function):
        raise TypeError(f"function must be callable, not {type(function).__name__}")
    workers = _processors() if workers is None else workers
    workers = _checks.integer("workers", workers, 1, MAX_PARALLELISM)
    method = start_method or _default_start_method()
    for_polars = not start_method and method == "fork" and "polars" in sys.modules
    context = multiprocessing.get_context("spawn" if for_polars else method)
    feed = open_feed(data, key)
    with contextlib.ExitStack() as stack:
        memory = f"{_DAEMON_MIB + _DAEMON_MIB_PER_WORKER * workers}MiB"
        daemon = stack.enter_context(Daemon(memory=memory))
        # The pool sees a process die, so silence, as under a debugger, need not mean anything.
        link: dict[str, Any] = {
            "addr": daemon.addr,
            "run": secrets.token_hex(8),
            "timeout": MAX_TIMEOUT_SECONDS,
            "grace": MAX_GRACE_SECONDS,
        }
        pool = stack.enter_context(contextlib.closing(Pool(context, daemon, for_polars=for_polars)))
        pool.start(Task(function, _EXCHANGE, link, feed.open_share), workers)
        producer = Producer(
            _EXCHANGE, consumers=workers, max_record_bytes=MAX_RECORD_BYTES, **link, **feed.settings
        )
        stack.callback(producer.abort)
        return pool.supervise(lambda: feed.send(producer, workers), producer)


def _processors() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _default_start_method() -> str:
    chosen = multiprocessing.get_start_method(allow_none=True)
    return chosen or multiprocessing.get_all_start_methods()[0]
