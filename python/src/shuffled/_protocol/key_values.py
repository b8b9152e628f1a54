"""The number or null that stands for a date, a time or another library's scalar in a key."""

import datetime
import sys
from typing import Any

_EPOCH = datetime.date(1970, 1, 1).toordinal()
_DAY_SECONDS = 24 * 3600


def plain(key: Any) -> Any:
    """Return a date as days and any other time as microseconds, and a missing value as None.

    A table's key columns give the same numbers. Other keys are returned as they are.
    """
    if (pandas := sys.modules.get("pandas")) and (key is pandas.NA or key is pandas.NaT):
        return None
    if isinstance(key, datetime.datetime):
        offset = _duration(key.utcoffset() or datetime.timedelta())
        return (key.toordinal() - _EPOCH) * _DAY_SECONDS * 10**6 + _clock(key) - offset
    if isinstance(key, datetime.date):
        return key.toordinal() - _EPOCH
    if isinstance(key, datetime.time):
        return _clock(key)
    if isinstance(key, datetime.timedelta):
        return _duration(key)
    if (numpy := sys.modules.get("numpy")) and isinstance(key, numpy.generic):
        if key.dtype.kind in "biu":
            return int(key)
        if key.dtype.kind in "mM":
            counted = key if key.dtype == "M8[D]" else key.astype(f"{key.dtype.kind}8[us]")
            return None if numpy.isnat(key) else int(counted.astype("int64"))
    return key


def signed(number: int) -> int:
    """Return the int64 that has a number's low 64 bits."""
    return (number + (1 << 63)) % (1 << 64) - (1 << 63)


def _clock(at: datetime.time | datetime.datetime) -> int:
    return ((at.hour * 60 + at.minute) * 60 + at.second) * 10**6 + at.microsecond


def _duration(span: datetime.timedelta) -> int:
    return signed((span.days * _DAY_SECONDS + span.seconds) * 10**6 + span.microseconds)
