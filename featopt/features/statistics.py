"""Plain statistics of a text. They are code features, so a saved result carries their source."""

from featopt.features.feature import Feature, FeatureType

_WORDS = r"""words = re.findall(r"\w+(?:['\u2019]\w+)?", text.lower())"""
_SENTENCES = r"""sentences = [s for s in re.split(r"[.!?]+(?:\s|$)|\n", text) if s.strip()]"""


def _statistic(name: str, type: FeatureType, description: str, *lines: str) -> Feature:
    code = "\n    ".join(["def measure(text):", *lines[:-1], f"return {lines[-1]}"])
    return Feature(name=name, type=type, description=description, code=code)


def _count(name: str, what: str, count: str, *lines: str) -> Feature:
    # In a linear model, a plain count would let a few long texts decide the weight.
    description = f"The number of {what}, on a logarithmic scale."
    return _statistic(name, "float", description, *lines, f"math.log(1 + {count})")


def _marks(name: str, what: str, marks: str) -> Feature:
    return _count(name, what, f'len(re.findall("[{marks}]", text))')


def _presence(name: str, description: str, pattern: str) -> Feature:
    return _statistic(name, "bool", description, f'bool(re.search(r"{pattern}", text))')


def _share(name: str, what: str, pattern: str) -> Feature:
    return _statistic(
        name,
        "float",
        f"The share of words that are {what}.",
        _WORDS,
        f'len(re.findall(r"\\b(?:{pattern})\\b", text.lower())) / max(len(words), 1)',
    )


_OF_SPACED_TEXT = (
    _count("word_count", "words", "len(words)", _WORDS),
    _count("vocabulary", "different words", "len(set(words))", _WORDS),
    _count(
        "long_words", "words of seven letters or more", "sum(len(w) > 6 for w in words)", _WORDS
    ),
    _count("sentence_count", "sentences", "len(sentences)", _SENTENCES),
    _count(
        "sentence_length",
        "words a sentence",
        "len(words) / max(len(sentences), 1)",
        _WORDS,
        _SENTENCES,
    ),
    _count("commas", "commas", 'text.count(",")'),
    _count("question_marks", "question marks", 'text.count("?")'),
    _count("exclamation_marks", "exclamation marks", 'text.count("!")'),
    _count("numbers", "figures written in digits", r'len(re.findall(r"\d+(?:[.,]\d+)*", text))'),
    _count(
        "capital_words",
        "words all in capitals",
        "sum(len(w) > 1 and w.isupper() for w in text.split())",
    ),
    _statistic(
        "word_length",
        "float",
        "The mean number of letters in a word.",
        _WORDS,
        "sum(len(w) for w in words) / max(len(words), 1)",
    ),
    _share("first_person", "I, me, my, we, us or our", "i|me|my|we|us|our"),
    _share("second_person", "you or your", "you|your"),
    _share("past_tense", "was, were or had, or end in -ed", r"was|were|had|\w{3,}ed"),
    _share(
        "hedges",
        "could, would, might, may, maybe or perhaps",
        "could|would|might|may|maybe|perhaps",
    ),
    _share("question_words", "why, what, how or who", "why|what|how|who"),
    _share("negations", "no, not or never, or end in n't", r"no|not|never|\w+n['\u2019]t"),
    _statistic(
        "lower_case_starts",
        "float",
        "The share of sentences that start with a small letter.",
        _SENTENCES,
        "sum(s.strip()[0].islower() for s in sentences) / max(len(sentences), 1)",
    ),
    _presence("has_quotation", "The text has quotation marks.", r"[\x22\u201c\u201d]"),
    _presence("has_link", "The text has a web address.", r"https?://|www\."),
)
_OF_UNSPACED_TEXT = (
    _count("character_count", "characters", "len(text)"),
    _count("different_characters", "different characters", "len(set(text))"),
    _marks("sentence_ends", "marks that end a sentence", r"\u3002\uff01\uff1f!?"),
    _marks("pauses", "commas of any kind", r"\u3001\uff0c,"),
    _marks("questions", "question marks of any kind", r"\uff1f?"),
    _marks("exclamations", "exclamation marks of any kind", r"\uff01!"),
)
TEXT_STATISTICS = _OF_SPACED_TEXT + _OF_UNSPACED_TEXT

_UNSPACED_LANGUAGES = ("bo", "dz", "ja", "km", "lo", "my", "th", "wuu", "yue", "zh")
_OF_ANY_TEXT = ("numbers", "has_quotation", "has_link")
_OF_ENGLISH = (
    "first_person", "second_person", "past_tense", "hedges", "question_words", "negations",
)  # fmt: skip


def is_of_style(code: str) -> bool:
    """Whether it is one of these, other than the length. Such a one often only follows a topic."""
    lengths = (_OF_SPACED_TEXT[0], _OF_UNSPACED_TEXT[0])
    return any(code == each.code for each in TEXT_STATISTICS if each not in lengths)


def statistics_for(language: str) -> list[Feature]:
    """The text's length comes first."""
    if language in _UNSPACED_LANGUAGES:
        return [*_OF_UNSPACED_TEXT, *(x for x in _OF_SPACED_TEXT if x.name in _OF_ANY_TEXT)]
    return [x for x in _OF_SPACED_TEXT if language == "en" or x.name not in _OF_ENGLISH]
