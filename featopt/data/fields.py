"""A row of named fields as one text, and the field that a feature is about.

A statement that opens with "The question ..." or "In the question, ..." is read on that field
alone. So is its value true of that field, whatever the reader makes of the name.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from featopt.data.parts import FIELD, READS, as_quote, has_parts, opening, opening_of
from featopt.features.feature import Feature
from featopt.features.naming import name_for

EMPTY = "(empty)"


def field_name(key: Any) -> str:
    """In words: "user question" for `user_question`."""
    return " ".join(re.sub(r"[_\[\]]", " ", str(key)).split()).casefold()


def joined(contents: Mapping[str, str], chats: Sequence[str] = ()) -> str:
    """Each turn of a field that is one of the `chats` opens with the field too."""
    lines = []
    for name, content in contents.items():
        mark = opening(name, READS)
        if name in chats and content:
            lines += [mark * has_parts(line) + line for line in content.split("\n")]
        else:
            lines.append(mark + (as_quote(content) or EMPTY))
    return "\n".join(lines) if any(contents.values()) else ""


def field_spans(text: str) -> dict[str, tuple[int, int]]:
    """Where each field lies, with its opening. Empty for any other text."""
    starts: dict[str, int] = {}
    for found in FIELD.finditer(text) if FIELD.match(text) else ():
        starts.setdefault(found[1], found.start())
    ends = [*(start - 1 for start in list(starts.values())[1:]), len(text)]
    return {name: (start, end) for (name, start), end in zip(starts.items(), ends, strict=False)}


def contents_of(text: str) -> dict[str, str]:
    return {name: FIELD.sub("", text[slice(*span)]) for name, span in field_spans(text).items()}


def scope_of(feature: Feature, fields: Sequence[str]) -> tuple[str | None, Feature]:
    """The one field that it is about, and the feature as it is worded for that field's content.
    One that relates two fields, or names none, is about the whole row."""
    if not (fields and feature.boundaries):
        return _scope_of_statement(feature, fields)
    field, worded = _scope_of_statement(feature, fields)
    narrower = {
        kind: [_scope_of_statement(Feature(name="narrower", description=x), fields) for x in own]
        for kind, own in (("includes", feature.includes), ("excludes", feature.excludes))
    }
    if field is None or any(x not in (None, field) for own in narrower.values() for x, _ in own):
        return None, feature
    changed = {kind: tuple(x.description for _, x in own) for kind, own in narrower.items()}
    return field, worded.model_copy(update=changed)


def _scope_of_statement(feature: Feature, fields: Sequence[str]) -> tuple[str | None, Feature]:
    for name in sorted(fields, key=len, reverse=True):
        spelled = re.escape(name).replace(r"\ ", "[ _]")
        if found := re.fullmatch(rf"(?is)in the {spelled}, (.)(.*)", feature.description):
            words = found[1].upper() + found[2]
        elif found := re.fullmatch(rf"(?is)the {spelled}\b(.*)", feature.description):
            if _names_a_field(found[1], [each for each in fields if each != name]):
                break
            words = f"The text{found[1]}"
        else:
            continue
        return name, feature.model_copy(update={"description": words})
    return None, feature


def in_field(feature: Feature, field: str) -> Feature:
    words = feature.description
    if words.startswith("The text "):
        words = f"The {field}{words.removeprefix('The text')}"
    else:
        words = f"In the {field}, {words[0].lower()}{words[1:]}"
    return feature.model_copy(
        update={"name": f"{name_for(field)}_{feature.name}", "description": words}
    )


def in_each_field(features: Sequence[Feature], fields: Sequence[str]) -> list[Feature]:
    """One that already names a field stays as it is."""
    found = []
    for each in features:
        rest = re.sub(r"^The (text|writer)\b", "", each.description)
        is_settled = not fields or (rest == each.description and _names_a_field(rest, fields))
        found += [each] if is_settled else [in_field(each, name) for name in fields]
    return found


def by_field(
    texts: Sequence[str], features: Sequence[Feature]
) -> Iterator[tuple[list[int], list[str], list[Feature]]]:
    """What a reader is given: the places of some texts, the part of each that some features are
    about, and those features in the words for that part."""
    contents, places = list(map(contents_of, texts)), defaultdict(list)
    for at, own in enumerate(contents):
        places[tuple(own)].append(at)
    for fields, rows in places.items():
        asked = defaultdict(list)
        for field, feature in (scope_of(each, fields) for each in features):
            asked[field].append(feature)
        for field, own_features in asked.items():
            yield rows, [contents[x][field] if field else texts[x] for x in rows], own_features


def quote(text: str, span: tuple[int, int]) -> str:
    """A piece of a text. That of a row opens with its field, as in "answer: I cannot say."."""
    for name, (start, end) in field_spans(text).items():
        if start <= span[0] and span[1] <= end:
            start = max(span[0], start + len(opening_of(text[start:])))
            return f"{name}: {FIELD.sub('', text[start : span[1]])}"
    return text[slice(*span)]


def _names_a_field(words: str, fields: Sequence[str]) -> bool:
    return any(re.search(rf"\bthe {re.escape(name)}\b", field_name(words)) for name in fields)
