"""Money and percentages: numbers with one symbol throughout, as in $1,889.50, 1.889,50 € or 13%."""

from __future__ import annotations

import re
from dataclasses import dataclass

from jaxtree._cli.messages import UserError
from jaxtree._cli.reading.sql import SPACES, literal
from jaxtree._cli.reading.table import Table

_SYMBOL = r"(?:US|[ACR]|AU|CA|HK|NZ)?\p{Sc}|[%％元円]|USD|EUR|GBP|CHF|JPY|CNY|kr|zł|Kč"
_GAP = f"[{SPACES}]*"
_LEADING_WITH_POINT = ("$", "US$", "£", "¥", "￥", "₹")  # in $1,250 the comma is no decimal mark


@dataclass(frozen=True)
class Amounts:
    """How a column writes them."""

    symbol: str
    decimal: str

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[^\\^.|?*+()\[\]{}]+", self.symbol) or self.decimal not in (".", ","):
            raise TypeError("A model file has given something that is no symbol or no decimal mark.")

    @property
    def is_percent(self) -> bool:
        return self.symbol in ("%", "％")

    def sql(self, text: str) -> str:
        """SQL for the number that `text` spells, or NULL. Accountants put a negative one in brackets."""
        between = f"[{'.' if self.decimal == ',' else ','}'’{SPACES}]"
        grouped = rf"[1-9]\d{{0,2}}(?:{between}\d{{2,3}})*{between}\d{{3}}"
        number = rf"(?:(?:{grouped}|\d+)(?:[{self.decimal}]\d+)?|[{self.decimal}]\d+)"
        symbol = self.symbol.replace("$", r"\$")
        bare = "0" if self.is_percent else number  # 0.13 among percentages could be either
        amount = f"(?:{symbol}{_GAP}{number}|{number}{_GAP}{symbol}|{bare})"
        signed = rf"[-+−]?{_GAP}{amount}|\({amount}\)|{symbol}{_GAP}(?:[-−]{number}|\({number}\))"
        digits = f"replace(regexp_replace({text}, '[^\\d{self.decimal}]', '', 'g'), ',', '.')"
        sign = f"(CASE WHEN regexp_matches({text}, '[-−(]') THEN '-' ELSE '' END)"
        return (
            f"(CASE WHEN regexp_full_match({text}, {literal(signed)}) THEN ({sign} || {digits})::DOUBLE END)"
        )


def find_amounts(table: Table, index: int, remembered: Amounts | None = None) -> Amounts | None:
    """The style that reads every value of a column; None if there is none."""
    text = table.text(index)
    found = table.one(f"""
        SELECT regexp_extract({text}, '{_SYMBOL}') AS symbol, starts_with(ltrim({text}, '-+−('), symbol)
        FROM data WHERE symbol != '' LIMIT 1
    """)
    if not found:
        return None
    symbol, is_leading = found
    styles = [Amounts(symbol, mark) for mark in ".,"]
    fitting = [style for style in styles if not table.first(index, f"{style.sql(text)} IS NULL")]
    if len(fitting) < 2:
        return next(iter(fitting), None)

    point, comma = styles
    doubtful = table.first(index, f"{point.sql(text)} != {comma.sql(text)}")
    if remembered or table.options.decimal or table.options.thousands == ",":
        return Amounts(symbol, remembered.decimal if remembered else table.options.decimal_mark)
    is_plain_percent = point.is_percent and not table.first(index, f"contains({text}, ',')")
    if not doubtful or is_plain_percent or (is_leading and symbol in _LEADING_WITH_POINT):
        return point
    raise UserError(
        f"{table.describe(index)} has {doubtful}, whose mark could stand before decimals or between "
        "thousands. Give the decimal mark with --decimal , or --decimal ."
    )
