"""The commands and their flags."""

import os
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from jaxtree._cli.messages import UserError

app = typer.Typer(
    help="Grow decision trees and forests from CSV, TSV and Parquet files.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)

Algorithm = StrEnum("Algorithm", ["cart", "id3", "c45", "j48", "forest"])
Task = StrEnum("Task", ["classify", "regress"])
Format = StrEnum("Format", ["text", "rules", "dot"])

Data = Annotated[Path, Argument(metavar="DATA", help="A CSV, TSV or Parquet file.")]
Model = Annotated[Path, Argument(metavar="MODEL", help="A model file, from fit --output.")]
MaxDepth = Annotated[int | None, Option(metavar="N", min=0, help="The most tests on a path.")]

Encoding = Annotated[str | None, Option(metavar="NAME", help="If not UTF-8: gb18030, utf-16, cp1252, ...")]
Sep = Annotated[
    str | None, Option(metavar="CHAR", help="The separator, if not a comma, semicolon, tab or |.")
]
Na = Annotated[
    list[str] | None,
    Option(metavar="TEXT", help="A marker of missing values, in place of NA, N/A, ?, NULL, ... Repeatable."),
]
Decimal = Annotated[str | None, Option(metavar="CHAR", help="The decimal mark, if not a point.")]
Thousands = Annotated[str | None, Option(metavar="CHAR", help="The mark between thousands.")]
DateFormat = Annotated[str | None, Option(metavar="FORMAT", help="How dates are written, as in %d/%m/%Y.")]


@app.command()
def fit(
    data: Data,
    target: Annotated[str, Option(metavar="COL", help="The column to predict.")],
    algorithm: Annotated[Algorithm, Option(help="The kind of model.")] = Algorithm.cart,
    task: Annotated[Task | None, Option(help="By default, judged from the target.")] = None,
    drop: Annotated[list[str] | None, Option(metavar="COL", help="Leave a column out. Repeatable.")] = None,
    categorical: Annotated[
        list[str] | None, Option(metavar="COL", help="Read a column as categories. Repeatable.")
    ] = None,
    weight: Annotated[str | None, Option(metavar="COL", help="The column of row weights.")] = None,
    max_depth: MaxDepth = None,
    pruning: Annotated[
        str | None,
        Option(
            metavar="KIND",
            help="cost_complexity (cart's default from 100 rows), reduced_error, pre, pessimistic or none.",
        ),
    ] = None,
    validation: Annotated[Path | None, Option(metavar="FILE", help="Rows to prune against.")] = None,
    test: Annotated[Path | None, Option(metavar="FILE", help="Rows to score on.")] = None,
    seed: Annotated[int, Option(metavar="N", min=0, max=2**32 - 1, help="For all random draws.")] = 0,
    assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="Any parameter of the estimator. Repeatable."),
    ] = None,
    output: Annotated[str | None, Option(metavar="MODEL", help="Save the model in this file.")] = None,
    encoding: Encoding = None,
    sep: Sep = None,
    na: Na = None,
    decimal: Decimal = None,
    thousands: Thousands = None,
    date_format: DateFormat = None,
) -> None:
    """Grow a tree or a forest, print its top and score it."""
    _require_files(data, validation, test)
    from jaxtree._cli.fit import run_fit
    from jaxtree._cli.recipe import Recipe
    from jaxtree._cli.training_data import Roles

    run_fit(
        data,
        Roles(target, weight, drop or [], categorical or []),
        Recipe(str(algorithm), task and str(task), max_depth, pruning, seed, assignments or []),
        _given(encoding, sep, na, decimal, thousands, date_format),
        validation=validation,
        test=test,
        output=_as_file(output),
    )


@app.command()
def predict(
    model: Model,
    data: Data,
    proba: Annotated[bool, Option("--proba", help="Add a column p_CLASS for each class.")] = False,
    keep: Annotated[
        list[str] | None, Option(metavar="COL", help="Copy a column to the output. Repeatable.")
    ] = None,
    output: Annotated[
        str | None, Option(metavar="FILE", help="A .csv or .parquet file. By default, CSV on stdout.")
    ] = None,
    encoding: Encoding = None,
    sep: Sep = None,
    na: Na = None,
    decimal: Decimal = None,
    thousands: Thousands = None,
    date_format: DateFormat = None,
) -> None:
    """Write a prediction for each row."""
    _require_files(model, data)
    from jaxtree._cli.predict import run_predict

    flags = _given(encoding, sep, na, decimal, thousands, date_format)
    run_predict(model, data, flags, proba=proba, keep=keep or [], output=_as_file(output))


@app.command()
def evaluate(
    model: Model,
    data: Data,
    target: Annotated[
        str | None, Option(metavar="COL", help="The column of right answers. By default, the one from fit.")
    ] = None,
    encoding: Encoding = None,
    sep: Sep = None,
    na: Na = None,
    decimal: Decimal = None,
    thousands: Thousands = None,
    date_format: DateFormat = None,
) -> None:
    """Score a model on rows whose answers are known."""
    _require_files(model, data)
    from jaxtree._cli.evaluate import run_evaluate

    run_evaluate(model, data, target, _given(encoding, sep, na, decimal, thousands, date_format))


@app.command()
def show(
    model: Model,
    form: Annotated[
        Format | None, Option("--format", help="By default text, or what --output calls for.")
    ] = None,
    max_depth: MaxDepth = None,
    output: Annotated[
        str | None, Option(metavar="FILE", help="A .txt, .dot, .svg, .png or .pdf file.")
    ] = None,
) -> None:
    """Print or draw a model's tree."""
    _require_files(model)
    from jaxtree._cli.show import run_show

    run_show(model, form and str(form), max_depth, _as_file(output))


def _require_files(*paths: Path | None) -> None:
    """A mistyped name is reported before the slow imports."""
    for path in filter(None, paths):
        path.stat()


def _as_file(output: str | None) -> Path | None:
    """A Path would forget the slash at the end."""
    if output is not None and os.path.basename(output) in ("", os.curdir):
        raise UserError(f"--output {output!r} is the name of a folder. Name a file in it.")
    return None if output is None else Path(output)


def _given(*flags: Any) -> dict[str, Any]:
    """The reading flags that the user gave, by their names in ReadOptions."""
    names = ("encoding", "sep", "na", "decimal", "thousands", "date_format")
    return {name: flag for name, flag in zip(names, flags, strict=True) if flag is not None}
