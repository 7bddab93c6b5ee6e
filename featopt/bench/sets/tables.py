"""Steps that the recipes share. A table has `text`, `label`, and a column for each attribute.

Every draw comes from the standard library's generator at a fixed seed, so a set has the same rows
on every machine. To change a draw is to make another benchmark.
"""

import html
import random
import re
from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd
from scipy.special import expit

from featopt.bench.sets.catalogue import PublicSet

Parts = tuple[pd.DataFrame, pd.DataFrame]  # for training, and for the test

_PLANTED_LOG_ODDS = 2.5
_AIRLINES = ("americanair", "delta", "jetblue", "southwestair", "united", "usairways")
_KEPT_HANDLES = {f"@{name}" for name in (*_AIRLINES, "virginamerica")}
_EMAIL = re.compile(r"[-+.\w]+@(?:[-\w]+\.)+[a-zA-Z]{2,}")
_SHORT_LINK = re.compile(r"https?://(?:bit\.ly|t\.co)/\S*")
_HANDLE = re.compile(r"@[a-zA-Z_]\w+")
_PHONE = re.compile(
    r"""
    (?<![$\d]) (?:\+?\d{1,3} [-.\ ]?)?                 # a country's code
    (?:\d{3} [-.\ ] | \(\d{3}\) \ ?) \d{3} [-.\ ] \d{4}\b  # and a North American number
    | \+? \b\d{8,}\b                                   # digits alone
    | \b0\d{3} [-.\ ] \d{3} [-.\ ]? \d{3,4}\b          # after a trunk prefix
    """,
    re.VERBOSE,
)


def tagged(
    about: PublicSet,
    texts: Iterable[str],
    tags: Iterable[Collection[str]],
    **more: Iterable[object],
) -> pd.DataFrame:
    """A text has an attribute if one of its tags is in the text's own: a set, or a string."""
    wanted = about.tags
    marks = [{x: int(any(tag in own for tag in wanted[x])) for x in wanted} for own in tags]
    columns = {name: list(column) for name, column in {"text": texts, **more}.items()}
    return pd.DataFrame(columns).join(pd.DataFrame(marks))


def shuffled(table: pd.DataFrame) -> pd.DataFrame:
    random.Random(0).shuffle(order := list(range(len(table))))
    return table.iloc[order].reset_index(drop=True)


def latest_of_each(table: pd.DataFrame, column: str) -> pd.DataFrame:
    """The last row with each value, in the place of the first."""
    latest = table.drop_duplicates(column, keep="last").set_index(column)
    return latest.loc[table[column].unique()].reset_index()


def scrubbed(table: pd.DataFrame) -> pd.DataFrame:
    """Shuffled, without contact details, and without texts that repeat another's letters."""
    table = table.assign(text=[_without_contacts(str(text)) for text in table.text])
    letters = pd.Series(["".join(re.findall(r"\w", x.lower())) for x in table.text], table.index)
    return shuffled(table[~letters.duplicated() & (letters != "")])


def _without_contacts(text: str) -> str:
    text = _SHORT_LINK.sub("[link]", _EMAIL.sub("[email]", " ".join(html.unescape(text).split())))
    text = _HANDLE.sub(lambda x: x[0] if x[0].lower() in _KEPT_HANDLES else "@user", text)
    return _PHONE.sub("[phone]", text)


def evened(
    table: pd.DataFrame, about: PublicSet, each: int, plain: int, is_plain: pd.Series | None = None
) -> pd.DataFrame:
    """The first texts with each attribute, so that none is rare, and then some with none."""
    if is_plain is None:
        is_plain = ~table[list(about.attributes)].any(axis=1)
    parts = [table[table[name] == 1].head(each) for name in about.attributes]
    return pd.concat([*parts, table[is_plain].head(plain)], ignore_index=True)


def planted(table: pd.DataFrame, about: PublicSet) -> pd.DataFrame:
    """With a label that depends on nothing but whether a text has a cause, and on chance."""
    chances = expit(np.where(table[about.causes].any(axis=1), 1, -1) * _PLANTED_LOG_ODDS)
    draws = random.Random(1)
    return table.assign(label=["picked" if draws.random() < x else "skipped" for x in chances])


def parts_of(table: pd.DataFrame, n_train: int = 2400, n_test: int = 500) -> Parts:
    table = shuffled(table)
    return table[n_test:].head(n_train), table.head(n_test)
