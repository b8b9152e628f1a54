"""The exceptions, and the wire's codes for them."""

from enum import IntEnum


class Error(Exception):
    """The base of this package's exceptions. The message says who, why and what to change."""


class InvalidError(Error, ValueError):
    """A setting, an index, a key or a barrier id makes no sense."""


class TooLargeError(Error, ValueError):
    """A record or a partition's state is over its limit. Whoever tried to give it can go on."""


class ConflictError(Error):
    """Clients disagree, as on a declaration or a coordinator, or a fresh consumer would inherit."""


class CapacityError(Error):
    """The daemon has no memory for this client, or too many connections or exchanges."""


class UnauthorizedError(Error):
    """The token or a certificate is wrong, or only one end uses TLS."""


class FencedError(Error):
    """A later client has taken this one's index."""


class ProducerLostError(Error):
    """A producer aborted, or vanished before its end."""


class ConsumerLostError(Error):
    """A consumer aborted, or left with records unconfirmed and was not replaced in time."""


class AlreadyFinishedError(Error):
    """The run was over before this client came."""


class CancelledError(Error):
    """Somebody cancelled the run. It has nothing to do with asyncio's exception of this name."""


class UnsupportedError(Error):
    """The daemon is too old for what was asked of it, or has no directory to store in."""


class UnavailableError(Error):
    """No daemon could be reached for the grace period."""


class DiskFullError(Error):
    """The daemon's disk is full, or it has reached its limit. The attempt is not stored."""


class DamagedError(Error):
    """A stored file is missing, is damaged, or is from a later release than its daemon.

    Attributes:
        producers: For a consumer, the indexes of the producers to run again.
    """

    producers: tuple[int, ...] = ()


class ClosedError(Error):
    """The client was used after it was closed or aborted."""


class ConfirmNeededError(Error):
    """Producers cannot go on until the application confirms. The consumer is unharmed."""


class BadCheckpointError(Error):
    """A token is damaged, is from another partition or run, or is older than what was confirmed."""


class StateNotTakenError(Error):
    """A member has left, and nobody is known to have some of its state."""


class DaemonError(Error):
    """The shuffled command is missing, or a private daemon did not start or did not last."""


class WorkerError(Error):
    """A worker process died, or its exception could not be passed on as it was."""


class LinkError(ConnectionError):
    """The connection is of no more use, but a new one may be."""


class WaitError(LinkError):
    """The daemon cannot yet tell which run the client belongs to."""


class Code(IntEnum):
    """The Close codes that this client sends or tells apart."""

    FINISHED = 1
    LEAVING = 2
    MALFORMED = 4
    TOO_LARGE = 5
    UNSUPPORTED = 7
    UNAUTHORIZED = 8
    INVALID = 9
    CONFLICT = 10
    FENCED = 11
    NO_MEMORY = 12
    LIMIT = 13
    PRODUCER_LOST = 15
    CONSUMER_LOST = 16
    ALREADY_FINISHED = 17
    CANCELLED = 18
    WAIT = 19
    STORED = 25
    DISK_FULL = 26
    MISSING = 28
    DAMAGED = 29


_BY_CODE: dict[int, type[Error]] = {
    Code.TOO_LARGE: TooLargeError,
    Code.UNSUPPORTED: UnsupportedError,
    Code.UNAUTHORIZED: UnauthorizedError,
    Code.INVALID: InvalidError,
    Code.CONFLICT: ConflictError,
    Code.FENCED: FencedError,
    Code.NO_MEMORY: CapacityError,
    Code.LIMIT: CapacityError,
    Code.PRODUCER_LOST: ProducerLostError,
    Code.CONSUMER_LOST: ConsumerLostError,
    Code.ALREADY_FINISHED: AlreadyFinishedError,
    Code.CANCELLED: CancelledError,
    Code.STORED: ConflictError,
    Code.DISK_FULL: DiskFullError,
    Code.MISSING: DamagedError,
    Code.DAMAGED: DamagedError,
}


def stray_stop(source: str) -> RuntimeError:
    """Return what to raise in place of a StopIteration from the application's code."""
    return RuntimeError(
        f"{source} raised StopIteration, which a loop would take for the end of the data: "
        "look for a call of next() without a default"
    )


def from_code(code: int, message: str) -> Error:
    """Return the exception for a daemon's Close."""
    return _BY_CODE.get(code, Error)(message)
