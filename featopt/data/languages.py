"""The language of the texts, and that of the task."""

from collections import Counter
from collections.abc import Sequence
from functools import cache

import pydantic
from py3langid.langid import MODEL_FILE, LanguageIdentifier

from featopt.data.parts import without_openings
from featopt.errors import InputError

ENGLISH = "en"

_TEXTS_JUDGED, _CHARS_JUDGED = 200, 400
_LIKELY, _SURE = 0.5, 0.9
_MIN_SHARE = 0.25  # of texts that are likely in another language. English sets reach a few percent.
_NOT_OTHER = (ENGLISH, "pcm", "zxx")  # short English passes for Nigerian Pidgin, or for no language
_NAMES = {
    "ar": "Arabic", "cs": "Czech", "da": "Danish", "de": "German", "el": "Greek", "en": "English",
    "es": "Spanish", "fi": "Finnish", "fr": "French", "he": "Hebrew", "hi": "Hindi",
    "hu": "Hungarian", "id": "Indonesian", "it": "Italian", "ja": "Japanese", "ko": "Korean",
    "nl": "Dutch", "no": "Norwegian", "pl": "Polish", "pt": "Portuguese", "ro": "Romanian",
    "ru": "Russian", "sv": "Swedish", "th": "Thai", "tr": "Turkish", "uk": "Ukrainian",
    "vi": "Vietnamese", "zh": "Chinese",
}  # fmt: skip


class Languages(pydantic.BaseModel, frozen=True):
    """As ISO 639 codes."""

    texts: str = ENGLISH
    task: str = ENGLISH  # and so that of the features

    @property
    def are_english(self) -> bool:
        return self.texts == self.task == ENGLISH

    @property
    def in_words(self) -> str:
        return f"The texts are in {name_of(self.texts)}, and features in {name_of(self.task)}."


def name_of(code: str) -> str:
    return _NAMES.get(code, f"the language with the ISO code {code}")


def languages_of(texts: Sequence[str], task: str, given: str | None) -> Languages:
    """`given` is the user's word on the texts."""
    if given is None:
        code = _language_of_most([x for x in texts[:: len(texts) // _TEXTS_JUDGED + 1] if x])
    else:
        code = {name.lower(): x for x, name in _NAMES.items()}.get(key := str(given).lower(), key)
        if code not in _identifier().labels:
            raise InputError(
                f'`language` must be an ISO 639 code, such as "de", not {given!r:.40}.'
            )
    # One sentence is little to go by, so it must be sure to be in any third language.
    likeliest, chance = _identifier().classify(task)
    if given is None and chance >= _SURE and likeliest not in _NOT_OTHER:
        return Languages(texts=code, task=likeliest)
    return Languages(texts=code, task=code if is_rather(task, code) else ENGLISH)


def is_rather(text: str, code: str) -> bool:
    """Whether it is likelier to be in this language than in English."""
    chances = dict(_identifier().rank(text))
    return chances[code] > chances[ENGLISH]


def _language_of_most(texts: Sequence[str]) -> str:
    """Of a mix, the commonest besides English, since that decides which models can read it."""
    found = (_identifier().classify(without_openings(text)[:_CHARS_JUDGED]) for text in texts)
    others = Counter(code for code, chance in found if chance > _LIKELY and code not in _NOT_OTHER)
    return others.most_common(1)[0][0] if others.total() > _MIN_SHARE * len(texts) else ENGLISH


@cache
def _identifier() -> LanguageIdentifier:
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
