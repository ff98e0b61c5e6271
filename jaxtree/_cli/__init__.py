"""The `jaxtree` command. Each subcommand imports its libraries when it runs, so that --help is instant."""

from __future__ import annotations

import io
import os
import re
import signal
import sys
import threading
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from jaxtree._cli.app import app
from jaxtree._cli.messages import UserError, note

INTERRUPTED = 130  # the shell's status for Ctrl-C
GRACE = 1.0  # seconds that an interrupted command has to clear up
_JAX_LACKS_MEMORY = re.compile("RESOURCE_EXHAUSTED|out.of.memory|bad_alloc", re.IGNORECASE)


def main() -> NoReturn:
    """Set up the process, run the command, and exit."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    _keep_compiled_kernels()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or JAX would reserve 75% of a GPU
    signal.signal(signal.SIGINT, _interrupt)
    signal.signal(signal.SIGTERM, _interrupt)
    sys.exit(run(sys.argv[1:]))


def run(arguments: Sequence[str]) -> int:
    """Run a command, and give its exit status. Mistakes and warnings become one line each on stderr."""
    shown: set[str] = set()

    def show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
        if str(message) not in shown:  # the fit that is scored would repeat those of the first
            shown.add(str(message))
            note(str(message).removeprefix("In X, "), "Warning")

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", UserWarning)
            warnings.filterwarnings("ignore", "No value in ")  # the commands count them over the whole file
            warnings.showwarning = show_warning
            app(list(arguments), prog_name="jaxtree")
    except SystemExit as stop:
        return int(stop.code or 0)
    except KeyboardInterrupt:
        return INTERRUPTED
    except OSError as error:
        note(f"{error.filename}: {error.strerror}." if error.filename else error, "Error")
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not _JAX_LACKS_MEMORY.search(str(error)):
            raise
        note("there is not enough memory. Use fewer rows or columns, or give --max-depth.", "Error")
    except (UserError, ValueError, TypeError, ImportError) as error:  # the last three are the library's
        note(error, "Error")
    return 1


def _keep_compiled_kernels() -> None:
    """JAX reads these variables when it is imported. The user's own values stand."""
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")  # ours are small, but many
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        with suppress(OSError, RuntimeError):  # without a home folder, kernels are compiled each time
            caches = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA")
            folder = Path(caches or Path.home() / ".cache", "jaxtree")
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)


def _interrupt(*_: Any) -> NoReturn:
    # The exception removes temporary files as it unwinds. The timer is for a kernel that is still
    # running in another thread, which Python would wait for.
    timer = threading.Timer(GRACE, os._exit, [INTERRUPTED])
    timer.daemon = True
    timer.start()
    raise KeyboardInterrupt
