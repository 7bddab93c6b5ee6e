"""A person's answers in the workbench, on disk as soon as each is given. It holds only hashes."""

import os
import re
from pathlib import Path

from featopt.errors import InputError
from featopt.store.addresses import config_folder
from featopt.store.locking import check_writable

FILE_NAME = "answers-v1.txt"
ANSWERS = (YES, NO, UNSURE) = ("yes", "no", "unsure")

_HEADER = "featopt answers, format 1"
_LINE = re.compile(rf"(?m)^([0-9a-f]+:[0-9a-f]+) ({'|'.join(ANSWERS)})\.$")


class AnswerLog:
    """A key is the hashes of a statement and a text, so any result with both finds the answer.
    Lines are only added, and the latest for a key counts."""

    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        self.path = Path(path).expanduser() if path else config_folder() / FILE_NAME
        check_writable(self.path.parent)
        try:
            stored = self.path.read_text("utf-8", "replace") if self.path.exists() else ""
        except OSError as error:
            raise InputError(f"Cannot read {self.path}: {error.strerror}.") from None
        if stored and stored.partition("\n")[0] != _HEADER:
            raise InputError(f"{self.path} is no file of the workbench's. Name a new one.")
        self.answers: dict[str, str] = dict(_LINE.findall(stored))

    def add(self, given: dict[str, str]) -> None:
        """A line opens with its line break, so that one which a kill cut short spoils no other."""
        lines = "".join(f"\n{key} {answer}." for key, answer in given.items())
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a", encoding="utf-8") as file:
            file.write(_HEADER * (not file.tell()) + lines)
            file.flush()
            os.fsync(file.fileno())
        self.answers |= dict(_LINE.findall(lines))
