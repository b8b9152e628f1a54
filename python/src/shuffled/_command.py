"""Finding the shuffled command."""

import shutil
from pathlib import Path

from ._errors import DaemonError

_BUNDLED = Path(__file__).with_name("_bin") / "shuffled"


def find_command() -> str:
    """Return the path of the command that came with this package, or else of one on PATH."""
    if _BUNDLED.is_file():
        return str(_BUNDLED)
    if found := shutil.which("shuffled"):
        return found
    raise DaemonError(
        "this needs the shuffled command, which is not on PATH, and the package was installed "
        "without it: install a wheel for this platform, or install again with Go 1.26 or later "
        "on PATH, or put the command on PATH"
    )
