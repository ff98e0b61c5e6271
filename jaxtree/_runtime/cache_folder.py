"""Files that are kept between processes. They hold code, so only the user's own are read.

Nothing depends on them: whatever cannot be read or written costs only the time to make it again.
"""

from __future__ import annotations

import hashlib
import os
import stat
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

from jaxtree._runtime.files import replacing

MAX_BYTES = 2**29
_SUFFIX = ".kernel"
_CHECKSUM_BYTES = 32
_BLOCK_BYTES = 4096  # the least that a file takes on a disk


def find_folder() -> Path | None:
    """Return the cache's folder, or None if it is turned off or is not the user's alone."""
    named = os.environ.get("JAXTREE_CACHE_DIR")
    if named == "" or os.environ.get("JAX_ENABLE_COMPILATION_CACHE", "").lower() in ("false", "0"):
        return None
    of_jax = os.environ.get("JAX_COMPILATION_CACHE_DIR")
    with suppress(OSError, ImportError):
        if not named and (not of_jax or "://" in of_jax):  # JAX's may be a bucket
            from platformdirs import user_cache_dir

            named = user_cache_dir("jaxtree", appauthor=False)
        folder = Path(named or of_jax or "")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if _is_private(folder.stat()):
            return folder
    return None


def read(key: bytes) -> bytes | None:
    path = _path(key)
    if path is None:
        return None
    try:
        with path.open("rb") as file:
            # The file is checked too, since the folder may have been swapped for another.
            if not _is_private(os.fstat(file.fileno())):
                return None
            checksum, contents = file.read(_CHECKSUM_BYTES), file.read()
    except OSError:
        return None
    with suppress(OSError):
        os.utime(path)
    return contents if checksum == _checksum(path, contents) else None


def write(key: bytes, contents: bytes) -> None:
    path = _path(key)
    if path is None:
        return
    with suppress(OSError):
        path.unlink(missing_ok=True)  # or the new file would take its permissions
        with replacing(path) as temporary:
            temporary.chmod(0o600)
            temporary.write_bytes(_checksum(path, contents) + contents)
        _drop_least_used(path.parent)


def _path(key: bytes) -> Path | None:
    folder = find_folder()
    return folder and folder / (hashlib.sha256(_installation() + key).hexdigest() + _SUFFIX)


@cache
def _installation() -> bytes:
    digest = hashlib.sha256(" ".join(map(version, ("jax", "jaxlib", "numpy"))).encode())
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.digest()


def _checksum(path: Path, contents: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + contents).digest()


def _is_private(status: os.stat_result) -> bool:
    if os.name != "posix":  # Windows keeps each user's folders private by other means
        return True
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _drop_least_used(folder: Path) -> None:
    files, n_bytes = {path: path.stat() for path in folder.glob("*" + _SUFFIX)}, 0
    for path in sorted(files, key=lambda path: -files[path].st_mtime_ns):
        n_bytes += max(files[path].st_size, _BLOCK_BYTES)
        if n_bytes > MAX_BYTES:
            path.unlink(missing_ok=True)
