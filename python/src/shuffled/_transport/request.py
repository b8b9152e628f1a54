"""A Hello that a daemon answers with nothing but a Close."""

import ssl

from .._errors import LinkError
from .._protocol.frames import Splitter, Type
from .._protocol.messages import Close, Hello
from .address import Address
from .tls import Tls, raise_if_refused, receive


class UnusedAddressError(ConnectionError):
    """Nothing listens at the address."""


def request(address: Address, context: ssl.SSLContext | None, hello: Hello) -> Close:
    """Connect once, send hello and return the answer. OSError says that there was none."""
    try:
        sock = address.connect(hello.timeout_ms / 1000)
    except TimeoutError:
        raise
    except OSError as error:
        raise UnusedAddressError(str(error)) from error
    with sock:
        try:
            tls = Tls(context, address.host) if context and address.port else None
            if tls:
                tls.handshake(sock)
            sock.sendall(tls.encrypt(hello.frame()) if tls else hello.frame())
            splitter = Splitter()
            while True:
                data = receive(sock)
                for type_, fields in splitter.feed(tls.decrypt(data) if tls else data):
                    if type_ != Type.CLOSE:
                        raise LinkError(f"the daemon answered with a frame of type {type_}")
                    return Close.read(fields)
        except OSError as error:
            raise_if_refused(error, str(address), has_worked=False)
            raise
