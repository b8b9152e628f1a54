"""What a reader's daemons have, and which attempts it takes from them."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from ..._errors import ConflictError, DamagedError, InvalidError
from ..declaration import Declaration, agreed
from ..session import name_all
from ..source import Source
from .messages import Attempt

_MAX_CAUSES = 3  # in one error


@dataclass(eq=False, slots=True)
class Share:
    """What one producer has for the reader's channels. It all comes from one attempt."""

    producer: int
    incarnation: int
    source: Source  # where that attempt was last seen
    blocks: int = 0  # that have arrived
    doubted: int = -1  # the last block that has been asked for again


class Catalog:
    """Gathers the daemons' lists, until there is an attempt to read for every wired producer."""

    def __init__(self, channels: range, title: str) -> None:
        self.declaration: Declaration | None = None
        self.listed: set[Source] = set()  # whose last connection has brought a whole list
        self._channels = channels
        self._title = title
        self._wired: list[int] = []
        self._attempts: defaultdict[int, dict[Source, Attempt]] = defaultdict(dict)

    def declare(self, declaration: Declaration, source: Source) -> None:
        """Take a daemon's declaration."""
        first = self.declaration is None
        self.declaration = agreed(self.declaration, declaration, source.name)
        if first:
            self._wired = self._wired_producers(declaration)

    def add(self, attempt: Attempt, source: Source) -> None:
        """Take a daemon's winner for one producer."""
        self._attempts[attempt.producer][source] = attempt

    def forget(self, source: Source) -> None:
        """Drop a daemon's list, for it to send a new one."""
        self.listed.discard(source)
        for attempts in self._attempts.values():
            attempts.pop(source, None)

    def missing(self) -> list[int]:
        """Return the wired producers that have committed nowhere."""
        return [producer for producer in self._wired if not self._attempts[producer]]

    def choose(self) -> list[Share] | None:
        """Return what to read, or None if a producer has yet to commit. Raise if none will do."""
        shares, faults = [], {}
        for producer in self._wired if self.declaration else self._attempts:
            attempts = self._attempts[producer]
            sound = [(source, a) for source, a in attempts.items() if not a.code]
            if sound:
                self._check_agreement(sound)
                source, attempt = sound[0]
                shares.append(Share(producer, attempt.incarnation, source))
            elif attempts:
                source, attempt = next(iter(attempts.items()))
                faults[producer] = f"daemon {source.name}: {attempt.message}"
        if faults:
            raise damaged(faults, self._title)
        return shares if self.declaration and len(shares) == len(self._wired) else None

    def relocate(self, share: Share) -> None:
        """Look for a share's attempt at another address, where its daemon may have come back."""
        for source, attempt in self._attempts[share.producer].items():
            if source.connected and attempt.incarnation == share.incarnation:
                share.source = source

    def _wired_producers(self, declaration: Declaration) -> list[int]:
        first, last = self._channels[0], self._channels[-1]
        if last >= declaration.consumers:
            raise InvalidError(
                f"index {last} is out of range: {self._title} has consumers 0 to "
                f"{declaration.consumers - 1}"
            )
        if not declaration.producers:
            raise InvalidError(
                f"{self._title} was stored by an engine, which alone knows the attempts to read"
            )
        feeds = map(declaration.consumers_of, range(declaration.producers))
        return [i for i, fed in enumerate(feeds) if fed.start <= last and first < fed.stop]

    def _check_agreement(self, sound: list[tuple[Source, Attempt]]) -> None:
        (first, chosen), *others = sound
        for source, attempt in others:
            if attempt.digest != chosen.digest:
                raise ConflictError(
                    f"producer {chosen.producer} of {self._title} has stored different records at "
                    f"daemon {first.name} and at daemon {source.name}: cancel the run, and store "
                    "it again"
                )


def damaged(faults: Mapping[int, str], title: str) -> DamagedError:
    """Return the error for producers whose attempts cannot be read, given the cause of each."""
    producers = sorted(faults)
    causes = "; ".join(faults[producer] for producer in producers[:_MAX_CAUSES])
    error = DamagedError(f"{name_all('producer', producers)} of {title} cannot be read: {causes}")
    error.producers = tuple(producers)
    return error
