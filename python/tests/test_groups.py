"""Members in Python and Go, with real daemons."""

import asyncio
import json
import signal
import subprocess
import sys

import counting
import pytest
from counting import CRASHED, Counter, Feed, totals
from harness import PATIENCE, background, until

from shuffled import (
    AsyncConsumer,
    BadCheckpointError,
    ClosedError,
    ConflictError,
    Consumer,
    InvalidError,
    StateNotTakenError,
    TooLargeError,
    consumer_of,
)

PARTITIONS = 6
# A new daemon waits for a sixth of the member timeout, and a restarted one for all of it.
MEMBER = {"group": True, "member_timeout": 2}


class Process:
    """A counter in either language."""

    def __init__(self, process):
        self.process = process

    def await_active(self, partitions):
        for _ in range(partitions):
            assert self.process.stdout.readline().startswith("active")
        return self

    def result(self):
        """Wait for the end of its input, and return its counts."""
        last = self.process.stdout.readlines()[-1:]
        assert self.process.wait(PATIENCE) == 0
        return json.loads(*last)

    def leave(self):
        self.process.stdin.close()
        assert self.result() == {}


@pytest.fixture
def program(spawn, binaries):
    def start(language, addr, **settings):
        command = {
            "go": [binaries / "peer", "--count"],
            "python": [sys.executable, counting.__file__],
        }
        settings["addr"] = addr if isinstance(addr, str) else ",".join(addr)
        if "member_timeout" in settings:
            settings["member_timeout"] = f"{settings['member_timeout']}s"
        flags = [
            f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
            for name, value in settings.items()
        ]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        return Process(spawn(*command[language], *flags, **pipes))

    return start


@pytest.fixture
def counter(daemon, cleanup):
    """Start a member that counts in a thread."""

    def start(**settings):
        member = Counter(**{"addr": daemon.addr, **MEMBER, **settings})
        member.done = background(member.run)
        cleanup.callback(member.done.exception, PATIENCE)
        cleanup.callback(member.consumer.stop)
        return member

    return start


@pytest.fixture
def member(consumer):
    return lambda **settings: consumer(**{**MEMBER, **settings})


def await_active(member, partitions):
    until(lambda: member.done.done() or len(member.active) == len(member.counts) == partitions)
    assert not member.done.done(), member.done.result()
    return member


def stop(member):
    member.consumer.stop()
    return member.done.result(PATIENCE)


def stored(directory):
    files = (file for file in directory.iterdir() if file.name.isdigit())
    return totals({file.name: json.loads(file.read_text())["counts"] for file in files})


def test_state_moves_between_languages_as_members_come_and_go(daemon, producer, counter, program):
    feed = Feed(producer(consumers=PARTITIONS))
    first = await_active(counter(), 6)
    go = program("go", daemon.addr, **MEMBER).await_active(3)
    await_active(first, 3)
    second = await_active(counter(), 2)
    assert stop(first) == {}
    await_active(second, 3)
    go.leave()
    await_active(second, 6)
    go = program("go", daemon.addr, **MEMBER).await_active(3)
    assert feed.finish() == totals(second.done.result(PATIENCE), go.result())

    given = {e.partition: e for e in first.events if e.kind == "assigned"}
    assert {(e.origin, e.state) for e in given.values()} == {("new", None)}
    taken = [e for e in second.events if e.kind == "assigned"]
    assert all(e.origin == "handover" and e.epoch > given[e.partition].epoch for e in taken)


def test_open_exchange_on_several_daemons_outlives_its_coordinator(
    new_daemon, daemon, producer, counter, program
):
    other, coordinator = new_daemon(), new_daemon()
    where = {"addr": [daemon.addr, other.addr], "coordinator": coordinator.addr}
    feed = Feed(*(producer(open=True, consumers=PARTITIONS, addr=a) for a in where["addr"]))
    python = await_active(counter(**where), 6)
    go = program("go", **where, **MEMBER).await_active(3)
    coordinator.kill()
    go.process.stdin.close()  # its handover begins with no coordinator
    before = dict(totals(await_active(python, 3).counts))
    until(lambda: all(totals(python.counts)[key] > n for key, n in before.items()))
    assert "coordinator" in python.consumer.waiting_for()
    coordinator.start()
    other.restart()
    go.leave()
    await_active(python, 6)
    assert feed.finish() == totals(stop(python))
    with pytest.raises(StateNotTakenError, match="partitions 0, 1, 2, 3, 4, 5"):
        python.consumer.leave()


@pytest.mark.parametrize(("victim", "run"), [("go", "r"), ("python", "")])
def test_tokens_keep_counts_exact_when_members_are_killed(
    tmp_path, new_daemon, daemon, producer, program, victim, run
):
    addrs = [daemon.addr, new_daemon().addr]
    shape = {"producers": 2, "consumers": PARTITIONS, "run": run}
    feed = Feed(*(producer(index=i, addr=addr, **shape) for i, addr in enumerate(addrs)))
    job = {**MEMBER, "addr": addrs, "coordinator": addrs[0], "store": tmp_path, "run": run}
    doomed = program(victim, **{**job, "member_timeout": 0.6}, crash=True)
    assert doomed.process.wait(PATIENCE) == CRASHED
    assert stored(tmp_path), "it wrote what it never confirmed"
    survivor = program({"go": "python", "python": "go"}[victim], **job).await_active(6)
    program(victim, **{**job, "member_timeout": 1}).await_active(3).process.kill()
    assert feed.finish() == totals(survivor.result()) == stored(tmp_path)


