"""An exchange's declaration, and the wiring that follows from it."""

import operator
import re
import struct
import unicodedata
from collections.abc import Callable
from itertools import takewhile
from typing import Literal, NamedTuple, get_args

from .. import _checks
from .._errors import ConflictError, InvalidError
from .frames import Fields, pack_bytes

# In the order of their numbers on the wire.
Partitioner = Literal["hash", "rebalance", "rescale", "shuffle", "broadcast", "forward", "global"]
KeyType = Literal["string", "int32", "int64", "bytes"]
PARTITIONERS: tuple[str, ...] = (*get_args(Partitioner), "custom")
KEY_TYPES: tuple[str, ...] = get_args(KeyType)

MAX_PARALLELISM = 32768
MAX_SCHEMA_BYTES = 64 << 10

_LAYOUT = "<BBBHHHI"
_COLUMN = re.compile(r"[^,;\t|]*[,;\t|]?")
_QUOTED_CHARACTERS = 200
_CHARACTERS_BEFORE = 60
_POINTWISE = (PARTITIONERS.index("forward"), PARTITIONERS.index("rescale"))


class Declaration(NamedTuple):
    """The protocol's declaration. An open exchange has 0 producers."""

    partitioner: int
    key_type: int
    unbounded: bool
    producers: int
    consumers: int
    key_groups: int
    max_record_bytes: int
    schema: bytes
    csv_header: bool = False

    @staticmethod
    def read(fields: Fields) -> "Declaration":
        """Decode a declaration."""
        partitioner, key_type, flags, *sizes = fields.unpack(_LAYOUT)
        return Declaration._make(
            (partitioner, key_type, bool(flags & 1), *sizes, fields.read_bytes(), bool(flags & 2))
        )

    def pack(self) -> bytes:
        """Encode the declaration."""
        flags = self.unbounded | self.csv_header << 1
        return struct.pack(_LAYOUT, *self[:2], flags, *self[3:-2]) + pack_bytes(self.schema)

    def check(self) -> None:
        """Refuse values that are unknown or do not go together."""
        _checks.integer("the partitioner", self.partitioner, 0, len(PARTITIONERS) - 1)
        _checks.integer("the key type", self.key_type, 0, len(KEY_TYPES) - 1)
        name = PARTITIONERS[self.partitioner]
        if self.is_hashed() and self.key_groups < self.consumers:
            raise InvalidError(
                f"key_groups is {self.key_groups}; it must be at least consumers, {self.consumers}"
            )
        if self.partitioner in _POINTWISE and not self.producers:
            raise InvalidError(f"{name} needs a number of producers, so it cannot be open")
        if name == "forward" and self.producers != self.consumers:
            raise InvalidError(
                f"forward needs as many producers as consumers, not {self.producers} and "
                f"{self.consumers}: use rescale"
            )

    def is_hashed(self) -> bool:
        """Report whether keys decide where records go."""
        return PARTITIONERS[self.partitioner] == "hash"

    def awaits_header(self) -> bool:
        """Report whether the CSV input is empty, which leaves the schema to other producers."""
        return self.csv_header and not self.schema

    def _schema_agrees(self, other: "Declaration") -> bool:
        if self.schema == other.schema or self.awaits_header() or other.awaits_header():
            return True
        are_headers = self.csv_header and other.csv_header
        a, b = (d.schema.decode(errors="surrogateescape") for d in (self, other))
        return are_headers and _canonical(a) == _canonical(b)

    def difference(self, other: "Declaration") -> str:
        """Name the fields that conflict, with both values, or return "" if none does."""
        schema = self.schema if self._schema_agrees(other) else other.schema
        other = other._replace(schema=schema)
        return ", ".join(
            f"{name} {self._contrast(other)}"
            if name == "schema"
            else f"{name} {mine} against {theirs}"
            for name, mine, theirs in zip(self._fields, self, other, strict=True)
            if mine != theirs and name != "csv_header"
        )

    def _contrast(self, other: "Declaration") -> str:
        """Quote two schemas, from shortly before they differ."""
        a, b = (d.schema.decode(errors="surrogateescape") for d in (self, other))
        i = j = 0
        if self.csv_header and other.csv_header:  # pass the columns that differ only in spelling
            for x, y in zip(_COLUMN.findall(a), _COLUMN.findall(b), strict=False):
                if _canonical(x) != _canonical(y):
                    break
                i, j = i + len(x), j + len(y)
        same = sum(1 for _ in takewhile(bool, map(operator.eq, a[i:], b[j:])))
        return f"{_excerpt(a, i + same)} against {_excerpt(b, j + same)}"

    def consumers_of(self, producer: int) -> range:
        """Return the consumers wired to a producer."""
        p, c = self.producers, self.consumers
        if self.partitioner not in _POINTWISE:
            return range(c)
        if p >= c:
            only = ((producer + 1) * c - 1) // p
            return range(only, only + 1)
        return range(-(-producer * c // p), -(-(producer + 1) * c // p))

    def producers_of(self, consumer: int) -> list[int]:
        """Return the producers wired to a consumer."""
        return [i for i in range(self.producers) if consumer in self.consumers_of(i)]


def agreed(known: Declaration | None, new: Declaration, daemon: str) -> Declaration:
    """Return the declaration that a consumer keeps, now that a daemon has sent one."""
    if known is None:
        new.check()
    elif difference := new.difference(known):
        raise ConflictError(
            f"daemon {daemon} has another declaration of the exchange than came before: "
            + difference
        )
    return new if known is None or known.awaits_header() else known


def _canonical(header: str) -> str:
    """Return a CSV header without its case, quotes and stray spaces."""
    text = header.replace('"', "").replace("\xa0", " ")
    text = re.sub(" +", " ", unicodedata.normalize("NFC", text.casefold()))
    return re.sub(r"(?<![^\W_]) | (?![^\W_])", "", text)  # [^\W_] is a letter or a number


def _excerpt(schema: str, at: int) -> str:
    """Quote a schema, or of a long one the part around an offset."""
    start = max(at - _CHARACTERS_BEFORE, 0) if len(schema) > _QUOTED_CHARACTERS else 0
    end = start + _QUOTED_CHARACTERS
    return f"{'...' if start else ''}{schema[start:end]!r}{'...' if end < len(schema) else ''}"


def partitioner_number(partitioner: str | Callable[..., int]) -> int:
    """Return the wire's number for a partitioner's name, or for a function."""
    if callable(partitioner):
        return PARTITIONERS.index("custom")
    return _checks.choice("partitioner", partitioner, get_args(Partitioner))
