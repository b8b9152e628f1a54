"""Heartbeats, damage, security, and finding daemons."""

import os
import random
import socket
import ssl
import sys
import threading

import pytest
from harness import PATIENCE, background, until

from shuffled import ConflictError, InvalidError, UnauthorizedError, cancel
from shuffled._errors import Code
from shuffled._protocol.frames import Type, frame
from shuffled._protocol.messages import Close


def round_trip(p, c, count=3000):
    sent = [b"%100d" % n for n in range(count)]
    read = background(list, c)
    with p:
        p.send_batch(("k", value) for value in sent)
    assert [r.value for r in read.result(PATIENCE)] == sent


@pytest.mark.parametrize("role", ["producer", "consumer"])
def test_heartbeats_flow_while_the_application_does_nothing(request, daemon, new_proxy, role):
    proxy, beats = new_proxy(daemon), []

    def watch(data, to_daemon):
        if to_daemon and frame(Type.HEARTBEAT) in data:
            beats.append(data)
        return data

    proxy.new_filter = lambda: watch
    request.getfixturevalue(role)(addr=proxy.addr, timeout=0.3)
    until(lambda: len(beats) >= 4)


def test_silent_link_is_made_again(daemon, new_proxy, producer, consumer):
    proxy = new_proxy(daemon)
    silenced = 0

    def new_filter():
        number = proxy.connections
        return lambda data, to_daemon: b"" if number <= silenced else data

    proxy.new_filter = new_filter
    p, c = producer(addr=proxy.addr, timeout=0.3), consumer(addr=proxy.addr, timeout=0.3)
    p.send("k", b"before")
    assert next(c).value == b"before"
    silenced = proxy.connections
    round_trip(p, c)


@pytest.mark.parametrize("upstream", [True, False])
def test_checksum_keeps_damage_from_the_application(
    daemon, new_proxy, producer, consumer, upstream
):
    proxy, damaged = new_proxy(daemon), []

    def damage(data, to_daemon):
        if to_daemon != upstream or damaged or b"    " not in data:
            return data
        damaged.append(data)
        return data.replace(b"    ", b" !  ", 1)

    proxy.new_filter = lambda: damage
    round_trip(producer(addr=proxy.addr, checksum=True), consumer(addr=proxy.addr, checksum=True))
    assert damaged


def test_token(new_daemon, producer, consumer):
    addr = new_daemon(env={**os.environ, "SHUFFLED_TOKEN": "sesame"}).addr
    with pytest.raises(UnauthorizedError):
        producer(addr=addr).close()
    with pytest.raises(UnauthorizedError):
        next(consumer(addr=addr, token="barley"))
    round_trip(producer(addr=addr, token="sesame"), consumer(addr=addr, token="sesame"))


def test_tls_with_client_certificates(new_daemon, daemon, producer, consumer, certificate):
    cert, key = certificate
    port = new_daemon(f"--tls-cert={cert}", f"--tls-key={key}", f"--tls-client-ca={cert}").port
    addr = f"127.0.0.1:{port}"
    anonymous, tls = (ssl.create_default_context(cafile=cert) for _ in range(2))
    tls.load_cert_chain(cert, key)
    for wrong in (
        {"addr": addr},
        {"addr": addr, "tls": anonymous},
        {"addr": addr, "tls": ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)},
        {"addr": f"127.1:{port}", "tls": tls},  # the same host under a name not certified
        {"addr": f"127.0.0.1:{daemon.port}", "tls": tls},
    ):
        with pytest.raises(UnauthorizedError):
            producer(**wrong).close()
        with pytest.raises(UnauthorizedError):
            cancel("x", **wrong)
    with pytest.raises(InvalidError):
        cancel("x", addr=addr, tls=tls)
    round_trip(producer(addr=addr, tls=tls), consumer(addr=addr, tls=tls), 50_000)


def test_tls_handshake_that_the_daemon_times_out_is_tried_again(
    new_daemon, new_proxy, producer, consumer, certificate
):
    cert, key = certificate
    daemon = new_daemon(f"--tls-cert={cert}", f"--tls-key={key}", "--handshake-timeout=500ms")
    proxy = new_proxy(daemon, tcp=True)

    def hold_every_other_hello():
        held = proxy.connections % 2
        return lambda data, to_daemon: b"" if held and to_daemon else data

    proxy.new_filter = hold_every_other_hello
    tls = ssl.create_default_context(cafile=cert)
    p, c = producer(addr=proxy.addr, tls=tls), consumer(addr=daemon.addr)
    p.send("k", b"at the start")
    assert next(c).value == b"at the start"
    daemon.restart()
    round_trip(p, c)
    assert proxy.connections >= 4