def test_fixed_consumers_restore_each_others_tokens(tmp_path, daemon, producer, program):
    feed = Feed(producer())
    for language in ("python", "go", "python"):
        doomed = program(language, daemon.addr, store=tmp_path, crash=True)
        assert doomed.process.wait(PATIENCE) == CRASHED
    last = program("go", daemon.addr, store=tmp_path)
    assert feed.finish() == totals(last.result())


def test_frozen_member_hears_that_it_lost_and_joins_again(daemon, producer, script, member):
    p = producer(consumers=1)
    p.send("k", b"held")
    frozen = script(
        f"""
import os, signal, shuffled
def on_event(event):
    print(event.kind, event.origin, flush=True)
with shuffled.Consumer(
    "x", addr={daemon.addr!r}, group=True, member_timeout=0.5, on_event=on_event
) as member:
    next(member)
    os.kill(os.getpid(), signal.SIGSTOP)
    list(member)
"""
    )
    assert frozen.stdout.readline() == "assigned new\n"
    events = []
    heir = member(on_event=events.append)
    assert next(heir).redelivered
    assert (events[0].kind, events[0].origin, events[0].state) == ("assigned", "orphaned", None)
    frozen.send_signal(signal.SIGCONT)
    assert frozen.stdout.readline() == "lost None\n"
    heir.close()
    p.close()
    assert frozen.wait(PATIENCE) == 0


def test_large_state_and_event_time_cross_links_that_are_cut(daemon, new_proxy, producer, member):
    proxy, cuts, state = new_proxy(daemon), [], bytes(range(256)) * 4000
    p, heard = producer(), []

    def on_event(event):
        heard.append((event.kind, event.watermark, event.barrier, event.state))
        if event.kind == "revoked":
            event.hand_over(memoryview(state))

    proxy.cut_at_random(1, 300_000, lambda: cuts.append(1))
    old = member(on_event=on_event, addr=proxy.addr)
    p.watermark(5)
    p.barrier(1)
    p.send_batch([("a", b"1"), ("a", b"2")])
    assert next(old).value == b"1"
    new = member(on_event=on_event)
    waiting = background(list, new)
    until(lambda: new._session.coordinator.answered)
    old.leave()
    p.watermark(6)
    p.close()
    assert [(r.value, r.redelivered) for r in waiting.result(PATIENCE)] == [(b"2", False)]
    assert cuts
    assert heard == [
        ("assigned", -(1 << 63), 0, None),
        ("watermark", 5, 0, None),
        ("barrier", 0, 1, None),
        ("revoked", 0, 0, None),
        ("assigned", 5, 0, state),
        ("watermark", 6, 0, None),
    ]


def keeper(events):
    """Return a handler that lists the events, and gives a state."""

    def on_event(event):
        events.append(event.kind)
        if event.kind == "revoked":
            event.hand_over(b"state")

    return on_event


def test_block_that_raises_gives_state_only_between_records(producer, member):
    p, events = producer(), []
    p.send_batch([("k", b"0"), ("k", b"1")])

    def fail_in_a_record():
        with member(on_event=keeper(events)) as m:
            next(m)
            next(m)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail_in_a_record()
    assert events == ["assigned"]
    heir = member(on_event=keeper(events))
    assert [(r.value, r.redelivered) for r in heir.next_batch()] == [(b"1", True)]
    with pytest.raises(TimeoutError), heir:
        heir.next_batch(timeout=0)
    assert events[-2:] == ["revoked", "state_not_taken"]


def test_close_during_a_read_leaves_the_handover_to_that_read(producer, member):
    producer()
    events = []
    m = member(on_event=keeper(events))
    reading = background(list, m)
    until(lambda: events)
    m.close()
    assert events == ["assigned", "revoked", "state_not_taken"]
    assert isinstance(reading.exception(PATIENCE), ClosedError)

    events.clear()
    m = member(on_event=lambda event: (events.append(event.kind), m.close()))
    with pytest.raises(ClosedError):
        next(m)
    assert events == ["assigned", "revoked"]


def test_async_member_may_be_cancelled_at_every_await(daemon, producer, counter):
    feed = Feed(producer(consumers=PARTITIONS))
    steady = await_active(counter(), 6)
    cancelled = []

    async def on_event(event):
        if event not in cancelled:
            cancelled.append(event)
            await asyncio.Event().wait()
        harried.on_event(event)

    async def persist(call):
        while True:
            task = asyncio.ensure_future(call())
            await asyncio.wait([task], timeout=0.001)
            task.cancel()
            await asyncio.wait([task])
            if not task.cancelled():
                return task.result()

    async def main():
        while len(harried.active) < 3:
            harried.add(await persist(harried.consumer.next_batch))
        await persist(harried.consumer.leave)

    harried = Counter(AsyncConsumer, addr=daemon.addr, on_event=on_event, **MEMBER)
    asyncio.run(main())
    assert harried.events == cancelled
    assert [e.kind for e in cancelled] == ["assigned"] * 3 + ["revoked"] * 3
    assert feed.finish() == totals(steady.done.result(PATIENCE))


