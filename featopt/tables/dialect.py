"""How a table is laid out in its file: what the user says of it, and what its name says."""

import codecs
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from featopt.errors import InputError

JSON, TAB_SEPARATED = (".jsonl", ".ndjson", ".json"), (".tsv", ".tab")


def _flag(meaning: str, default: Any = None) -> Any:
    return field(default=default, metadata={"help": meaning})


@dataclass(frozen=True)
class Dialect:
    encoding: str = _flag("The encoding of the files that are read.", "utf-8")
    sheet: str | None = _flag("The workbook's sheet, if several have the columns.")
    sep: str | None = _flag("The separator: one character, or tab. Default: , ; | or tab.")
    quote: str | None = _flag('The character around a text, or none. Default: ".')
    escape: str | None = _flag("The character before a quote within a text, if not a second quote.")
    no_header: bool = _flag("The first row is data. Name columns by position, from 1.", False)
    skip_rows: str | None = _flag("N skips the first N lines, and 2-3 the rows on those lines.")

    def __post_init__(self) -> None:
        given = [x for x in (self.separator, self.quote_mark, self.escape) if x is not None]
        if any(len(x) != 1 or x in "\r\n" or given.count(x) > 1 for x in given):
            raise InputError(f"--sep, --quote and --escape each take one character, not {given}.")
        if not re.fullmatch(r"\d+(-\d+)?", str(self.skip_rows or 0)):
            raise InputError(f"--skip-rows takes N or FIRST-LAST, not {self.skip_rows!r}.")
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise InputError(f"There is no --encoding {self.encoding!r}. Try cp1252.") from None

    @property
    def separator(self) -> str | None:
        return "\t" if self.sep and self.sep.lower() in ("tab", r"\t") else self.sep

    @property
    def quote_mark(self) -> str | None:
        return '"' if self.quote is None else re.sub("(?i)^none$", "", self.quote) or None

    @property
    def skipped(self) -> range:
        first, _, last = str(self.skip_rows or 0).rpartition("-")
        return range(int(first or 1), int(last) + 1)


def format_of(path: Path) -> tuple[str, str]:
    """The suffix of the format, and that of the compression. Either may be empty."""
    name = re.sub(r"(\.tar)?(\.gz|\.bz2|\.xz|\.zip|\.zst)?$", "", path.name.lower(), count=1)
    return Path(name).suffix, path.name.lower().removeprefix(name)
