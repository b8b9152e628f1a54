"""Members and checkpoints, one frame at a time, and their bytes against the Go side's."""

import struct
import zlib

import pytest
from harness import vectors
from scripted import GRACE, Reading, data, declaration, named, position

from shuffled import (
    AlreadyFinishedError,
    BadCheckpointError,
    Event,
    InvalidError,
    ProducerLostError,
    UnavailableError,
    UnsupportedError,
)
from shuffled._errors import Code
from shuffled._protocol.frames import Fields, Splitter, Type, frame, numbers
from shuffled._protocol.group_messages import (
    Chunk,
    Confirmation,
    Holds,
    Note,
    Order,
    Phase,
    confirms_frames,
    join_frame,
    read_layout,
)
from shuffled._protocol.member_reader import MemberReader
from shuffled._protocol.member_session import Group, MemberSession
from shuffled._protocol.messages import Close, Hello, History, ProducerState
from shuffled._protocol.position import NO_WATERMARK, Position
from shuffled._protocol.reader import Pause
from shuffled._protocol.tokens import Parcel, Row, Token

HEADER_BYTES = 12
TOKENS = {case["name"]: case for case in vectors("frame/testdata/checkpoints.json")}
BYTES = {name: bytes.fromhex(case["hex"]) for name, case in TOKENS.items()}


def golden_position(fields):
    fields = dict(fields)
    flags = fields.pop("flags")
    bits = {
        name: bool(flags >> i & 1) for i, name in enumerate(["replace", "idle", "ended", "done"])
    }
    return Position(slot=fields.pop("index"), **fields, **bits)


@pytest.mark.parametrize("case", vectors("frame/testdata/groups.json"), ids=lambda c: c["name"])
def test_golden_frame(case):
    golden, want = bytes.fromhex(case["hex"]), dict(case["fields"])
    [(type_, fields)] = Splitter().feed(golden)
    if "position" in want:
        want["position"] = golden_position(want["position"])
    match Type(type_):
        case Type.STRICT_HELLO:
            at = Position(*map(want.pop, ("incarnation", "index", "started")), watermark=0)
            del want["consumer"], want["required"]
            want.update(exchange=want["exchange"].encode(), label=b"", token=b"", position=at)
            assert Hello(**want).frame() == golden
        case Type.INPUT:
            assert fields.unpack("<H") == (want.pop("partition"),)
            assert ProducerState.read(fields) == ProducerState(**want)
        case Type.LAYOUT:
            assert read_layout(fields) == list(map(tuple, want["spans"]))
        case Type.CONFIRMS:
            each = [{**c, "position": golden_position(c["position"])} for c in want["confirms"]]
            assert list(confirms_frames([Confirmation(**c) for c in each])) == [golden]
        case Type.CONFIRM:
            assert frame(Type.CONFIRM, Confirmation(0, **want).pack()) == golden
        case Type.JOIN:
            assert join_frame(want["name"], here=want["here"]) == golden
        case Type.CHUNK:
            chunk = Chunk(data=bytes.fromhex(want.pop("bytes")), **want)
            assert (Chunk.read(fields), chunk.frame()) == (chunk, golden)
        case Type.STORED:
            assert numbers(Type.STORED, want["bytes"]) == golden
        case Type.PHASE:
            assert Phase(want["flags"]).frame() == golden
        case other:
            assert (Note.read(fields), Note(**want).frame(other)) == (Note(**want), golden)


@pytest.mark.parametrize("name", TOKENS)
def test_golden_token_or_parcel(name):
    want = dict(TOKENS[name]["fields"])
    if "since" in want:
        want.update(
            state=want["state"] and bytes.fromhex(want["state"]), token=BYTES[want["token"]]
        )
        assert (Parcel.read(BYTES[name]), Parcel(**want).pack()) == (Parcel(**want), BYTES[name])
        return
    rows = tuple(Row(**{**r, "position": golden_position(r["position"])}) for r in want["rows"])
    want.update(exchange=want["exchange"].encode(), run=want["run"].encode(), rows=rows)
    token = Token(**want)
    assert (Token.read(BYTES[name], *token[:3]), token.pack()) == (token, BYTES[name])


