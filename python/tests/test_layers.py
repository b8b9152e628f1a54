"""The package's imports: no circles, and no I/O beneath the protocol's logic."""

import ast
import graphlib
import importlib.util
import subprocess
import sys
from pathlib import Path

import shuffled

SOURCE = Path(shuffled.__file__).parent


def imports():
    """Return what each module imports, anywhere in its text."""
    graph = {}
    for file in SOURCE.rglob("*.py"):
        name = ".".join(file.relative_to(SOURCE.parent).with_suffix("").parts)
        graph[name] = set()
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                graph[name] |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                relative = "." * node.level + (node.module or "")
                base = importlib.util.resolve_name(relative, name.rpartition(".")[0])
                graph[name] |= {base, *(f"{base}.{alias.name}" for alias in node.names)}
    return graph


def test_imports_have_no_circles():
    order = list(graphlib.TopologicalSorter(imports()).static_order())
    assert order.index("shuffled._protocol.source") < order.index("shuffled._consumer")


def test_protocol_has_no_sockets_threads_or_clock():
    used = set().union(*(v for k, v in imports().items() if k.startswith("shuffled._protocol.")))
    assert "struct" in used
    assert not used & {"asyncio", "os", "select", "socket", "ssl", "threading", "time"}
    assert not [name for name in used if name.startswith("shuffled._transport")]


def test_optional_packages_are_not_imported_until_needed():
    code = "import sys, shuffled; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"backports.zstd", "numpy", "pandas", "polars", "pyarrow"} & set(loaded)