def test_task_that_is_cancelled_in_a_read_hands_over(daemon, producer):
    producer()
    events = []

    async def work():
        async with AsyncConsumer("x", addr=daemon.addr, on_event=keeper(events), **MEMBER) as m:
            await anext(m)

    async def main():
        task = asyncio.create_task(work())
        await asyncio.to_thread(until, lambda: events)
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled()

    asyncio.run(main())
    assert events == ["assigned", "revoked", "state_not_taken"]


def test_newcomers_that_do_not_fit_are_refused_and_extra_ones_wait(
    new_daemon, daemon, producer, consumer, member, counter
):
    addrs = [daemon.addr, new_daemon().addr]
    feed = Feed(producer())
    owner = await_active(counter(addr=addrs, coordinator=addrs[0]), 1)
    with pytest.raises(ConflictError, match="coordinator"):
        next(member(addr=addrs, coordinator=addrs[1]))
    with pytest.raises(ConflictError, match="member"):
        next(consumer())
    extra = counter(addr=addrs, coordinator=addrs[0])
    until(lambda: extra.consumer._session.coordinator.answered)
    assert feed.finish() == totals(owner.done.result(PATIENCE))
    assert (extra.done.result(PATIENCE), extra.events) == ({}, [])

    producer("y").send("k", b"v")
    next(consumer("y"))
    with pytest.raises(ConflictError, match="fixed"):
        next(member(exchange="y"))


def test_state_over_either_limit_loses_no_record(producer, member):
    p, events = producer(), []
    p.send("k", b"v")
    sender = member(on_event=keeper(events), max_state_bytes=4)
    next(sender)
    with pytest.raises(TooLargeError, match=r"has 5 bytes; the limit is 4: raise max_state_bytes"):
        sender.close()
    sender = member(on_event=keeper(events))
    assert next(sender).redelivered
    receiver = member(max_state_bytes=4)
    until(lambda: receiver._session.coordinator.answered)
    with pytest.raises(StateNotTakenError, match="partition 0"):
        sender.leave()
    assert events[-1] == "state_not_taken"
    with pytest.raises(TooLargeError, match="has 5 bytes; the limit is 4"):
        next(receiver)


def test_bad_tokens_are_refused_and_nothing_is_lost(producer, consumer, member):
    p = producer(run="a", consumers=2)
    key = next(key for key in "abcdef" if consumer_of(key, 2) == 1)
    p.send_batch([(key, b"%d" % n) for n in range(3)])
    fixed = {"run": "a", "index": 1, "manual_confirm": True}
    with consumer(**fixed) as c:
        next(c)
        stale = c.checkpoint()
        next(c)
        token = c.checkpoint(1)
        c.confirm()
    for settings, words in [
        ({"checkpoint": token[:-1]}, "damaged or cut short"),
        ({"checkpoint": b""}, "not a token"),
        ({"checkpoint": token, "index": 0}, "from partition 1 of run 'a'.* given to partition 0"),
        ({"checkpoint": token, "run": "b"}, "given to partition 1 of run 'b'"),
        ({"checkpoint": stale}, "covers 1 records, and 2 have been confirmed"),
    ]:
        with pytest.raises(BadCheckpointError, match=words):
            next(consumer(**{**fixed, **settings}))
    assert next(consumer(**fixed, checkpoint=token)).value == b"2"

    producer("y").send("k", b"v")
    with pytest.raises(BadCheckpointError, match="exchange 'y'"):
        next(member(exchange="y", manual_confirm=True, on_event=lambda e: e.restore(token)))
    assert next(member(exchange="y")).value == b"v"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"group": True, "addr": ["unix:/a", "unix:/b"]}, "2 daemons .* such as 'unix:/a'"),
        ({"group": True, "coordinator": "nowhere"}, "'nowhere' must be host:port"),
        ({"group": True, "index": 1}, "index is for fixed consumers"),
        ({"group": True, "index": range(2)}, "index is for fixed consumers"),
        ({"group": True, "fresh": True}, "fresh is for fixed consumers"),
        ({"group": True, "checkpoint": b""}, "restore on each assigned event"),
        ({"group": True, "member_timeout": 0}, "member_timeout is 0; it must be from 0.1"),
        ({"group": True, "max_state_bytes": 0}, "max_state_bytes is 0; it must be from 1"),
        ({"coordinator": "unix:/a"}, "coordinator is for the members of a group"),
        ({"checkpoint": b"", "fresh": True}, "fresh refuses"),
        ({"checkpoint": b""}, "need manual_confirm"),
    ],
)
def test_bad_settings(tmp_path, settings, words):
    with pytest.raises(InvalidError, match=words):
        Consumer("x", **{"addr": f"unix:{tmp_path}/none", **settings})
