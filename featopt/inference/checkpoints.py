"""The finished chunks of a file that is being transformed, kept beside its output until the end."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow

from featopt.errors import FeatoptError
from featopt.store.cache import digest
from featopt.store.locking import locked
from featopt.tables.writing import writing

FORMAT_VERSION = 1


class Checkpoints:
    """A part is named by its texts and by how they were read, so none serves the wrong rows."""

    def __init__(self, folder: Path, reading: Any) -> None:
        self.folder, self._reading = folder, digest(reading)

    def name_for(self, texts: list[str]) -> str:
        return f"v{FORMAT_VERSION}-{digest(self._reading, texts)[:32]}.parquet"

    def has(self, name: str) -> bool:
        return (self.folder / name).exists()

    def put(self, name: str, values: pd.DataFrame) -> None:
        with writing(path := self.folder / name):
            values.to_parquet(unfinished := self.folder / "unfinished", index=False)
            unfinished.replace(path)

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
    with locked(folder := out.with_name(f"{out.name}.featopt-parts")):
        yield Checkpoints(folder, reading)
    shutil.rmtree(folder, ignore_errors=True)
