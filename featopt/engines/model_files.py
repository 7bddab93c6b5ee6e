"""Where a Hugging Face model's files are, and which version they hold."""

import hashlib
from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache


def full_name(name: str) -> str:
    """One that opens the model from any working directory."""
    folder = Path(name).expanduser()
    return str(folder.resolve()) if folder.is_dir() else name


def file_of(name: str, file: str) -> Path:
    """Once a file is on disk the hub hears nothing more, and its version stays the same."""
    if Path(name).is_dir():
        return Path(name, file)
    cached = try_to_load_from_cache(name, file)
    return Path(cached if isinstance(cached, str) else hf_hub_download(name, file))


def revision_of(name: str) -> str:
    if not (folder := Path(name)).is_dir():
        # The hub's cache keeps each file in a folder named after its commit.
        return file_of(name, "config.json").parent.name
    files = sorted(path for path in folder.iterdir() if path.is_file())
    listing = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files]
    return hashlib.sha256(repr(listing).encode()).hexdigest()[:16]
