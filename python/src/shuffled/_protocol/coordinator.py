"""A member's way to the daemon that coordinates its group."""

from .._errors import InvalidError
from .group_messages import join_frame
from .source import Source, Sources


class Coordinator:
    """Knows the daemon by its id, since a member may reach it under another address too."""

    def __init__(self, sources: Sources, name: str, place: int, now: float) -> None:
        self.name = name
        self.link: Source | None = None
        self.answered = False  # on that link
        self.daemon: int | None = None  # the one that the member last joined
        self.changes = 0  # how often that has been another than before
        self._sources = sources
        self._place = place  # of its name among the member's
        self._heard_at = now
        self._told: set[Source] = set()  # connections that know of it

    def __str__(self) -> str:
        troubles = "; ".join(source.trouble for source in self._named() if not source.connected)
        return f"the coordinator, daemon {self.name} ({troubles or 'no answer'})"

    def is_at(self, source: Source) -> bool:
        """Report whether a source is the link to it, or has one of its addresses."""
        return source is self.link or source in self._named()

    def send(self, frame: bytes) -> None:
        """Queue a frame. Without a link it is dropped, since the next report says the same."""
        if self.link:
            self.link.queued.append(frame)

    def on_drop(self, source: Source) -> None:
        """Take note that a connection has ended."""
        self._told.discard(source)
        if source is self.link:
            self.link, self.answered = None, False

    def find(self) -> bool:
        """Join it if there is a new link, and report whether there is. A report must follow."""
        known = [source for source in self._named() if source.welcomed]
        if len({source.daemon for source in known if source.connected}) > 1:
            raise InvalidError(
                f"{self.name} leads to several daemons ({', '.join(s.name for s in known)}), and a "
                "group has one coordinator: give all members the address of one as coordinator"
            )
        last = max(known, key=lambda s: (s.connected, s.welcomed_at), default=None)
        connected = [source for source in self._sources if source.connected]
        had_none = self.link is None
        if had_none and last:
            self.link = next((source for source in connected if source.daemon == last.daemon), None)
            self.send(join_frame(self.name, here=True))
        if self.link is None:
            return False
        self.changes += self.daemon not in (None, self.link.daemon)
        self.daemon = self.link.daemon
        # Every other daemon is told, so that it can refuse a member who takes it for the one.
        for source in connected:
            if source.daemon != self.link.daemon and source not in self._told:
                self._told.add(source)
                source.queued.append(join_frame(self.name, here=False))
        return had_none

    def silence(self, now: float) -> float:
        """Return for how long it has not been heard. Call it at every tick."""
        if self.answered or any(source.waiting for source in self._named()):
            self._heard_at = now
        return now - self._heard_at

    def _named(self) -> list[Source]:
        names = self._sources.names
        return [s for s in self._sources if names and s.name in names[self._place]]
