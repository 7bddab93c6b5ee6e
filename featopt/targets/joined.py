"""Tags that are joined in one text. The whole column shows what separates them."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise

import pandas as pd

from featopt.errors import InputError
from featopt.targets.cells import place_of
from featopt.targets.labels import MIN_PER_CLASS, Label, label_key

_USUAL = r"[;|\n\r]"  # which no tag holds
_OTHER = re.compile(r"[#/+&~^:*\\\t\u3001\uff0c\uff1b]+")
_IN_WORDS = (r"\sand\s", r"\s")

Parts = dict[str, list[str]]  # by text


def looks_joined(classes: Sequence[Label]) -> str | None:
    """A class that is several tags, each of which other classes have too."""
    return next(_shared([x for x in classes if isinstance(x, str)], f"{_USUAL}|,"), None)


def split_joined(
    texts: Counter[str], separators: Sequence[str], known: Collection[Label], cells: pd.Series
) -> Parts:
    """`known` are whole tags, from lists or from the training rows."""
    if separators:
        pattern = "|".join(map(re.escape, separators))
        return {x: [tag for y in re.split(pattern, x) if (tag := y.strip())] for x in texts}
    keys = set(map(label_key, known))
    if (main := _separator(texts, keys, cells)) == "," and not keys:
        return _at_other_marks(_at_commas(texts, cells), keys)
    pieces = {
        x: [x.strip()] if main == "," or label_key(x) in keys else _parts(x, main) for x in texts
    }
    alone = keys | {label_key(x) for own in pieces.values() for x in own}
    listed = keys | {label_key(x) for own in pieces.values() if own[1:] for x in own}

    def tags_in(piece: str, text: str) -> list[str]:
        """Here a comma is a tag's own, unless it stands between tags that other rows have."""
        if label_key(piece) in keys or len(parts := _parts(piece, ",")) < 2:
            return [piece]
        if tags := _as_known(piece, alone):
            return tags
        if label_key(piece) not in listed and any(label_key(x) in alone for x in parts):
            raise _doubt(piece, text, cells)
        return [piece]

    found = {text: [tag for x in own for tag in tags_in(x, text)] for text, own in pieces.items()}
    return _at_other_marks(found, keys)


def _separator(texts: Collection[str], known: set[str], cells: pd.Series) -> str:
    if any(re.search(_USUAL, x.strip()) for x in texts):
        return _USUAL
    marks = sorted({re.escape(x) for text in texts for x in _OTHER.findall(text)})
    alone = known | set(map(label_key, texts))

    def evidence(pattern: str) -> tuple[int, bool]:
        """How many texts it splits into tags that also stand alone; whether most parts recur."""
        joined = [parts for x in texts if len(parts := _parts(x, pattern)) > 1]
        whole = sum(all(label_key(x) in alone for x in parts) for parts in joined)
        return whole, 2 * len(list(_shared(texts, pattern))) > len(joined)

    best = max([",", *marks, *_IN_WORDS * (not any("," in x for x in texts))], key=evidence)
    if best == "," or evidence(best)[0]:
        return best
    if all(label_key(x) in known for x in texts):
        return ","
    raise _doubt(text := next(_shared(texts, best)), text, cells)


def _at_other_marks(rows: Parts, known: set[str]) -> Parts:
    """Some rows may have a separator of their own, between tags that other rows have."""
    own = {tag for tags in rows.values() for tag in tags}
    keys = known | set(map(label_key, own))
    split = {x: _parts(x, _OTHER.pattern) for x in own if label_key(x) not in known}
    split = {x: y for x, y in split.items() if y[1:] and keys >= set(map(label_key, y))}
    return {text: [y for x in tags for y in split.get(x, [x])] for text, tags in rows.items()}


def _at_commas(texts: Mapping[str, int], cells: pd.Series) -> Parts:
    """A form lists "Late, lost or stolen, Damage". Two parts may be one tag if the first never
    ends a text, and the second follows no other part."""
    rows = {text: _parts(text, ",") for text in texts}
    before, counts = defaultdict[str, set[str]](set), Counter[tuple[str, str]]()
    for text, parts in rows.items():
        for pair in pairwise(["", *map(label_key, parts), ""]):
            before[pair[1]].add(pair[0])
            counts[pair] += texts[text]
    has_capitals = not any(parts[0][0].islower() for parts in rows.values() if parts)
    has_bare_commas = any(re.search(r",[^\s\d]", text) for text in texts)

    def is_one(first: str, second: str, text: str) -> bool:
        pair = label_key(first), label_key(second)
        if before[pair[1]] != {pair[0]} or pair[0] in before[""]:
            return False
        if f"{first}, {second}" not in text:
            return bool(re.search(r"\D\d+,\d{3}\b", f"{first},{second[:4]}"))  # "Over 1,000"
        if has_bare_commas or (has_capitals and second[0].islower()):
            return True
        if counts[pair] >= MIN_PER_CLASS:
            raise _doubt(f"{first}, {second}", text, cells)
        return False

    found: Parts = {}
    for text, parts in rows.items():
        found[text] = tags = parts[:1]
        for first, second in pairwise(parts):
            if is_one(first, second, text):
                tags[-1] += ("," if f"{first},{second}" in text else ", ") + second
            else:
                tags.append(second)
    return found


def _as_known(piece: str, tags: set[str]) -> list[str]:
    """Cut at commas into the shortest runs that are among the `tags`. Empty if that fails."""
    found, run = [], list[str]()
    for part in filter(str.strip, piece.split(",")):
        if label_key(tag := ",".join(run := [*run, part]).strip()) in tags and tag != piece:
            found.append(tag)
            run = []
    return [] if run else found


def _parts(text: str, pattern: str) -> list[str]:
    """What stands in parentheses is part of one tag."""
    parts = re.split(f"(?:{pattern})" + r"(?![^()\n]{0,200}\))" * ("(" in text), text)
    return [part.strip() for part in parts if part.strip()]


def _shared(texts: Collection[str], pattern: str) -> Iterator[str]:
    parts = {x: set(map(label_key, _parts(x, pattern))) for x in texts}
    uses = Counter(tag for own in parts.values() for tag in own)
    return (x for x, own in parts.items() if len(own) > 1 and all(uses[y] > 1 for y in own))


def _doubt(piece: str, text: str, cells: pd.Series) -> InputError:
    return InputError(
        f"{piece!r:.60} in {place_of(cells, text)} could be one tag or several. Name the marks "
        "that stand between tags, and in none, with --tag-sep (tag_sep=), such as --tag-sep , or "
        "--tag-sep ';'."
    )
