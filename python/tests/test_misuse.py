"""Forks, signal handlers, second readers and forgotten closes lose nothing in silence."""

import asyncio
import pickle

import pytest
from harness import PATIENCE, background, until

from shuffled import ClosedError, Error, Producer, ProducerLostError


def test_client_used_through_fork_names_it_and_the_parents_goes_on(daemon, script):
    process = script(f"""
import multiprocessing, os, shuffled
p = shuffled.Producer("x", consumers=1, addr={daemon.addr!r})
c = shuffled.Consumer("x", addr={daemon.addr!r})
p.send_batch([("k", b"1"), ("k", b"2")])
next(c)
calls = ['p.send("k", b"")', 'p.send_batch([("k", b"")])', "p.watermark(1)", "p.flush()",
         "p.close()", "next(c)", "c.next_batch()", "c.confirm()"]
def attempt(call):
    try:
        eval(call)
    except shuffled.ClosedError as error:
        p.abort(), c.close()
        return "fork" in str(error)
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map(attempt, calls) == [True] * len(calls)
if not os.fork():
    raise SystemExit
os.wait()
p.send("k", b"3")
assert [next(c).value, next(c).value] == [b"2", b"3"]
c.confirm()
p.flush()
p.abort()
""")
    errors = process.communicate()[1]
    assert process.returncode == 0, errors
    assert "never closed" not in errors


def test_partitioner_cannot_pass_for_the_end_of_a_loop(producer):
    p = producer(partitioner=lambda key, consumers: next(iter([])))
    with pytest.raises(RuntimeError, match="the partitioner raised StopIteration"):
        list(map(p.send, ["k"], [b""]))
    with pytest.raises(RuntimeError, match="the partitioner raised StopIteration"):
        p.send_batch([("k", b"")])


def test_client_cannot_be_pickled(producer, consumer):
    for client in (producer(), consumer()):
        with pytest.raises(TypeError, match="another process"):
            pickle.dumps(client)


@pytest.mark.parametrize("last", ["pass", "p.close()"])
def test_what_a_signal_handler_interrupts_or_sends_is_delivered(daemon, script, consumer, last):
    read = background(list, consumer())
    process = script(f"""
import itertools, shuffled, signal
p = shuffled.Producer("x", consumers=1, addr={daemon.addr!r}, buffer_bytes=100_000)
accepted, signals = {{"main": 0, "handler": 0}}, 0
def send(key):
    p.send(key, b"%d" % accepted[key])
    accepted[key] += 1
def handler(*_):
    global signals
    send("handler")
    signals += 1
    if signals % 100 == 0:
        p.flush()
    if signals < 1000:
        signal.setitimer(signal.ITIMER_REAL, 0.0001)
    else:
        {last}
signal.signal(signal.SIGALRM, handler)
signal.setitimer(signal.ITIMER_REAL, 0.0001)
try:
    while signals < 1000:
        send("main")
except shuffled.ClosedError:
    pass
p.close()
print(*accepted.values())
""")
    output, errors = process.communicate()
    assert (process.returncode, errors) == (0, "")
    for key, count in zip(("main", "handler"), map(int, output.split()), strict=True):
        assert [int(r.value) for r in read.result(PATIENCE) if r.key == key] == list(range(count))


def interrupting(monkeypatch, target, name, interruption):
    """Run interruption once, as a signal handler could, just as target calls a method."""
    method = getattr(target, name)

    def interrupted(*args):
        monkeypatch.setattr(target, name, method)
        interruption()
        return method(*args)

    monkeypatch.setattr(target, name, interrupted)


def test_record_that_a_close_overtakes_is_refused(producer, consumer):
    class Overtaken(list):
        def __iter__(self):
            p.close()
            return super().__iter__()

    p, read = producer(), background(list, consumer())
    with pytest.raises(ClosedError):
        p._offer(Overtaken([b"\x01\x00k"]), 3)
    assert read.result(PATIENCE) == []


@pytest.mark.parametrize("call", ["close", "confirm", "next_batch"])
def test_call_in_the_middle_of_a_read_confirms_nothing(monkeypatch, producer, consumer, call):
    producer().send("k", b"only")
    c = consumer()
    interrupting(monkeypatch, c._reader, "_gather", getattr(c, call))
    with pytest.raises(Error):
        c.next_batch()
    assert next(consumer()).value == b"only"


def test_read_after_an_abandoned_read_is_an_error(producer, consumer):
    async def give_up_and_read_on():
        read = asyncio.get_running_loop().run_in_executor(None, c.next_batch)
        until(c._reading.locked)
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(read, 0.01)
        with pytest.raises(ClosedError, match="while another"):
            await asyncio.to_thread(c.next_batch)

    c = consumer()
    asyncio.run(give_up_and_read_on())
    producer().send("k", b"unseen")
    with pytest.raises(ClosedError):
        c.next_batch()
    assert next(consumer()).value == b"unseen"


@pytest.mark.parametrize(
    "ending",
    [
        "work()",
        "kept = work()",
        "kept = work(); raise SystemExit",
        "multiprocessing.get_context('fork').Process(target=keep).start()",
        "multiprocessing.get_context('spawn').Process(target=keep).start()",
    ],
)
def test_producer_that_is_never_closed_warns_and_aborts(daemon, script, consumer, ending):
    process = script(f"""
import multiprocessing, shuffled
def work():
    p = shuffled.Producer("x", consumers=1, addr={daemon.addr!r})
    p.send("k", b"")
    return p
def keep():
    global kept
    kept = work()
if __name__ == "__main__":
    {ending}
""")
    with pytest.raises(ProducerLostError, match="without calling close"):
        list(consumer())
    assert "RuntimeWarning: producer 0 of exchange 'x' was never closed" in process.communicate()[1]


def test_failure_that_no_call_has_raised_is_a_warning(tmp_path):
    kept = [Producer("x", consumers=1, addr=f"unix:{tmp_path}/none", grace=0.05)]
    until(lambda: not kept[0].waiting_for())
    with pytest.warns(RuntimeWarning, match=r"had failed .*none"):
        kept.clear()


def test_consumer_that_is_never_closed_passes_on_its_confirmations(daemon, script, producer):
    p = producer()
    p.send("k", b"")
    script(
        f"import shuffled\nc = shuffled.Consumer('x', addr={daemon.addr!r})\nnext(c), c.confirm()"
    )
    p.flush(timeout=PATIENCE)
