"""Stored exchanges over bad links and secure ones, with Go at the other end."""

import asyncio
import itertools
import os
import ssl
import subprocess
import threading

import ledger
import pytest
from harness import PATIENCE, background

from shuffled import (
    AsyncConsumer,
    AsyncProducer,
    Consumer,
    Producer,
    UnauthorizedError,
    consumer_of,
)

RECORDS = 12_000
CONSUMERS = 3
SHAPE = {"producers": 2, "consumers": CONSUMERS, "store": True, "buffer_bytes": 200_000}


def pairs(producer):
    return [ledger.record(producer, n) for n in range(1, RECORDS + 1)]


def expected(producer, channel):
    owners = {key: consumer_of(key, CONSUMERS) for key in {key for key, _ in pairs(0)}}
    return [value.decode() for key, value in pairs(producer) if owners[key] == channel]


def write(index, **settings):
    with Producer("x", index=index, **SHAPE, **settings) as producer:
        producer.send_batch(pairs(index))


async def write_async(index, **settings):
    async with AsyncProducer("x", index=index, **SHAPE, **settings) as producer:
        await producer.send_batch(iter(pairs(index)))


def read(index, **settings):
    with Consumer("x", index=index, **settings) as consumer:
        return [record.value.decode() for record in consumer]


async def read_async(index, **settings):
    async with AsyncConsumer("x", index=index, **settings) as consumer:
        return [record.value.decode() async for batch in consumer.batches() for record in batch]


def audit(values, channels):
    """Check that each producer's records for each channel came once, and in order."""
    shares = [expected(producer, channel) for producer in range(2) for channel in channels]
    assert len(values) == sum(map(len, shares))
    for share in shares:
        members = set(share)
        assert [value for value in values if value in members] == share


class Havoc:
    """Cuts every link again and again, and at the second cut of a phase kills the daemon too."""

    def __init__(self, daemon, proxy, seed):
        self.kills = 0
        self._daemon = daemon
        self._lock = threading.Lock()
        self.next_phase()
        proxy.cut_at_random(seed, 300_000, self._on_cut)

    def next_phase(self):
        self._cuts = itertools.count(1)

    def _on_cut(self):
        with self._lock:
            if next(self._cuts) == 2:
                self._daemon.restart()
                self.kills += 1


@pytest.mark.parametrize("writing", ["go", "python"])
def test_records_get_through_kills_and_cuts(binaries, new_daemon, new_proxy, tmp_path, writing):
    daemons = [new_daemon(f"--data-dir={tmp_path / name}") for name in "ab"]
    proxies = [new_proxy(daemon) for daemon in daemons]
    havocs = [Havoc(*both, seed) for seed, both in enumerate(zip(daemons, proxies, strict=True))]
    addrs = [proxy.addr for proxy in proxies]

    def go(*arguments, text=""):
        command = [binaries / "shuffled", *arguments, "--exchange=x"]
        done = subprocess.run(command, input=text, capture_output=True, encoding="utf-8")
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    def send(i):
        flags = [f"--index={i}", f"--addr={addrs[i]}", "-p", "2", "-c", str(CONSUMERS)]
        text = "".join(f"{key} {value.decode()}\n" for key, value in pairs(i))
        go("send", "--store", "--key=regex:^(\\S+)", *flags, text=text)

    if writing == "go":
        writers = [background(send, i) for i in range(2)]
    else:
        writers = [
            background(write, 0, addr=addrs[0], checksum=True),
            background(asyncio.run, write_async(1, addr=addrs[1], compression="zstd")),
        ]
    for writer in writers:
        writer.result(PATIENCE)
    for havoc in havocs:
        havoc.next_phase()
    if writing == "go":
        whole = background(read, range(CONSUMERS), addr=addrs)
        one = background(asyncio.run, read_async(1, addr=addrs, compression="zstd"))
        for lines, channels in (whole, range(CONSUMERS)), (one, [1]):
            audit([line.split()[1] for line in lines.result(PATIENCE)], channels)
    else:
        audit(go("recv", f"--addr={','.join(addrs)}", "--index=0-2"), range(CONSUMERS))
    assert havocs[0].kills == 2


def test_damage_on_the_link_is_not_blamed_on_the_file(new_daemon, new_proxy, tmp_path):
    daemon = new_daemon(f"--data-dir={tmp_path}")
    for index in range(2):
        write(index, addr=daemon.addr)
    proxy, chunks = new_proxy(daemon), itertools.count()

    def garble(data, to_daemon):
        harmed = not to_daemon and len(data) > 1000 and next(chunks) in (1, 5)
        return data[:-1] + bytes([data[-1] ^ 1]) if harmed else data

    proxy.new_filter = lambda: garble
    audit(read(range(CONSUMERS), addr=proxy.addr), range(CONSUMERS))
    assert proxy.connections > 1


def test_token_and_tls(new_daemon, certificate, tmp_path):
    cert, key = certificate
    flags = [f"--data-dir={tmp_path}", f"--tls-cert={cert}", f"--tls-key={key}"]
    daemon = new_daemon(*flags, env={**os.environ, "SHUFFLED_TOKEN": "sesame"})
    link = {"addr": f"127.0.0.1:{daemon.port}", "tls": ssl.create_default_context(cafile=cert)}
    for index in range(2):
        write(index, token="sesame", **link)
    audit(read(2, token="sesame", buffer_bytes=1, **link), [2])
    for call, index in (write, 0), (read, range(2)):
        with pytest.raises(UnauthorizedError):
            call(index, token="barley", **link)
