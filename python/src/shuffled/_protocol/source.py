"""A consumer's view of one daemon."""

from collections.abc import Iterable

from .link import Link
from .window import Window


class Source(Link):
    """A link, with the credit and the confirmations that its daemon is owed."""

    def __init__(self, name: str, now: float) -> None:
        super().__init__(name)
        self.daemon: int | None = None  # its id, as of the last Welcome
        self.listed = True
        self.changed_at = now  # when it last connected or dropped
        self.heard_at = now
        # The rest belongs to one connection.
        self.declared = False
        self.window = Window()
        self.unsent: set[int] = set()  # incarnations whose confirmed position is news to it

    def is_alias_among(self, sources: Iterable["Source"]) -> bool:
        """Report whether this daemon is connected already. A second link would displace that."""
        return any(s.connected and s.daemon == self.daemon for s in sources)
