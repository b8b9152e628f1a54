"""A consumer's dealings with daemons that have its exchange on their disks."""

import math
from collections import Counter, defaultdict, deque
from dataclasses import dataclass
from itertools import islice

from ..._errors import ClosedError, Error, LinkError, UnavailableError
from ..declaration import PARTITIONERS, Declaration
from ..frames import Fields, Type, frame
from ..messages import Close, Hello, History, Storage, Welcome
from ..records import Record
from ..session import Session, name_all
from ..settings import Settings
from ..source import Source, Sources
from .catalog import Catalog, Share, damaged
from .messages import MAX_READ_ITEMS, Attempt, Block, Outcome, read_frame, stored_hello

_BLOCK_OVERHEAD_BYTES = 256  # what a queued block holds besides its records
_CHECK_SECONDS = 0.05
# After a fault, how long to go on asking, so that one error names all the producers to rerun.
_SURVEY_SECONDS = 1.0


@dataclass(slots=True)
class Handout:
    """Records that go out one by one. The application's thread raises handed without the lock."""

    records: list[Record]
    handed: int
    stop: int  # where to ask the session again


class StoredConsumerSession(Session[Source]):
    """Finds an attempt of each wired producer, and fetches each of its blocks once."""

    def __init__(self, settings: Settings, channels: range, *, manual: bool, now: float) -> None:
        super().__init__(settings, now)
        self.channels = channels
        self.manual = manual
        self.sources = Sources()
        self.delivery: Handout | None = None
        self.holding = False  # the application has had records since it last confirmed
        self._catalog = Catalog(channels, settings.title)
        self._unread: dict[int, Share] | None = None  # by producer; None until they are chosen
        self._asked: defaultdict[Source, deque[Share]] = defaultdict(deque)  # without an Outcome
        self._to_list: set[Source] = set()
        self._inbox: deque[tuple[Source, Block]] = deque()
        self._inbox_bytes: Counter[Source] = Counter()
        self._faults: dict[int, str] = {}
        self._survey_ends = math.inf
        self._check_due = now

    @property
    def declaration(self) -> Declaration | None:
        """The exchange's declaration, once a daemon has sent it."""
        return self._catalog.declaration

    def input_ended(self) -> bool:
        """Report whether every wired producer has committed."""
        return self._unread is not None

    def has_all(self) -> bool:
        """Report whether every block has arrived."""
        return self.input_ended() and not (self._unread or self._faults)

    def has_more(self) -> bool:
        """Report whether take has a block to return."""
        return bool(self._inbox)

    def take(self) -> Block:
        """Return the oldest block that has arrived."""
        source, block = self._inbox.popleft()
        if self._is_broadcast() and block.channel < self.channels[-1]:  # each channel has them all
            self._inbox.appendleft((source, block._replace(channel=block.channel + 1)))
            return block
        self._inbox_bytes[source] -= len(block.body) + _BLOCK_OVERHEAD_BYTES
        if self._inbox_bytes[source] <= self._share_bytes() // 2:
            source.full = False
        return block

    def confirm(self) -> None:
        """Take note that the application is done with what it has. No daemon needs to know."""
        self.holding = False

    def abort(self, reason: str) -> None:
        """Leave. Reading changes nothing, so the run goes on."""
        self.fail(ClosedError(f"the consumer was aborted: {reason}"))

    def check_aborted(self) -> None:
        """Do nothing, since no daemon has to be told."""

    def end(self, error: Error | None, close_reason: Close | None) -> None:
        if self.delivery:
            self.delivery.stop = 0
        super().end(error, None)

    def fail(self, error: Error) -> None:
        self.end(error, None)

    def owes_word(self, link: Source) -> bool:
        return False

    def tick(self, now: float) -> None:
        if self.over or now < self._check_due:
            return
        self._check_due = now + _CHECK_SECONDS
        try:
            self._check(now)
        except Error as error:
            self.fail(error)

    def waiting_for(self) -> str:
        absent = [who for who, _ in self._absent()]
        if self.declaration:
            producers = "" if self.input_ended() else name_all("producer", self._catalog.missing())
            absent.append(producers and f"{producers} to commit")
        elif self._catalog.listed:
            absent.append("a producer to commit")
        return "; ".join(filter(None, absent))

    def hello(self, link: Source) -> Hello:
        return stored_hello(self.settings.hello, Storage())

    def on_welcome(self, link: Source, welcome: Welcome, now: float) -> None:
        self._catalog.forget(link)
        self._to_list.add(link)

    def on_wait(self, link: Source, history: History, now: float) -> None:
        link.changed_at = now

    def on_frame(self, link: Source, type_: int, fields: Fields, now: float) -> None:
        match type_:
            case Type.DATA:
                self._on_block(link, Block.read(fields))
            case Type.OUTCOME:
                self._on_outcome(link, Outcome.read(fields), now)
            case Type.DECLARATION:
                self._catalog.declare(Declaration.read(fields), link)
            case Type.ATTEMPT:
                self._catalog.add(Attempt.read(fields), link)
            case Type.LISTED:
                self._catalog.listed.add(link)
                self._choose()

    def on_close(self, link: Source, close: Close) -> None:
        if not (close.retry or self.has_all()):
            self.fail(close.error(link.name))

    def on_drop(self, link: Source, now: float) -> None:
        link.changed_at = now
        self._asked.pop(link, None)

    def outgoing(self, link: Source, now: float) -> list[bytes]:
        if self.over:
            raise LinkError("the reader has left")  # which it does by hanging up
        if link in self._to_list:
            self._to_list.remove(link)
            return [frame(Type.LIST)]
        if self._asked[link] or not self._unread:
            return []
        shares = list(
            islice((s for s in self._unread.values() if s.source is link), MAX_READ_ITEMS)
        )
        self._asked[link].extend(shares)
        items = [(share.producer, share.incarnation, share.blocks) for share in shares]
        return [read_frame(self.channels, items)] if items else []

    def _choose(self) -> None:
        """Settle what to read, as soon as every daemon has said what it has."""
        listed = self._catalog.listed
        answered = {source.name for source in listed}
        if (
            self._unread is None
            and all(s in listed or (s.tried and not s.connected) for s in self.sources)
            and not any(answered.isdisjoint(addresses) for addresses in self.sources.names)
            and (shares := self._catalog.choose()) is not None
        ):
            self._unread = {share.producer: share for share in shares}

    def _on_block(self, source: Source, block: Block) -> None:
        share = self._next_share(source)
        broadcast = self._is_broadcast()
        if (block.producer, block.incarnation) != (share.producer, share.incarnation) or (
            block.channel not in (range(1) if broadcast else self.channels)
        ):
            cause = f"daemon {source.name} sent a block that was not asked for"
            if share.doubted == share.blocks:
                raise damaged({share.producer: f"{cause}: store it again"}, self.settings.title)
            share.doubted = share.blocks
            raise LinkError(cause)  # on the next connection the daemon checks what it sends
        share.blocks += 1
        source.note_progress()
        if not self._faults:
            self._inbox.append(
                (source, block._replace(channel=self.channels[0]) if broadcast else block)
            )
            self._inbox_bytes[source] += len(block.body) + _BLOCK_OVERHEAD_BYTES
            source.full = self._inbox_bytes[source] >= self._share_bytes()

    def _on_outcome(self, source: Source, outcome: Outcome, now: float) -> None:
        share = self._next_share(source)
        if outcome.code and outcome.producer == share.producer:
            self._faults[share.producer] = f"daemon {source.name}: {outcome.message}"
            self._survey_ends = min(self._survey_ends, now + _SURVEY_SECONDS)
        elif (outcome.producer, outcome.blocks) != (share.producer, share.blocks):
            raise Error(
                f"daemon {source.name} sent {share.blocks} blocks of producer {share.producer}, "
                f"but counts {outcome.blocks} of producer {outcome.producer}"
            )
        source.note_progress()
        self._asked[source].popleft()
        (self._unread or {}).pop(share.producer)
        self._check_faults(now)

    def _is_broadcast(self) -> bool:
        declaration = self.declaration
        return declaration is not None and PARTITIONERS[declaration.partitioner] == "broadcast"

    def _next_share(self, source: Source) -> Share:
        if not self._asked[source]:
            raise Error(f"daemon {source.name} sent records that were not asked for")
        return self._asked[source][0]

    def _share_bytes(self) -> int:
        return self.settings.buffer_bytes // max(len(self.sources), 1)

    def _check(self, now: float) -> None:
        self._check_faults(now)
        self._choose()
        for share in (self._unread or {}).values():
            if not share.source.connected:
                self._catalog.relocate(share)
        grace = self.settings.grace
        if late := [who for who, since in self._absent() if now - since > grace]:
            raise UnavailableError(f"waited {grace:g} s for {'; '.join(late)}")
        for source in [s for s in self.sources if not (s.listed or s.connected)]:
            if now - source.changed_at > grace:
                source.retired = True
                self._catalog.forget(source)

    def _check_faults(self, now: float) -> None:
        if self._faults and (not self._unread or now >= self._survey_ends):
            raise damaged(self._faults, self.settings.title)

    def _absent(self) -> list[tuple[str, float]]:
        """Return each daemon that is needed and not connected, with when it was last heard."""
        if self._unread is not None:
            needed = {share.source for share in self._unread.values()}
            return [(str(s), s.changed_at) for s in needed if not s.connected]
        absent = []
        for addresses in self.sources.names:
            sources = [source for source in self.sources if source.name in addresses]
            if not any(source.connected for source in sources):
                who = "; ".join(map(str, sources)) or self.sources.lookup_trouble
                absent.append((who, max((s.changed_at for s in sources), default=self.created_at)))
        return absent
