"""Puts the shuffled command in the wheel, where Go and the command's source are at hand.

SHUFFLED_WHEEL_PLATFORM, such as linux_arm64, asks for another platform's wheel, and makes a
missing command an error. SHUFFLED_WHEEL_VERSION is what the command's --version shows.
"""

import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# The command is linked statically, so one Linux wheel serves every C library.
TAGS = {
    "linux_amd64": "manylinux2014_x86_64.musllinux_1_1_x86_64",
    "linux_arm64": "manylinux2014_aarch64.musllinux_1_1_aarch64",
    "darwin_amd64": "macosx_12_0_x86_64",
    "darwin_arm64": "macosx_12_0_arm64",
}
ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
LAUNCHER = "#!python\nfrom shuffled.__main__ import main\n\nmain()\n"


class CommandHook(BuildHookInterface[Any]):
    """Builds the command, and adds it with a script that puts it on PATH."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        if version == "editable":  # a copy would go stale, so that uses the command on PATH
            return
        command, launcher = (Path(self._scratch.name, name) for name in ("command", "launcher"))
        wanted = os.environ.get("SHUFFLED_WHEEL_PLATFORM")
        machine = platform.machine()
        target = wanted or f"{sys.platform}_{ARCHITECTURES.get(machine, machine)}"
        try:
            self._build(target, command)
        except (OSError, ValueError, subprocess.CalledProcessError) as error:
            if wanted:
                raise
            self.app.display_warning(f"building the client without the shuffled command: {error}")
            return
        launcher.write_text(LAUNCHER)
        launcher.chmod(0o755)
        build_data["force_include"][str(command)] = "shuffled/_bin/shuffled"
        build_data["shared_scripts"][str(launcher)] = "shuffled"
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-{TAGS[target]}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()

    def _build(self, target: str, command: Path) -> None:
        source = Path(self.root).parent / "cmd" / "shuffled"
        if target not in TAGS:
            raise ValueError(f"the platform {target} is not one of {', '.join(TAGS)}")
        if not source.is_dir():
            raise ValueError("its source comes only with the whole repository")
        system, architecture = target.split("_")
        version = os.environ.get("SHUFFLED_WHEEL_VERSION", self.metadata.version)
        flags = ["-trimpath", "-buildvcs=false", f"-ldflags=-s -w -X main.version={version}"]
        subprocess.run(
            ["go", "build", *flags, "-o", command],
            cwd=source,
            env={**os.environ, "CGO_ENABLED": "0", "GOOS": system, "GOARCH": architecture},
            check=True,
        )
