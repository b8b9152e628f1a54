"""Runs the shuffled command in place of this process."""

import os
import signal
import sys
from typing import NoReturn

from ._command import find_command
from ._errors import DaemonError


def main() -> NoReturn:
    """Pass this process's arguments to the command."""
    try:
        command = find_command()
    except DaemonError as error:
        sys.exit(f"shuffled: {error}")
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(command, ["shuffled", *sys.argv[1:]])


if __name__ == "__main__":
    main()
