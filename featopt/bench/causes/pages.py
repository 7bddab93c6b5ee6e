"""Fills the marked blocks of Markdown pages with tables from stored cells."""

import re
from pathlib import Path

from featopt.bench.causes.figures import Results
from featopt.bench.causes.tables import TABLES
from featopt.errors import InputError

_OPENING = "<!-- table: "
_BLOCK = re.compile(rf"({_OPENING}(\S+) -->\n)(?:(?!{_OPENING}).)*?(<!-- end -->)", re.DOTALL)


def filled(page: Path, results: Results) -> str:
    """A block runs from `<!-- table: NAME -->` to `<!-- end -->`."""
    if results.shared["tune"] or results.failed:
        raise InputError("A page takes only a run on the test rows, in which no cell failed.")
    try:
        text = page.read_text("utf-8")
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot read {page}: {error}") from None
    names = [found[2] for found in _BLOCK.finditer(text)]
    if not names or len(names) < text.count(_OPENING):
        raise InputError(f"{page} needs blocks from `{_OPENING}NAME -->` to `<!-- end -->`.")
    if unknown := set(names) - set(TABLES):
        raise InputError(f"{page}: a table is one of {', '.join(TABLES)}, not {min(unknown)!r}.")
    return _BLOCK.sub(lambda x: f"{x[1]}\n{TABLES[x[2]](results)}\n\n{x[3]}", text)
