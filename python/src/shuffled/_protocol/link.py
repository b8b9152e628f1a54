"""What a session knows of one daemon's address."""

from .._errors import WaitError

_FIRST_PAUSE_SECONDS = 0.005
_WAIT_PAUSE_SECONDS = 0.2  # the longest, when the daemon has said to wait
_LAST_PAUSE_SECONDS = 1.0


class Link:
    """The state that outlives a connection."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.connected = False
        self.welcomed = False  # ever
        self.tried = False  # an attempt to connect has had a result
        self.waiting = False  # the daemon's last answer was to wait
        self.retired = False  # no further connection is to be made
        self.told = False  # the daemon has the session's last word, or knows the run to have failed
        self.full = False  # no more frames are wanted until the application has caught up
        self.features = 0  # as of the last Welcome
        self.notice = ""
        self.trouble = "connecting"
        self._pause = _FIRST_PAUSE_SECONDS

    def __str__(self) -> str:
        return f"daemon {self.name} ({self.trouble})"

    def note_failure(self, error: OSError) -> None:
        """Take note of why a connection ended, or could not be made."""
        self.tried, self.trouble, self.waiting = True, str(error), isinstance(error, WaitError)

    def note_progress(self) -> None:
        """Take note that a connection has been of some use, so the next need not be put off."""
        self._pause = _FIRST_PAUSE_SECONDS

    def next_pause(self) -> float:
        """Return the seconds to wait before connecting again. They grow until there is progress."""
        pause, self._pause = self._pause, min(2 * self._pause, _LAST_PAUSE_SECONDS)
        return min(pause, _WAIT_PAUSE_SECONDS) if self.waiting else pause

    def explain(self, absent: str) -> str:
        """Add the daemon's notice, if it has one, to words that say who is absent."""
        return f"{absent} ({self.notice})" if absent and self.connected and self.notice else absent
