"""Results recorded from Flink and Kafka."""

import pyarrow as pa
import pytest
from harness import PATIENCE, background, vectors

from shuffled import Event, consumer_of
from shuffled._protocol.declaration import PARTITIONERS, Declaration
from shuffled._protocol.valve import Valve


def test_valve_emits_what_flink_does():
    for case in vectors("internal/valve/testdata/watermarks.json")["cases"]:
        events = []
        valve = Valve(range(case["inputs"]), events.append)
        for step in case["steps"]:
            if "wm" in step:
                valve.watermark(step["in"], step["wm"])
            else:
                getattr(valve, step["status"])(step["in"])
            want = [Event("watermark", step["out_wm"])] if "out_wm" in step else []
            want += [Event(step["out_status"])] if "out_status" in step else []
            assert events == want, (case["name"], step)
            events.clear()


def test_wiring_is_flinks():
    rescale = PARTITIONERS.index("rescale")
    for case in vectors("selector/testdata/pointwise.json")["cases"]:
        declaration = Declaration(rescale, 0, False, case["p"], case["c"], 1, 1, b"")
        assert [list(declaration.consumers_of(i)) for i in range(case["p"])] == case["consumers"]


def destinations(key_type):
    """Return the key groups that the vectors used, and each key's consumer out of 7."""
    if key_type == "bytes":
        kafka = vectors("selector/testdata/kafka.json")
        column = kafka["counts"].index(7)
        return 7, {bytes.fromhex(c["hex"]): c["partitions"][column] for c in kafka["cases"]}
    flink = vectors("selector/testdata/keyhash.json")
    column = flink["pairs"].index([128, 7])
    parse = str if key_type == "string" else int
    cases = [c for c in flink["cases"] if c["type"] == key_type]
    return 128, {parse(c["key"]): c["subtask"][column] for c in cases}


@pytest.mark.parametrize("key_type", ["string", "int32", "int64", "bytes"])
def test_keys_land_where_flink_or_kafka_puts_them(producer, consumer, key_type):
    key_groups, want = destinations(key_type)
    reads = [background(list, consumer(index=i)) for i in range(7)]
    with producer(consumers=7, key_type=key_type, key_groups=key_groups) as p:
        p.send_batch((key, b"") for key in want)
    got = [(r.key, i) for i, read in enumerate(reads) for r in read.result(PATIENCE)]
    assert sorted(got) == sorted(want.items())


@pytest.mark.parametrize("key_type", ["string", "int32", "int64", "bytes"])
def test_consumer_of_and_tables_agree_with_flink_or_kafka(producer, consumer, key_type):
    key_groups, want = destinations(key_type)
    settings = {"key_type": key_type, "key_groups": key_groups}
    assert {key: consumer_of(key, 7, **settings) for key in want} == want
    table = pa.table({"k": list(want)})
    reads = [background(list, consumer(index=i).arrow_batches()) for i in range(7)]
    with producer(consumers=7, schema=table, key="k", **settings) as p:
        p.send_table(table)
    batches = [(batch, i) for i, read in enumerate(reads) for batch in read.result(PATIENCE)]
    assert {key: i for batch, i in batches for key in batch["k"].to_pylist()} == want
