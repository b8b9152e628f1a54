"""A private daemon, which lives no longer than the process that started it."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from types import TracebackType
from typing import NoReturn

from . import _checks
from ._command import find_command
from ._errors import DaemonError, InvalidError

_START_SECONDS = 30
_MAX_KEEP_SECONDS = 10**9
_MAX_DIRECTORY_BYTES = 70  # a socket's whole path has at most 103 on macOS

# The guard reads the daemon's process id from a pipe whose other end only the parent keeps.
# The pipe ends however the parent does, even by SIGKILL.
_GUARD = 'read pid; read end; kill -KILL "$pid"; rm -rf -- "$1"'
_LAUNCH = 'echo $$; exec "$@" >/dev/null'

_running: set["Daemon"] = set()


class Daemon:
    """Starts a daemon on a Unix socket that only this user can reach.

    It stops at close, at the end of a with block, or when this process ends in any way. It
    stops at once, so close its clients first. Ctrl-C in a terminal does not reach it.

    Args:
        memory: The bound on its memory, such as "1GiB". The default is the command's.
        data_dir: A directory for stored exchanges, which is made if need be. It is left in
            place, and a later daemon finds all that was committed there.
        disk: The bound on the files in data_dir, such as "100GiB".
        keep: The seconds that a stored run may go unused. The default is a day.

    Attributes:
        addr: What to give producers and consumers as addr, in any process.
        pid: Its process id.
    """

    def __init__(
        self,
        *,
        memory: str | int | None = None,
        data_dir: str | os.PathLike[str] | None = None,
        disk: str | int | None = None,
        keep: float | None = None,
    ) -> None:
        flags = ["--listen=unix:socket", "--admin=off", "--log-level=error", "--log-format=console"]
        flags += _flags(memory, data_dir, disk, keep)
        command = find_command()
        too_long = len(os.fsencode(tempfile.gettempdir())) > _MAX_DIRECTORY_BYTES
        directory = Path(tempfile.mkdtemp(prefix="shuffled-", dir="/tmp" if too_long else None))
        self.addr = f"unix:{directory / 'socket'}"
        self._log = directory / "log"
        with contextlib.ExitStack() as stack:
            stack.callback(shutil.rmtree, directory, ignore_errors=True)
            self._start([str(Path(command).absolute()), "serve", *flags], directory, stack)
            self._await_socket(directory / "socket")
            self._stack = stack.pop_all()
        self.pid = self._process.pid
        _running.add(self)

    def __enter__(self) -> "Daemon":
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a daemon cannot be copied or sent to another process: pass its addr")

    def close(self) -> None:
        """Stop the daemon, and remove its socket. In a forked child this does nothing."""
        _running.discard(self)
        self._stack.close()

    def _check(self) -> None:
        """Raise DaemonError, with the daemon's last words, if it has exited."""
        if (status := self._process.poll()) is not None:
            self._guard.kill()  # the process id is free for another to take
            words = self._log.read_text(errors="replace").strip() if self._log.exists() else ""
            raise DaemonError(f"the daemon {describe_exit(status)}. {words[-2000:]}".strip())

    def _start(self, command: list[str], directory: Path, stack: contextlib.ExitStack) -> None:
        guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD, "shuffled-guard", directory],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={"PATH": os.defpath},
            start_new_session=True,
        )
        self._guard = stack.enter_context(guard)
        stack.callback(guard.kill)
        # The variables are meant for the user's own daemon, and could open this one to others.
        env = {name: text for name, text in os.environ.items() if not name.startswith("SHUFFLED_")}
        with self._log.open("wb") as log:
            process = subprocess.Popen(
                ["/bin/sh", "-c", _LAUNCH, "shuffled", *command],
                stdin=subprocess.DEVNULL,
                stdout=guard.stdin,
                stderr=log,
                cwd=directory,
                env=env,
                start_new_session=True,
            )
        self._process = stack.enter_context(process)
        stack.callback(process.kill)

    def _await_socket(self, path: Path) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline:
            self._check()
            with socket.socket(socket.AF_UNIX) as probe:
                if probe.connect_ex(str(path)) == 0:
                    return
            time.sleep(0.002)
        raise DaemonError(f"the daemon was not listening after {_START_SECONDS} s")

    def _disown(self) -> None:
        """In a forked child, leave the daemon to the parent."""
        self._stack.pop_all()
        if self._guard.stdin:
            self._guard.stdin.close()


def _flags(
    memory: str | int | None,
    data_dir: str | os.PathLike[str] | None,
    disk: str | int | None,
    keep: float | None,
) -> list[str]:
    values: dict[str, object] = {"memory": memory, "disk": disk}
    if data_dir == "":
        raise InvalidError("data_dir is empty; name a directory, or give None")
    if data_dir is not None:
        values["data-dir"] = Path(data_dir).absolute()  # the daemon runs in another directory
    elif (disk, keep) != (None, None):
        raise InvalidError("disk and keep are for stored exchanges, so they need data_dir")
    if keep is not None:
        values["keep"] = f"{_checks.seconds('keep', keep, 0.001, _MAX_KEEP_SECONDS):f}s"
    return [f"--{name}={value}" for name, value in values.items() if value is not None]


def describe_exit(status: int) -> str:
    """Return words for how a process ended, given its status as subprocess reports it."""
    return f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"


def _after_fork() -> None:
    for daemon in _running:
        daemon._disown()
    _running.clear()


os.register_at_fork(after_in_child=_after_fork)
