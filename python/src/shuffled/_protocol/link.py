"""What a session knows of one daemon's address."""


class Link:
    """The state that outlives a connection."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.connected = False
        self.welcomed = False  # ever
        self.retired = False  # no further connection is to be made
        self.trouble = "connecting"

    def __str__(self) -> str:
        return f"daemon {self.name} ({self.trouble})"
