"""A thread that keeps a consumer linked to every daemon that its addresses stand for."""

import threading
import time

from ._address import Address
from ._consumer_session import ConsumerSession
from ._errors import Error
from ._link import Link
from ._monitor import Monitor
from ._options import Options
from ._source import Source

_LOOKUP_SECONDS = 2.0


class Discovery:
    """Looks names up again and again, and starts a link to each new address."""

    def __init__(
        self, monitor: Monitor, session: ConsumerSession, names: list[Address], options: Options
    ) -> None:
        self._monitor = monitor
        self._session = session
        self._options = options
        self._found: dict[Address, list[Address]] = {name: [] for name in names}
        self._stopped = threading.Event()
        threading.Thread(target=self._run, name="shuffled discovery", daemon=True).start()

    def stop(self) -> None:
        """End the thread without waiting for its next look-up."""
        self._stopped.set()

    def _run(self) -> None:
        while not self._session.over:
            trouble = self._look_up()
            with self._monitor.lock:
                self._session.watch.lookup_trouble = trouble
                try:
                    self._relink()
                except (OSError, RuntimeError) as error:
                    self._session.fail(Error(f"cannot start a link to a daemon: {error}"))
            self._stopped.wait(min(_LOOKUP_SECONDS, self._options.grace / 8))

    def _look_up(self) -> str:
        """Refresh each name's addresses, and say what failed. Such a name keeps its last."""
        troubles = []
        for name in self._found:
            try:
                self._found[name] = name.resolve()
            except OSError as error:
                troubles.append(f"daemon {name} ({error})")
        return "; ".join(troubles)

    def _relink(self) -> None:
        if self._session.over:
            return
        listed = {str(address): address for found in self._found.values() for address in found}
        for source in self._session.sources:
            source.listed = listed.pop(source.name, None) is not None
        for name, address in listed.items():
            source = Source(name, self._session, time.monotonic())
            self._session.sources.append(source)
            Link(self._monitor, source, address, self._options)
