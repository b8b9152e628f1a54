"""A thread that keeps a consumer linked to every daemon that its addresses stand for."""

import ssl
import threading
import time

from .._errors import Error
from .._protocol.consumer_session import ConsumerSession
from .._protocol.source import Source
from .address import Address
from .link_thread import LinkThread
from .monitor import Monitor

_LOOKUP_SECONDS = 2.0


class Discovery:
    """Looks names up again and again, and starts a link to each new address."""

    def __init__(
        self,
        monitor: Monitor,
        session: ConsumerSession,
        names: list[Address],
        tls: ssl.SSLContext | None,
    ) -> None:
        self._monitor = monitor
        self._session = session
        self._tls = tls
        self._found: dict[Address, list[Address]] = {name: [] for name in names}
        threading.Thread(target=self._run, name="shuffled discovery", daemon=True).start()

    def _run(self) -> None:
        interval = min(_LOOKUP_SECONDS, self._session.settings.grace / 8)
        while not self._session.over:
            trouble = self._look_up()
            with self._monitor.lock:
                self._session.deadlines.lookup_trouble = trouble
                try:
                    self._relink()
                except (OSError, RuntimeError) as error:
                    self._session.fail(Error(f"cannot start a link to a daemon: {error}"))
            self._monitor.sleep(interval)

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
            source = Source(name, time.monotonic())
            self._session.sources.append(source)
            LinkThread(self._monitor, source, address, self._tls)
