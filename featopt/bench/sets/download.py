"""Fetches a source's files at their pinned commit, and checks their hash."""

import hashlib
import io
import os
import zipfile
from fnmatch import fnmatchcase

import httpx

from featopt.bench.sets.catalogue import Source
from featopt.errors import FeatoptError

MIRROR_VARIABLE = "FEATOPT_DATA_MIRROR"

Files = dict[str, bytes]  # by path in the repository

_GITHUB = "https://github.com"
_TIMEOUT_SECONDS = 120


def download(source: Source) -> Files:
    root = f"{(os.environ.get(MIRROR_VARIABLE) or _GITHUB).rstrip('/')}/{source.repository}"
    if any("*" in each for each in source.files):
        files = _matching(_get(f"{root}/archive/{source.commit}.zip"), source.files)
    else:
        files = {path: _get(f"{root}/raw/{source.commit}/{path}") for path in source.files}
    if (found := hash_of(files)) != source.sha256:
        raise FeatoptError(
            f"The files of {source.repository} have the hash {found[:12]}, and not "
            f"{source.sha256[:12]}, so they were not used. A proxy or a mirror may have sent "
            "something else."
        )
    return files


def hash_of(files: Files) -> str:
    """Of the files' `sha256sum` listing, by path. The bytes of a host's archive can change."""
    lines = (f"{hashlib.sha256(files[path]).hexdigest()}  {path}\n" for path in sorted(files))
    return hashlib.sha256("".join(lines).encode()).hexdigest()


def _get(url: str) -> bytes:
    try:
        reply = httpx.get(url, follow_redirects=True, timeout=_TIMEOUT_SECONDS)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        problem = str(error) or type(error).__name__
    else:
        if reply.is_success:
            return reply.content
        problem = f"status {reply.status_code}"
    shown = url.rpartition("@")[2]  # a mirror's address may hold a password
    raise FeatoptError(
        f"Cannot download {shown}: {problem}. With no network, run `featopt bench data` on "
        "another machine, copy its folder here, and name that with --data."
    )


def _matching(archive: bytes, patterns: tuple[str, ...]) -> Files:
    """An archive has one top folder. What is no archive has no files, and so fails the hash."""
    if not zipfile.is_zipfile(stream := io.BytesIO(archive)):
        return {}
    with zipfile.ZipFile(stream) as opened:
        members = {x.filename.partition("/")[2]: x for x in opened.infolist() if not x.is_dir()}
        wanted = (x for x in members if any(fnmatchcase(x, pattern) for pattern in patterns))
        return {path: opened.read(members[path]) for path in wanted}
