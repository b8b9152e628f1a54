"""A job's worker processes: starting them, hearing from them, and stopping them."""

import contextlib
import multiprocessing.connection
import pickle
import signal
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

from .._daemon import Daemon, describe_exit
from .._errors import ClosedError, ConsumerLostError, WorkerError, stray_stop
from .._producer import Producer
from .worker import Failure, Task, work

_CHECK_SECONDS = 0.1
_STOP_SECONDS = 1.0  # between SIGTERM and SIGKILL
_EXIT_SECONDS = 10.0  # for workers that have reported to exit by themselves
_STARTED, _RESULT, _DONE = 1, 2, 3  # a worker's reports


class _Interrupted(BaseException):
    """Raised in the thread that reads the data, once no worker has a use for more."""


class Pool:
    """The workers of one job, and a thread that waits for their reports."""

    def __init__(self, context: Any, daemon: Daemon, *, for_polars: bool) -> None:
        self._context = context
        self._for_polars = for_polars  # that is why the start method is not fork
        self._daemon = daemon
        self._workers: list[tuple[BaseProcess, Connection]] = []
        self._reports: Counter[int] = Counter()
        self._results: dict[int, Any] = {}
        self._failure: BaseException | None = None
        self._settled = False  # every result is in, or the job has failed
        self._watcher: threading.Thread | None = None
        self._closing = False

    def start(self, task: Task, workers: int) -> None:
        """Start the processes. It comes before any thread of the job's, for the sake of fork."""
        for index in range(workers):
            reader, writer = self._context.Pipe(duplex=False)
            name = f"shuffled worker {index}"
            process = self._context.Process(target=work, args=(task, index, writer), name=name)
            self._workers.append((process, reader))
            try:
                process.start()
            except (pickle.PicklingError, AttributeError, TypeError) as error:
                other = "" if self._for_polars else ", or pass start_method='fork'"
                raise TypeError(
                    f"under {self._method()}, the function must be picklable ({error}): "
                    f"define it at the top of a module{other}"
                ) from error
            except StopIteration as error:
                raise stray_stop("pickling the function") from error
            finally:
                writer.close()

    def supervise(self, feed: Callable[[], None], producer: Producer) -> list[Any]:
        """Call feed in this thread, which a database cursor may need, and return the results."""
        try:
            with _interruptible() as interrupt:
                self._watcher = threading.Thread(
                    target=self._watch, args=(interrupt, producer), name="shuffled job", daemon=True
                )
                self._watcher.start()
                feed()
            producer.close()
            self._watcher.join()
        except ConsumerLostError:
            if self._watcher:  # a worker has aborted, and its report says why
                self._watcher.join()
            if self._failure is None:
                raise
        except (_Interrupted, ClosedError):
            if not self._settled:
                raise
        if self._failure is not None:
            raise self._failure
        self._join(_EXIT_SECONDS)
        return [self._results[index] for index in range(len(self._workers))]

    def close(self) -> None:
        """Stop every worker that is still running."""
        self._closing = True
        started = [process for process, _ in self._workers if process.pid is not None]
        try:
            for process in started:
                process.terminate()
            self._join(_STOP_SECONDS)
        finally:
            for process in started:
                process.kill()
                process.join()
        if self._watcher:
            self._watcher.join(_STOP_SECONDS)
        for _, pipe in self._workers:
            pipe.close()

    def _method(self) -> str:
        why = " (which run chose because Polars is imported, and hangs after a fork)"
        return f"{self._context.get_start_method()}{why if self._for_polars else ''}"

    def _join(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        for process, _ in self._workers:
            if process.pid is not None:
                process.join(max(deadline - time.monotonic(), 0))

    def _watch(self, interrupt: Callable[[], None], producer: Producer) -> None:
        try:
            while len(self._results) < len(self._workers):
                if self._closing:
                    return
                self._collect()
            for index, result in self._results.items():
                if isinstance(result, Failure):
                    raise result.error(index)
        except BaseException as failure:
            self._failure = failure
        self._settled = True
        interrupt()
        producer.abort("a worker failed" if self._failure else "every worker has returned")

    def _collect(self) -> None:
        self._daemon._check()
        pending = {i: w for i, w in enumerate(self._workers) if self._reports[i] < _DONE}
        multiprocessing.connection.wait([pipe for _, pipe in pending.values()], _CHECK_SECONDS)
        for index, (process, pipe) in pending.items():
            # A child of the worker's may keep the pipe open after the worker's death.
            if not process.is_alive() or pipe.poll():
                report = self._receive(index, process, pipe)
                self._reports[index] += 1
                if self._reports[index] == _RESULT:
                    self._results[index] = report
                if isinstance(report, Failure):
                    self._reports[index] = _DONE

    def _receive(self, index: int, process: BaseProcess, pipe: Connection) -> Any:
        pickled = None
        with contextlib.suppress(EOFError, OSError):
            pickled = pipe.recv_bytes() if pipe.poll() else None
        if pickled is None:
            raise self._death(index, process)
        try:
            report = pickle.loads(pickled)
        except StopIteration as error:
            raise stray_stop("unpickling a result") from error
        if isinstance(report, Failure) and not report.secondary:
            raise report.error(index)
        return report

    def _death(self, index: int, process: BaseProcess) -> WorkerError:
        process.join(_STOP_SECONDS)
        how = "closed its pipe" if process.exitcode is None else describe_exit(process.exitcode)
        when = "while the job was going on" if index in self._results else "before it had a result"
        if self._reports[index] < _STARTED and self._context.get_start_method() != "fork":
            when += (
                f". Under {self._method()}, each worker first imports the main script: call run "
                'under `if __name__ == "__main__":`, and define the function at the top of a module'
            )
        return WorkerError(f"worker {index} (pid {process.pid}) {how} {when}")


@contextlib.contextmanager
def _interruptible() -> Iterator[Callable[[], None]]:
    """Yield a function with which another thread can raise _Interrupted in this block.

    That ends a wait inside the application's iterator, as Ctrl-C would. It takes the main
    thread, and a signal that nobody uses; otherwise the function does nothing.
    """
    main = threading.main_thread()
    if threading.current_thread() is not main or signal.getsignal(signal.SIGURG) != signal.SIG_DFL:
        yield lambda: None
        return
    asked, active = False, True

    def interrupt() -> None:
        nonlocal asked
        asked = True
        if active and main.ident:
            signal.pthread_kill(main.ident, signal.SIGURG)

    def handle(*_: object) -> None:
        if asked and active:
            signal.signal(signal.SIGURG, signal.SIG_DFL)
            raise _Interrupted

    signal.signal(signal.SIGURG, handle)
    try:
        yield interrupt
    finally:
        active = False
        signal.signal(signal.SIGURG, signal.SIG_DFL)
