"""The frames of stored exchanges, and a reader's logic with a test in the place of its daemons."""

import struct

import pytest
from harness import vectors
from scripted import GRACE, Client, Line, declaration

from shuffled import DamagedError, Error, UnavailableError, UnsupportedError
from shuffled._protocol.declaration import Declaration
from shuffled._protocol.frames import Splitter, Type, frame, pack_bytes
from shuffled._protocol.messages import Close, Feature, Hello, History, Storage
from shuffled._protocol.position import Position
from shuffled._protocol.reader import Pause
from shuffled._protocol.stored.consumer_session import StoredConsumerSession
from shuffled._protocol.stored.messages import MAX_READ_ITEMS, Attempt, Block, Outcome, read_frame
from shuffled._protocol.stored.reader import StoredReader

GOLDEN = {case["name"]: case for case in vectors("frame/testdata/stored.json")}
FEATURES = Feature.RUNS | Feature.STORED


def golden(name):
    return bytes.fromhex(GOLDEN[name]["hex"])


def test_golden_frames_that_a_client_sends():
    at = Position(9, 0, 0, watermark=0)
    reader = Hello(500, 2000, b"x", b"", b"", at, FEATURES, run=b"r", storage=Storage())
    assert reader.frame() == golden("hello of a reader")
    assert (
        golden("hello of a writer")
        == reader._replace(
            position=at._replace(next=2),
            resume=True,
            sent=5,
            declaration=Declaration(7, 3, False, 0, 200, 32768, 65000, b""),
            storage=Storage((1 << 40) + 7, 8 << 20, 600_000, True),
        ).frame()
    )
    assert read_frame(range(4, 8), GOLDEN["read"]["fields"]["wanted"]) == golden("read")
    assert frame(Type.LIST) == golden("list")


@pytest.mark.parametrize("name", ["attempt", "damaged attempt", "outcome", "missing outcome"])
def test_golden_frames_that_a_client_reads(name):
    [(type_, fields)] = Splitter().feed(golden(name))
    message = {Type.ATTEMPT: Attempt, Type.OUTCOME: Outcome}[type_].read(fields)
    assert list(message) == list(GOLDEN[name]["fields"].values())


def test_golden_block():
    [(_, fields)] = Splitter().feed(golden("block"))
    assert Block.read(fields) == Block(5, 2, 3, 9, b"\x01\x01kv\x00\x03two")


def attempt(producer=0, incarnation=9):
    return frame(Type.ATTEMPT, struct.pack("<5QH", producer, incarnation, 0, 0, 0, 0) + bytes(4))


def block(channel=0, producer=0, incarnation=9):
    return frame(Type.DATA, struct.pack("<IIQQ", channel, 1, producer, incarnation) + b"\x01\x01kv")


def outcome(blocks, producer=0, code=0):
    return frame(Type.OUTCOME, struct.pack("<QQH", producer, blocks, code) + pack_bytes(b"why"))


class Fetching(Client):
    def __init__(self):
        self.session = StoredConsumerSession(self._settings(), range(1), manual=False, now=0)
        self._reader = StoredReader(self.session)
        self.session.sources.relist([["a"]], 0)

    def dial(self):
        return Line(self, self.session.sources[-1])

    def connect(self, producers=1, incarnation=9):
        """Return a line whose daemon has every producer, and has said so."""
        welcome = struct.pack("<IQQB", FEATURES, 1, 0, 0) + History().pack()
        line = self.dial().say(frame(Type.WELCOME, welcome))
        assert line.heard(Type.LIST)
        attempts = (attempt(i, incarnation) for i in range(producers))
        return line.say(declaration(producers), *attempts, frame(Type.LISTED))

    def step(self):
        return self._reader.step(one_by_one=False, now=self.now)


def asked(line):
    [payload] = line.heard(Type.READ)
    return list(struct.iter_unpack("<QQQ", payload[6:]))


def test_read_resumes_in_the_same_attempt_even_if_another_has_won():
    c = Fetching()
    line = c.connect()
    assert asked(line) == [(0, 9, 0)]
    line.say(block(), block()).cut()
    line = c.connect(incarnation=10)
    assert (line.hello.resume, asked(line)) == (True, [(0, 9, 2)])
    line.say(outcome(0, code=28))
    assert isinstance(c.session.error, DamagedError)


@pytest.mark.parametrize("incarnation", [9, 10])
def test_read_follows_only_its_own_attempt_to_another_address(incarnation):
    c = Fetching()
    line = c.connect()
    asked(line)
    line.say(block()).cut()
    c.session.sources.relist([["b"]], 0)
    line = c.connect(incarnation=incarnation)
    c.advance(GRACE + 1)
    if incarnation == 9:
        assert asked(line) == [(0, 9, 1)]
    else:
        assert isinstance(c.session.error, UnavailableError)


def test_more_producers_than_fit_in_one_read():
    c = Fetching()
    line = c.connect(MAX_READ_ITEMS + 1)
    line.say(*(outcome(0, producer) for producer, _, _ in asked(line)))
    assert (c.step(), asked(line)) == (Pause.WAIT, [(MAX_READ_ITEMS, 9, 0)])
    line.say(outcome(0, MAX_READ_ITEMS))
    assert (c.step(), c.session.error) == (Pause.OVER, None)


@pytest.mark.parametrize("wrong", [{"channel": 1}, {"producer": 1}, {"incarnation": 10}])
def test_misplaced_block_is_asked_for_once_more(wrong):
    c = Fetching()
    for _ in range(2):
        line = c.connect()
        assert (asked(line), c.step()) == ([(0, 9, 0)], Pause.WAIT)
        line.say(block(**wrong))
    assert isinstance(c.session.error, DamagedError)


@pytest.mark.parametrize(
    "ending", [outcome(2), outcome(1, producer=1), Close(1).frame()], ids=["count", "name", "close"]
)
def test_input_never_ends_short(ending):
    c = Fetching()
    line = c.connect()
    asked(line)
    line.say(block(), ending)
    assert isinstance(c.session.error, Error)


def test_daemon_that_is_too_old():
    c = Fetching()
    c.dial().say(Close(4, "frame type 18").frame())
    assert isinstance(c.session.error, UnsupportedError)
    assert "stored exchanges: upgrade" in str(c.session.error)
