"""jaxtree show"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

from jaxtree._cli.memory import load_model
from jaxtree._cli.messages import UserError, aligned, note, writing_to
from jaxtree._cli.output import check_output
from jaxtree._export import export_graphviz, export_rules, export_text, plot_tree
from jaxtree._files.atomic import replacing
from jaxtree._printable import told_apart

PICTURES = (".svg", ".png", ".pdf")
DPI = 150


def run_show(model_path: Path, form: str | None, max_depth: int | None, output: Path | None) -> None:
    suffix = "" if output is None else output.suffix.lower()
    if output is not None:
        check_output(output, [model_path], (".txt", ".dot", *PICTURES))
    if (suffix in PICTURES and form is not None) or (suffix == ".dot" and form not in (None, "dot")):
        raise UserError(f"--format {form} cannot go into a {suffix} file. Leave --format out, or write .txt.")
    model, _ = load_model(model_path, {})
    if hasattr(model, "estimators_"):
        note(f"this is the first of the forest's {len(model.estimators_):,} trees.")
        model = model.estimators_[0]

    if output is not None and suffix in PICTURES:
        _draw(model, max_depth, output)
        return
    export: Any = {"text": export_text, "rules": _rules_as_text, "dot": export_graphviz}
    text = export[form or ("dot" if suffix == ".dot" else "text")](model, max_depth=max_depth)
    if output is None:
        with writing_to(sys.stdout):
            sys.stdout.write(text)
    else:
        with replacing(output) as draft:
            draft.write_text(text, encoding="utf-8")


def _draw(model: Any, max_depth: int | None, output: Path) -> None:
    figure = plot_tree(model, max_depth=max_depth).figure
    with replacing(output) as draft:
        figure.savefig(draft, format=output.suffix[1:].lower(), dpi=DPI)


def _rules_as_text(model: Any, max_depth: int | None) -> str:
    rules = export_rules(model, max_depth=max_depth)
    spread, is_cut = rules.columns[4], ~model.tree_.is_leaf[rules["leaf"]]
    table = [
        ("leaf", "rows", "prediction", f"{spread} by weight" if "weight" in rules else spread, "conditions")
    ]
    if spread == "rate":
        classes = model.classes_.tolist()
        rules["prediction"] = rules["prediction"].map(dict(zip(classes, told_apart(classes), strict=True)))
    for (leaf, conditions, n_rows, prediction, value), cut in zip(
        rules.to_numpy()[:, :5], is_cut, strict=True
    ):
        rows = f"{n_rows:,.1f}".removesuffix(".0")
        answer = f"{prediction:.10g}" if spread == "std" else prediction
        measure = f"{value:.4g}" if spread == "std" else f"{value:.3f}"
        table.append((leaf, rows, answer, measure, conditions + (" ..." if cut else "")))
    return aligned(table, ">><><") + "\n"
