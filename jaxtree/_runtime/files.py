"""Writing a file whole or not at all."""

from __future__ import annotations

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield an empty file beside `path`, which takes its place if the block ends without an error."""
    with _draft_for(path) as (draft, target):
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        if target.exists():
            with suppress(PermissionError, AttributeError):  # not a group of ours; Windows
                os.chown(draft, -1, target.stat().st_gid)
            shutil.copymode(target, draft)
        draft.replace(target)


def check_replaceable(path: str | os.PathLike[str]) -> None:
    """Raise now what `replacing` would raise at its start."""
    with _draft_for(path):
        pass


@contextmanager
def naming_failures(name: str | os.PathLike[str], draft: Path | None = None) -> Iterator[None]:
    """Name `path` in an error. The system's own names no file, or a temporary one."""
    try:
        yield
    except OSError as error:
        if error.errno is None or error.filename not in (None, draft and str(draft)):
            raise
        raise OSError(error.errno, os.strerror(error.errno), os.fspath(name)) from None


@contextmanager
def _draft_for(path: str | os.PathLike[str]) -> Iterator[tuple[Path, Path]]:
    name, target = os.fspath(path), Path(os.path.realpath(path))  # a link keeps pointing at the new file
    exists = target.exists()
    if exists and not target.is_file():
        raise OSError(f"{name} exists and is not a regular file. Give the name of a file.")
    if os.path.basename(name) in ("", os.curdir):
        raise OSError(f"{name} is the name of a folder. Give the name of a file.")
    # Renaming asks only for the folder's permission, and the administrator has every other.
    if exists and not (target.stat().st_mode & 0o222 and os.access(target, os.W_OK)):
        raise PermissionError(
            errno.EACCES, "The file is read-only. Make it writable, or choose another name", name
        )
    draft = target.with_name(f".jaxtree-{secrets.token_hex(8)}")
    with naming_failures(name, draft):
        draft.touch(0o600 if exists else 0o666, exist_ok=False)
        try:
            yield draft, target
        finally:
            draft.unlink(missing_ok=True)
