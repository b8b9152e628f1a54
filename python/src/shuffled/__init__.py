"""Send records and tables to workers by key.

run does a whole job on this machine. Producer and Consumer, or their asyncio twins, are the
two ends of an exchange on a daemon, and Daemon starts a private one. cancel ends a run.

Records from one producer to one consumer arrive in order. A producer keeps each record
until its consumers have confirmed it, and both sides reconnect by themselves, so a cut
link or a restarted daemon loses nothing and repeats nothing.
"""

from ._async_consumer import AsyncConsumer
from ._async_producer import AsyncProducer
from ._cancel import cancel
from ._consumer import Consumer
from ._daemon import Daemon
from ._errors import (
    AlreadyFinishedError,
    BadCheckpointError,
    CancelledError,
    CapacityError,
    ClosedError,
    ConfirmNeededError,
    ConflictError,
    ConsumerLostError,
    DaemonError,
    DamagedError,
    DiskFullError,
    Error,
    FencedError,
    InvalidError,
    ProducerLostError,
    StateNotTakenError,
    TooLargeError,
    UnauthorizedError,
    UnavailableError,
    UnsupportedError,
    WorkerError,
)
from ._events import Event
from ._job import run
from ._keys import consumer_of
from ._producer import Producer
from ._protocol.records import Record

__all__ = [
    "AlreadyFinishedError",
    "AsyncConsumer",
    "AsyncProducer",
    "BadCheckpointError",
    "CancelledError",
    "CapacityError",
    "ClosedError",
    "ConfirmNeededError",
    "ConflictError",
    "Consumer",
    "ConsumerLostError",
    "Daemon",
    "DaemonError",
    "DamagedError",
    "DiskFullError",
    "Error",
    "Event",
    "FencedError",
    "InvalidError",
    "Producer",
    "ProducerLostError",
    "Record",
    "StateNotTakenError",
    "TooLargeError",
    "UnauthorizedError",
    "UnavailableError",
    "UnsupportedError",
    "WorkerError",
    "cancel",
    "consumer_of",
    "run",
]
