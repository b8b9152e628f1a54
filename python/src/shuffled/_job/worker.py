"""What a worker process does, and what it reports."""

import contextlib
import gc
import multiprocessing
import os
import pickle
import signal
import threading
import traceback
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from .._consumer import Consumer
from .._errors import ConsumerLostError, Error, WorkerError, stray_stop


class Task(NamedTuple):
    """What every worker of a job is given."""

    function: Callable[[Any], Any]
    exchange: str
    link: dict[str, Any]  # the consumer's settings
    open_share: Callable[[Consumer], Any]


class Failure(NamedTuple):
    """A worker's exception."""

    traceback: str
    pickled: bytes  # empty if it cannot be
    secondary: bool  # it came after another worker's abort

    def error(self, index: int) -> BaseException:
        """Return the exception, caused by one that shows where the worker was."""
        cause = WorkerError(f"worker {index} failed:\n\n{self.traceback}")
        try:
            error: BaseException = pickle.loads(self.pickled)
        except Exception:
            return cause
        error.__cause__ = cause
        return error


def work(task: Task, index: int, pipe: Connection) -> None:
    """Run the function over one share, and report three times, or until a report is a Failure.

    The reports say that the process has started, what the result is, and that the rest of the
    share has been dropped, which lets the other workers' records through.
    """
    # Ctrl-C reaches the parent too, which stops its workers with SIGTERM. A handler, unlike
    # SIG_IGN, is not passed on to the programs that the function starts.
    signal.signal(signal.SIGINT, lambda *_: None)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    gc.freeze()  # or each full collection would walk, and so copy, all that a fork inherited
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    consumer = None
    try:
        pipe.send(None)
        consumer = Consumer(task.exchange, index=index, **task.link)
        result = _result(task, consumer)
        try:
            pipe.send(result)
        except StopIteration as error:
            raise stray_stop("pickling the result") from error
        for _ in consumer.batches():
            pass
        pipe.send(None)
    except BaseException as error:
        run_error = consumer._session.error if consumer else None
        # The report goes first, so that the parent has the cause when the abort's effects come.
        pipe.send(_failure(error, secondary=isinstance(run_error, ConsumerLostError)))
        if consumer:
            with contextlib.suppress(Error):  # the parent ends the job in any case
                consumer.abort(repr(error))


def _result(task: Task, consumer: Consumer) -> Any:
    try:
        result = task.function(task.open_share(consumer))
    except StopIteration as error:
        raise stray_stop("the function") from error
    if isinstance(result, Iterator):  # which could not be read once this process is gone
        result = list(result)
    consumer._raise_if_failed()  # the function may have caught what cut its share short
    return result


def _failure(error: BaseException, *, secondary: bool) -> Failure:
    text = "".join(traceback.format_exception(error)).rstrip()
    try:
        # SystemExit and its kind would end the caller as if that were its own wish.
        return Failure(
            text, pickle.dumps(error) if isinstance(error, Exception) else b"", secondary
        )
    except Exception:
        return Failure(text, b"", secondary)


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