def test_any_damage_to_a_token_is_found():
    good, names = BYTES["token"], (b"clicks", "mönday".encode(), 513)

    def sealed(body):
        return body + struct.pack("<I", zlib.crc32(body))

    for i in range(len(good)):
        flipped = good[:i] + bytes([good[i] ^ 1 << i % 8]) + good[i + 1 :]
        for bad in (flipped, good[:i], sealed(good[: i - 4 if i > 4 else 0]), sealed(good)):
            with pytest.raises(BadCheckpointError):
                Token.read(bad, *names)
    with pytest.raises(BadCheckpointError, match="version 2"):
        Token.read(sealed(b"shck\x02whatever follows"), *names)


class Member(Reading):
    """A member whose coordinator is at the first address."""

    def __init__(self, addrs="a", manual=False, run=""):
        settings = self._settings(run)
        settings = settings._replace(hello=settings.hello._replace(member_timeout_ms=3000))
        self.session = MemberSession(settings, Group(addrs[0], 0, 100), manual=manual, now=0)
        self.session.sources.relist([[addr] for addr in addrs], 0)
        self.reader = self._reader = MemberReader(self.session)

    def join(self, *frames, producers=1):
        line = self.dial().welcome(declaration(producers), Phase(0).frame())
        line.hear()
        return line.say(*frames)

    def kinds(self):
        return [getattr(item, "kind", "record") for item in self.read()]


def order(kind, epoch=1, value=0):
    return Note(0, epoch, kind, value).frame(Type.ORDER)


def granted(epoch=1, **position):
    """Return Granted, and an Input about one producer."""
    about = frame(Type.INPUT, bytes(2) + named(**position)[HEADER_BYTES:])
    return Note(0, epoch).frame(Type.GRANTED) + about


def span(seq, records=1):
    fragment = data(seq, records)
    return frame(Type.LAYOUT, struct.pack("<HHI", 1, 0, len(fragment) - HEADER_BYTES)) + fragment


def notes(heard, type_):
    return [Note.read(Fields(payload))[1:] for t, payload in heard if t == type_]


def test_spans_of_an_earlier_epoch_are_dropped():
    m = Member()
    line = m.join(order(Order.START), granted(), span(0))
    line.say(Note(0, 1, 0, 7).frame(Type.DENIED), order(Order.ADOPT, 8), span(1))
    assert m.kinds() == ["assigned", "lost", "assigned"]
    assert notes(line.hear(), Type.HOLDING) == [(1, Holds.NOTHING, 7)]
    line.say(granted(8), span(0, 2))
    assert m.kinds() == ["record", "record"]


def test_revoke_waits_for_the_fragment_and_confirms_before_it_yields():
    m = Member()
    line = m.join(order(Order.START), granted(), span(0, 2), span(1))
    assert m.step().kind == "assigned"
    m.step(one_by_one=True)
    line.say(order(Order.REVOKE)).hear()
    assert m.kinds() == ["record", "revoked"]
    heard = line.hear()
    assert [t for t, _ in heard][:3] == [Type.CONFIRMS, Type.YIELD, Type.HOLDING]
    assert notes(heard, Type.YIELD) == [(1, True, 0)]
    [chunk] = line.say(order(Order.FETCH)).heard(Type.CHUNK)
    token = Token.read(Parcel.read(Chunk.read(Fields(chunk)).data).token, b"x", b"", 0)
    assert (token.mark, token.rows) == (2, (Row(position(next=1), 0, GRACE * 1000),))


def test_partition_that_comes_back_repeats_only_what_was_unconfirmed_and_marks_it():
    m = Member(manual=True)
    line = m.join(order(Order.START), granted(), span(0))
    m.read()
    m.session.confirm()
    line.say(span(1))
    m.read()
    line.say(order(Order.REVOKE))
    assert m.kinds() == ["revoked"]
    assert notes(line.hear(), Type.YIELD) == [(1, False, 0)]
    line.say(order(Order.RESUME, 2, 1), granted(2), span(0), span(1), span(2))
    assigned, *records = m.read()
    assert (assigned.origin, [r.redelivered for r in records]) == ("handover", [True, False])
    assert notes(line.hear(), Type.CLAIM) == [(2, 0, 1)]


