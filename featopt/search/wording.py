"""Whether a definition is fit to show a colleague, judged by its words alone."""

import re
from collections.abc import Iterable, Sequence

from featopt.data.dataset import UNSPACED_LETTERS
from featopt.features.words import stems, words_of
from featopt.modules.prompting import worked_examples

_LONGEST_SENTENCE = 24  # words
_COPIED_RUN = 7  # words
_FILLER = re.compile(
    r"\b(shar(es?|ed) (the |an? )?(same|common|idea|theme|words?)|in common|common (theme|thing)|"
    r"the concept of|each text|the texts|these texts|the same (thing|topic))\b",
    re.IGNORECASE,
)
_SAYING = stems("referring talking saying discussing mentioning describing stating writing thing")
# Asked for the category of an abstract topic, a model gives one of these. They are whole words,
# since "acting" has the stem of "action", and is a topic.
_ANYTHING = re.compile(
    r"\b((human|specific|particular|certain|general|(type|kind|form)s? of) )*"
    r"((action|behaviou?r|circumstance|concept|occurrence|outcome|result|situation|subject|topic)s?"
    r"|entity|entities|phenomenon|phenomena)\b",
    re.IGNORECASE,
)
_WORD_OR_LETTER = re.compile(rf"[{UNSPACED_LETTERS}]|[^\W_{UNSPACED_LETTERS}]+")
_CITING = re.compile(
    r"\b(?:uses|contains|includes|has|mentions) (?:(?=['\"\u2018\u201c])|the "
    r"(?:word|phrase|term|abbreviation|acronym|expression)s? (?!(?:of|for|on)\b))(.+)",
    re.IGNORECASE,
)
_QUOTED = re.compile(r"(?<!\w)['\"\u2018\u201c](.+?)['\"\u2019\u201d](?!\w)")
_MANNER = re.compile(r" (?:in|to|as|when|with|for) .*")
_CITING_CAPITALS = re.compile(rf"\buses ((?!CAPS)[A-Z]{{2,}})(?={_MANNER.pattern}|\.?$)")
_LISTED = re.compile(r",? (?:or|and) |, ")
_COUNTED_MARK = re.compile(r"[^\w\s.,'-]")


def wording_fault(
    description: str, training_texts: Iterable[str], feature_type: str = "bool"
) -> str | None:
    """Why the definition will not do, or None if it will."""
    words = words_of(description)
    # "The topic of the text" says enough where categories go with it.
    if stems(_ANYTHING.sub("", description) if feature_type == "bool" else description) <= _SAYING:
        return "it says nothing"
    if _FILLER.search(description):
        return "it is filler about the examples, and no property of a text"
    if len(words) > _LONGEST_SENTENCE or description.count(",") > 2:
        return "it is not one short sentence about one property"
    return "it copies a training text" if quotes([description], training_texts) else None


def cited_words(description: str) -> set[str]:
    """The words that it says a text holds, as in "uses the word please" or "uses LOL"."""
    if not (found := _CITING.search(description) or _CITING_CAPITALS.search(description)):
        return set()
    rest = found[1].casefold()
    cited = _QUOTED.findall(rest) or _LISTED.split(_MANNER.sub("", rest))
    return {" ".join(_WORD_OR_LETTER.findall(each)) for each in cited} - {""}


def quotes(
    wordings: Iterable[str], texts: Iterable[str], shortest_whole: int = _COPIED_RUN
) -> bool:
    """Whether any of the `wordings` holds a long run of words from a text, or a whole text of at
    least `shortest_whole` words."""
    said = [_WORD_OR_LETTER.findall(wording.casefold()) for wording in wordings]
    runs = {
        tuple(words[at : at + length])
        for words in said
        for length in range(shortest_whole, _COPIED_RUN + 1)
        for at in range(len(words) - length + 1)
    }
    for text in texts if runs else ():
        words = _WORD_OR_LETTER.findall(text.casefold())
        starts = range(max(1, len(words) - _COPIED_RUN + 1))
        if any(tuple(words[at : at + _COPIED_RUN]) in runs for at in starts):
            return True
    return False


def same_meaning(one: str, other: str) -> bool:
    """Every word must match: a single one, such as "not", can reverse a meaning."""
    return bool(stems(one)) and stems(one) == stems(other)


def fresh_hypotheses(hypotheses: Iterable[str], tried: Sequence[str]) -> list[str]:
    """Without those that repeat each other, or one that was tried."""
    kept: list[str] = []
    for new in hypotheses:
        alike = (old for old in (*tried, *kept) if same_meaning(new, old))
        if not any(set(_COUNTED_MARK.findall(new)) == set(_COUNTED_MARK.findall(x)) for x in alike):
            kept.append(new)
    return kept


def without_copies(reply: Sequence[str]) -> list[str]:
    """One hypothesis may match a prompt's worked example on its merits. Several are copied."""
    prompts = ("propose_as_persona", "contrast_texts", "propose_countable", "reflect_on_search")
    worked = [x for name in prompts for each in worked_examples(name) for x in each["properties"]]
    own = [new for new in reply if not any(same_meaning(new, old) for old in worked)]
    return own if len(reply) - len(own) > 1 else list(reply)


def without_worked_signs(signs: Sequence[str]) -> list[str]:
    worked = [sign for example in worked_examples("list_signs") for sign in example["signs"]]
    return [new for new in signs if not any(same_meaning(new, old) for old in worked)]
