"""The subcommands and their flags."""

import csv
import os
from dataclasses import fields
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import jaxtree
from jaxtree._cli.console import print_result
from jaxtree._io.messages import STDIN, MissingTargetError, UserError
from jaxtree._io.options import ReadOptions

app = typer.Typer(
    help="Grow decision trees and forests from CSV, Excel, ARFF and Parquet files.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)

Algorithm = StrEnum("Algorithm", ["cart", "id3", "c45", "j48", "forest"])
Task = StrEnum("Task", ["classify", "regress"])
Format = StrEnum("Format", ["text", "rules", "dot", "html", "sql", "onnx"])

Data = Annotated[
    Path,
    Argument(
        metavar="DATA",
        help="CSV or TSV (also .gz or .zst), Excel, ARFF, Parquet or a folder of it; - for stdin.",
    ),
]
Model = Annotated[Path, Argument(metavar="MODEL", help="A model file, from fit --output.")]
MaxDepth = Annotated[int | None, Option(metavar="N", min=0, help="The maximum depth of the tree.")]
Proba = Annotated[bool, Option("--proba", help="Add each class's probability, as p_CLASS.")]
Keep = Annotated[list[str] | None, Option(metavar="COL", help="Copy a column to the output. Repeatable.")]

Encoding = Annotated[str | None, Option(metavar="NAME", help="If not UTF-8: gb18030, utf-16, cp1252, ...")]
Sep = Annotated[
    str | None,
    Option(
        metavar="CHAR",
        help="The separator, if not a comma, semicolon, tab or |; 'space' for aligned columns.",
    ),
]
Na = Annotated[
    list[str] | None,
    Option(metavar="TEXT", help="A marker of missing values, in place of NA, N/A, ?, NULL, ... Repeatable."),
]
Decimal = Annotated[str | None, Option(metavar="CHAR", help="The decimal mark, if not a point.")]
Thousands = Annotated[str | None, Option(metavar="CHAR", help="The thousands separator.")]
DateFormat = Annotated[str | None, Option(metavar="FORMAT", help="How dates are written, as in %d/%m/%Y.")]
Header = Annotated[
    bool | None, Option("--header/--no-header", help="Without a header, columns are column1, column2, ...")
]
Names = Annotated[str | None, Option(metavar="A,B,C", help="The columns of a file without a header.")]
Sheet = Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook: its name or number.")]

Json = Annotated[bool, Option("--json", help="Print the report as JSON.")]
Page = Annotated[str | None, Option("--report", metavar="FILE.html", help="Write the report as a web page.")]
Full = Annotated[bool, Option("--full", help="Print every column and class, and not just a screenful.")]


def _print_version(is_given: bool) -> None:
    if is_given:
        print_result(f"jaxtree {jaxtree.__version__}")
        raise typer.Exit


@app.callback()
def _global_flags(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Declare the flags that come before a subcommand. Each acts through its own callback."""


@app.command()
def fit(
    data: Data,
    target: Annotated[
        str | None, Option(metavar="COL", help="The column to predict. In ARFF, by default the last.")
    ] = None,
    algorithm: Annotated[Algorithm, Option(help="The kind of model.")] = Algorithm.cart,
    task: Annotated[Task | None, Option(help="By default, inferred from the target.")] = None,
    drop: Annotated[list[str] | None, Option(metavar="COL", help="Leave a column out. Repeatable.")] = None,
    categorical: Annotated[
        list[str] | None, Option(metavar="COL", help="Read a column as categories. Repeatable.")
    ] = None,
    weight: Annotated[str | None, Option(metavar="COL", help="The column of sample weights.")] = None,
    class_weight: Annotated[
        list[str] | None, Option(metavar="HOW", help="balanced, or CLASS=N, which is repeatable.")
    ] = None,
    cost: Annotated[
        list[str] | None,
        Option(
            metavar="TRUE:PREDICTED=N", help="The cost of one kind of error; the others cost 1. Repeatable."
        ),
    ] = None,
    max_depth: MaxDepth = None,
    force: Annotated[
        list[str] | None,
        Option(
            metavar="SPLIT",
            help="Force the splits of a cart tree's next level: COL, COL=THRESHOLD or COL=A,B. Repeatable.",
        ),
    ] = None,
    lookahead: Annotated[
        int | None,
        Option(
            metavar="K", min=0, help="Try K candidate splits at each node of a cart tree. Needs --max-depth."
        ),
    ] = None,
    pruning: Annotated[
        str | None,
        Option(
            metavar="KIND",
            help="cost_complexity (cart's default from 100 rows), reduced_error, pre, pessimistic or none.",
        ),
    ] = None,
    validation: Annotated[Path | None, Option(metavar="FILE", help="A validation set, for pruning.")] = None,
    test: Annotated[Path | None, Option(metavar="FILE", help="A test set, for the score.")] = None,
    cv: Annotated[
        int | None, Option(metavar="K", min=2, help="Score by cross-validation in K folds.")
    ] = None,
    seed: Annotated[int, Option(metavar="N", min=0, max=2**32 - 1, help="The random seed.")] = 0,
    assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="Any parameter of the estimator. Repeatable."),
    ] = None,
    output: Annotated[str | None, Option(metavar="MODEL", help="Save the model in this file.")] = None,
    as_json: Json = False,
    page: Page = None,
    full: Full = False,
    encoding: Encoding = None,
    sep: Sep = None,
    na: Na = None,
    decimal: Decimal = None,
    thousands: Thousands = None,
    date_format: DateFormat = None,
    header: Header = None,
    names: Names = None,
    sheet: Sheet = None,
) -> None:
    """Grow a tree or a forest, print its top and score it."""
    _require_files(data, validation, test)
    from jaxtree._cli.fit import ReportOutputs, run_fit
    from jaxtree._cli.parameters import EstimatorFlags
    from jaxtree._io.training import ColumnRoles

    roles = ColumnRoles(target, weight, drop or [], categorical or [], task and str(task))
    flags = EstimatorFlags(
        str(algorithm),
        max_depth,
        lookahead,
        pruning,
        seed,
        assignments or [],
        class_weight or [],
        cost or [],
        force or [],
    )
    try:
        run_fit(
            data,
            roles,
            flags,
            ReadOptions(**_read_options(locals())),
            validation_path=validation,
            test_path=test,
            n_folds=cv,
            output=_as_file(output),
            outputs=ReportOutputs(as_json, _as_file(page, "--report"), full),
        )
    except MissingTargetError as error:  # only the file's format tells whether the flag is required
        raise typer.BadParameter(str(error), param_hint="--target") from None


@app.command()
def predict(
    model: Model,
    data: Data,
    proba: Proba = False,
    explain: Annotated[bool, Option("--explain", help="Add the reason for each prediction.")] = False,
    keep: Keep = None,
    output: Annotated[
        str | None, Option(metavar="FILE", help="A .csv or .parquet file. By default, CSV on stdout.")
    ] = None,
    encoding: Encoding = None,
    sep: Sep = None,
    na: Na = None,
    decimal: Decimal = None,
    thousands: Thousands = None,
    date_format: DateFormat = None,
    header: Header = None,
    names: Names = None,
    sheet: Sheet = None,
) -> None:
    """Write a prediction for each row."""
    _require_files(model, data)
    from jaxtree._cli.predict import run_predict

    options = _read_options(locals())
    run_predict(model, data, options, proba=proba, explain=explain, keep=keep or [], output=_as_file(output))


@app.command()
def evaluate(
    model: Model,
    data: Data,
    target: Annotated[
        str | None, Option(metavar="COL", help="The target column. By default, the one from fit.")
    ] = None,
    as_json: Json = False,
    page: Page = None,
    encoding: Encoding = None,
    sep: Sep = None,
    na: Na = None,
    decimal: Decimal = None,
    thousands: Thousands = None,
    date_format: DateFormat = None,
    header: Header = None,
    names: Names = None,
    sheet: Sheet = None,
) -> None:
    """Score a model on labelled rows."""
    _require_files(model, data)
    from jaxtree._cli.fit import ReportOutputs, run_evaluate

    outputs = ReportOutputs(as_json, _as_file(page, "--report"), full=True)
    run_evaluate(model, data, target, _read_options(locals()), outputs)


@app.command()
def show(
    model: Model,
    form: Annotated[
        Format | None, Option("--format", help="By default text, or what --output calls for.")
    ] = None,
    max_depth: MaxDepth = None,
    target_class: Annotated[str | None, Option(metavar="CLASS", help="Show this class's rate.")] = None,
    dialect: Annotated[
        str | None,
        Option(metavar="NAME", help="Of SQL: duckdb (the default), sqlite, postgres, mysql or clickhouse."),
    ] = None,
    table: Annotated[
        str | None, Option(metavar="NAME", help="The table that SQL reads, if not data.")
    ] = None,
    keep: Keep = None,
    proba: Proba = False,
    output: Annotated[
        str | None, Option(metavar="FILE", help="A .txt, .dot, .html, .sql, .onnx, .svg, .png or .pdf file.")
    ] = None,
) -> None:
    """Print or draw a model's tree, or write the model as SQL or ONNX."""
    _require_files(model)
    from jaxtree._cli.show import run_show

    drawing = {"max_depth": max_depth, "target_class": target_class}
    options = {**drawing, "dialect": dialect, "table": table, "keep": keep, "proba": proba or None}
    given = {name: value for name, value in options.items() if value is not None}
    run_show(model, form and str(form), given, _as_file(output))


def _require_files(*paths: Path | None) -> None:
    """Check that the inputs exist, so that a mistyped name is reported before the slow imports."""
    if paths.count(STDIN) > 1:
        raise UserError("Standard input can be read only once. Give - for one of the files.")
    for path in paths:
        if path is not None and path != STDIN:
            os.stat(path)


def _as_file(output: str | None, flag: str = "--output") -> Path | None:
    """Return an output's path. It arrives as text, since a Path would drop a final slash."""
    if output is not None and os.path.basename(output) in ("", os.curdir):
        raise UserError(f"{flag} {output!r} is the name of a folder. Name a file in it.")
    return None if output is None else Path(output)


def _read_options(arguments: dict[str, Any]) -> dict[str, Any]:
    """Return the fields of `ReadOptions` that the user set, from a command's `locals()`."""
    flags = {field.name: arguments[field.name] for field in fields(ReadOptions)}
    if flags["names"] is not None:
        if flags["header"]:
            raise UserError("--names is for a file without a header. Leave it or --header out.")
        flags |= {"header": False, "names": next(csv.reader([flags["names"]], skipinitialspace=True))}
    return {name: flag for name, flag in flags.items() if flag is not None}
