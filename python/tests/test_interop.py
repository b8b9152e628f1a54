"""Go and Python at opposite ends."""

import asyncio
import itertools
import subprocess
import sys
import threading
from collections import Counter

import ledger
import pytest
from harness import PATIENCE, ROOT, background

from shuffled import Consumer

RECORDS = 20_000
COMPRESSION = ["none", "zstd", "none"]  # by index


def run_to_end(process):
    output, _ = process.communicate()
    assert process.returncode == 0
    return output.splitlines()


class Havoc:
    """Cuts every link again and again, and at some of the cuts kills the daemon too."""

    def __init__(self, daemon, proxy, seed):
        self.kills = 0
        self._daemon = daemon
        self._cuts = itertools.count(1)
        self._lock = threading.Lock()
        proxy.cut_at_random(seed, 300_000, self._on_cut)

    def _on_cut(self):
        with self._lock:
            if next(self._cuts) in (2, 6, 10):
                self._daemon.restart()
                self.kills += 1


@pytest.mark.parametrize("daemons", [1, 2])
@pytest.mark.parametrize(
    ("sending", "reading"),
    [("go", "python"), ("python", "go"), ("go", "asyncio"), ("asyncio", "go")],
)
def test_ledger_is_clean_through_kills_and_cuts(
    binaries, spawn, new_daemon, new_proxy, sending, reading, daemons
):
    addrs, havocs = [], []
    for seed in range(daemons):
        daemon = new_daemon()
        proxy = new_proxy(daemon)
        addrs.append(proxy.addr)
        havocs.append(Havoc(daemon, proxy, seed))

    def go(*flags):
        return background(run_to_end, spawn(binaries / "peer", *flags, stdout=subprocess.PIPE))

    def produce(i):
        addr = addrs[i % daemons]
        settings = {"addr": addr, "producers": 2, "consumers": 3, "compression": COMPRESSION[i]}
        if sending == "python":
            return background(ledger.produce, i, RECORDS, **settings)
        if sending == "asyncio":
            return background(asyncio.run, ledger.produce_async(i, RECORDS, **settings))
        return go(
            f"-addr={addr}", f"-index={i}", f"-records={RECORDS}", "-producers=2", "-consumers=3"
        )

    def consume(i):
        settings = {"addr": addrs, "compression": COMPRESSION[i]}
        if reading == "python":
            return background(ledger.consume, i, **settings)
        if reading == "asyncio":
            return background(asyncio.run, ledger.consume_async(i, **settings))
        return go(f"-addr={','.join(addrs)}", f"-index={i}")

    consumers = [consume(i) for i in range(3)]
    for sent in [produce(i) for i in range(2)]:
        sent.result(PATIENCE)
    ledger.audit([c.result(PATIENCE) for c in consumers], 2, RECORDS)
    assert [havoc.kills for havoc in havocs] == [3] * daemons


def test_send_command_feeds_python(binaries, daemon, spawn, consumer, tmp_path):
    (tmp_path / "in.csv").write_text("id,name\n-7,ann\n42,bo\n")
    flags = ["--exchange=x", "--consumers=1", "--key=csv:id", "--key-type=int32"]
    send = spawn(binaries / "shuffled", "send", "--addr", daemon.addr, *flags, tmp_path / "in.csv")
    c = consumer()
    assert c.schema() == "id,name"
    assert [(r.key, r.value) for r in c] == [(-7, b"-7,ann"), (42, b"42,bo")]
    assert send.wait() == 0


@pytest.mark.parametrize(
    ("texts", "header", "rows"),
    [
        (["", "ID,Name\n1,a\n", "id, name\n2,b\n"], "ID,Name", [b"1,a", b"2,b"]),
        (["", "", ""], "", []),
    ],
)
def test_schema_is_the_first_real_header(binaries, new_daemon, texts, header, rows):
    addrs = [new_daemon().addr, new_daemon().addr]
    send = [binaries / "shuffled", "send", "-e", "x", "-c", "1", "-p", "3", "-k", "csv:id"]

    def read():
        with Consumer("x", addr=addrs) as c:
            return c.schema(timeout=PATIENCE), [r.value for r in c]

    result = background(read)
    for i, text in enumerate(texts):
        command = [*send, f"--index={i}", f"--addr={addrs[i % 2]}"]
        subprocess.run(command, input=text.encode(), check=True, timeout=PATIENCE)
    assert result.result(PATIENCE) == (header, rows)


def test_tuple_is_the_commands_composite_key(binaries, daemon, spawn, producer, consumer, tmp_path):
    (tmp_path / "in.csv").write_text("id,name\n-7,é\n", encoding="utf-8")
    flags = ["--exchange=x", "--consumers=1", "--key=csv:name", "--key=csv:id"]
    spawn(binaries / "shuffled", "send", "--addr", daemon.addr, *flags, tmp_path / "in.csv")
    producer("y").send(("é", -7), b"")
    assert next(consumer()).key == next(consumer("y")).key


def test_python_feeds_recv_command(binaries, daemon, spawn, producer):
    flags = ["--addr", daemon.addr, "--exchange=x", "--index=0", "--header"]
    recv = spawn(binaries / "shuffled", "recv", *flags, stdout=subprocess.PIPE)
    with producer(schema="name") as p:
        p.send("k", "café".encode())
    assert run_to_end(recv) == ["name", "café"]


def test_example_counts_words(binaries, daemon, spawn, monkeypatch):
    monkeypatch.setenv("SHUFFLED_RUN", "monday")
    text = ROOT / "docs/protocol.md"
    script = ROOT / "examples/python-workers/worker.py"
    workers = [
        spawn(sys.executable, script, "--addr", daemon.addr, i, stdout=subprocess.PIPE)
        for i in range(2)
    ]
    with text.open() as stdin:
        assert spawn(binaries / "python-workers", "-addr", daemon.addr, stdin=stdin).wait() == 0
    counts = Counter(text.read_text(encoding="utf-8").lower().split())
    printed = [line for worker in workers for line in run_to_end(worker)]
    assert sorted(printed) == sorted(f"{n} {word}" for word, n in counts.items())
