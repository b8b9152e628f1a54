"""The private daemon."""

import os
import signal
import stat
from pathlib import Path

import pytest
from harness import is_running, until

from shuffled import Consumer, Daemon, DaemonError, Producer

pytestmark = pytest.mark.usefixtures("on_path")


def directory_of(addr):
    return Path(addr.removeprefix("unix:")).parent


def test_daemon_is_private_and_leaves_nothing(monkeypatch, tmp_path):
    long = tmp_path / ("it's, $long " * 12)
    long.mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(long))
    monkeypatch.setenv("SHUFFLED_TOKEN", "for another daemon")
    with (
        Daemon() as daemon,
        Producer("x", consumers=1, addr=daemon.addr) as p,
        Consumer("x", addr=daemon.addr) as c,
    ):
        assert stat.S_IMODE(directory_of(daemon.addr).stat().st_mode) == 0o700
        p.send("k", b"v")
        assert next(c).value == b"v"
        p.abort()
    assert not is_running(daemon.pid)
    assert not directory_of(daemon.addr).exists()
    daemon.close()


@pytest.mark.parametrize("end", [signal.SIGKILL, signal.SIGTERM, None])
def test_daemon_never_outlives_its_parent(script, cleanup, end):
    process = script(f"""
import os, shuffled, signal, threading
daemons = []
thread = threading.Thread(target=lambda: daemons.append(shuffled.Daemon()))
thread.start(), thread.join()
if not (child := os.fork()):
    daemons[0].close()
    print(os.getpid(), daemons[0].pid, daemons[0].addr, flush=True)
    signal.pause()
if {end is not None}:
    signal.pause()
""")
    child, pid, addr = process.stdout.readline().split()
    cleanup.callback(os.kill, int(child), signal.SIGKILL)
    if end:
        assert is_running(pid)
        process.send_signal(end)
    until(lambda: not is_running(pid) and not directory_of(addr).exists())


def test_daemon_that_cannot_start_says_why():
    with pytest.raises(DaemonError, match=r"exited with status.*32"):
        Daemon(memory="1MiB")


def test_missing_command_says_how_to_get_it(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(DaemonError, match="install a wheel"):
        Daemon()
