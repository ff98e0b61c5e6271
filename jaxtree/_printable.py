"""Users' text, made safe to show."""

import re

# Control characters, line separators, the marks that reorder text, and code points that cannot be encoded.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: object, keep: str = "") -> str:
    """Spell out what would steer a terminal or break a line (as \\x1b, \\n), unless it is in `keep`."""
    return _UNPRINTABLE.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], str(text))
