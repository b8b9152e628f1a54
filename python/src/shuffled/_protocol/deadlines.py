"""A consumer's deadlines for absent daemons and producers."""

import math

from .._errors import ProducerLostError, UnavailableError
from .messages import ProducerState, Welcome
from .session import name_all
from .source import Source, Sources
from .table import Cursor, Table


class Deadlines:
    """Decides when waiting longer is of no use."""

    def __init__(self, table: Table, sources: Sources, grace: float, now: float) -> None:
        self.daemon_left = False  # the last daemon to go has shut down in good order
        self._table = table
        self._sources = sources
        self._grace = grace
        self._connected_at = now
        self._end_in_doubt_since = math.inf  # the first sign that an End may have been forgotten

    def on_welcome(self, welcome: Welcome, now: float) -> None:
        """Take a Welcome, which may be a sign of a lost table."""
        self.daemon_left = False
        self._connected_at = now
        if welcome.replaced and len({s.daemon or s.name for s in self._sources}) > 1:
            self._end_in_doubt_since = min(self._end_in_doubt_since, now)

    def on_wait(self, now: float) -> None:
        """Count a daemon that says to wait as heard."""
        self._connected_at = now

    def on_new_cursor(self, source: Source, state: ProducerState, now: float) -> None:
        """Look for the sign of a lost table that a new cursor can give."""
        if not source.replaced and state.position.next and state.replayed:
            self._end_in_doubt_since = min(self._end_in_doubt_since, now)

    def waiting_for(self) -> str:
        """Say who is absent."""
        absent = [str(source) for source in self._sources if self._sources.is_wanted(source)]
        absent.append(self._sources.lookup_trouble)
        producers = ""
        if gate := self._table.gate:
            present = {i for i, cursor in self._table.holders.items() if cursor.sources}
            producers = name_all("producer", gate.unended - present)
        elif self._table.declaration is None and any(s.connected for s in self._sources):
            producers = "a producer to declare the exchange"
        absent.append(
            max((s.explain(producers) for s in self._sources), key=len, default=producers)
        )
        return "; ".join(filter(None, absent)) or ("" if self._sources else "a daemon")

    def check(self, now: float) -> None:
        """Raise if a deadline has passed, and forget what no longer matters."""
        if any(source.connected for source in self._sources):
            self._connected_at = now
        elif now - self._connected_at > self._grace and not self._awaits_next_sidecar():
            raise UnavailableError(f"waited {self._grace:g} s for {self.waiting_for()}")
        self._retire_unlisted(now)
        table = self._table
        if table.gate:
            self._check_producers(table.gate.unended, now)
        elif table.declaration:
            for cursor in list(table.cursors.values()):
                self._check_open_producer(cursor, now)

    def _awaits_next_sidecar(self) -> bool:
        """Report whether the daemons so far have done their work, and another is yet to start."""
        table = self._table
        served = table.is_open() or any(c.seen.ended for c in table.cursors.values())
        return self.daemon_left and served and self._sources.expect_another()

    def _retire_unlisted(self, now: float) -> None:
        # A daemon that is shutting down leaves DNS first, and may still hold records.
        for source in [s for s in self._sources if not (s.listed or s.connected)]:
            needed = any(cursor.last_source is source for cursor in self._table.cursors.values())
            if not needed or now - source.changed_at > self._grace:
                source.retired = True
                self._sources.remove(source)

    def _check_producers(self, unended: set[int], now: float) -> None:
        holders = self._table.holders
        for cursor in (holders[i] for i in unended if i in holders):
            if not cursor.sources and now - cursor.absent_since > cursor.grace:
                raise ProducerLostError(
                    f"{cursor} has not ended, and no daemon has had it for {cursor.grace:g} s; "
                    f"waiting for {self.waiting_for()}"
                )
        if now - self._end_in_doubt_since > self._grace and (unknown := unended - holders.keys()):
            raise ProducerLostError(
                f"no daemon has named {name_all('producer', unknown)} for {self._grace:g} s; "
                "the end of that input may have been lost with an earlier consumer"
            )

    def _check_open_producer(self, cursor: Cursor, now: float) -> None:
        """Give up on a producer of an open exchange."""
        if cursor.sources or now - cursor.absent_since <= cursor.grace:
            return
        self._table.report_lost(cursor)
        # The cursor is what stops repeats, so it outlasts any replay that may yet come.
        source, cutoff = cursor.last_source, now - 2 * cursor.grace
        if cursor.absent_since < cutoff and (
            not source or source.retired or (source.connected and source.changed_at < cutoff)
        ):
            self._table.forget(cursor)
