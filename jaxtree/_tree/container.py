"""The bytes of a model file: a JSON header and raw arrays, with a version and a checksum.

Nothing is compressed, so no file can ask for more memory than its own size suggests.
"""

from __future__ import annotations

import hashlib
import json
import math
import os
import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from jaxtree._runtime.files import replacing

MAGIC = b"\x89JAXTREE"
VERSION = 2
PREFIX = struct.Struct("<8sQQQ")  # magic, version, bytes in the file, bytes in the header
CHECKSUM_SIZE = hashlib.sha256().digest_size
DTYPES = ("|u1", "<i4", "<i8", "<f8")
ALIGNMENT = 8

Path = str | os.PathLike[str]


def write_container(path: Path, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
    stored = {name: np.ascontiguousarray(a, a.dtype.newbyteorder("<")) for name, a in arrays.items()}
    listing = [{"name": name, "dtype": a.dtype.str, "shape": a.shape} for name, a in stored.items()]
    text = json.dumps({**header, "arrays": listing}, separators=(",", ":")).encode()
    text += b" " * (-len(text) % ALIGNMENT)
    parts: list[Any] = [text]
    for array in stored.values():
        parts += [array.reshape(-1).view(np.uint8), bytes(-array.nbytes % ALIGNMENT)]
    size = PREFIX.size + sum(map(len, parts)) + CHECKSUM_SIZE
    checksum = hashlib.sha256()
    with replacing(path) as temporary, temporary.open("wb") as file:
        for part in (PREFIX.pack(MAGIC, VERSION, size, len(text)), *parts):
            checksum.update(part)
            file.write(part)
        file.write(checksum.digest())


def read_container(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The header, and read-only arrays."""
    with open(path, "rb") as file:
        prefix = file.read(PREFIX.size)
        if not prefix or not MAGIC.startswith(prefix[: len(MAGIC)]):
            raise ValueError(f"{os.fspath(path)} is not a jaxtree model file. Give a file that save() wrote.")
        with refusing_damage(path):
            require(len(prefix) == PREFIX.size, "it is cut short")
        _, version, size, header_size = PREFIX.unpack(prefix)
        if version > VERSION:
            raise ValueError(
                f"{os.fspath(path)} has format version {version}, which is newer than this jaxtree reads "
                f"({VERSION}). Upgrade jaxtree."
            )
        with refusing_damage(path):
            require(version >= 1, f"there is no format version {version}")
            if file.seekable():  # so a file of the wrong size is never read
                _check_size(os.fstat(file.fileno()).st_size, size)
        rest = memoryview(file.read(size if file.seekable() else -1))

    with refusing_damage(path):
        _check_size(PREFIX.size + len(rest), size)
        body = rest[:-CHECKSUM_SIZE]
        checksum = hashlib.sha256(prefix)
        checksum.update(body)
        require(checksum.digest() == rest[-CHECKSUM_SIZE:], "its checksum does not match its contents")
        header = json.loads(bytes(body[:header_size]))
        return header, _read_arrays(header["arrays"], body[header_size:])


def is_model_file(path: Path) -> bool:
    with open(path, "rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def _check_size(found: int, size: int) -> None:
    require(found >= size, f"it is cut short, at {found:,} of {size:,} bytes")
    require(found == size, f"it has {found - size:,} bytes too many")


def _read_arrays(listing: Any, data: memoryview) -> dict[str, np.ndarray]:
    arrays, start = {}, 0
    for entry in listing:
        name, dtype, shape = entry["name"], entry["dtype"], entry["shape"]
        require(dtype in DTYPES, f"the array {name!r:.40} has an unknown type")
        is_shape = len(shape) in (1, 2) and all(type(n) is int and n >= 0 for n in shape)
        require(is_shape, f"the array {name!r:.40} has no valid shape")
        size = math.prod(shape) * np.dtype(dtype).itemsize
        require(start + size <= len(data), f"the array {name!r:.40} claims more bytes than the file has")
        arrays[name] = np.frombuffer(data[start : start + size], dtype).reshape(shape)
        start += size + -size % ALIGNMENT
    require(start == len(data), "its arrays do not fill it")
    return arrays


def require(condition: Any, cause: str) -> None:
    if not condition:
        raise ValueError(cause)


@contextmanager
def refusing_damage(path: Path) -> Iterator[None]:
    """Turn whatever a malformed file causes into one kind of error, which names the file."""
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise ValueError(
            f"{os.fspath(path)} is a damaged model file: {cause}. Copy or save the model again."
        ) from error
