"""Merges producers' watermarks, after Flink's StatusWatermarkValve."""

from collections.abc import Callable, Iterable

from .._events import Event
from .position import NO_WATERMARK


class Valve:
    """Emits the least watermark of the active inputs, and whether any is active."""

    def __init__(self, inputs: Iterable[int], emit: Callable[[Event], None]) -> None:
        self._marks = dict.fromkeys(inputs, NO_WATERMARK)
        self._active = set(self._marks)
        self._counted = set(self._marks)
        self._emitted = NO_WATERMARK
        self._emit = emit

    def watermark(self, i: int, time: int) -> None:
        """Take input i's watermark."""
        if i not in self._active or time <= self._marks[i]:
            return
        self._marks[i] = time
        if time >= self._emitted:
            self._counted.add(i)
        self._offer_least()

    def idle(self, i: int, *, announce: bool = True) -> None:
        """Stop counting input i. If it is the last, emit idle unless told not to."""
        if i not in self._active:
            return
        self._active.remove(i)
        self._counted.discard(i)
        if self._marks[i] == self._emitted:
            if self._active:
                self._offer_least()
            else:
                self._offer(max(self._marks.values()))
        if announce and not self._active:
            self._emit(Event("idle"))

    def active(self, i: int) -> None:
        """Count input i again, once it has caught up."""
        if not self._active:
            self._emit(Event("active"))
        self._active.add(i)
        if self._marks[i] >= self._emitted:
            self._counted.add(i)

    def _offer_least(self) -> None:
        self._offer(min((self._marks[i] for i in self._counted), default=NO_WATERMARK))

    def _offer(self, time: int) -> None:
        if time > self._emitted:
            self._emitted = time
            self._emit(Event("watermark", watermark=time))
