"""Send records to a shuffled daemon, and read them from it.

Records from one producer to one consumer arrive in order. A producer keeps each record
until its consumers have confirmed it, and both sides reconnect by themselves, so a cut
link or a restarted daemon loses nothing and repeats nothing.
"""

from ._async_consumer import AsyncConsumer
from ._async_producer import AsyncProducer
from ._consumer import Consumer
from ._errors import (
    CapacityError,
    ClosedError,
    ConfirmNeededError,
    ConflictError,
    ConsumerLostError,
    Error,
    FencedError,
    InvalidError,
    ProducerLostError,
    TooLargeError,
    UnauthorizedError,
    UnavailableError,
)
from ._events import Event
from ._producer import Producer
from ._protocol.records import Record

__all__ = [
    "AsyncConsumer",
    "AsyncProducer",
    "CapacityError",
    "ClosedError",
    "ConfirmNeededError",
    "ConflictError",
    "Consumer",
    "ConsumerLostError",
    "Error",
    "Event",
    "FencedError",
    "InvalidError",
    "Producer",
    "ProducerLostError",
    "Record",
    "TooLargeError",
    "UnauthorizedError",
    "UnavailableError",
]