def test_forfeit_hands_out_and_confirms_no_more():
    m = Member(manual=True)
    line = m.join(order(Order.START), granted(), span(0, 3), span(1))
    m.step()
    m.step(one_by_one=True)
    m.session.forfeit(0)
    m.session.confirm()
    assert Token.read(m.session.checkpoint(0), b"x", b"", 0).mark == 1
    assert m.kinds() == ["lost"]
    assert not line.heard(Type.CONFIRMS)
    with pytest.raises(InvalidError, match="does not own"):
        m.session.checkpoint(0)


def test_state_is_given_only_in_its_own_event():
    m = Member()
    line = m.join(order(Order.START))
    assigned = m.step()
    line.say(order(Order.REVOKE))
    revoked = m.step()
    m.step()
    for event in (assigned, revoked):
        with pytest.raises(InvalidError, match="before the handler returns"):
            m.session.ownership.hand_over(event, b"")
    with pytest.raises(InvalidError, match="a member's"):
        Event("watermark").restore(None)


def test_leaver_waits_a_grace_from_the_return_of_its_handler():
    m = Member()
    line = m.join(order(Order.START))
    m.step()
    m.reader.stop()
    m.session.ownership.hand_over(m.step(), b"state")
    for wait in (GRACE + 1, GRACE - 1):
        m.advance(wait)
        assert m.step() is Pause.WAIT
    m.advance(1)
    assert (m.step().state, m.step()) == (b"state", Pause.OVER)
    assert line.heard(Type.CLOSE) == [Close(Code.LEAVING)]


def test_end_of_a_partition_asks_for_a_confirmation():
    m = Member(manual=True)
    line = m.join(order(Order.START), granted(), span(0), span(1, 0))
    m.read()
    m.advance(1)
    assert m.step() is Pause.CONFIRM_NEEDED
    m.session.confirm()
    line.say(granted(next=2, ended=True, done=True))
    m.advance(1)
    assert notes(line.hear(), Type.HOLDING) == [(1, Holds.ENDED, 0)]
    assert line.say(Phase.ENDED.frame()).heard(Type.PHASE) == [bytes([Phase.ENDED])]
    assert m.step() is Pause.WAIT
    line.say((Phase.ENDED | Phase.DISMISSED).frame())
    assert (m.step(), m.session.error) == (Pause.OVER, None)


@pytest.mark.parametrize("word", [Phase.LATE.frame(), Close(Code.ALREADY_FINISHED).frame()])
def test_member_that_comes_after_the_end_fails(word):
    m = Member()
    m.join(word)
    assert isinstance(m.session.error, AlreadyFinishedError)


@pytest.mark.parametrize("run", ["", "r"])
@pytest.mark.parametrize(("shown_at", "cut"), ["bb", "ab", "aa"])
def test_spare_member_that_was_cut_off_at_the_end_has_not_come_after_it(run, shown_at, cut):
    m = Member("ab", run=run)
    lines = {"a": m.join(), "b": m.dial("b").welcome()}
    lines[shown_at].say(declaration(), named())
    lines[cut].cut()
    if run:
        m.dial(cut).say(Close(Code.ALREADY_FINISHED).frame())
    else:
        m.dial(cut).welcome(history=History(finished=(position().incarnation,)))
    if shown_at == "b":
        lines["a"].say((Phase.ENDED | Phase.DISMISSED).frame())
        assert (m.step(), m.session.error) == (Pause.OVER, None)
    else:
        assert isinstance(m.session.error, AlreadyFinishedError)


@pytest.mark.parametrize("end_first", [True, False])
def test_member_that_outlives_its_run_takes_no_part_in_the_next(end_first):
    m = Member("ab")
    m.join().cut()
    m.dial("b").welcome(declaration(), named()).cut()
    history = History(finished=(position().incarnation,))
    if end_first:
        b = m.dial("b").welcome(history=history)
    a = m.dial().welcome(declaration(), Phase(0).frame(), daemon=1)
    if not end_first:
        a.say(order(Order.START))
        b = m.dial("b").welcome(history=history)
    m.advance(1)
    assert not b.heard(Type.CLAIM)
    heard = a.hear()
    assert (Type.PHASE, bytes([Phase.ENDED])) in heard
    assert (1, Holds.ENDED, 0) not in notes(heard, Type.HOLDING)
    assert m.session.error is None


def test_idle_member_gives_up_on_an_absent_coordinator():
    m = Member("ab")
    m.dial("b").welcome(declaration())
    m.advance(GRACE + 1)
    assert isinstance(m.session.error, UnavailableError)
    assert "the coordinator, daemon a" in str(m.session.error)


