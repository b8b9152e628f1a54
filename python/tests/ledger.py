"""A known stream of records and events, and an audit of what consumers made of it.

Each producer sends records numbered from 1. After every 100th comes a watermark with its
number, and after every 1000th a barrier too. peer/main.go does the same in Go.
"""

from shuffled import AsyncConsumer, AsyncProducer, Consumer, Producer

EXCHANGE = "ledger"
WATERMARK_EVERY = 100
BARRIER_EVERY = 1000


def record(producer, n):
    return f"é{n % 97}", f"{producer}:{n}:{'x' * (n % 200)}".encode()


def produce(index, records, **settings):
    with Producer(EXCHANGE, index=index, **settings) as producer:
        for last in range(WATERMARK_EVERY, records + 1, WATERMARK_EVERY):
            producer.send_batch(record(index, n) for n in range(last - WATERMARK_EVERY + 1, last))
            producer.send(*record(index, last))
            producer.watermark(last)
            if last % BARRIER_EVERY == 0:
                producer.barrier(last)


async def produce_async(index, records, **settings):
    async with AsyncProducer(EXCHANGE, index=index, **settings) as producer:
        for last in range(WATERMARK_EVERY, records + 1, WATERMARK_EVERY):
            numbers = range(last - WATERMARK_EVERY + 1, last)
            await producer.send_batch(record(index, n) for n in numbers)
            await producer.send(*record(index, last))
            await producer.watermark(last)
            if last % BARRIER_EVERY == 0:
                await producer.barrier(last)


class Log(list):
    """The lines that the Go peer would print."""

    def on_event(self, event):
        if event.kind != "inherited":  # which a daemon's restart can make a consumer suspect
            self.append(f"{event.kind} {event.watermark or event.barrier}")

    def on_records(self, records):
        for r in records:
            self.append(f"record {r.producer} {r.key} {r.value.decode()}")


def consume(index, **settings):
    """Return a Log. Odd indexes read in batches."""
    log = Log()
    with Consumer(EXCHANGE, index=index, on_event=log.on_event, **settings) as consumer:
        for records in consumer.batches() if index % 2 else [consumer]:
            log.on_records(records)
    return log


async def consume_async(index, **settings):
    log = Log()
    async with AsyncConsumer(EXCHANGE, index=index, on_event=log.on_event, **settings) as consumer:
        async for item in consumer.batches() if index % 2 else consumer:
            log.on_records(item if index % 2 else [item])
    return log


def audit(logs, producers, records):
    """Check that nothing was lost, repeated, altered, misrouted or out of order."""
    received, owners = [], {}
    for consumer, log in enumerate(logs):
        last = dict.fromkeys(range(producers), 0)
        watermark, barriers = 0, [0]
        for line in log:
            kind, number, *rest = line.split()
            number = int(number)
            if kind == "watermark":
                assert number > watermark
                watermark = number
            elif kind == "barrier":
                barriers.append(number)
            else:
                assert kind == "record"
                key, value = rest
                n = int(value.split(":")[1])
                assert (key, value.encode()) == record(number, n)
                assert owners.setdefault(key, consumer) == consumer
                assert n > max(last[number], watermark)
                assert barriers[-1] < n <= barriers[-1] + BARRIER_EVERY
                last[number] = n
                received.append((number, n))
        assert watermark == records
        assert barriers == list(range(0, records + 1, BARRIER_EVERY))
    assert sorted(received) == [(p, n) for p in range(producers) for n in range(1, records + 1)]
