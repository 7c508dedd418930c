"""Making users' text safe to show on one line, whether to a terminal or to a model."""

import re

import msgspec

# C0 and C1 controls, and the marks that reorder or break a line.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def json_text(value: object) -> str:
    """One line of JSON, with every control character escaped."""
    encoded = msgspec.json.encode(value).decode()
    return _CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", encoded)
