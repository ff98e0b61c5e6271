"""Check the paths that a command will write, and load and save models with their input settings."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import jaxtree
from jaxtree._estimators.base import Model
from jaxtree._io.messages import UserError, quoted
from jaxtree._io.options import InputSettings
from jaxtree._runtime.files import check_replaceable
from jaxtree._tree import fitted_model, is_model_file, write_model


def check_output(
    path: Path, inputs: Iterable[Path | None], suffixes: Sequence[str] = (), flag: str = "--output"
) -> None:
    """Refuse an output path that cannot be written or that is an input, before the work starts."""
    if suffixes and path.suffix.lower() not in suffixes:
        raise UserError(f"{flag} must end in one of {', '.join(suffixes)}, but is {quoted(path)}.")
    if path.is_dir():
        raise UserError(f"{flag} {path} is a folder. Name a file in it.")
    if not path.parent.is_dir():
        raise UserError(f"There is no folder {path.parent} for {flag}. Make it first.")
    if not os.access(path.parent, os.W_OK):
        raise UserError(f"The folder {path.parent} cannot be written to. Choose another {flag}.")
    if path.exists() and any(other and other.exists() and path.samefile(other) for other in inputs):
        raise UserError(f"{flag} {path} would overwrite an input. Choose another name.")
    check_replaceable(path)


def check_model_output(path: Path, inputs: Iterable[Path | None]) -> None:
    """Refuse a path for a model that is bad, or that holds anything but a model."""
    check_output(path, inputs)
    if path.exists() and path.stat().st_size and not is_model_file(path):
        raise UserError(f"--output {path} exists and is not a model. Choose another name, or remove it.")


def save_model(model: Model, settings: InputSettings, path: Path) -> None:
    """Save a model, with how its training file was read."""
    write_model(path, replace(fitted_model(model), cli_settings=asdict(settings)))


def load_model(path: Path, read_options: dict[str, Any]) -> tuple[Model, InputSettings]:
    """Return a model and its input settings, in which `read_options` replace the saved ones."""
    model = jaxtree.load(path)
    settings = InputSettings.from_dict(fitted_model(model).cli_settings or {}, str(path))
    return model, settings.with_options(read_options)


def require_one_output(model: Model, path: Path) -> None:
    """Refuse a multi-output model."""
    if (n_outputs := fitted_model(model).trees[0].n_outputs) > 1:
        raise UserError(
            f"{path} predicts {n_outputs} targets at once. Apply it in Python, with jaxtree.load."
        )
