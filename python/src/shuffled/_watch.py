"""A consumer's deadlines for absent daemons and producers."""

import math

from ._errors import ProducerLostError, UnavailableError
from ._messages import ProducerNews, Welcome
from ._session import name_all
from ._source import Source
from ._table import Row, Table


class Watch:
    """Decides when waiting longer is of no use."""

    def __init__(self, table: Table, sources: list[Source], grace: float, now: float) -> None:
        self.lookup_trouble = ""
        self.excused = False  # a daemon has shut down in good order since the last Welcome
        self._table = table
        self._sources = sources
        self._grace = grace
        self._connected_at = now
        self._replaced = False
        self._doubt_at = math.inf  # the first sign that an End may have been forgotten

    def on_welcome(self, welcome: Welcome, now: float) -> None:
        """Take a Welcome, which may be a sign of a lost table."""
        self.excused = False
        self._connected_at = now
        self._replaced |= welcome.replaced
        if welcome.replaced and len({s.daemon or s.name for s in self._sources}) > 1:
            self._doubt_at = min(self._doubt_at, now)

    def on_new_row(self, news: ProducerNews, now: float) -> None:
        """Look for the sign of a lost table that a new row can give."""
        if not self._replaced and news.position.next and news.replayed:
            self._doubt_at = min(self._doubt_at, now)

    def waiting_for(self) -> str:
        """Say who is absent."""
        absent = [str(s) for s in self._sources if s.is_wanted() and not s.retired]
        if self.lookup_trouble:
            absent.append(self.lookup_trouble)
        if self._table.declaration is None and not absent:
            return "a producer to declare the exchange"
        if gate := self._table.gate:
            present = {i for i, row in self._table.holders.items() if row.homes}
            absent.append(name_all("producer", gate.unended - present))
        return "; ".join(filter(None, absent))

    def check(self, now: float) -> None:
        """Raise if a deadline has passed, and forget what no longer matters."""
        if any(source.connected for source in self._sources):
            self._connected_at = now
        elif now - self._connected_at > self._grace and not self.excused:
            raise UnavailableError(f"waited {self._grace:g} s for {self.waiting_for()}")
        self._retire_unlisted(now)
        table = self._table
        if table.gate:
            self._check_producers(table.gate.unended, now)
        elif table.declaration:
            for row in list(table.rows.values()):
                self._check_visitor(row, now)

    def _retire_unlisted(self, now: float) -> None:
        # A daemon that is shutting down leaves DNS first, and may still hold records.
        for source in [s for s in self._sources if not (s.listed or s.connected)]:
            needed = any(row.last_home is source for row in self._table.rows.values())
            if not needed or now - source.changed_at > self._grace:
                source.retired = True
                self._sources.remove(source)

    def _check_producers(self, unended: set[int], now: float) -> None:
        holders = self._table.holders
        for row in (holders[i] for i in unended if i in holders):
            if not row.homes and now - row.homeless_at > row.grace:
                raise ProducerLostError(
                    f"{row} has not ended, and no daemon has had it for {row.grace:g} s; "
                    f"waiting for {self.waiting_for()}"
                )
        if now - self._doubt_at > self._grace and (unknown := unended - holders.keys()):
            raise ProducerLostError(
                f"no daemon has named {name_all('producer', unknown)} for {self._grace:g} s; "
                "the end of that input may have been lost with an earlier consumer"
            )

    def _check_visitor(self, row: Row, now: float) -> None:
        """Give up on a producer of an open exchange."""
        if row.homes or now - row.homeless_at <= row.grace:
            return
        self._table.mourn(row)
        # The row is what stops repeats, so it outlasts any replay that may yet come.
        home, cutoff = row.last_home, now - 2 * row.grace
        if row.homeless_at < cutoff and (
            not home or home.retired or (home.connected and home.changed_at < cutoff)
        ):
            self._table.forget(row)
