"""Reading and writing model files.

A file is a fixed prefix, a JSON header, the trees' raw arrays and a SHA-256 checksum. Nothing is
compressed, so a file cannot claim much more memory than its own size.
"""

from __future__ import annotations

import hashlib
import json
import math
import os
import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from jaxtree._data import Outputs, Schema
from jaxtree._runtime.files import replacing
from jaxtree._tree import header
from jaxtree._tree.categories import without_unneeded_categories
from jaxtree._tree.check import DTYPES, LISTED, check_ordered, check_tree, require
from jaxtree._tree.leaf_targets import read_leaf_targets, write_leaf_targets
from jaxtree._tree.model import FittedModel, FittedTree
from jaxtree._tree.tree import Tree

MAGIC = b"\x89JAXTREE"
VERSION = 3
PREFIX = struct.Struct("<8sQQQ")  # magic, version, bytes in the file, bytes in the header
CHECKSUM_SIZE = hashlib.sha256().digest_size
STORED_DTYPES = ("|u1", "<i4", "<i8", "<f8")
ALIGNMENT = 8

_SINCE_VERSION_2 = ("gain", "saw_missing")

Path = str | os.PathLike[str]


def write_model(path: Path, model: FittedModel) -> None:
    """Save a model. The trees are stored without shrinkage, which is applied again on loading."""
    trees = [tree.shrunk(0) for tree in without_unneeded_categories(model.trees)]
    contents = {
        "estimator": model.estimator,
        "parameters": header.write_parameters(model.parameters),
        "columns": header.write_schema(trees[0].schema),
        "targets": model.target_names,
        "classes": header.write_classes(trees[0].classes),
        "class_weights": None if model.class_weights is None else model.class_weights.tolist(),
        "costs": None if trees[0].costs is None else trees[0].costs.tolist(),
        "shrinkage": [tree.shrinkage for tree in model.trees],
        "results": header.write_results(model.results),
        "command_line": model.cli_settings,
    }
    arrays = {"tree_size": np.array([tree.n_nodes for tree in trees], np.int64)}
    for name, dtype in DTYPES.items():
        arrays[name] = np.concatenate([getattr(tree, name) for tree in trees]).astype(dtype, copy=False)
    if model.is_forest and trees[0].targets:
        arrays |= write_leaf_targets([tree.targets for tree in trees if tree.targets])
    write_container(path, contents, arrays)


def read_model(path: Path) -> FittedModel:
    """Load a model from a file of any format version, or raise a ValueError if it is damaged."""
    contents, arrays = read_container(path)
    with refusing_damage(path):
        schema = header.read_schema(contents["columns"], contents.get("targets"))
        classes = header.read_classes(contents["classes"])
        outputs = Outputs(classes, header.read_costs(contents.get("costs"), classes))
        require(isinstance(contents["estimator"], str), "it names no estimator")
        require(isinstance(contents["command_line"], dict | None), "its command-line settings are invalid")
        trees = _read_trees(arrays, schema, outputs)
        if "target_value" in arrays:
            pairs = zip(trees, read_leaf_targets(arrays, trees), strict=True)
            trees = [replace(tree, targets=targets) for tree, targets in pairs]
        strengths = header.read_shrinkage(contents.get("shrinkage"), len(trees))
        return FittedModel(
            contents["estimator"],
            header.read_parameters(contents["parameters"]),
            [tree.shrunk(strength) for tree, strength in zip(trees, strengths, strict=True)],
            header.read_class_weights(contents["class_weights"], outputs),
            header.read_results(contents["results"], len(schema.columns)),
            contents["command_line"],
        )


def is_model_file(path: Path) -> bool:
    """Return whether the file starts as a model file does."""
    with open(path, "rb") as file:
        return file.read(len(MAGIC)) == MAGIC


@contextmanager
def refusing_damage(path: Path) -> Iterator[None]:
    """Turn any error that a malformed file causes into a ValueError that names the file."""
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise ValueError(
            f"{os.fspath(path)} is a damaged model file: {cause}. Copy or save the model again."
        ) from error


def _read_trees(arrays: dict[str, np.ndarray], schema: Schema, outputs: Outputs) -> list[FittedTree]:
    """Separate the concatenated arrays into trees, and validate each."""
    sizes, n_nodes = arrays["tree_size"], len(arrays["kind"])
    are_counts = sizes.dtype.kind == "i" and sizes.ndim == 1 and len(sizes) > 0
    in_range = are_counts and ((sizes > 0) & (sizes <= n_nodes)).all()
    require(in_range and sizes.sum() == n_nodes, "its trees' sizes do not add up to its nodes")
    ends = np.cumsum(sizes)[:-1]
    require(arrays["n_listed"].shape == (n_nodes,), "n_listed has the wrong shape")
    listed_ends = np.cumsum(arrays["n_listed"], dtype=np.int64)[ends - 1]
    names = [name for name in DTYPES if "gain" in arrays or name not in _SINCE_VERSION_2]
    parts = {name: np.split(arrays[name], listed_ends if name in LISTED else ends) for name in names}
    trees, is_ignored = [], np.array([column.is_ignored for column in schema.columns])
    for index, size in enumerate(sizes):
        stored = {name: parts[name][index] for name in names}
        tree = Tree(**{name: np.zeros(size, DTYPES[name]) for name in _SINCE_VERSION_2} | stored)
        check_tree(tree, schema.n_categories, outputs)
        check_ordered(tree, schema.n_categories, schema.is_ordered)
        require(not is_ignored[tree.feature[~tree.is_leaf]].any(), "a node splits on an empty feature")
        tree = tree if "gain" in stored else Tree.without_gains(**stored)
        trees.append(FittedTree.from_tree(tree, schema, outputs.classes, outputs.costs))
    return trees


def write_container(path: Path, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
    """Write a header and arrays, replacing any old file atomically."""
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
    """Return a file's header and its read-only arrays, after checking its size and checksum."""
    with open(path, "rb") as file:
        prefix = file.read(PREFIX.size)
        if not prefix or not MAGIC.startswith(prefix[: len(MAGIC)]):
            raise ValueError(f"{os.fspath(path)} is not a jaxtree model file. Pass a file that save() wrote.")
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


def _check_size(found: int, size: int) -> None:
    require(found >= size, f"it is cut short, at {found:,} of {size:,} bytes")
    require(found == size, f"it has {found - size:,} bytes too many")


def _read_arrays(listing: Any, data: memoryview) -> dict[str, np.ndarray]:
    arrays, start = {}, 0
    for entry in listing:
        name, dtype, shape = entry["name"], entry["dtype"], entry["shape"]
        require(dtype in STORED_DTYPES, f"the array {name!r:.40} has an unknown type")
        is_shape = len(shape) in (1, 2) and all(type(n) is int and n >= 0 for n in shape)
        require(is_shape, f"the array {name!r:.40} has no valid shape")
        size = math.prod(shape) * np.dtype(dtype).itemsize
        require(start + size <= len(data), f"the array {name!r:.40} claims more bytes than the file has")
        arrays[name] = np.frombuffer(data[start : start + size], dtype).reshape(shape)
        start += size + -size % ALIGNMENT
    require(start == len(data), "its arrays do not fill it")
    return arrays
