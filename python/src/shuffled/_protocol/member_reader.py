"""A member's reads, and the steps by which it leaves."""

import math

from .._errors import ClosedError, Code, StateNotTakenError
from .._events import Event
from .member_session import MemberSession
from .messages import Close
from .reader import Pause, Reader
from .records import Record
from .session import name_all


class MemberReader(Reader):
    """Finishes each handover when its handler has returned, which the next step shows."""

    def __init__(self, session: MemberSession) -> None:
        super().__init__(session)
        self.session = session
        self.has_left = False
        self._stopped = False  # reads are to hand the partitions over, and then end
        self._closed = False  # and then fail
        self._deadline = math.inf  # of the wait for others to take them

    def stop(self) -> None:
        """Make the next step start to leave. It may be called in the middle of one."""
        self._stopped = True
        if delivery := self.session.delivery:
            delivery.stop = 0

    def close(self, deadline: float) -> None:
        """Stop, and wait for other members no longer than the deadline."""
        self._closed, self._deadline = True, min(self._deadline, deadline)
        self.stop()

    def step(self, *, one_by_one: bool, now: float) -> list[Record] | Event | Pause:
        session = self.session
        if not (self._stopped or session.over):
            session.ownership.finish_event()
            return super().step(one_by_one=one_by_one, now=now)
        if not (session.manual or session.over):  # a read has asked for more
            session.confirm()
        return self.leave_step(now)

    def leave_step(self, now: float) -> Event | Pause:
        """Return the next event of leaving, WAIT or OVER. This confirms nothing by itself."""
        session = self.session
        if session.over:
            return Pause.OVER
        if session.ownership.finish_event():
            session.moved_at = now
        session.begin_leave(now)
        event = session.take_event()
        if event is None and self._has_waited_enough(now):
            session.parcels.close()
            event = session.take_event()
        if event or session.parcels:
            return event or Pause.WAIT
        # At once, or it might accept a parcel that it will not pass on.
        self.has_left = True
        closed = ClosedError("the consumer is closed") if self._closed else None
        session.end(closed, Close(Code.LEAVING))
        return Pause.OVER

    def is_ready(self, now: float) -> bool:
        session = self.session
        if not session.ownership.leaving:
            return self._stopped or super().is_ready(now)
        return bool(session.intake.events) or not session.parcels or self._has_waited_enough(now)

    def check_left(self) -> None:
        """Raise if the member failed instead of leaving, or if nobody took some of its state."""
        session = self.session
        if session.error and not self.has_left:
            raise session.error
        if session.untaken:
            raise StateNotTakenError(
                f"no other member of {session.settings.title} is known to have the state of "
                f"{name_all('partition', set(session.untaken))}: start the next member before the "
                "last one leaves, or save the state on the state_not_taken event"
            )

    def _has_waited_enough(self, now: float) -> bool:
        return now >= min(self._deadline, self.session.moved_at + self.session.settings.grace)
