"""The `jaxtree` command: flags and printing.

Each subcommand imports its libraries when it runs, so that --help is instant.
"""

from __future__ import annotations

import io
import os
import re
import signal
import sys
import threading
import warnings
from collections.abc import Sequence
from typing import NoReturn

from jaxtree._cli.app import app
from jaxtree._cli.console import print_error, print_note
from jaxtree._io.messages import Note, UserError, collect_notes

INTERRUPTED = 130  # the shell's status for Ctrl-C
GRACE = 1.0  # seconds that an interrupted command has to clear up
_JAX_OUT_OF_MEMORY = re.compile("RESOURCE_EXHAUSTED|out.of.memory|bad_alloc", re.IGNORECASE)


def main() -> NoReturn:
    """Set up the process, run the command, and exit."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or JAX would reserve 75% of a GPU
    signal.signal(signal.SIGINT, _interrupt)
    signal.signal(signal.SIGTERM, _interrupt)
    sys.unraisablehook = _interrupt_again
    sys.exit(run(sys.argv[1:]))


def run(arguments: Sequence[str]) -> int:
    """Run a command, and return its exit status. Each note, warning or error is one line on stderr."""
    shown: set[str] = set()

    def show_warning(message: Warning | str, *_: object, **__: object) -> None:
        if str(message) not in shown:  # each batch of a file would repeat them
            shown.add(str(message))
            print_note(Note(str(message).removeprefix("In X, "), is_warning=True))

    try:
        with collect_notes(print_note), warnings.catch_warnings():
            warnings.simplefilter("always", UserWarning)
            warnings.filterwarnings("ignore", "No value in ")  # the commands count them over the whole file
            warnings.filterwarnings("ignore", "In X, .* looks like an identifier")  # see check_leakage
            warnings.showwarning = show_warning
            app(list(arguments), prog_name="jaxtree")
    except SystemExit as stop:
        return int(stop.code or 0)
    except KeyboardInterrupt:
        return INTERRUPTED
    except OSError as error:
        print_error(f"{error.filename}: {error.strerror}." if error.filename else error)
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not _JAX_OUT_OF_MEMORY.search(str(error)):
            raise
        is_explained = "this process may use" in str(error)
        advice = error if is_explained else "Use fewer rows or columns, or give --max-depth."
        print_error(f"there is not enough memory. {advice}")
    except (UserError, ValueError, TypeError, ImportError) as error:  # the last three are the library's
        print_error(error)
    return 1


def _interrupt(*_: object) -> NoReturn:
    # The exception removes temporary files as it unwinds. The timer is for a kernel that is still
    # running in another thread, which Python would wait for.
    timer = threading.Timer(GRACE, os._exit, [INTERRUPTED])
    timer.daemon = True
    timer.start()
    raise KeyboardInterrupt


def _interrupt_again(lost: sys.UnraisableHookArgs) -> None:
    """Repeat an interrupt that Python dropped, as it does within JAX's callback for garbage collection."""
    if lost.exc_type is KeyboardInterrupt:
        threading.Timer(0.01, signal.raise_signal, [signal.SIGINT]).start()
    else:
        sys.__unraisablehook__(lost)
