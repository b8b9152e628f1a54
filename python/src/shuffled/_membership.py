"""Checks the arguments of groups and checkpoints, and makes the session that they ask for."""

import time
from typing import NamedTuple

from . import _checks
from ._errors import InvalidError
from ._options import MAX_TIMEOUT_SECONDS, MIN_TIMEOUT_SECONDS
from ._protocol.fixed_session import FixedSession
from ._protocol.member_session import Group, MemberSession
from ._protocol.records import Value, as_bytes
from ._protocol.settings import Settings
from ._transport.address import Address

_DEFAULT_MEMBER_TIMEOUT_SECONDS = 3
_DEFAULT_STATE_BYTES = 16 << 20
_MAX_STATE_BYTES = 1 << 30


class Membership(NamedTuple):
    """The arguments that only a member takes. Each is None if it was left out."""

    coordinator: str | None
    member_timeout: float | None
    max_state_bytes: int | None


def check(
    membership: Membership, *, group: bool, index: int | range, fresh: bool, checkpoint: object
) -> None:
    """Raise if the arguments do not go together."""
    restores = checkpoint is not None
    for name, value in membership._asdict().items():
        if value is not None and not group:
            raise InvalidError(f"{name} is for the members of a group: set group, or leave it out")
    if group and (fresh or index != 0):
        raise InvalidError(
            f"{'fresh' if fresh else 'index'} is for fixed consumers, and a member is given its "
            "partitions: leave out that or group"
        )
    if restores and group:
        raise InvalidError(
            "a member has a checkpoint for each partition: leave checkpoint out, and call "
            "restore on each assigned event"
        )
    if restores and fresh:
        raise InvalidError(
            "a checkpoint carries on from an earlier consumer, and fresh refuses to: "
            "leave one of them out"
        )
    if restores and isinstance(index, range):
        raise InvalidError(
            "a range of indexes is for a stored exchange, which has no checkpoints: "
            "leave one of them out"
        )


def fixed_session(settings: Settings, checkpoint: Value | None, manual: bool) -> FixedSession:
    """Return the session of a fixed consumer, which carries on from a token if it has one."""
    now = time.monotonic()
    if checkpoint is None:
        return FixedSession(settings, manual=manual, now=now)
    settings = settings._replace(hello=settings.hello._replace(restores=True))
    session = FixedSession(settings, manual=manual, now=now)
    session.restore(session.channel, as_bytes("checkpoint", checkpoint), now)
    return session


def member_session(
    settings: Settings, names: list[Address], membership: Membership, manual: bool
) -> MemberSession:
    """Return the session of a member, and add its coordinator to names."""
    coordinator, member_timeout, max_state_bytes = membership
    if member_timeout is None:
        member_timeout = _DEFAULT_MEMBER_TIMEOUT_SECONDS
    away = _checks.seconds(
        "member_timeout", member_timeout, 2 * MIN_TIMEOUT_SECONDS, MAX_TIMEOUT_SECONDS
    )
    if max_state_bytes is None:
        max_state_bytes = _DEFAULT_STATE_BYTES
    limit = _checks.integer("max_state_bytes", max_state_bytes, 1, _MAX_STATE_BYTES)
    address = _coordinator(coordinator, names)
    names[:] = dict.fromkeys([*names, address])
    timeout = min(settings.timeout, away / 2)
    hello = settings.hello._replace(
        timeout_ms=round(timeout * 1000), member_timeout_ms=round(away * 1000)
    )
    group = Group(str(address), names.index(address), limit)
    settings = settings._replace(hello=hello, timeout=timeout)
    return MemberSession(settings, group, manual=manual, now=time.monotonic())


def _coordinator(given: str | None, names: list[Address]) -> Address:
    if given is not None:
        return Address.parse(given)
    if (daemons := len(set(names))) > 1:
        raise InvalidError(
            f"a group with {daemons} daemons needs one of them to coordinate it: give all "
            f"members the same coordinator, such as {str(names[0])!r}"
        )
    return names[0]
