"""A file without a header passes for one that has it, if a value of the target is the name asked for."""

from __future__ import annotations

import re

from jaxtree._cli.messages import UserError, listed, note
from jaxtree._cli.reading.dates import LOOKS_LIKE_DATE
from jaxtree._cli.reading.sql import literal, number_sql
from jaxtree._cli.reading.table import Table

MOST_COMPARED = 20  # columns


def check_header(table: Table, target: int) -> None:
    others = [index for index, name in enumerate(table.names) if name and index != target][:MOST_COMPARED]
    names = [table.names[index] for index in others]
    if not others:
        return
    tests = ", ".join(_is_like_a_value(table, index) for index in (target, *others))
    is_label, *are_values = map(bool, table.one(f"SELECT {tests} FROM data"))
    is_numbered = names == [str(number) for number in range(len(names))]  # as pandas does by default
    cause = f"{table.title} seems to have no header: {listed(table.names, 5)} are like the values below them"
    if is_label and 2 * sum(are_values) >= len(are_values) and not (is_numbered and len(names) > 1):
        raise UserError(
            f"{cause}. Give --no-header or --names. "
            "If this is a header, remove the rows that repeat it, or rename the target."
        )
    if all(are_values) and (is_label or not is_numbered):
        note(f"{cause}. If they are a row, give --no-header or --names.", "Warning")


def _is_like_a_value(table: Table, index: int) -> str:
    """SQL for whether a column holds its own name, or numbers or dates like it."""
    name = literal(table.names[index])
    named, numbers = number_sql(name, table.options), number_sql(table.text(index), table.options)
    if table.one(f"SELECT {named}")[0] is not None:
        return f"{named} BETWEEN 2 * min({numbers}) - max({numbers}) AND 2 * max({numbers}) - min({numbers})"
    if re.match(LOOKS_LIKE_DATE, table.names[index]):
        return f"bool_or(regexp_matches(c{index}, '{LOOKS_LIKE_DATE}'))"
    return f"bool_or(c{index} = {name})"
