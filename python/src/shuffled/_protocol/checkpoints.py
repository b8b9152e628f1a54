"""What one channel keeps in order to make tokens, and to carry on from one."""

from collections.abc import Iterable

from .._errors import BadCheckpointError
from .._events import Event
from .messages import Hello, ProducerState
from .position import NO_WATERMARK
from .table import Cursor, Table
from .tokens import Row, Token


class Checkpoints:
    """The marks, which count a channel's records over all its holders, and the dormant rows.

    A token's row is dormant until a daemon names its producer. So a token from another run,
    which only a run id would reveal, skips nothing. Each row takes the token's barrier with it,
    and so into later tokens, where it counts only once that row has woken.
    """

    def __init__(self, hello: Hello, index: int, table: Table) -> None:
        self.handed = 0
        self.confirmed = 0
        self.dormant: dict[int, Row] = {}  # by incarnation
        self.expected: set[int] = set()  # incarnations in tokens that are known to be of this run
        self.barrier = 0  # the last that the application was told before a token
        self._inherited = 0
        self._restored: int | None = None  # the mark of the application's token
        self._unproven: dict[int, int] = {}  # the watermark of each dormant row's token
        self._watermark = NO_WATERMARK  # the last that the application was told
        self._names = (hello.exchange, hello.run, index)
        self._table = table

    def hand(self, records: int) -> None:
        """Count records as handed out."""
        self.handed = max(self.handed, self._inherited) + records

    def inherit(self, mark: int) -> None:
        """Take what a daemon knows earlier holders to have confirmed."""
        self._inherited = max(self._inherited, mark)
        if self._restored is not None:
            self._check_covers(self._restored, mark)

    def is_news(self, event: Event) -> bool:
        """Report whether to tell the application of an event, which a token may cover."""
        if event.kind != "watermark":
            return not 0 < event.barrier <= self.barrier
        last, self._watermark = self._watermark, max(self._watermark, event.watermark)
        return event.watermark > last

    def token(self) -> bytes:
        """Return a token for all that has been handed out."""
        table = self._table
        rows = (Row(c.seen, c.redelivered_below, _grace_ms(c)) for c in table.cursors.values())
        mark = max(self.handed, self._inherited)
        watermark = self._watermark
        if not (table.cursors or self.expected_rows()):
            # Every row is the restored token's, whichever run that is of.
            watermark = max([watermark, *(self._unproven[i] for i in self.dormant)])
        return self._pack(mark, watermark, table.told, (*rows, *self.dormant.values()))

    def parting_token(self) -> bytes:
        """Return the next owner's token, which has what is confirmed and suspects the rest."""
        table, repeats = self._table, self.handed > self.confirmed
        for cursor in table.cursors.values() if repeats else ():
            seen, confirmed = cursor.seen, cursor.confirmed
            if (seen.next, seen.skip) > (confirmed.next, confirmed.skip):
                bound = seen.next + bool(seen.skip)
                cursor.redelivered_below = max(cursor.redelivered_below, bound)
        rows = [Row(c.confirmed, c.redelivered_below, _grace_ms(c)) for c in table.cursors.values()]
        # The next owner trusts every row, so those that may be from another run stay out.
        rows += self.expected_rows()
        # Records that come again must be followed by their watermark again.
        watermark = NO_WATERMARK if repeats else self._watermark
        return self._pack(self.confirmed, watermark, table.resolved, rows)

    def read(self, data: bytes) -> Token:
        """Decode a token of this channel."""
        return Token.read(data, *self._names)

    def accept(self, token: Token) -> None:
        """Hold the application's token to what has been confirmed, now and from now on."""
        self._check_covers(token.mark, max(self._inherited, self.confirmed))
        self._restored = token.mark

    def load(self, token: Token, *, this_run: bool) -> None:
        """Take a token's mark, and its rows as dormant ones."""
        self.handed = self.confirmed = token.mark
        for row in token.rows:
            incarnation = row.position.incarnation
            old = self.dormant.get(incarnation, row)
            position, suspect = old.position.merge(row.position), max(old.suspect, row.suspect)
            position = position._replace(resolved=max(position.resolved, token.barrier))
            self.dormant[incarnation] = Row(position, suspect, row.grace_ms)
            self._unproven[incarnation] = token.watermark
            if this_run:
                self.expected.add(incarnation)
        if this_run:
            self._prove(token.watermark, token.barrier)

    def expected_rows(self) -> list[Row]:
        """Return the dormant rows that are known to be of this run."""
        return [row for incarnation, row in self.dormant.items() if incarnation in self.expected]

    def wake(self, incarnation: int, now: float, label: str = "", replayed: int = 0) -> Cursor:
        """Move a dormant row to the table."""
        row = self.dormant.pop(incarnation)
        self._prove(self._unproven.pop(incarnation), row.position.resolved)
        state = ProducerState(
            row.position, False, False, row.grace_ms, replayed, row.suspect, label
        )
        return self._table.learn(state, now)

    def _prove(self, watermark: int, barrier: int) -> None:
        self._watermark = max(self._watermark, watermark)
        self.barrier = max(self.barrier, barrier)
        self._table.inherit(barrier)

    def _pack(self, mark: int, watermark: int, barrier: int, rows: Iterable[Row]) -> bytes:
        return Token(*self._names, mark, watermark, barrier, tuple(rows)).pack()

    def _check_covers(self, mark: int, confirmed: int) -> None:
        if mark < confirmed:
            raise BadCheckpointError(
                f"the token of partition {self._names[-1]} covers {mark} records, and {confirmed} "
                "have been confirmed and cannot be read again: store a token before each "
                "confirm(), and restore the latest"
            )


def _grace_ms(cursor: Cursor) -> int:
    return round(cursor.grace * 1000)
