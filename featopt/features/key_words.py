"""Features that hold for a text with one of a few words. They are code, so they are exact."""

import re
from collections.abc import Collection, Sequence

from featopt.features.feature import Feature
from featopt.features.naming import unused_name

WORD_END = r"\b(?![\x27\u2019]t)"  # "won't" does not have the word "won"

_BEFORE = 'def measure(text):\n    return bool(re.search(r"\\b(?:'
_AFTER = f'){WORD_END}", text.lower()))'
_CODE = re.compile(rf"{re.escape(_BEFORE)}[\w|]+{re.escape(_AFTER)}")


def key_word_feature(words: Sequence[str], taken_names: Collection[str] = ()) -> Feature:
    """The words are in lower case."""
    *others, last = (f'"{word}"' for word in words)
    listed = f"{', '.join(others)} or {last}" if others else last
    name = f"word_{words[0]}" if words[0].isascii() else "word"
    return Feature(
        name=unused_name(name, taken_names),
        description=f"The text has the word {listed}.",
        code=_BEFORE + "|".join(words) + _AFTER,
    )


def finds_key_words(code: str) -> bool:
    return bool(_CODE.fullmatch(code))
