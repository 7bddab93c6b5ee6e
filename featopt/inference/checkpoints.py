"""The finished chunks of a file that is being transformed, kept beside its output until the end."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow

from featopt.errors import FeatoptError, InputError
from featopt.runtime.files import replacing
from featopt.store.cache import digest
from featopt.store.locking import locked

FORMAT_VERSION = 1

_OWN_NAME = re.compile(r"v\d+-[0-9a-f]{32}\.parquet|\.lock|\.featopt-.*|unfinished")


class Checkpoints:
    """A part is named by its texts and by how they were read, so none serves the wrong rows."""

    def __init__(self, folder: Path, reading: Any) -> None:
        self.folder, self._reading = folder, digest(reading)

    def name_for(self, texts: list[str]) -> str:
        return f"v{FORMAT_VERSION}-{digest(self._reading, texts)[:32]}.parquet"

    def has(self, name: str) -> bool:
        return (self.folder / name).exists()

    def put(self, name: str, values: pd.DataFrame) -> None:
        with replacing(self.folder / name) as staged:
            values.to_parquet(staged, index=False)

    def get(self, name: str) -> pd.DataFrame:
        try:
            return pd.read_parquet(path := self.folder / name)
        except FileNotFoundError:
            raise FeatoptError("The input changed while it was read. Run this again.") from None
        except (OSError, pyarrow.ArrowException):
            raise FeatoptError(f"{path} is damaged. Delete it, and run this again.") from None


@contextmanager
def checkpoints_for(out: Path, reading: Any) -> Iterator[Checkpoints]:
    """They stay if the work fails or is killed."""
    folder = out.with_name(f"{out.name}.featopt-parts")
    if folder.is_dir() and not all(
        x.name == out.name or _OWN_NAME.fullmatch(x.name) for x in folder.iterdir()
    ):
        raise InputError(f"{folder} holds files that featopt did not write. Name another output.")
    with locked(folder):
        yield Checkpoints(folder, reading)
    shutil.rmtree(folder, ignore_errors=True)
