"""A client's part in telling runs apart, and in ending them, one frame at a time."""

import pytest
from scripted import GRACE, Reading, Sending, data, declaration, named, wait

from shuffled import (
    AlreadyFinishedError,
    CancelledError,
    ConflictError,
    ConsumerLostError,
    Error,
    Event,
    ProducerLostError,
    UnsupportedError,
)
from shuffled._errors import Code
from shuffled._protocol.frames import Type, frame, numbers, pack_bytes
from shuffled._protocol.messages import Close, History

each_role = pytest.mark.parametrize("role", [Sending, Reading])


def read_to_the_end(c):
    line = c.dial().welcome(declaration(), named())
    line.hear()
    line.say(data(0), data(1, 0))
    assert len(c.read()) == 1
    return line


@each_role
def test_each_heartbeat_is_echoed(role):
    line = role().dial().welcome(numbers(Type.HEARTBEAT, 7), numbers(Type.HEARTBEAT, 9))
    assert line.heard(Type.HEARTBEAT) == [n.to_bytes(8, "little") for n in (7, 9)]
    assert line.say(frame(Type.HEARTBEAT)).heard(Type.HEARTBEAT) == [b""]


@each_role
def test_wait_outlasts_the_grace_and_is_shown(role):
    client = role()
    for n in range(4):
        line = client.dial().say(wait())
        assert line.hello.age_ns == n * GRACE // 2 * 10**9
        client.advance(GRACE / 2)
    assert client.session.waiting_for() == "daemon a (soon)"
    assert not client.session.over


@each_role
def test_notice_is_shown_until_it_is_replaced(role):
    client = role()
    line = client.dial().welcome()
    plain = client.session.waiting_for()
    line.say(frame(Type.NOTICE, pack_bytes(b"other\x1bids")))
    assert client.session.waiting_for() == f"{plain} (other ids)"
    line.say(frame(Type.NOTICE, pack_bytes(b"")))
    assert client.session.waiting_for() == plain


@pytest.mark.parametrize(
    ("role", "settings", "error"),
    [
        (Sending, {"run": "1"}, UnsupportedError),
        (Reading, {"run": "1"}, UnsupportedError),
        (Reading, {"fresh": True}, UnsupportedError),
        (Reading, {}, Error),
    ],
)
def test_daemon_that_calls_a_strict_hello_malformed_is_too_old(role, settings, error):
    client = role(**settings)
    client.dial().say(Close(Code.MALFORMED, "expected Hello").frame())
    assert type(client.session.error) is error
    assert ("too old" in str(client.session.error)) == bool(settings)


@pytest.mark.parametrize("old", [True, False])
def test_abort_needs_a_daemon_with_the_feature(old):
    c = Reading()
    line = c.dial().welcome(old=old)
    c.session.abort("why")
    assert [word.code for word in line.heard(Type.CLOSE)] == [Code.CONSUMER_LOST]
    line.say(Close(Code.LEAVING).frame())
    if old:
        with pytest.raises(UnsupportedError, match="too old to let a consumer fail the job"):
            c.session.check_aborted()
    else:
        c.session.check_aborted()


def test_hello_carries_what_the_other_daemons_said():
    c = Reading("abc")
    c.dial("a").welcome(declaration(2), named(1), history=History(5, (1,), (2,)))
    assert c.dial("c").hello.unanswered
    c.dial("b").say(wait(History(9, tuple(range(1000, 3000)), (3,))))
    hello = c.dial("c").hello
    assert (hello.met, hello.unanswered) == (((1, 101),), False)
    assert hello.history == History(9, (1, *range(1000, 2023)), (2, 3))
    c.session.sources.relist([["a"], ["b"], ["c"], []], c.now)
    assert c.dial("c").hello.unanswered


@pytest.mark.parametrize(("run", "producers"), [("1", 1), ("", 0)])
def test_nobody_is_met_with_a_run_id_or_on_an_open_exchange(run, producers):
    c = Reading("ab", run=run)
    c.dial("a").welcome(declaration(producers), named())
    assert not c.dial("b").hello.met


@pytest.mark.parametrize("order", ["history first", "producer first", "wait"])
@pytest.mark.parametrize(
    ("history", "error", "code"),
    [
        (History(failed=(100,)), ProducerLostError, Code.PRODUCER_LOST),
        (History(finished=(100,)), AlreadyFinishedError, Code.LEAVING),
    ],
)
def test_end_of_a_run_that_another_daemon_saw_end_is_not_inherited(order, history, error, code):
    c = Reading("ab")
    if order == "history first":
        c.dial("b").welcome(history=history)
    line = c.dial("a").welcome(declaration(), named(next=1, ended=True, done=True))
    if order == "producer first":
        c.dial("b").welcome(history=history)
    elif order == "wait":
        c.dial("b").say(wait(history))
    assert isinstance(c.session.error, error)
    assert [word.code for word in line.heard(Type.CLOSE)] == [code]


def test_consumer_that_has_read_everything_is_not_too_late():
    c = Reading("ab")
    line = read_to_the_end(c)
    c.dial("b").say(wait(History(finished=(100,), failed=(100,))))
    line.say(Close(Code.ALREADY_FINISHED).frame())
    c.read()
    assert (c.session.over, c.session.error) == (True, None)


@pytest.mark.parametrize("progress", [{"next": 1}, {"skip": 1}, {"ended": True}, {"inherited": 1}])
def test_progress_of_a_new_producer_is_inherited_unless_fresh(progress):
    plain, fresh = Reading(), Reading(fresh=True)
    for c in (plain, fresh):
        c.dial().welcome(declaration(2), named(0), named(1, **progress))
    assert plain.read() == [Event("inherited", producer=1, label="p", ended="ended" in progress)]
    assert isinstance(fresh.session.error, ConflictError)


def test_taking_over_from_an_earlier_consumer_is_told_without_progress():
    c = Reading()
    c.dial().welcome(declaration(), named(), replaced=True)
    assert c.read() == [Event("inherited", label="p")]


@pytest.mark.parametrize("producers", [1, 0], ids=["closed", "open"])
@pytest.mark.parametrize(
    ("code", "error"),
    [
        (Code.PRODUCER_LOST, ProducerLostError),
        (Code.CONSUMER_LOST, ConsumerLostError),
        (Code.CANCELLED, CancelledError),
    ],
)
def test_failure_is_passed_on_to_the_other_daemons(producers, code, error):
    c, word = Reading("abcd"), Close(code, "why")
    other = c.dial("b").welcome()
    c.dial("d").say(wait())
    c.dial("a").welcome(declaration(producers), word.frame())
    assert isinstance(c.session.error, error)
    passed = bool(producers) or code == Code.CANCELLED
    assert (other.heard(Type.CLOSE) == [word]) == passed
    assert [c.session.owes_word(c.source(addr)) for addr in "acd"] == [False, passed, False]
