"""What producers' and consumers' sessions are both told at the start."""

import math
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
        return title(self.hello.exchange, self.hello.run)

    @property
    def longest_pause(self) -> float:
        """The most seconds between attempts to connect.

        A restarted coordinator does not wait long for its first sign of earlier members.
        """
        return min(self.grace / 8, self.hello.member_timeout_ms / 16_000 or math.inf)


def title(exchange: bytes, run: bytes) -> str:
    """Return the words for a run in a message."""
    name, run_id = exchange.decode(errors="replace"), run.decode(errors="replace")
    return f"run {run_id!r} of exchange {name!r}" if run else f"exchange {name!r}"
