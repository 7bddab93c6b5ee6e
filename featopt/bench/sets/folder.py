"""A folder of built sets. Each has NAME/train.csv, NAME/test.csv and perhaps NAME/causes.json."""

from pathlib import Path

import filelock

from featopt.bench.record import write_whole
from featopt.bench.sets.catalogue import About, PublicSet, catalogue
from featopt.bench.sets.download import download
from featopt.bench.sets.recipes import RECIPES
from featopt.bench.truth import read_causes
from featopt.errors import InputError
from featopt.runtime import progress
from featopt.store.cache import FOLDER_VARIABLE, cache_folder
from featopt.store.locking import LOCK, check_writable

TRAIN, TEST, CAUSES = "train.csv", "test.csv", "causes.json"

_IN_CACHE = "sets-v1"  # a change to any set's rows or statements needs a new version


def data_folder(named: Path | None) -> Path:
    if named:
        return named.expanduser()
    if (cache := cache_folder()) is None:
        raise InputError(f"{FOLDER_VARIABLE} is none, so name a folder for the data with --data.")
    return cache / _IN_CACHE


def about_set(name: str, folder: Path) -> About:
    """From the set's own causes.json, or else from the catalogue. It downloads nothing."""
    if (path := folder / name / CAUSES).is_file():
        return read_causes(path, About)
    if name not in catalogue():
        raise InputError(
            f"There is no {path}, and featopt cannot build {name!r}. It can build "
            f"{', '.join(catalogue())}."
        )
    return catalogue()[name]


def ensure_built(name: str, folder: Path) -> Path:
    """A set that is there is used as it is, whoever made it. Returns its folder."""
    own = folder / name
    if not (own / TRAIN).exists():
        if (public := catalogue().get(name)) is None:
            raise InputError(f"There is no {own / TRAIN}, and featopt cannot build {name!r}.")
        check_writable(own)
        own.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(own / LOCK):  # the jobs of a cluster start together
            if not (own / TRAIN).exists():
                _build(name, public, own)
    return own


def credit_of(name: str, about: About) -> str:
    return f"{name}: {about.credit or 'no credit given'}. Licence: {about.licence or 'not given'}."


def _build(name: str, public: PublicSet, folder: Path) -> None:
    progress.say(f"Downloading {public.source.repository}, for {credit_of(name, public)}")
    train, test = RECIPES[name](download(public.source), public)
    contents = {}
    if public.attributes:
        left_out = {"source": True, "chars": True, "attributes": {"__all__": {"tag"}}}
        contents[CAUSES] = public.model_dump_json(indent=1, exclude=left_out)  # type: ignore[arg-type]
    for file, rows in ((TEST, test), (TRAIN, train)):  # the last file marks the set as whole
        columns = ["text", "label", *public.attributes]
        contents[file] = rows[columns].to_csv(index=False, lineterminator="\n")
    for path, content in ((folder / file, x.encode()) for file, x in contents.items()):
        if path.exists() and path.read_bytes() != content:
            raise InputError(f"{path} exists, and featopt did not write it. Name another folder.")
    for file, text in contents.items():
        write_whole(folder / file, text.encode())
