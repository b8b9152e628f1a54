"""Bad settings, refusals and failures."""

import signal
import subprocess
import sys

import pytest
from harness import PATIENCE, background, until

from shuffled import (
    CapacityError,
    ClosedError,
    ConflictError,
    Consumer,
    InvalidError,
    Producer,
    ProducerLostError,
    UnavailableError,
)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"consumers": 0}, "consumers is 0; it must be from 1 to 32768"),
        ({"index": 1}, "index is 1; it must be from 0 to 0"),
        ({"partitioner": "modulo"}, "one of hash, rebalance"),
        ({"partitioner": "forward"}, "use rescale"),
        ({"partitioner": "rescale", "open": True}, "cannot be open"),
        ({"producers": 3, "open": True}, "no number of producers"),
        ({"key_type": "str"}, "one of string, int32"),
        ({"key_groups": 1}, "at least consumers, 2"),
        ({"addr": "nowhere"}, "host:port or unix:PATH"),
        ({"addr": "a..b:1"}, "no valid host name"),
        ({"timeout": 0}, "from 0.05 to 3600 seconds"),
        ({"label": "é" * 33}, "66 bytes"),
    ],
)
def test_bad_producer_setting(producer, settings, words):
    with pytest.raises(InvalidError, match=words):
        producer(**{"consumers": 2, **settings})


def test_bad_consumer_settings(consumer):
    with pytest.raises(InvalidError, match="exchange has 0 bytes"):
        consumer("")
    with pytest.raises(InvalidError, match="addr is empty"):
        consumer(addr=[])
    with pytest.raises(InvalidError, match="manual_confirm=True"):
        consumer(on_confirm_needed=print)
    with pytest.raises(TypeError, match="index must be an int, not str"):
        consumer(index="0")
    with pytest.raises(TypeError, match="SSLContext"):
        consumer(tls=True)


def test_daemon_refuses(producer, consumer):
    first = producer(consumers=2)
    until(lambda: first.waiting_for() == "consumers 0, 1")
    with pytest.raises(ConflictError, match="consumers"):
        producer(consumers=3).close()
    with pytest.raises(ConflictError):
        producer(consumers=2).close()
    with pytest.raises(InvalidError):
        next(consumer(index=2))
    with pytest.raises(CapacityError, match="memory"):
        producer("huge", consumers=32768).close()


def test_block_that_raises_aborts_the_producer(producer, consumer):
    c, p = consumer(), producer()
    p.send("k", b"")
    next(c)
    with pytest.raises(KeyError), p:
        raise KeyError("half way")
    with pytest.raises(ProducerLostError, match="half way"):
        next(c)
    with pytest.raises(ClosedError):
        p.close()


def test_abort_reaches_the_producers_of_other_daemons(daemon, new_daemon, producer, consumer):
    other = new_daemon()
    first, second = producer(producers=2), producer(producers=2, index=1, addr=other.addr)
    c = consumer(addr=[daemon.addr, other.addr])
    for p in (first, second):
        p.send("k", b"")
        next(c)
    first.abort("bad input")
    with pytest.raises(ProducerLostError, match="bad input"):
        second.close()


def test_abort_before_connecting_reaches_consumers(producer, consumer):
    producer().abort("no input file")
    with pytest.raises(ProducerLostError, match="no input file"):
        next(consumer())


def test_close_that_times_out_aborts(producer, consumer):
    p = producer()
    p.send("k", b"")
    with pytest.raises(TimeoutError):
        p.close(timeout=0.05)
    with pytest.raises(ClosedError, match="aborted"):
        p.close()
    with pytest.raises(ProducerLostError):
        list(consumer())


def test_no_daemon_is_an_error_that_names_it(tmp_path):
    addr = f"unix:{tmp_path}/none"
    with (
        pytest.raises(UnavailableError, match="none"),
        Producer("x", consumers=1, addr=addr, grace=0.5),
    ):
        pass
    with pytest.raises(UnavailableError, match="none"), Consumer("x", addr=addr, grace=0.5) as c:
        next(c)


def test_producer_that_dies_with_its_daemon_never_looks_finished(new_daemon, producer, consumer):
    doomed = new_daemon()
    c = consumer(addr=doomed.addr)
    producer(addr=doomed.addr, grace=1, label="doomed").send("k", b"")
    next(c)
    doomed.kill()
    with pytest.raises(ProducerLostError, match=r"producer 0 \(doomed\)"):
        next(c)


def test_close_interrupts_a_read_in_another_thread(consumer):
    c = consumer()
    read = background(list, c)
    c.close()
    assert isinstance(read.exception(PATIENCE), ClosedError)


@pytest.mark.parametrize(
    "wait",
    ["next(c)", "p.close()", "p.flush()", "p.send_batch([('k', bytes(1000))] * 10_000)"],
)
def test_ctrl_c_interrupts_a_wait(daemon, spawn, wait):
    script = f"""
import shuffled, signal, sys, threading, time
signal.signal(signal.SIGINT, signal.default_int_handler)
def announce(main=threading.get_ident()):
    while sys._current_frames()[main].f_code.co_name != "wait" or not started:
        time.sleep(0.005)
    print("waiting", flush=True)
started = False
threading.Thread(target=announce, daemon=True).start()
with shuffled.Producer("x", consumers=1, addr={daemon.addr!r}) as p:
    with shuffled.Consumer("y", addr={daemon.addr!r}) as c:
        p.send("k", b"")
        started = True
        {wait}
"""
    process = spawn(sys.executable, "-c", script, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    assert process.stdout.readline() == "waiting\n"
    process.send_signal(signal.SIGINT)
    assert process.communicate()[1].endswith("KeyboardInterrupt\n")
