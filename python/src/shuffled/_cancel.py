"""Ending a run from outside it."""

import ssl
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain

from ._errors import AlreadyFinishedError, Code, Error, InvalidError, UnavailableError
from ._options import DEFAULT_ADDR, new_settings
from ._protocol.messages import Feature, Hello
from ._transport.address import Address
from ._transport.request import UnusedAddressError, request

_MAX_THREADS = 32


def cancel(
    exchange: str,
    *,
    run: str = "",
    addr: str | Iterable[str] = DEFAULT_ADDR,
    token: str = "",
    tls: ssl.SSLContext | None = None,
    timeout: float = 10,
) -> None:
    """End a run now. Its clients raise CancelledError, and the daemons drop its records.

    Each daemon is asked once. This returns if all of them answered, and some had the run.

    Args:
        exchange: The exchange's name. Without a run id, it is then free for a new run.
        run: The run's id, if it has one.
        addr: The run's daemon or daemons, as for a Consumer.
        token: The daemons' token, if they have one.
        tls: Turns TLS on for TCP addresses.
        timeout: The seconds that a daemon may be silent.

    Raises:
        UnavailableError: A daemon did not answer. The others have still been told.
        AlreadyFinishedError: The run had already ended, in any way.
        InvalidError: No daemon knows the run. The message names those that the exchange has.
        UnsupportedError: A daemon is too old to cancel.
    """
    settings = new_settings(exchange=exchange, run=run, token=token, tls=tls, timeout=timeout)
    hello = settings.hello._replace(features=Feature.RUNS, cancel=True)
    with ThreadPoolExecutor(_MAX_THREADS) as pool:
        ask_all = partial(_ask_all, hello, tls)
        answers = list(chain.from_iterable(pool.map(ask_all, Address.parse_all(addr))))
    errors = [answer for answer in answers if answer]
    # A run need not use every daemon, and its consumers pass the word on.
    faults = [e for e in errors if not isinstance(e, InvalidError | AlreadyFinishedError)]
    if faults or len(errors) == len(answers):
        errors = faults or sorted(errors, key=lambda error: isinstance(error, InvalidError))
        raise type(errors[0])("; ".join(map(str, errors)))


def _ask_all(hello: Hello, tls: ssl.SSLContext | None, name: Address) -> list[Error | None]:
    """Return the answer of each daemon behind a name. None says that it cancelled the run."""
    try:
        addresses = name.resolve()
    except OSError as error:
        return [UnavailableError(f"daemon {name} was not told: {error}")]
    with ThreadPoolExecutor(_MAX_THREADS) as pool:
        answers = list(pool.map(partial(_ask, hello, tls), addresses))
    # A name such as localhost has addresses that nothing listens on.
    used = [a for a in answers if not (a and isinstance(a.__cause__, UnusedAddressError))]
    return used or answers


def _ask(hello: Hello, tls: ssl.SSLContext | None, address: Address) -> Error | None:
    try:
        answer = hello.interpret(request(address, tls, hello))
    except Error as error:
        return error
    except OSError as error:
        unavailable = UnavailableError(f"daemon {address} was not told: {error}")
        unavailable.__cause__ = error
        return unavailable
    if answer.retry:
        return UnavailableError(f"daemon {address} was not told: {answer.message}")
    return None if answer.code == Code.FINISHED else answer.error(str(address))
