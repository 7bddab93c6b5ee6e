"""Texts and the API key go only to a server that the user named, and not to one that a file did."""

import re
from contextlib import suppress
from typing import Any

from featopt.engines.replies import API_KEY_VARIABLE
from featopt.engines.server import parse_address
from featopt.errors import InputError
from featopt.store import addresses


def is_url(name: str) -> bool:
    return name.strip().lower().startswith(("http://", "https://"))


def servers_in(source: Any) -> list[str]:
    """The addresses in what a user passes as a model: none, one, or those of replicas."""
    if isinstance(source, list | tuple):
        return [address for each in source for address in servers_in(each)]
    if not (isinstance(source, str) and is_url(source)):
        return []
    return list(dict.fromkeys(re.split(r"(?i)\s*,\s*(?=https?://)", source.strip())))


def allow(source: Any) -> None:
    for address in servers_in(source):
        addresses.remember(parse_address(address)[0])


def unknown_servers(source: Any) -> list[str]:
    known = set()
    for address in addresses.named():
        with suppress(InputError):
            known.add(parse_address(address)[0])
    return [x for address in servers_in(source) if (x := parse_address(address)[0]) not in known]


def check_allowed(stored: Any, how_to_name: str) -> None:
    if unknown := unknown_servers(stored):
        raise InputError(
            f"This would send your texts, and any {API_KEY_VARIABLE}, to {', '.join(unknown)}. "
            "That address comes from a stored file, and you have not named it on this machine, so "
            f"nothing was sent. If you trust it, name it once with {how_to_name}, or list it in "
            f"{addresses.ALLOWED_VARIABLE}."
        )
