"""Writes a file whole or not at all."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from featopt.errors import FeatoptError


@contextmanager
def replacing(path: Path, staging: Path | None = None) -> Iterator[Path]:
    """Yields the path to write to. A link at `path` stays, and its target is replaced.

    `staging` is a folder beside `path` for the unfinished file, which a kill would leave behind.
    """
    try:
        if path.exists() and not path.is_file():  # a pipe or a device
            yield path
            return
        (target := path.resolve()).parent.mkdir(parents=True, exist_ok=True)
        near = staging if staging and not path.is_symlink() else target.parent
        with tempfile.TemporaryDirectory(prefix=".featopt-", dir=near) as folder:
            yield (staged := Path(folder, path.name))
            if target.exists():
                shutil.copymode(target, staged)
            staged.replace(target)
    except OSError as error:
        raise FeatoptError(f"Cannot write {path}: {error.strerror or error}.") from error
