"""The credit that a consumer grants one daemon."""

from .._errors import Error

MIN_WINDOW_BYTES = 64 << 10


class Window:
    """Keeps credit granted plus bytes queued within a size, except for one larger fragment."""

    def __init__(self) -> None:
        self._granted = 0
        self._queued = 0
        self._wanted = 0

    def reset(self) -> None:
        """Forget a connection's credit. What it brought stays in the queue."""
        self._granted = self._wanted = 0

    def fill(self, size: int) -> None:
        """Count a Data frame that has arrived."""
        self.release(size)
        self._queued += size
        self._wanted = 0

    def empty(self, size: int) -> None:
        """Count bytes that have left the queue."""
        self._queued -= size

    def release(self, size: int) -> None:
        """Count credit that the daemon has used or handed back."""
        if size > self._granted:
            raise Error(f"the daemon used {size} bytes of credit, but had {self._granted}")
        self._granted -= size

    def want(self, size: int) -> None:
        """Take note of the cost of the daemon's next fragment."""
        self._wanted = size

    def grant(self, size: int) -> int:
        """Return the credit to send now for a window of this size, or 0."""
        if self._queued:
            more = size - self._granted - self._queued
            if more < size // 4:
                return 0
        else:
            more = max(0, max(size, self._wanted) - self._granted)
        self._granted += more
        return more
