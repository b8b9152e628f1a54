"""Every Python snippet in the manual, with the output that it shows."""

import pytest
from harness import snippets

DEFAULT_ADDR = "127.0.0.1:7337"
SNIPPETS = snippets("docs/python.md")
# The page has one producer for a shared daemon, and several consumers of what it sends.
SHARED = [snippet for snippet in SNIPPETS if DEFAULT_ADDR in snippet[0]]
[PRODUCER] = [source for source, _ in SHARED if "Producer(" in source]


@pytest.mark.usefixtures("on_path")
@pytest.mark.parametrize(
    ("source", "output"),
    [pytest.param(*s, id=str(n)) for n, s in enumerate(SNIPPETS) if s[0] != PRODUCER],
)
def test_snippet(daemon, script, source, output):
    assert "addr=" in source or "shuffled.run(" in source, "it would reach the default address"
    expected = {source: output, PRODUCER: ""} if DEFAULT_ADDR in source else {source: output}
    running = {s: script(s.replace(DEFAULT_ADDR, daemon.addr)) for s in expected}
    for s, process in running.items():
        assert (*process.communicate(), process.returncode) == (expected[s], "", 0)
