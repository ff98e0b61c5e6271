"""Options for reading a file, and the settings that a model file keeps so that later files are read alike."""

from __future__ import annotations

import codecs
import io
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

from jaxtree._io.messages import UserError

# An empty cell is always missing. A model file records the list, so new markers go at the end.
MISSING_MARKERS = (
    *("NA", "N/A", "n/a", "#N/A", "<NA>", "?", "NaN", "nan", "NAN", "-nan", "NaT", "NULL", "null"),
    *("#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"),
)
ALIGNED = "space"  # as a separator: any run of spaces and tabs


@dataclass(frozen=True)
class ReadOptions:
    """The encoding, separator, header, missing-value markers and number and date formats of a file."""

    encoding: str = "utf-8"
    sep: str | None = None
    na: tuple[str, ...] = MISSING_MARKERS
    decimal: str | None = None
    thousands: str | None = None
    date_format: str | None = None
    header: bool = True
    names: tuple[str, ...] = ()  # of the columns, where there is no header
    sheet: str | int | None = None

    def __post_init__(self) -> None:
        markers = [self.na] if isinstance(self.na, str | Real) else self.na
        object.__setattr__(self, "na", tuple(str(marker).strip() for marker in markers))
        object.__setattr__(self, "names", tuple(str(name).strip() for name in self.names))
        if self.sep in ("\\t", "tab"):
            object.__setattr__(self, "sep", "\t")
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except LookupError:
            raise UserError(
                f"--encoding {self.encoding!r} is not a text encoding. Try gb18030, utf-16 or cp1252."
            ) from None
        if self.sep is not None and self.sep != ALIGNED and (len(self.sep) != 1 or self.sep in '"\r\n'):
            raise UserError(
                f"--sep takes one character other than a quote, 'tab' or 'space', not {self.sep!r}."
            )
        if self.decimal not in (None, ".", ","):
            raise UserError(f"--decimal takes '.' or ',', not {self.decimal!r}.")
        if self.thousands not in (None, "", ",", ".", " ", "'"):
            raise UserError(f"--thousands takes a comma, point, space or apostrophe, not {self.thousands!r}.")
        if self.thousands == self.decimal_mark:
            raise UserError(
                f"--thousands and --decimal are both {self.decimal_mark!r}. "
                "For 1.234,5 give --thousands . with --decimal , and for 1,234.5 the reverse."
            )

    def updated(self, given: dict[str, Any]) -> ReadOptions:
        """Return a copy with the options that the user gave, which are those that are not None."""
        given = {name: value for name, value in given.items() if value is not None}
        if "names" in given and given.setdefault("header", False):
            raise UserError("--names is for a file without a header. Leave it or --header out.")
        return replace(self, **given)

    @property
    def decimal_mark(self) -> str:
        return self.decimal or "."

    @property
    def has_default_markers(self) -> bool:
        return self.na in (MISSING_MARKERS, MISSING_MARKERS[:13])  # the second, in older model files

    @property
    def is_utf8(self) -> bool:
        return codecs.lookup(self.encoding).name.startswith("utf-8")

    @property
    def encoding_hint(self) -> str:
        """A sentence for errors about text that was not found: most encodings decode any bytes."""
        return "" if self.is_utf8 else f" It was read as {self.encoding}; if it is not, give --encoding."


@dataclass(frozen=True)
class AmountFormat:
    """How a column writes money or percentages, as in $1,889.50, 1.889,50 € or 13%."""

    symbol: str  # '' where only the brackets of (12.50) tell an amount
    decimal: str
    exponent: int = 0  # of ten: -2 makes 13% 0.13. In older model files, 13% is 13

    def __post_init__(self) -> None:
        # These may come from a model file, and they go into SQL.
        if not isinstance(self.symbol, str) or self.decimal not in (".", ",") or self.exponent not in (0, -2):
            raise TypeError("An amount needs a symbol and a decimal mark.")

    @property
    def is_percent(self) -> bool:
        return self.symbol in ("%", "％")


@dataclass(frozen=True)
class InputSettings:
    """How the training file was read. A model that was saved from Python has the defaults.

    A model file stores `dataclasses.asdict` of this, so the names of the fields are part of its format.
    """

    options: ReadOptions = field(default_factory=ReadOptions)
    target: str | None = None
    weight: str | None = None
    date_styles: dict[str, str] = field(default_factory=dict)  # by column
    amounts: dict[str, AmountFormat] = field(default_factory=dict)  # by column
    first_years: dict[str, int] = field(default_factory=dict)  # by column: of the 100 that two digits mean
    is_delimited: bool = False  # the file was text, so a percentage would have had its sign

    @classmethod
    def from_dict(cls, saved: dict[str, Any], title: str) -> InputSettings:
        """Validate and return the settings that the model file called `title` stores."""
        try:
            options = ReadOptions(**saved.get("options", {}))
            amounts = {name: AmountFormat(**style) for name, style in saved.get("amounts", {}).items()}
            older = {"first_years": dict.fromkeys(saved.get("date_styles", ()), 1969)}
            settings = cls(**{**older, **saved, "options": options, "amounts": amounts})
            texts = [settings.target, settings.weight, options.date_format, *settings.date_styles.values()]
            is_valid = all(isinstance(text, str | None) for text in texts)
            is_valid &= all(isinstance(year, int) for year in settings.first_years.values())
        except (TypeError, AttributeError, UserError):
            is_valid = False
        if not is_valid:
            raise UserError(f"{title} is damaged: its reading options are not valid. Fit the model again.")
        return settings

    def with_options(self, given: dict[str, Any]) -> InputSettings:
        """Return a copy with some of the read options replaced."""
        options, amounts = self.options.updated(given), self.amounts
        if options.decimal != self.options.decimal:
            amounts = {name: replace(style, decimal=options.decimal_mark) for name, style in amounts.items()}
        return replace(self, options=options, amounts=amounts)
