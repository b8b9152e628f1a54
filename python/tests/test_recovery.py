"""Lost links, lost daemons and the end of input, one frame at a time."""

import pytest
from scripted import GRACE, TIMEOUT, Reading, Sending, data, declaration, named, position, wait

from shuffled import AlreadyFinishedError, Event, UnavailableError
from shuffled._errors import Code
from shuffled._protocol.event_queue import MAX_QUEUED
from shuffled._protocol.frames import Type, frame, numbers
from shuffled._protocol.messages import Close

FINISHED = Close(Code.FINISHED).frame()
LEAVING = Close(Code.LEAVING, "shutting down", retry=True).frame()
HEARTBEAT = frame(Type.HEARTBEAT)


def attach(c, addr="a", *frames, producers=1):
    """Return a line on which the consumer has granted credit."""
    line = c.dial(addr).welcome(declaration(producers), *frames)
    line.hear()
    return line


def keep_alive(c, seconds, *lines):
    for _ in range(seconds):
        c.advance(1)
        for line in lines:
            line.say(HEARTBEAT)


def test_whole_frames_outlive_their_link_and_are_confirmed_before_credit():
    c = Reading()
    attach(c, "a", named()).say(data(0, 3), data(1, 2), data(2)[:-1]).cut()
    assert len(c.read()) == 5
    line = c.dial().welcome(declaration())
    [confirm, credit] = line.hear()
    assert (confirm, credit[0]) == ((Type.CONFIRM, position(next=2)), Type.CREDIT)
    line.say(named(), data(1, 2), data(2))
    assert len(c.read()) == 1


def test_frames_of_a_lost_link_count_against_the_next_ones_credit():
    c = Reading(buffer_bytes=1 << 16)
    attach(c, "a", named()).say(data(0, 16_000)).cut()
    line = c.dial().welcome(declaration(), named())
    assert line.heard(Type.CREDIT) == []
    c.read()
    assert line.heard(Type.CREDIT) == [(1 << 16).to_bytes(8, "little")]


def test_pauses_grow_until_a_link_carries_something_new_or_lasts():
    c = Reading()

    def pause_after(*frames, seconds=0):
        line = attach(c, "a", named()).say(HEARTBEAT, *frames)
        c.read()
        c.advance(seconds)
        line.cut()
        return line.link.next_pause()

    doubling = [0.005, 0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64, 1, 1]
    assert [pause_after(data(0)) for _ in doubling] == doubling
    assert c.dial().say(wait()).link.next_pause() == 0.2
    assert [pause_after(data(1)), pause_after(), pause_after(seconds=1)] == [0.005, 0.01, 0.005]


def test_producer_sends_again_from_a_lower_batch_than_the_daemon_once_had():
    p, credit = Sending(), numbers(Type.CREDIT, 1 << 20)
    line, batches = p.dial().welcome(credit), []
    for n in range(3):
        p.session.outbox.offer([b"\x01\x01k%d" % n], 4)
        batches += line.heard(Type.BATCH)
    line.say(numbers(Type.CONFIRMED, 1, 0)).cut()
    line = p.dial().welcome(credit, next_=3)
    assert line.heard(Type.BATCH) == []
    line.say(Close(Code.NO_MEMORY, "a loan was taken back", retry=True).frame())
    assert line.link.next_pause() == 0.005
    line = p.dial().welcome(credit, next_=1)
    assert line.heard(Type.BATCH) == batches[1:]
    assert line.link.next_pause() == 0.01
    line.say(numbers(Type.CONFIRMED, 3, 0))
    assert p.session.outbox.is_empty()
    assert line.link.next_pause() == 0.005


def test_records_are_confirmed_in_the_middle_of_a_fragment():
    c = Reading()
    line = attach(c, "a", named()).say(data(0, 5000))
    for _ in range(4000):
        c.step(one_by_one=True)
    c.advance(0.1)
    assert line.heard(Type.CONFIRM) == [position(skip=3999)]