@pytest.mark.parametrize(
    "answer",
    [Close(Code.UNAUTHORIZED, "no TLS").frame(), Close(Code.FINISHED).frame(), b"HTTP/1.1 503\r\n"],
    ids=["refusal", "finished", "http"],
)
def test_plain_text_cannot_end_a_link_on_which_tls_has_worked(
    new_daemon, new_proxy, producer, consumer, certificate, answer
):
    cert, key = certificate
    daemon = new_daemon(f"--tls-cert={cert}", f"--tls-key={key}")
    proxy, answers = new_proxy(daemon, tcp=True), [answer]
    p = producer(addr=proxy.addr, tls=ssl.create_default_context(cafile=cert))
    c = consumer(addr=daemon.addr)
    p.send("k", b"before")
    next(c)
    proxy.new_filter = lambda: lambda data, up: answers.pop() if answers and not up else data
    daemon.restart()
    round_trip(p, c)
    assert not answers


@pytest.mark.parametrize(("grace", "timeout"), [(3, 2), (12, 4), (60, 10), (600, 10)])
def test_timeout_follows_the_grace(producer, consumer, grace, timeout):
    for make in (producer, consumer):
        assert make(grace=grace)._session.settings.hello.timeout_ms == timeout * 1000
        assert make("y", grace=grace, timeout=7)._session.settings.hello.timeout_ms == 7000


def test_zstd_shrinks_both_links(daemon, new_proxy, producer, consumer):
    proxy, sizes = new_proxy(daemon), []
    proxy.new_filter = lambda: lambda data, to_daemon: sizes.append(len(data)) or data
    settings = {"addr": proxy.addr, "compression": "zstd"}
    round_trip(producer(**settings), consumer(**settings), 20_000)
    assert sum(sizes) < 20_000 * 100 / 2


def test_zstd_carries_records_that_do_not_shrink(producer, consumer):
    value = random.Random(0).randbytes(900_000)
    producer(compression="zstd").send("k", value)
    assert next(consumer(compression="zstd")).value == value


def test_zstd_names_its_extra(monkeypatch, producer):
    for module in ("backports", "compression"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ModuleNotFoundError, match=r"shuffled\[zstd\]"):
        producer(compression="zstd")


def test_name_is_looked_up_again(monkeypatch, daemon, new_daemon, producer, consumer):
    # Only 127.0.0.1 is sure to exist, so the name's addresses are stand-ins for its ports.
    daemons = {"127.0.0.2": daemon, "127.0.0.3": new_daemon()}
    listed, look_up = ["127.0.0.2"], socket.getaddrinfo

    def getaddrinfo(host, port, *args, **kwargs):
        if host == "daemons.test":
            return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", (ip, port)) for ip in listed]
        return look_up("127.0.0.1", daemons[host].port, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    monkeypatch.setattr("shuffled._transport.discovery._LOOKUP_SECONDS", 0.02)
    c = consumer(addr="daemons.test:7337")
    first, second = (producer(open=True, addr=d.addr) for d in daemons.values())
    first.send("k", b"first")
    assert next(c).value == b"first"
    listed[:] = ["127.0.0.3"]
    second.send("k", b"second")
    assert next(c).value == b"second"
    first.send("k", b"unlisted, but still there")
    assert next(c).value == b"unlisted, but still there"
    c.close()


def test_two_addresses_of_one_daemon(daemon, producer, consumer):
    round_trip(producer(), consumer(addr=[daemon.addr, f"127.0.0.1:{daemon.port}"]), 50_000)


@pytest.mark.parametrize(
    ("other", "words"), [({"index": 1, "schema": "b"}, "schema"), ({"index": 0}, "one index")]
)
def test_daemons_that_disagree(daemon, new_daemon, producer, consumer, other, words):
    second = new_daemon()
    producer(producers=2)
    producer(producers=2, addr=second.addr, **other)
    with pytest.raises(ConflictError, match=words):
        next(consumer(addr=[daemon.addr, second.addr]))


def test_finished_clients_leave_no_threads(producer, consumer):
    before = set(threading.enumerate())
    round_trip(producer(), consumer())
    until(lambda: set(threading.enumerate()) <= before)
