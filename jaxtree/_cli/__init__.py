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
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or JAX would reserve 75% of a GPU
    signal.signal(signal.SIGINT, _interrupt)
    signal.signal(signal.SIGTERM, _interrupt)
    sys.exit(run(sys.argv[1:]))


def run(arguments: Sequence[str]) -> int:
    """Run a command, and give its exit status. Mistakes and warnings become one line each on stderr."""
    shown: set[str] = set()

    def show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
        if str(message) not in shown:  # each piece of a file would repeat them
            shown.add(str(message))
            note(str(message).removeprefix("In X, "), "Warning")

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", UserWarning)
            warnings.filterwarnings("ignore", "No value in ")  # the commands count them over the whole file
            warnings.filterwarnings("ignore", "In X, .* looks like an identifier")  # fit has its own words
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
        is_explained = "this process may use" in str(error)
        advice = error if is_explained else "Use fewer rows or columns, or give --max-depth."
        note(f"there is not enough memory. {advice}", "Error")
    except (UserError, ValueError, TypeError, ImportError) as error:  # the last three are the library's
        note(error, "Error")
    return 1


def _interrupt(*_: Any) -> NoReturn:
    # The exception removes temporary files as it unwinds. The timer is for a kernel that is still
    # running in another thread, which Python would wait for.
    timer = threading.Timer(GRACE, os._exit, [INTERRUPTED])
    timer.daemon = True
    timer.start()
    raise KeyboardInterrupt
