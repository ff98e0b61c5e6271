"""How a text file is to be read."""

from __future__ import annotations

import codecs
import io
from dataclasses import dataclass

from jaxtree._cli.messages import UserError

# An empty cell is always missing.
MISSING = ("NA", "N/A", "n/a", "#N/A", "<NA>", "?", "NaN", "nan", "NAN", "-nan", "NaT", "NULL", "null")
ALIGNED = "space"  # as a separator: any run of spaces and tabs


@dataclass(frozen=True)
class ReadOptions:
    """The reading flags. A model file keeps all but the sheet."""

    encoding: str = "utf-8"
    sep: str | None = None
    na: tuple[str, ...] = MISSING
    decimal: str | None = None
    thousands: str | None = None
    date_format: str | None = None
    header: bool = True
    names: tuple[str, ...] = ()  # of the columns, where there is no header
    sheet: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "na", tuple(marker.strip() for marker in self.na))
        object.__setattr__(self, "names", tuple(name.strip() for name in self.names))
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
                "For 1.234,5 give --thousands . --decimal , and for 1,234.5 give --thousands , --decimal ."
            )

    @property
    def decimal_mark(self) -> str:
        return self.decimal or "."

    @property
    def is_utf8(self) -> bool:
        return codecs.lookup(self.encoding).name.startswith("utf-8")

    @property
    def encoding_hint(self) -> str:
        """For a message about text that was not found. Most encodings take any bytes without an error."""
        return "" if self.is_utf8 else f" It was read as {self.encoding}; if it is not, give --encoding."
