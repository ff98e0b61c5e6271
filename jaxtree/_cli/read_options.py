"""How a text file is to be read."""

from __future__ import annotations

import codecs
import io
from dataclasses import dataclass

from jaxtree._cli.messages import UserError

# An empty cell is always missing.
MISSING = ("NA", "N/A", "n/a", "#N/A", "<NA>", "?", "NaN", "nan", "NAN", "-nan", "NaT", "NULL", "null")


@dataclass(frozen=True)
class ReadOptions:
    """The reading flags. A model file keeps them."""

    encoding: str = "utf-8"
    sep: str | None = None
    na: tuple[str, ...] = MISSING
    decimal: str = "."
    thousands: str | None = None
    date_format: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "na", tuple(marker.strip() for marker in self.na))
        if self.sep in ("\\t", "tab"):
            object.__setattr__(self, "sep", "\t")
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except LookupError:
            raise UserError(
                f"--encoding {self.encoding!r} is not a text encoding. Try gb18030, utf-16 or cp1252."
            ) from None
        if self.sep is not None and (len(self.sep) != 1 or self.sep in '"\r\n'):
            raise UserError(f"--sep takes one character other than a quote, or 'tab', not {self.sep!r}.")
        if self.decimal not in (".", ","):
            raise UserError(f"--decimal takes '.' or ',', not {self.decimal!r}.")
        if self.thousands not in (None, "", ",", ".", " ", "'"):
            raise UserError(f"--thousands takes a comma, point, space or apostrophe, not {self.thousands!r}.")
        if self.thousands == self.decimal:
            raise UserError(
                f"--thousands and --decimal are both {self.decimal!r}. "
                "For 1.234,5 give --thousands . --decimal , and for 1,234.5 give --thousands , --decimal ."
            )

    @property
    def is_utf8(self) -> bool:
        return codecs.lookup(self.encoding).name.startswith("utf-8")

    @property
    def encoding_hint(self) -> str:
        """For a message about text that was not found. Most encodings take any bytes without an error."""
        return "" if self.is_utf8 else f" It was read as {self.encoding}; if it is not, give --encoding."