def test_coordinators_name_must_lead_to_one_daemon():
    m = Member()
    m.session.sources.relist([["a", "b"]], 0)
    m.join()
    m.dial("b").welcome()
    assert isinstance(m.session.error, InvalidError)


def restoring(*rows, run="", producers=1, **token):
    """Return a fixed consumer that has restored a token, and its line."""
    c = Reading(run=run, manual=True)
    rows = tuple(Row(row, 0, GRACE * 1000) for row in rows)
    packed = Token(b"x", run.encode(), 0, rows=rows, **token).pack()
    c.session.restore(c.session.channel, packed, 0)
    line = c.dial().welcome(declaration(producers))
    line.hear()
    return c, line


@pytest.mark.parametrize("this_run", [True, False])
def test_token_of_another_run_skips_nothing(this_run):
    at = position(next=1, watermark=9, barrier=1)
    c, line = restoring(at if this_run else at._replace(incarnation=7), watermark=9, barrier=1)
    line.say(named(watermark=9, barrier=1), data(0), data(1))
    assert len(c.read()) == (1 if this_run else 4)
    assert {p.resolved for p in line.heard(Type.CONFIRM)} == {1} or not this_run


@pytest.mark.parametrize("this_run", [True, False])
@pytest.mark.parametrize("met", [True, False])
def test_unproven_token_passes_its_events_on_only_to_its_own_run(this_run, met):
    at = position(next=1, watermark=9, barrier=1)
    between, line = restoring(
        at if this_run else at._replace(incarnation=7), watermark=9, barrier=1
    )
    if met:
        line.say(named())
    c = Reading(manual=True)
    c.session.restore(c.session.channel, between.session.checkpoint(None), 0)
    c.dial().welcome(declaration(), named(watermark=9, barrier=1))
    assert [e.kind for e in c.read()] == ([] if this_run else ["watermark", "barrier"])


def test_one_surviving_producer_shows_that_a_barrier_is_in_the_token():
    rows = (position(i, next=1, barrier=3) for i in range(2))
    between, line = restoring(*rows, producers=2, barrier=3)
    line.say(named(32768, replace=True))
    c = Reading(manual=True)
    c.session.restore(c.session.channel, between.session.checkpoint(None), 0)
    c.dial().welcome(declaration(2), named(32768, replace=True, barrier=3), named(1))
    assert "barrier" not in [e.kind for e in c.read()]
    assert Token.read(c.session.checkpoint(None), b"x", b"", 0).barrier == 3


def test_parcel_does_not_prove_a_token_of_another_run():
    c = Reading(manual=True)
    for incarnation, watermark, this_run in ((100, NO_WATERMARK, True), (7, 900, False)):
        row = Row(position()._replace(incarnation=incarnation), 0, GRACE * 1000)
        token = Token(b"x", b"", 0, watermark=watermark, rows=(row,))
        c.session.channel.load(token, 0, this_run=this_run)
    assert Token.read(c.session.checkpoint(None), b"x", b"", 0).watermark == NO_WATERMARK
    c.dial().welcome(declaration(), named(watermark=5))
    assert c.read() == [Event("watermark", 5)]


def test_token_with_a_run_id_brings_its_ends_and_expects_the_rest():
    c, _ = restoring(position(0, ended=True), position(1, next=1), run="r", producers=2)
    assert c.session.waiting_for() == "producer 1"
    c.advance(GRACE + 1)
    assert isinstance(c.session.error, ProducerLostError)


def test_dormant_rows_of_an_open_exchange_expire():
    c, _ = restoring(position(next=1), producers=0)
    for rows in (1, 0):
        c.advance(GRACE + 1)
        token = Token.read(c.session.checkpoint(None), b"x", b"", 0)
        assert (len(token.rows), token.watermark) == (rows, NO_WATERMARK)


def test_old_daemons_say_what_they_lack():
    m = Member()
    m.dial().say(Close(Code.MALFORMED).frame())
    assert isinstance(m.session.error, UnsupportedError)
    assert "groups" in str(m.session.error)
    c = Reading(manual=True)
    c.dial().welcome(old=True)
    with pytest.raises(UnsupportedError, match="too old for checkpoints"):
        c.session.checkpoint(None)
