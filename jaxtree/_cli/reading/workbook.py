"""Excel and OpenDocument workbooks. A sheet is read as the CSV that holds the same values."""

from __future__ import annotations

import datetime
import io
from dataclasses import replace
from typing import TYPE_CHECKING

import pandas as pd

from jaxtree._cli.messages import UserError, listed, note, quoted
from jaxtree._cli.reading.header import Wanted, name_key, tidy
from jaxtree._cli.reading.table import Source, Workspace
from jaxtree._cli.reading.text_file import HEADER_WITHIN, read_lines
from jaxtree._data import shortest

if TYPE_CHECKING:
    from python_calamine import CalamineWorkbook


def read_workbook(file: io.BufferedReader, wanted: Wanted, workspace: Workspace) -> Source:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(file.read()))
        rows = book.get_sheet_by_name(_choose_sheet(book, wanted, workspace)).to_python()
    except CalamineError as error:
        raise UserError(
            f"{workspace.title} cannot be read as a workbook ({error}). If it is an archive, unpack it; "
            "if it has a password, save it without."
        ) from None
    decimal = workspace.options.decimal_mark
    lines = (",".join(_as_field(cell, decimal) for cell in row) + "\n" for row in rows)
    options = replace(workspace.options, sep=",", encoding="utf-8")
    return read_lines(lines, wanted, replace(workspace, options=options))


def _choose_sheet(book: CalamineWorkbook, wanted: Wanted, workspace: Workspace) -> str:
    """The one that --sheet names or numbers; else the first that has the most of the wanted columns."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    shown = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible] or names
    if (asked := workspace.options.sheet) is not None:
        known = {str(number): name for number, name in enumerate(shown, 1)}
        known |= {name_key(name): name for name in names} | {name: name for name in names}
        if found := known.get(asked, known.get(name_key(asked))):
            return found
        raise UserError(f"{workspace.title} has no sheet {quoted(asked)}. It has {listed(names)}.")
    if not shown:
        raise UserError(f"{workspace.title} has no sheet of cells.")
    if len(shown) == 1:
        return shown[0]

    def n_found(name: str) -> int:
        head = book.get_sheet_by_name(name).to_python(nrows=HEADER_WITHIN)
        return max((wanted.count_in([_as_text(cell, ".") for cell in row]) for row in head), default=-1)

    chosen = max(shown, key=n_found)
    others = listed([name for name in shown if name != chosen], 5)
    note(f"read the sheet {quoted(chosen)} of {workspace.title}. It also has {others}; see --sheet.")
    return chosen


def _as_field(cell: object, decimal: str) -> str:
    text = _as_text(cell, decimal)
    return text and '"' + text.replace('"', '""') + '"'


def _as_text(cell: object, decimal: str) -> str:
    if isinstance(cell, float):
        return shortest(cell).replace(".", decimal)
    return tidy(str(pd.Timedelta(cell) if isinstance(cell, datetime.timedelta) else cell))
