"""What users read: their own text made safe to show, and warnings."""

import re
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from unicodedata import normalize

# Control characters, line separators, the marks that reorder text, and code points that cannot be encoded.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: object, keep: str = "") -> str:
    """Spell out what would steer a terminal or break a line (as \\x1b, \\n), unless it is in `keep`."""
    return _UNPRINTABLE.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], str(text))


def told_apart(values: Sequence[object], needs_quotes: Callable[[str], bool] = lambda _: False) -> list[str]:
    """Make each value printable, with quotes around text that would look like another of them."""
    texts = {value for value in values if isinstance(value, str)}
    others = {printable(value) for value in values if not isinstance(value, str)}
    label_of = {text: _in_quotes(text) if needs_quotes(text) else printable(text) for text in texts}
    # An accent may be part of its letter, or follow it. The rarer spelling is shown.
    label_of |= {
        text: ascii(text) for text in texts if text != (usual := normalize("NFC", text)) and usual in texts
    }
    while True:
        times = Counter([*label_of.values(), *others])
        alike = [text for text, label in label_of.items() if times[label] > 1 and label != _in_quotes(text)]
        if not alike:
            return [label_of[value] if isinstance(value, str) else printable(value) for value in values]
        label_of.update({text: _in_quotes(text) for text in alike})


def _in_quotes(text: str) -> str:
    return '"' + printable(text.replace("\\", "\\\\").replace('"', '\\"')) + '"'


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Issue a warning that points at the user's call, however deep inside jaxtree it arises."""
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_globals.get("__name__", "").startswith("jaxtree."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
