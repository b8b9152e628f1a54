"""The frames that the Go side tests against, each in the direction that a client uses it."""

import re

import pytest
from harness import vectors

from shuffled import Error
from shuffled._errors import LinkError
from shuffled._protocol.compression import Zstd
from shuffled._protocol.declaration import Declaration
from shuffled._protocol.frames import Fields, Splitter, Type, frame, numbers, pack_set
from shuffled._protocol.messages import (
    Batch,
    Close,
    Feature,
    Fragment,
    Hello,
    History,
    ProducerState,
    Welcome,
)
from shuffled._protocol.position import Kind, Position
from shuffled._protocol.records import decode, encoder

GOLDEN = vectors("frame/testdata/golden.json")
RUNS = vectors("frame/testdata/runs.json")
PACKED = vectors("frame/testdata/packed.json")


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case["name"])


each_frame = each(GOLDEN + RUNS + PACKED)


def renamed(fields, **names):
    return {names.get(name, name): value for name, value in fields.items()}


def position(fields):
    return Position(**renamed(fields, index="slot"))


def declaration(fields):
    fields = renamed(fields, max_record="max_record_bytes")
    return Declaration(**{**fields, "schema": fields["schema"].encode()})


def body(fields):
    if fields["kind"] != Kind.RECORDS:
        return fields["value"].to_bytes(8, "little", signed=True)
    encode = encoder(Declaration(0, 0, False, 1, 1, 1, 1 << 20, b""), None)
    return b"".join(encode(key, value.encode()) for key, value in fields["records"])


def hello(fields):
    fields = dict(fields)
    if "position" in fields:
        fields["position"] = position(fields["position"])
    else:
        fields["position"] = Position(
            *map(fields.pop, ("incarnation", "index", "started")), watermark=0
        )
    required = fields.pop("required", 0)
    if not fields.pop("consumer"):
        fields["declaration"] = declaration(fields["declaration"])
    for name in ("exchange", "label", "token", "run"):
        fields[name] = fields.get(name, "").encode()
    assert Hello(**fields).required == required
    return Hello(**fields)


def check_batch(want, data):
    count = len(want.get("records", []))
    batch = Batch(want["kind"], count, want["seq"], want["first"], body(want))
    assert batch.frame(checksum=want["checksum"]) == data
    assert batch.cost(10) == want["cost_with_10_consumers"]


def check_data(want, fields):
    for fragment, expected in zip(Fragment.read_all(fields), want["runs"], strict=True):
        assert fragment[:4] == (
            expected["kind"],
            len(expected.get("records", [])),
            expected["incarnation"],
            expected["seq"],
        )
        assert fragment.body == body(expected)
        if fragment.kind == Kind.RECORDS:
            records = decode(fragment, 0, 0, False)
            assert [[r.key, r.value.decode()] for r in records] == expected["records"]


@each(GOLDEN + RUNS)
def test_golden_frame(case):
    data, want = bytes.fromhex(case["hex"]), case["fields"]
    if history := want.get("history"):
        lists = (tuple(history[name]) for name in ("finished", "failed"))
        want = {**want, "history": History(history["ended"], *lists)}
    [(type_, fields)] = Splitter().feed(data)
    assert type_ == case["type"]
    match Type(type_):
        case Type.HELLO | Type.STRICT_HELLO:
            assert hello(want).frame() == data
        case Type.WELCOME:
            assert Welcome.read(fields) == Welcome(**want)
        case Type.CLOSE:
            assert Close.read(fields) == Close(**want)
            assert "history" in want or Close(**want).frame() == data  # only daemons say to wait
        case Type.NOTICE:
            assert fields.read_message() == want["message"]
        case Type.BATCH:
            check_batch(want, data)
        case Type.CONSUMERS:
            assert fields.read_set() == set(want["present"])
            assert fields.read_set() == set(want["finished"])
        case Type.DONE:
            assert frame(Type.DONE, pack_set(want["finished"])) == data
        case Type.DECLARATION:
            assert Declaration.read(fields) == declaration(want)
            assert frame(Type.DECLARATION, declaration(want).pack()) == data
        case Type.PRODUCER:
            want = {**want, "position": position(want["position"])}
            assert ProducerState.read(fields) == ProducerState(**want)
        case Type.DATA:
            check_data(want, fields)
        case Type.CONFIRM:
            assert frame(Type.CONFIRM, position(want).pack()) == data
        case other:
            assert numbers(other, *want["numbers"]) == data


@each([case for case in PACKED if case["fields"]["feature"] == Feature.ZSTD])
def test_golden_packed_frame(case):
    codec, plain = Zstd(), bytes.fromhex(case["fields"]["plain"])
    for data in (bytes.fromhex(case["hex"]), codec.pack(plain)):
        [(type_, fields)] = Splitter().feed(data)
        assert (type_, codec.unpack(fields.take(fields.remaining()))) == (case["type"], plain)


@pytest.mark.parametrize("pad", range(4))
def test_long_message_is_cut_between_characters(pad):
    [(_, fields)] = Splitter().feed(Close(15, "x" * pad + "😀" * 300).frame())
    assert Close.read(fields).message == "x" * pad + "😀" * ((1024 - pad) // 4)


@each_frame
def test_frame_waits_for_its_last_byte(case):
    data, splitter = bytes.fromhex(case["hex"]), Splitter()
    counts = [len(list(splitter.feed(bytes([byte])))) for byte in data]
    assert counts == [0] * (len(data) - 1) + [1]


@each_frame
def test_damage_to_any_checked_byte_drops_the_link(case):
    data = bytes.fromhex(case["hex"])
    for i in range(len(data) if case["fields"].get("checksum", True) else 12):
        with pytest.raises(LinkError):
            list(Splitter().feed(data[:i] + bytes([data[i] ^ 0x10]) + data[i + 1 :]))


@pytest.mark.parametrize("pair", vectors("frame/testdata/headers.json"), ids=str)
def test_only_csv_headers_may_be_spelled_differently(pair):
    a, b = (Declaration(0, 0, False, 1, 1, 1, 1, pair[k].encode(), True) for k in "ab")
    assert (not a.difference(b)) == pair["same"]
    assert a.difference(b._replace(csv_header=False))
    assert not a.difference(a._replace(csv_header=False))


def test_long_schemas_are_quoted_where_they_differ():
    wide = "名前," * 100
    a, b = (
        Declaration(0, 0, False, 1, 1, 1, 1, header.encode(), True)
        for header in (f"id,{wide}city,{wide}", f'"ID", {wide}town,{wide}')
    )
    quoted = r"schema \.{3}'[名前,]+city[名前,]+'\.{3} against \.{3}'[名前,]+town[名前,]+'\.{3}"
    assert re.fullmatch(quoted, a.difference(b))


def test_later_fields_and_flags_are_ignored():
    assert Close.read(Fields(b"\x63\x00\xfe\x01\x00\x00\x00!more")) == Close(99, "!", retry=False)


def test_short_frame_or_fragment_is_an_error():
    with pytest.raises(Error, match="too short"):
        Welcome.read(Fields(b"\x01"))
    for damaged in (b"\x01", b"\x01\x05kv", b"\x01\x01kv!"):
        with pytest.raises(Error, match="not 1 records"):
            decode(Fragment(0, 1, 9, 0, damaged), 0, 0, False)
