"""A consumer's deadlines for absent daemons and producers."""

from .._errors import ProducerLostError, UnavailableError
from .channel import Channel, Intake
from .session import name_all
from .table import Cursor, Table


class Deadlines:
    """Decides when waiting longer is of no use."""

    def __init__(self, intake: Intake, now: float) -> None:
        self.daemon_left = False  # the last daemon to go has shut down in good order
        self._intake = intake
        self._sources = intake.sources
        self._grace = intake.settings.grace
        self._connected_at = now

    def on_welcome(self, now: float) -> None:
        """Count a daemon as connected."""
        self.daemon_left = False
        self._connected_at = now

    def on_wait(self, now: float) -> None:
        """Count a daemon that says to wait as heard."""
        self._connected_at = now

    def waiting_for(self) -> str:
        """Say who is absent."""
        absent = [str(source) for source in self._sources if self._sources.is_wanted(source)]
        absent.append(self._sources.lookup_trouble)
        tables = (channel.table for channel in self._intake.channels.values())
        producers = name_all("producer", {i for table in tables for i in _absent(table)})
        if self._intake.declaration is None and any(s.connected for s in self._sources):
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
        for channel in self._intake.channels.values():
            if self._intake.is_open():
                for cursor in list(channel.table.cursors.values()):
                    self._check_open_producer(channel.table, cursor, now)
                self._expire_dormant(channel, now)
            elif channel.table.gate and not channel.input_ended():
                self._check_producers(channel, channel.table.gate.unended, now)

    def _awaits_next_sidecar(self) -> bool:
        """Report whether the daemons so far have done their work, and another is yet to start."""
        intake = self._intake
        served = intake.is_open() or any(c.seen.ended for c in intake.cursors())
        return self.daemon_left and served and self._sources.expect_another()

    def _retire_unlisted(self, now: float) -> None:
        # A daemon that is shutting down leaves DNS first, and may still hold records.
        for source in [s for s in self._sources if not (s.listed or s.connected)]:
            needed = any(cursor.last_source is source for cursor in self._intake.cursors())
            if not needed or now - source.changed_at > self._grace:
                source.retired = True
                self._sources.remove(source)

    def _check_producers(self, channel: Channel, unended: set[int], now: float) -> None:
        holders = channel.table.holders
        for cursor in (holders[i] for i in unended if i in holders):
            if not cursor.sources and now - cursor.absent_since > cursor.grace:
                raise ProducerLostError(
                    f"{cursor} has not ended, and no daemon has had it for {cursor.grace:g} s; "
                    f"waiting for {self.waiting_for()}"
                )
        if now - channel.in_doubt_since > self._grace and (unknown := unended - holders.keys()):
            raise ProducerLostError(
                f"no daemon has named {name_all('producer', unknown)} for {self._grace:g} s; "
                "the end of that input may have been lost with an earlier consumer"
            )
        held = now - channel.held_since
        for position, _, grace_ms in channel.checkpoints.expected_rows():
            unknown_too_long = held > max(grace_ms / 1000, self._grace)
            if unknown_too_long and position.slot in unended and position.slot not in holders:
                raise ProducerLostError(
                    f"no daemon has named producer {position.slot} for {held:.3g} s, and it had "
                    "not ended when this consumer took over"
                )

    def _expire_dormant(self, channel: Channel, now: float) -> None:
        """Forget a token's rows of an open exchange, once no daemon can send repeats of them."""
        dormant = channel.checkpoints.dormant
        if not dormant or now - channel.held_since <= self._intake.settings.timeout:
            return
        sources = [s for s in self._sources if s.connected or self._sources.is_wanted(s)]
        if all(self._sources.names) and all(source in channel.grants for source in sources):
            connected = now - max((s.welcomed_at for s in sources), default=now)
            for incarnation, row in list(dormant.items()):
                if connected > 2 * row.grace_ms / 1000:
                    del dormant[incarnation]

    def _check_open_producer(self, table: Table, cursor: Cursor, now: float) -> None:
        """Give up on a producer of an open exchange."""
        if cursor.sources or now - cursor.absent_since <= cursor.grace:
            return
        table.report_lost(cursor)
        # The cursor is what stops repeats, so it outlasts any replay that may yet come.
        source, cutoff = cursor.last_source, now - 2 * cursor.grace
        if cursor.absent_since < cutoff and (
            not source or source.retired or (source.connected and source.changed_at < cutoff)
        ):
            table.forget(cursor)


def _absent(table: Table) -> set[int]:
    """Return the indexes of the wired producers that have not ended, and that no daemon has."""
    present = {i for i, cursor in table.holders.items() if cursor.sources}
    return table.gate.unended - present if table.gate else set()
