"""`jaxtree show`: print or draw a saved model's tree, or export the whole model."""

from __future__ import annotations

import io
import sys
from pathlib import Path
from typing import Any

import jaxtree
from jaxtree._cli.console import writing_to
from jaxtree._cli.files import check_output, load_model
from jaxtree._estimators.base import Model
from jaxtree._export.arguments import Unwrapped
from jaxtree._export.wording import FirstTree, Wording, model_caveats, plain_number
from jaxtree._io.messages import UserError, format_table, listed, note
from jaxtree._io.options import InputSettings
from jaxtree._runtime.files import replacing
from jaxtree._runtime.messages import printable, told_apart
from jaxtree._tree import fitted_model

DPI = 150
PICTURES = (".svg", ".png", ".pdf")
# The formats that each kind of file can hold, its default first.
FORMATS = {
    ".txt": ("text", "rules", "dot", "sql"),
    **{f".{form}": (form,) for form in ("dot", "sql", "html", "onnx")},
    **dict.fromkeys(PICTURES, ("picture",)),
}
# The flags that each format takes.
OPTIONS = {
    **dict.fromkeys(("text", "rules", "dot", "html", "picture"), ("max_depth", "target_class")),
    "sql": ("dialect", "table", "proba", "keep"),
    "onnx": (),
}


def run_show(model_path: Path, form: str | None, options: dict[str, Any], output: Path | None) -> None:
    """Export a model in one format. `options` are the flags that were given, by the exports' names."""
    form = _choose_format(form, output, model_path)
    for name in options.keys() - OPTIONS[form]:
        formats = [other for other in OPTIONS if name in OPTIONS[other] and other != "picture"]
        raise UserError(
            f"--{name.replace('_', '-')} is for --format {', '.join(formats)}, not {form}. Leave it out."
        )
    model, settings = load_model(model_path, {})
    if form in ("sql", "onnx"):
        content = _export_model(model, settings, form, options)
    else:
        content = _export_tree(_first_tree(model), form, _parse_target_class(options, model), output)

    if output is not None:
        with replacing(output) as draft:
            draft.write_bytes(content.encode() if isinstance(content, str) else content)
        return
    assert isinstance(content, str)
    if sys.stdout.isatty() and printable(content, keep="\n\t") != content:  # SQL must hold them as they are
        raise UserError(
            "The model's names hold control characters, which a terminal would obey. Give --output."
        )
    with writing_to(sys.stdout):
        sys.stdout.write(content)


def _choose_format(form: str | None, output: Path | None, model_path: Path) -> str:
    """Return the format from --format, or else from the output's suffix, and check that they agree."""
    if output is None:
        if form == "onnx":
            raise UserError("--format onnx is not text. Give --output with a name such as model.onnx.")
        return form or "text"
    check_output(output, [model_path], list(FORMATS))
    forms = FORMATS[output.suffix.lower()]
    if form not in (None, *forms):
        fitting = next(suffix for suffix in reversed(FORMATS) if form in FORMATS[suffix])
        raise UserError(
            f"--format {form} cannot go into a {output.suffix} file. Leave --format out, or write {fitting}."
        )
    return form or forms[0]


def _export_model(model: Model, settings: InputSettings, form: str, options: dict[str, Any]) -> str | bytes:
    """Return the whole model, a forest too, as SQL or ONNX."""
    if amounts := [name for name in settings.amounts if name not in (settings.target, settings.weight)]:
        note(f"the {form.upper()} takes plain numbers, without their symbols, in {listed(amounts)}.")
    if form == "onnx":
        return jaxtree.export_onnx(model).SerializeToString()
    return jaxtree.export_sql(model, **options).rstrip("\n") + "\n"


def _first_tree(model: Model) -> FirstTree:
    """Return a single tree itself, or with a note the first tree of a forest."""
    tree = FirstTree.of(fitted_model(model))
    if tree.forest_size > 1:
        note(f"this is the first of the forest's {tree.forest_size:,} trees.")
    return tree


def _parse_target_class(options: dict[str, Any], model: Model) -> dict[str, Any]:
    """Return the options, with the text of --target-class replaced by the class that it names."""
    if "target_class" not in options:
        return options
    from jaxtree._cli.parameters import parse_class  # here, so that show seldom imports DuckDB

    tree = fitted_model(model).trees[0]
    if tree.classes is None or tree.n_outputs > 1:
        raise UserError("--target-class needs a classifier of one target. Leave it out.")
    return {
        **options,
        "target_class": parse_class(options["target_class"], tree.classes.tolist(), "--target-class"),
    }


def _export_tree(model: FirstTree, form: str, options: dict[str, Any], output: Path | None) -> str | bytes:
    """Return one tree as text, rules, DOT, HTML or a picture."""
    if form == "picture" and output is not None:
        picture = io.BytesIO()
        figure: Any = jaxtree.plot_tree(model, **options).figure
        figure.savefig(picture, format=output.suffix[1:].lower(), dpi=DPI)
        return picture.getvalue()
    exports: dict[str, Any] = {
        "text": jaxtree.export_text,
        "rules": _rules_as_text,
        "dot": jaxtree.export_graphviz,
        "html": jaxtree.export_html,
    }
    return exports[form](model, **options)


def _rules_as_text(model: FirstTree, **options: Any) -> str:
    """Return the rules as a table, with a line for each leaf."""
    rules, tree = jaxtree.export_rules(model, **options), model.trees[0]
    of_class = f" of {options['target_class']}" if "target_class" in options else ""
    by_weight = " by weight" if "weight" in rules else ""
    columns = {
        "leaf": rules["leaf"].tolist(),
        "rows": [f"{n_rows:,.1f}".removesuffix(".0") for n_rows in rules["n_samples"]],
    }
    for name, values in rules.items():
        if name.startswith("rate"):
            columns[name + of_class + by_weight] = [f"{value:.3f}" for value in values]
        elif name.startswith("std"):
            columns[name + by_weight] = [plain_number(value, 4) for value in values]
        elif name.startswith("prediction"):
            columns[name] = (
                [plain_number(x, 10) for x in values] if tree.classes is None else told_apart(values.tolist())
            )
    parts = rules.get("if_missing", [""] * len(rules))
    columns["conditions"] = [
        conditions + ("" if tree.is_leaf[leaf] else " ...") + (part and f" [{part}]")
        for leaf, conditions, part in zip(rules["leaf"], rules["conditions"], parts, strict=True)
    ]
    sides = "".join("<" if name.startswith(("prediction", "conditions")) else ">" for name in columns)
    table = format_table([list(columns), *zip(*columns.values(), strict=True)], sides)
    notes = model_caveats(Wording(Unwrapped(model)))
    return "\n".join([table, *[""] * bool(notes), *notes, ""])
