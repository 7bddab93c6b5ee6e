"""Words that came from a text or a model, made safe to print."""

import re

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: object) -> str:
    """Spells out what a terminal would obey, such as an escape code, so that it is seen."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], str(text))
