"""What a model file remembers of the command that made it."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import jaxtree
from jaxtree._cli.messages import UserError
from jaxtree._cli.read_options import ReadOptions


@dataclass(frozen=True)
class Memory:
    """A model that was saved from Python has the defaults."""

    options: ReadOptions = field(default_factory=ReadOptions)
    target: str | None = None
    weight: str | None = None
    date_styles: dict[str, str] = field(default_factory=dict)  # by column


def save_model(model: Any, memory: Memory, path: Path) -> None:
    model._cli_settings = asdict(memory)
    model.save(path)


def load_model(path: Path, flags: dict[str, Any]) -> tuple[Any, Memory]:
    """The model, and its memory with the given reading flags in place of the remembered ones."""
    model = jaxtree.load(path)
    saved = model._cli_settings or {}
    try:
        memory = Memory(**{**saved, "options": ReadOptions(**saved.get("options", {}))})
        texts = [memory.target, memory.weight, memory.options.date_format, *memory.date_styles.values()]
        is_sound = all(isinstance(text, str | None) for text in texts)
    except (TypeError, AttributeError, UserError):
        is_sound = False
    if not is_sound:
        raise UserError(f"{path} is damaged: its reading options make no sense. Fit the model again.")
    return model, replace(memory, options=replace(memory.options, **flags))
