"""How a job's data enters the exchange, and how a worker's share leaves it."""

import functools
import operator
import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, count, islice
from typing import Any, NoReturn

from .. import _tables
from .._consumer import Consumer
from .._errors import InvalidError, TooLargeError, stray_stop
from .._keys import consumer_of
from .._producer import Producer
from .._protocol.frames import MAX_RECORD_BYTES
from .._tables import TableLike

JobKey = str | int | Sequence[str | int] | Callable[[Any], Any]

_CACHED_KEYS = 1 << 16
_GROUP_BYTES = 48 << 10  # what to aim for in one pickle
_MAX_GROUP_RECORDS = 1024
_MAX_PICKLE_BYTES = MAX_RECORD_BYTES - 16  # which leaves room for the key


class RecordFeed:
    """Python objects, pickled in lists. Only a private daemon ever carries them."""

    def __init__(self, records: Iterable[Any], key: Callable[[Any], Any]) -> None:
        self.settings: dict[str, Any] = {}
        self.open_share: Callable[[Consumer], Any] = _unpickle
        self._records = records
        self._key = key

    def send(self, producer: Producer, workers: int) -> None:
        """Send all the records."""
        # Keys may be of mixed types, so on the wire one string stands for each worker's.
        stand_ins = _stand_ins(workers)

        @functools.lru_cache(_CACHED_KEYS, typed=True)
        def cached(key: Any) -> str:
            return stand_ins[consumer_of(key, workers)]

        key_of = self._key

        def route(record: Any) -> str:
            try:
                key = key_of(record)
            except StopIteration as error:
                raise stray_stop("the key function") from error
            try:
                return cached(key)
            except (TypeError, ValueError):  # it may only be unhashable
                pass
            return cached.__wrapped__(key)

        if isinstance(self._records, list | tuple):
            self._send_groups(producer, self._records, workers, route)
            return
        # An iterator may pause, or yield one object again with new contents: hold nothing back.
        for record in self._records:
            _send(producer, route(record), [record])

    def _send_groups(
        self,
        producer: Producer,
        records: Sequence[Any],
        workers: int,
        route: Callable[[Any], str],
    ) -> None:
        at, step = 0, workers
        while chunk := records[at : at + step]:
            at += step
            groups: defaultdict[str, list[Any]] = defaultdict(list)
            for record in chunk:
                groups[route(record)].append(record)
            size = sum(_send(producer, *group) for group in groups.items())
            group_records = min(_GROUP_BYTES * len(chunk) // size, _MAX_GROUP_RECORDS)
            step = workers * max(group_records, 1)


class EmptyFeed:
    """An iterable with nothing in it, which might have been of records or of tables."""

    def __init__(self) -> None:
        self.settings: dict[str, Any] = {}
        self.open_share: Callable[[Consumer], Any] = _EmptyShare

    def send(self, producer: Producer, workers: int) -> None:
        """Send nothing."""


class _EmptyShare(Iterator[Any]):
    """Yields nothing, and tells a function that expects a batch reader why it has none."""

    def __init__(self, consumer: Consumer) -> None:
        pass

    def __next__(self) -> NoReturn:
        raise StopIteration

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise InvalidError(
            "data is an empty iterable, so there is no schema to make a table with: pass an empty "
            "table, or pyarrow.RecordBatchReader.from_batches(schema, batches)"
        )

    read_all = read_pandas = read_next_batch = cast = _refuse
    schema = property(_refuse)


class TableFeed:
    """Tables, as Arrow batches."""

    def __init__(self, first: TableLike, rest: Iterable[TableLike], key: JobKey) -> None:
        with _tables.importing():
            from .._tables import schemas
            from .._tables.keys import KeyColumns
        first = schemas.open_table(first)
        schema = schemas.schema_of(first)
        KeyColumns(schema, key, None)  # so that a bad key is refused before any process starts
        self.settings: dict[str, Any] = {"schema": schema, "key": key}
        self.open_share: Callable[[Consumer], Any] = functools.partial(_read_batches, schema)
        self._tables = chain([first], rest)

    def send(self, producer: Producer, workers: int) -> None:
        """Send all the tables."""
        # None has one worker, whatever the column's type. As bytes it would have another.
        home = consumer_of(None, workers)
        candidates = (b"%d" % n for n in count())
        assert producer._splitter
        producer._splitter.route_nulls_as(
            next(key for key in candidates if consumer_of(key, workers) == home)
        )
        for table in self._tables:
            producer.send_table(table)


def open_feed(data: Iterable[Any] | TableLike, key: JobKey) -> RecordFeed | TableFeed | EmptyFeed:
    """Return the feed that suits data, which takes a look at its first item."""
    _tables.refuse_lookalike(data)
    if _tables.is_table(data):
        return TableFeed(data, (), key)
    items = iter(data)
    head = list(islice(items, 1))
    sample = head[0] if head else None
    _tables.refuse_lookalike(sample)
    if _tables.is_table(sample):
        return TableFeed(sample, items, key)
    key_of = _key_function(key, sample)
    records = data if isinstance(data, list | tuple) else chain(head, items)
    return RecordFeed(records, key_of) if head else EmptyFeed()


def _key_function(key: JobKey, sample: object) -> Callable[[Any], Any]:
    if callable(key):
        return key
    fields: list[Any] = list(key) if isinstance(key, list | tuple) else [key]
    if not fields:
        raise InvalidError("key is empty; it needs at least one field")
    has_items = hasattr(sample, "__getitem__") and not isinstance(sample, tuple)
    by_attribute = not has_items and all(isinstance(field, str) for field in fields)
    get = operator.attrgetter(*fields) if by_attribute else operator.itemgetter(*fields)

    def lookup(record: Any) -> Any:
        try:
            return get(record)
        except (AttributeError, LookupError, TypeError) as error:
            raise InvalidError(f"the record {record!r:.200} has no key {key!r}") from error

    return lookup


def _stand_ins(workers: int) -> dict[int, str]:
    """Return a key for each worker."""
    found: dict[int, str] = {}
    candidates = map(str, count())
    while len(found) < workers:
        key = next(candidates)
        found.setdefault(consumer_of(key, workers), key)
    return found


def _send(producer: Producer, key: str, records: list[Any]) -> int:
    """Send records in as few pickles as fit, and return their size."""
    try:
        value = pickle.dumps(records, pickle.HIGHEST_PROTOCOL)
    except StopIteration as error:
        raise stray_stop("pickling a record") from error
    if len(value) <= _MAX_PICKLE_BYTES:
        producer.send(key, value)
        return len(value)
    if len(records) == 1:
        raise TooLargeError(
            f"a record's pickle has {len(value)} bytes; the limit is {_MAX_PICKLE_BYTES}: split it"
        )
    return sum(_send(producer, key, [record]) for record in records)


def _unpickle(consumer: Consumer) -> Iterator[Any]:
    return chain.from_iterable(_groups(consumer))


def _groups(consumer: Consumer) -> Iterator[list[Any]]:
    # An error ends the share, so it must fail the job even if the function catches it.
    with consumer._closing_on_error(GeneratorExit):
        for record in chain.from_iterable(consumer.batches()):
            try:
                group = pickle.loads(record.value)
            except StopIteration as error:
                raise stray_stop("unpickling a record") from error
            yield group


def _read_batches(schema: Any, consumer: Consumer) -> Any:
    import pyarrow as pa

    return pa.RecordBatchReader.from_batches(schema, consumer.arrow_batches())
