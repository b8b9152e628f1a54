"""A consumer's reads of a stored exchange."""

from ..messages import MAX_BATCH_RECORDS, Fragment
from ..position import Kind
from ..reader import Pause
from ..records import Record, decode
from .consumer_session import Handout, StoredConsumerSession


class StoredReader:
    """Takes a read forward by steps that never wait, as Reader does."""

    def __init__(self, session: StoredConsumerSession) -> None:
        self._session = session

    def step(self, *, one_by_one: bool, now: float) -> list[Record] | Pause:
        """Return what comes next. The rest of the session's delivery then needs no step."""
        session = self._session
        if session.over:
            return Pause.OVER
        records = self._gather(1 if one_by_one else MAX_BATCH_RECORDS)
        if not records:
            return self._pause()
        session.holding = True
        if not one_by_one:
            return records
        session.delivery = Handout(records, 1, len(records))
        return records[:1]

    def is_ready(self, now: float) -> bool:
        """Report whether another step would get further."""
        return self._session.has_more() or self._session.has_all()

    def _gather(self, wanted: int) -> list[Record]:
        """Return the rest of the delivery, and whole blocks until there are enough records."""
        session = self._session
        delivery, session.delivery = session.delivery, None
        records = delivery.records[delivery.handed :] if delivery else []
        room = session.settings.buffer_bytes / 8
        while len(records) < wanted and room > 0 and session.declaration and session.has_more():
            block = session.take()
            room -= len(block.body)
            fragment = Fragment(Kind.RECORDS, block.records, block.incarnation, 0, block.body)
            key_type = session.declaration.key_type
            records += decode(fragment, key_type, block.producer, False, block.channel)
        return records

    def _pause(self) -> Pause:
        session = self._session
        if session.has_more() or not session.has_all():
            return Pause.WAIT
        # No daemon needs it, but an application may commit its own work only when asked.
        if session.manual and session.holding:
            session.confirm()
            return Pause.CONFIRM_NEEDED
        session.end(None, None)
        return Pause.OVER
