"""What a consumer without a run id carries between daemons, which do not talk to each other.

It is how each of them learns which producers are at work, and which runs are over.
"""

from collections.abc import Collection, Iterable
from itertools import chain, islice
from typing import TypeVar

from .._errors import Code
from .messages import Close, Hello, History
from .position import Position
from .source import Source, Sources

T = TypeVar("T")

_MAX_ITEMS = 1024  # in each list


def with_evidence(hello: Hello, met: Iterable[Position], sources: Sources, link: Source) -> Hello:
    """Return hello with what link's daemon needs to tell which run the consumer belongs to."""
    if hello.run:
        return hello
    histories = [source.history for source in sources]
    others = (s for s in sources if s is not link and sources.is_wanted(s))
    return hello._replace(
        met=_some((position.slot, position.incarnation) for position in met),
        unanswered=not all(sources.names) or any(not s.waiting for s in others),
        history=History(
            max((h.ended for h in histories), default=0),
            _some(chain.from_iterable(h.finished for h in histories)),
            _some(chain.from_iterable(h.failed for h in histories)),
        ),
    )


def verdict(history: History, incarnations: Collection[int], title: str) -> Close | None:
    """Return the last word that a history amounts to, if it shows these producers' run over."""
    joined = f"this consumer has joined a run of {title} that"
    advice = "to start a new one, start it again"
    if any(incarnation in incarnations for incarnation in history.failed):
        return Close(Code.PRODUCER_LOST, f"{joined} has failed: {advice}")
    if any(incarnation in incarnations for incarnation in history.finished):
        return Close(Code.ALREADY_FINISHED, f"{joined} finished without it: {advice}")
    return None


def _some(items: Iterable[T]) -> tuple[T, ...]:
    return tuple(islice(items, _MAX_ITEMS))
