"""The servers that this user has named. A stored result may send texts to no other."""

import os
from contextlib import suppress
from pathlib import Path

import platformdirs

FOLDER_VARIABLE, ALLOWED_VARIABLE = "FEATOPT_CONFIG_DIR", "FEATOPT_ALLOWED_SERVERS"
FILE_NAME = "servers-v1.txt"

_named: set[tuple[Path, str]] = set()  # for a file that cannot be written


def remember(url: str) -> None:
    if url not in named():
        _named.add((path := _file(), url))
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("a", encoding="utf-8") as file:
                file.write(f"\n{url}\n")


def named() -> set[str]:
    """In this process, earlier on this machine, or in the environment."""
    path, listed = _file(), os.environ.get(ALLOWED_VARIABLE, "").replace(",", " ")
    with suppress(OSError):
        listed += "\n" + path.read_text(encoding="utf-8", errors="replace")
    return {*listed.split(), *(url for own, url in _named if own == path)}


def config_folder() -> Path:
    folder = os.environ.get(FOLDER_VARIABLE) or platformdirs.user_config_dir("featopt")
    return Path(folder).expanduser()


def _file() -> Path:
    return config_folder() / FILE_NAME
