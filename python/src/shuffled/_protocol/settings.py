"""What producers' and consumers' sessions are both told at the start."""

from typing import NamedTuple

from .compression import Zstd
from .messages import Hello


class Settings(NamedTuple):
    """Checked settings, and the Hello that they make for one incarnation."""

    hello: Hello
    timeout: float
    grace: float
    buffer_bytes: int
    checksum: bool | None  # None: on plain connections that leave the machine
    codec: Zstd | None

    @property
    def slot(self) -> int:
        """The client's index."""
        return self.hello.position.slot

    @property
    def title(self) -> str:
        """The words for the client's run in a message."""
        run, exchange = (b.decode(errors="replace") for b in (self.hello.run, self.hello.exchange))
        return f"run {run!r} of exchange {exchange!r}" if run else f"exchange {exchange!r}"