def test_replacement_stays_until_the_producers_own_daemon_has_the_end():
    c = Reading("ab")
    attach(c, "b", named(local=False, next=1, ended=True)).say(FINISHED)
    assert c.read() == [Event("inherited", label="p", ended=True)]
    c.dial("a").cut()
    c.read()
    assert not c.session.over
    line = c.dial("a").welcome(declaration(), named())
    assert line.heard(Type.CONFIRM) == [position(next=1, ended=True)]
    c.read()
    assert not c.session.over
    line.say(named(next=1, ended=True, done=True))
    c.read()
    assert line.heard(Type.CLOSE) == [Close(Code.FINISHED)]


def test_inherited_end_is_let_go_once_every_daemon_has_been_heard_for_two_timeouts():
    c = Reading("ab")
    lines = attach(c, "a"), attach(c, "b", named(local=False, next=1, ended=True))
    assert lines[0].heard(Type.CONFIRM) == [position(next=1, ended=True)]
    for seconds, over in ((0, False), (2 * TIMEOUT, False), (1, True)):
        keep_alive(c, seconds, *lines)
        c.read()
        assert c.session.over == over


def test_bytes_that_waited_for_a_frozen_consumer_prove_nothing():
    c = Reading()
    line = attach(c, "a", named(next=1, ended=True))
    c.read()
    c.advance(2 * TIMEOUT + 1)
    line.say(HEARTBEAT)
    for seconds, over in ((0, False), (2 * TIMEOUT, False), (1, True)):
        keep_alive(c, seconds, line)
        c.read()
        assert c.session.over == over


def test_consumer_that_has_only_inherited_tries_every_daemon():
    c = Reading("ab")
    attach(c, "a", named(next=1, ended=True, done=True))
    c.read()
    assert not c.session.over
    c.dial("b").cut()
    c.read()
    assert (c.session.over, c.session.error) == (True, None)


def test_finished_stands_for_the_ends_of_producers_that_were_never_named():
    c = Reading()
    attach(c, producers=2).say(FINISHED)
    assert c.read() == [Event("inherited", producer=i, ended=True) for i in range(2)]
    assert (c.session.over, c.session.error) == (True, None)


def test_finished_without_a_declaration_is_not_an_empty_input():
    c = Reading()
    c.dial().say(FINISHED)
    assert isinstance(c.session.error, AlreadyFinishedError)


@pytest.mark.parametrize(
    ("addrs", "ended", "word", "waits"),
    [
        ("a", False, LEAVING, False),
        ("a", True, LEAVING, False),
        ("ab", False, LEAVING, False),
        ("ab", True, b"", False),
        ("ab", True, LEAVING, True),
    ],
    ids=["alone", "alone after an end", "nothing ended", "killed", "sidecar"],
)
def test_only_a_sidecar_that_is_yet_to_start_is_awaited_beyond_the_grace(addrs, ended, word, waits):
    c = Reading(addrs)
    line = attach(c, producers=2)
    if ended:
        line.say(named(), data(0, 0))
    line.say(word).cut()
    c.read()
    c.advance(GRACE - 1)
    assert not c.session.over
    c.advance(2)
    assert c.session.error is None if waits else isinstance(c.session.error, UnavailableError)


@pytest.mark.parametrize("tick", [0, 0.1])
def test_daemon_that_is_unlisted_dropped_and_listed_again_is_dialled(tick):
    c = Reading()
    line, sources = attach(c), c.session.sources
    sources.relist([[]], c.now)
    line.cut()
    if tick:
        c.advance(tick)
    added = sources.relist([["a"]], c.now)
    assert sources == (added if tick else [line.link])
    assert c.session.wants(c.source("a"))


def test_events_about_producers_are_bounded_while_the_application_blocks():
    c, count = Reading(), 3 * MAX_QUEUED
    line = attach(c, producers=0)
    for i in range(count):
        line.say(named(i), named(i, gone=True))
    assert not c.session.intake.cursors()
    assert c.read() == [
        *(Event("producer_lost", producer=i, label="p") for i in range(MAX_QUEUED)),
        Event("producer_lost", producer=-1, label=f"{count - MAX_QUEUED} more producers"),
    ]
