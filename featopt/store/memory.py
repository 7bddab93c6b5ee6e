"""What earlier tasks found, kept in a folder to seed later ones. It holds no row of data."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pydantic
from sklearn.feature_extraction.text import HashingVectorizer

from featopt.errors import FeatoptError, InputError
from featopt.features.feature import Feature
from featopt.runtime.files import replacing
from featopt.store.cache import digest
from featopt.store.versions import parse_versioned

FORMAT_VERSION = 1
_ENTRIES = "task-*.json"


class Experience(pydantic.BaseModel, frozen=True):
    """One finished task."""

    format_version: int = FORMAT_VERSION
    task: str  # the user's words, and the labels
    method: str
    features: list[Feature]
    mutual_information: dict[str, float]  # by feature
    metric: str
    score: float | None  # on the holdout

    def summary(self) -> str:
        scored = [
            f"- {each.description} ({self.mutual_information[each.name]:.3f})"
            for each in self.features
        ]
        return "\n".join([self.task, "Properties, with their mutual information:", *scored])


class Memory:
    """A folder of finished tasks. Pass it, or its path, as a method's `memory`."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).expanduser()

    def __repr__(self) -> str:
        return f"Memory({str(self.folder)!r})"

    def __fspath__(self) -> str:
        return str(self.folder)

    def tasks(self) -> pd.DataFrame:
        """A row per remembered task, with its score and its features' names."""
        rows = [
            dict(each) | {"features": [feature.name for feature in each.features]}
            for each in experiences(self)
        ]
        return pd.DataFrame(rows, columns=["task", "method", "metric", "score", "features"])

    def clear(self) -> int:
        """Forget every task, and say how many there were. Other files in the folder stay."""
        paths = list(self.folder.glob(_ENTRIES.replace("*", "[0-9a-f]" * 16)))
        try:
            for path in paths:
                path.unlink(missing_ok=True)
        except OSError as error:
            raise FeatoptError(f"Cannot clear {self.folder}: {error.strerror}.") from error
        return len(paths)


def experiences(memory: Memory) -> list[Experience]:
    if memory.folder.is_file():
        raise InputError(f"A memory is a folder, but {memory.folder} is a file.")
    paths = sorted(memory.folder.glob(_ENTRIES))
    return [parse_versioned(x, Experience, FORMAT_VERSION, f"The memory in {x}") for x in paths]


def most_similar(
    known: Sequence[Experience], task: str, count: int, embed: Callable[..., np.ndarray] | None
) -> list[Experience]:
    """By the meaning of the tasks' descriptions or, without an embedder, by their spelling."""
    if not known:
        return []
    tasks = [task, *(each.task for each in known)]
    spelling = HashingVectorizer(analyzer="char_wb", ngram_range=(4, 4), n_features=2**14)
    vectors = embed(tasks) if embed else spelling.transform(tasks).toarray()
    return [known[at] for at in np.argsort(-vectors[1:] @ vectors[0], kind="stable")[:count]]


def remember(memory: Memory, experience: Experience) -> None:
    """A file per task and method, so that runs can share a folder and a rerun replaces its own."""
    name = f"task-{digest(experience.task, experience.method)[:16]}.json"
    with replacing(memory.folder / name) as staged:
        staged.write_bytes(experience.model_dump_json(indent=2).encode())
