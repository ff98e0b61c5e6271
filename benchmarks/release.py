"""The last release's source, exported from this repository's history, so that it can run beside today's."""

from __future__ import annotations

import subprocess
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

COMMIT = "879ecb4"


@cache
def export() -> TemporaryDirectory | None:
    """A folder that holds its package until this process ends. None without git, or without the commit."""
    folder = TemporaryDirectory(prefix="jaxtree-release-")
    try:
        command = ["git", "-C", Path(__file__).parents[1], "archive", COMMIT, "jaxtree"]
        archive = subprocess.run(command, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        folder.cleanup()
        return None
    subprocess.run(["tar", "-x", "-C", folder.name], input=archive, check=True)
    return folder
