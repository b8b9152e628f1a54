"""A consumer's reads: what each hands out, confirms, or has to wait for."""

from enum import Enum, auto

from .._errors import Code
from .._events import Event
from .channel import Delivery
from .consumer_session import ConsumerSession
from .messages import MAX_BATCH_RECORDS, Close
from .records import Record


class Pause(Enum):
    """Why a read has nothing to hand out."""

    WAIT = auto()  # until is_ready
    CONFIRM_NEEDED = auto()  # the application must confirm
    OVER = auto()  # input has ended, or the session has failed


class Reader:
    """Takes a read forward by steps that never wait, so that any kind of wait fits between."""

    def __init__(self, session: ConsumerSession) -> None:
        self._session = session
        self._asked_at_end = False
        self._ended_at: float | None = None  # when the end of input was confirmed

    def step(self, *, one_by_one: bool, now: float) -> list[Record] | Event | Pause:
        """Confirm what is due, and return what comes next.

        One by one, that is a single record. The rest of the session's delivery may then be
        handed out without a step.
        """
        session = self._session
        if session.over:
            return Pause.OVER
        session.one_by_one = one_by_one
        session.put_down()
        if not session.manual:
            session.confirm()
        item = session.take()
        if not session.holding:
            session.confirm()
        if item is None:
            return self._pause(now)
        if isinstance(item, Event):
            return item
        if not one_by_one:
            return self._gather(item)
        item.handed += 1
        return [item.records[item.handed - 1]]

    def is_ready(self, now: float) -> bool:
        """Report whether another step would get further."""
        session = self._session
        return session.has_more() or self._needs_confirm() or self._may_finish(now)

    def _gather(self, first: Delivery) -> list[Record]:
        session = self._session
        batch: list[Record] = []
        size = 0
        delivery: Delivery | None = first
        while delivery:
            batch += delivery.records[delivery.handed :]
            size += delivery.size
            delivery.handed = len(delivery.records)
            session.put_down()
            room = len(batch) < MAX_BATCH_RECORDS and size < session.settings.buffer_bytes // 8
            delivery = session.take_records() if room else None
        return batch

    def _pause(self, now: float) -> Pause:
        session = self._session
        needs_confirm = self._needs_confirm()
        session.confirm_requested = False
        if needs_confirm:
            session.confirm_overdue = True
            self._asked_at_end = session.input_ended()
            return Pause.CONFIRM_NEEDED
        if self._ended_at is None and self._may_finish(now):
            self._ended_at = now
        if self._may_finish(now):
            session.end(None, Close(Code.FINISHED))
            return Pause.OVER
        return Pause.WAIT

    def _needs_confirm(self) -> bool:
        session = self._session
        at_end = session.input_ended() and not self._asked_at_end
        return session.holding and (session.confirm_requested or at_end)

    def _may_finish(self, now: float) -> bool:
        """Report whether it is time to start the end of input or, once started, to leave."""
        session = self._session
        if session.holding or not session.input_ended():
            return False
        return self._ended_at is None or not session.is_needed(self._ended_at, now)
