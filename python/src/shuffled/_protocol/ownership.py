"""Which partitions a member owns, and how each comes and goes."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from .._errors import Error, InvalidError
from .._events import Event
from .channel import Channel, Intake
from .coordinator import Coordinator
from .frames import Type
from .group_messages import Holds, Note, Order
from .parcels import Parcels
from .position import NO_WATERMARK
from .source import Source
from .tokens import Parcel


@dataclass(slots=True)
class _Tenure:
    since: int  # the first epoch of the line of handovers that led to this one
    revoking: bool = False  # the application is about to hear of that, or is handling it
    ended_at: float | None = None  # when its Ends were all confirmed
    settled: bool = False  # the coordinator has been told that its input has ended


class Ownership:
    """Carries out the coordinator's orders, and tells the application in its own time.

    The intake's channels are the partitions as the coordinator knows them, and owned has them
    as the application does.
    """

    def __init__(
        self,
        intake: Intake,
        coordinator: Coordinator,
        parcels: Parcels,
        flush: Callable[[Source], None],
    ) -> None:
        self.owned: dict[int, Channel] = {}
        self.leaving = False
        self.finished: list[Source] = []  # daemons that know every End to be confirmed
        self._intake = intake
        self._coordinator = coordinator
        self._parcels = parcels
        self._flush = flush  # queues the confirmations that a daemon is owed
        self._tenures: dict[Channel, _Tenure] = {}
        self._handling: tuple[Event, Channel] | None = None
        self._state: bytes | None = None  # that the application has given for that event

    def held(self, note: Note) -> Channel | None:
        """Return the channel of a note's partition and epoch, if the member has it."""
        channel = self._intake.channels.get(note.partition)
        return channel if channel and channel.epoch == note.epoch else None

    def is_busy(self) -> bool:
        """Report whether some partition has not come to its end."""
        return not all(tenure.settled and not tenure.revoking for tenure in self._tenures.values())

    def obey(self, order: Note, now: float) -> None:
        """Carry out an order."""
        declaration, (partition, epoch, kind, value) = self._intake.declaration, order
        if declaration is None or partition >= declaration.consumers:
            raise Error(f"the coordinator gave an order about an unknown partition, {partition}")
        channel = self.held(order)
        match kind:
            case Order.START | Order.ADOPT | Order.RESUME:
                self._start(order, now)
            case Order.REVOKE:
                if channel:
                    self._revoke(channel)
            case Order.FETCH:
                self._parcels.send_chunk(partition, epoch, value)
            case Order.FORGET | Order.DROP if channel:
                self.lose(channel)
            case Order.FORGET | Order.DROP:
                self._parcels.drop(partition, epoch, taken=kind == Order.FORGET)
                self._coordinator.send(Note(partition, epoch, Holds.NOTHING).frame(Type.HOLDING))
            case _:
                raise Error(f"the coordinator gave an order of an unknown kind, {kind}")

    def claim_all(self, source: Source) -> None:
        """Claim every partition on a new connection."""
        for channel in self._tenures:
            self._claim(channel, source)

    def report(self) -> None:
        """Tell a new link to the coordinator what the member holds."""
        for channel in self._tenures:
            self._tell(channel)
        self._parcels.report()

    def report_ends(self, now: float) -> bool:
        """Tell of each partition that nobody can need. Report whether one awaits a confirmation."""
        unconfirmed = False
        for channel, tenure in self._tenures.items():
            if tenure.settled or tenure.revoking or not channel.input_ended():
                continue
            if any(c.seen.ended and not c.confirmed.ended for c in channel.table.holders.values()):
                unconfirmed = True
                continue
            if tenure.ended_at is None:
                tenure.ended_at = now
            if not channel.is_needed(tenure.ended_at, now):
                tenure.settled = True
                self._tell(channel)
        return unconfirmed

    def leave(self) -> None:
        """Revoke every partition, and any that is still to come."""
        self.leaving = True
        for _, channel in sorted(self._intake.channels.items()):
            self._revoke(channel)

    def lose(self, channel: Channel, highest: int = 0) -> None:
        """Give a partition up with no handover. highest is an epoch that a daemon knows."""
        if not channel.over:
            self._release(channel, clean=False)
            channel.emit(Event("lost"))
            note = Note(channel.index, channel.epoch, Holds.NOTHING, highest)
            self._coordinator.send(note.frame(Type.HOLDING))

    def hand(self, event: Event, channel: Channel) -> Event | None:
        """Return a channel's event as the application is to hear it, if it still is to."""
        match event.kind:
            case "assigned":
                self.owned[channel.index] = channel
            case "revoked":
                if channel.over:
                    return None
            case "lost":
                if self.owned.get(channel.index) is not channel:
                    return None
                del self.owned[channel.index]
            case _ if self.leaving or not channel.hand(event):  # the next owner works it out
                return None
        event = replace(event, partition=channel.index, epoch=channel.epoch)
        self._handling = event, channel
        return event

    def handled(self, event: Event) -> Channel:
        """Return the channel of an event, which must be the one being handled."""
        if not self._handling or self._handling[0] != event:
            raise InvalidError(
                f"the {event.kind} event of partition {event.partition} is over: call hand_over "
                "and restore before the handler returns"
            )
        return self._handling[1]

    def hand_over(self, event: Event, state: bytes) -> None:
        """Take the state that is to go with the partition that is being revoked."""
        self._parcels.check_size(self.handled(event).index, len(state))
        self._state = state

    def finish_event(self) -> bool:
        """Take note that the handler has returned. Report whether that has made a parcel."""
        handling, state, self._handling, self._state = self._handling, self._state, None, None
        if handling is None or handling[0].kind != "revoked":
            return False
        channel = handling[1]
        del self.owned[channel.index]
        if channel.over:
            self._parcels.not_taken(channel.index, channel.epoch, state)
            return False
        if state is not None:  # it accounts for every record that was handed out
            channel.confirm()
        doubt, token = channel.in_doubt_since < math.inf, channel.checkpoints.parting_token()
        parcel = Parcel(self._tenures[channel].since, doubt, state, token)
        may_repeat = any(
            c.redelivered_below > c.confirmed.next or (c.last_source and not c.sources)
            for c in channel.table.cursors.values()
        )
        self._release(channel, clean=not (may_repeat or channel.checkpoints.dormant))
        self._parcels.keep(channel.index, channel.epoch, parcel.pack())
        return True

    def _start(self, order: Note, now: float) -> None:
        """Claim a partition at once, or its producers would take a busy member for a gone one."""
        intake, (partition, epoch, kind, value) = self._intake, order
        if old := intake.channels.get(partition):
            self.lose(old)
        data = self._parcels.take(partition, value if kind == Order.RESUME else None)
        parcel = Parcel.read(data) if data else None
        channel = Channel(intake, partition, now, epoch)
        token = channel.checkpoints.read(parcel.token) if parcel else None
        intake.channels[partition] = channel
        self._tenures[channel] = _Tenure(parcel.since if parcel else epoch)
        if parcel.doubt if parcel else kind != Order.START and value:
            channel.doubt(now)
        channel.emit(
            Event(
                "assigned",
                watermark=token.watermark if token else NO_WATERMARK,
                origin="handover" if parcel else "new" if kind == Order.START else "orphaned",
                state=parcel.state if parcel else None,
            )
        )
        for source in intake.sources:
            self._claim(channel, source)
        if intake.declaration:
            channel.wire(intake.declaration, now)
        if token:
            channel.load(token, now, this_run=True)
        for source in self.finished:
            channel.on_finished(source)
        if self.leaving:
            self._revoke(channel)

    def _claim(self, channel: Channel, source: Source) -> None:
        if source.connected and source not in self.finished:  # or it has the name's next run
            since = self._tenures[channel].since
            source.queued.append(Note(channel.index, channel.epoch, 0, since).frame(Type.CLAIM))

    def _revoke(self, channel: Channel) -> None:
        tenure = self._tenures[channel]
        if not tenure.revoking:
            tenure.revoking = True
            channel.emit(Event("revoked"))

    def _release(self, channel: Channel, *, clean: bool) -> None:
        for source in self._intake.sources:
            if source.connected:
                self._flush(source)
                source.queued.append(Note(channel.index, channel.epoch, clean).frame(Type.YIELD))
        channel.over = True
        del self._intake.channels[channel.index], self._tenures[channel]

    def _tell(self, channel: Channel) -> None:
        tenure = self._tenures[channel]
        kind = Holds.ENDED if tenure.settled and not tenure.revoking else Holds.RUNNING
        self._coordinator.send(Note(channel.index, channel.epoch, kind).frame(Type.HOLDING))
