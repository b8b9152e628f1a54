"""Daemons to kill, links to break, and ways to wait for both."""

import contextlib
import json
import random
import re
import selectors
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import Future
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PATIENCE = 60


def vectors(path):
    return json.loads((ROOT / path).read_text(encoding="utf-8"))


def snippets(path):
    """Return each Python block of a page, with the text block that follows it, if any."""
    page = (ROOT / path).read_text(encoding="utf-8")
    return re.findall(r"```python\n(.*?)```\n(?:\n```text\n(.*?)```)?", page, re.DOTALL)


def background(function, *args, **kwargs):
    """Call function in a thread that cannot keep a failed run from exiting."""
    future = Future()

    def call():
        try:
            future.set_result(function(*args, **kwargs))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    return future


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.005)


def is_running(pid):
    """Report whether a process exists, and is more than a zombie that awaits its parent."""
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


class Daemon:
    """A shuffled process. It listens on a Unix socket, which a restart can keep, and on TCP."""

    def __init__(self, binary, path, *flags, env=None):
        self.path = str(path)
        self.addr = f"unix:{path}"
        self._log = path.with_suffix(".log")
        self._env = env
        self._command = [binary, "serve", "--admin=off", "--log-format=json", "--memory=128MiB"]
        self._command += [f"--listen={self.addr}", "--listen=127.0.0.1:0", *flags]
        self.start()

    def start(self):
        with self._log.open("w") as log:
            self._process = subprocess.Popen(self._command, stderr=log, env=self._env)
        until(lambda: self._port() or self._process.poll() is not None)
        assert self._process.poll() is None, self._log.read_text()
        self.port = int(self._port()[1])

    def _port(self):
        return re.search(r'127\.0\.0\.1:(\d+)"', self._log.read_text())

    def kill(self):
        self._process.kill()
        self._process.wait()

    def terminate(self):
        self._process.terminate()

    def restart(self):
        self.kill()
        self.start()


class Proxy:
    """A TCP port in front of a daemon. A test's filter sees, and may change, all that passes."""

    def __init__(self, daemon, tcp=False):
        self.connections = 0
        self.new_filter = lambda: lambda data, to_daemon: data
        self._new_budget = lambda: sys.maxsize
        self._on_cut = None
        self._daemon = daemon
        self._tcp = tcp
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.addr = f"127.0.0.1:{self.port}"
        self._closed = False
        self._accepting = background(self._accept)

    def cut_at_random(self, seed, most_bytes, on_cut):
        """Cut each connection after a seeded number of bytes, swallowing what is in flight."""
        rng = random.Random(seed)
        self._new_budget = lambda: rng.randrange(1, most_bytes)
        self._on_cut = on_cut

    def close(self):
        self._closed = True
        socket.create_connection(("127.0.0.1", self.port)).close()
        self._accepting.result(PATIENCE)
        self._listener.close()

    def _accept(self):
        while True:
            client, _ = self._listener.accept()
            if self._closed:
                client.close()
                return
            self.connections += 1
            background(self._relay, client, self.new_filter(), self._new_budget())

    def _relay(self, client, filter_, budget):
        with (
            client,
            socket.socket(socket.AF_INET if self._tcp else socket.AF_UNIX) as daemon,
            selectors.DefaultSelector() as selector,
            contextlib.suppress(OSError),
        ):
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            daemon.connect(("127.0.0.1", self._daemon.port) if self._tcp else self._daemon.path)
            selector.register(client, selectors.EVENT_READ, daemon)
            selector.register(daemon, selectors.EVENT_READ, client)
            while True:
                for key, _ in selector.select():
                    data = key.fileobj.recv(1 << 16)
                    if not data:
                        return
                    key.data.sendall(filter_(data, key.data is daemon)[:budget])
                    budget -= len(data)
                    if budget <= 0:
                        self._on_cut()
                        return
