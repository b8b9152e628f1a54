"""A consumer's view of its daemons."""

from collections.abc import Sequence
from itertools import chain

from .link import Link
from .messages import History
from .window import Window


class Source(Link):
    """A link, with the credit and the confirmations that its daemon is owed."""

    def __init__(self, name: str, now: float) -> None:
        super().__init__(name)
        self.daemon: int | None = None  # its id, as of the last Welcome
        self.listed = True
        self.changed_at = now  # when it last connected or dropped
        self.welcomed_at = now
        self.heard_at = now
        self.steady_since = now  # when it was last heard after a break
        self.history = History()
        self.window = Window()
        # What it has told a member of a run in progress, on any connection.
        self.ever_declared = False
        self.named: set[int] = set()  # producers' incarnations
        self.coordinator_changes = 0  # when the last such connection ended
        # The rest belongs to one connection.
        self.declared = False
        self.left = False  # the daemon has shut down in good order
        self.queued: list[bytes] = []  # frames that go ahead of any confirmation or credit
        # The channels and incarnations whose confirmed position is news to it.
        self.unsent: set[tuple[int, int]] = set()


class Sources(list[Source]):
    """One source for each address that the consumer's names stand for, or lately did."""

    names: Sequence[Sequence[str]] = ()  # the addresses of each
    lookup_trouble = ""  # why the last lookup of some names failed

    def relist(self, names: Sequence[Sequence[str]], now: float) -> list[Source]:
        """Take each name's addresses, and return the sources that are new."""
        self.names = names
        listed = dict.fromkeys(chain.from_iterable(names))
        # One that retired while it was unlisted would otherwise stand in its successor's way.
        self[:] = [source for source in self if source.listed or not source.retired]
        for source in self:
            source.listed = source.name in listed
            listed.pop(source.name, None)
        added = [Source(address, now) for address in listed]
        self.extend(added)
        return added

    def is_wanted(self, source: Source) -> bool:
        """Report whether to connect. A second link to one daemon would displace the first."""
        return not (source.retired or any(s.connected and s.daemon == source.daemon for s in self))

    def expect_another(self) -> bool:
        """Report whether some name leads to no daemon that has welcomed the consumer."""
        welcomed = {source.name for source in self if source.welcomed}
        return any(welcomed.isdisjoint(addresses) for addresses in self.names)
