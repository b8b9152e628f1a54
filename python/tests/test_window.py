"""A consumer's credit, which is what bounds its memory."""

import pytest

from shuffled import Error
from shuffled._protocol.window import Window


def test_credit_returns_by_quarters_and_in_full_when_the_queue_is_empty():
    window = Window()
    assert window.grant(100) == 100
    window.fill(100)
    window.empty(24)
    assert window.grant(100) == 0
    window.empty(66)
    assert window.grant(100) == 90
    window.empty(10)
    assert window.grant(100) == 10


def test_fragment_larger_than_the_window_is_granted_once_and_alone():
    window = Window()
    window.grant(100)
    window.fill(10)
    window.want(500)
    assert window.grant(100) == 0
    window.empty(10)
    assert window.grant(100) == 410
    window.fill(500)
    window.empty(500)
    assert window.grant(100) == 100


def test_overrun_is_an_error():
    window = Window()
    window.grant(100)
    with pytest.raises(Error, match="used 101 bytes of credit, but had 100"):
        window.fill(101)
