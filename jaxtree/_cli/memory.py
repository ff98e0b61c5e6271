"""What a model file remembers of the command that made it."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jaxtree
from jaxtree._cli.messages import UserError
from jaxtree._cli.reading.amounts import Amounts
from jaxtree._cli.reading.options import ReadOptions

if TYPE_CHECKING:
    from jaxtree._estimators.base import Model


@dataclass(frozen=True)
class Memory:
    """A model that was saved from Python has the defaults."""

    options: ReadOptions = field(default_factory=ReadOptions)
    target: str | None = None
    weight: str | None = None
    date_styles: dict[str, str] = field(default_factory=dict)  # by column
    amounts: dict[str, Amounts] = field(default_factory=dict)  # by column


def save_model(model: Model, memory: Memory, path: Path) -> None:
    model._cli_settings = asdict(memory)
    model.save(path)


def load_model(path: Path, flags: dict[str, Any]) -> tuple[Model, Memory]:
    """The model, and its memory with the given reading flags in place of the remembered ones."""
    model = jaxtree.load(path)
    saved = model._cli_settings or {}
    try:
        amounts = {name: Amounts(**style) for name, style in saved.get("amounts", {}).items()}
        memory = Memory(**{**saved, "options": ReadOptions(**saved.get("options", {})), "amounts": amounts})
        texts = [memory.target, memory.weight, memory.options.date_format, *memory.date_styles.values()]
        is_sound = all(isinstance(text, str | None) for text in texts)
    except (TypeError, AttributeError, UserError):
        is_sound = False
    if not is_sound:
        raise UserError(f"{path} is damaged: its reading options make no sense. Fit the model again.")
    options = replace(memory.options, **flags)
    if options.decimal != memory.options.decimal:
        amounts = {name: replace(style, decimal=options.decimal_mark) for name, style in amounts.items()}
    return model, replace(memory, options=options, amounts=amounts)


def require_one_output(model: Model, path: Path) -> None:
    if (n_outputs := model._trees[0].n_outputs) > 1:
        raise UserError(
            f"{path} predicts {n_outputs} targets at once. Apply it in Python, with jaxtree.load."
        )
