"""A thread that keeps a consumer linked to every daemon that its addresses stand for."""

import ssl
import threading
import time

from .._errors import Error
from .._protocol.consumer_session import ConsumerSession
from .._protocol.stored.consumer_session import StoredConsumerSession
from .address import Address
from .link_thread import LinkThread
from .monitor import Monitor

_LOOKUP_SECONDS = 2.0


class Discovery:
    """Looks names up again and again, and starts a link to each new address."""

    def __init__(
        self,
        monitor: Monitor,
        session: ConsumerSession | StoredConsumerSession,
        names: list[Address],
        tls: ssl.SSLContext | None,
    ) -> None:
        self._monitor = monitor
        self._session = session
        self._tls = tls
        self._found: dict[Address, list[Address]] = {name: [] for name in names}
        monitor.linking = True
        threading.Thread(target=self._run, name="shuffled discovery", daemon=True).start()

    def _run(self) -> None:
        interval = min(_LOOKUP_SECONDS, self._session.settings.grace / 8)
        while self._is_needed():
            trouble = self._look_up()
            with self._monitor.lock:
                self._session.sources.lookup_trouble = trouble
                try:
                    self._relink()
                except (OSError, RuntimeError) as error:
                    self._session.fail(Error(f"cannot start a link to a daemon: {error}"))
                self._monitor.linking = False
                self._monitor.notify()
            self._monitor.sleep(interval)

    def _is_needed(self) -> bool:
        """Report whether to start links. A consumer that aborts at once needs them to say so."""
        return not self._session.over or (self._monitor.linking and self._session.fails_run())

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
        if not self._is_needed():
            return
        addresses = {str(address): address for found in self._found.values() for address in found}
        names = [list(map(str, found)) for found in self._found.values()]
        for source in self._session.sources.relist(names, time.monotonic()):
            LinkThread(self._monitor, source, addresses[source.name], self._tls)
