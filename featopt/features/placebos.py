"""Statements that are true of none of a data set's texts. Whatever they predict is a leak."""

from collections.abc import Sequence
from itertools import cycle, islice

from featopt.features.feature import Feature
from featopt.features.words import stem, words_of

_TOPICS = (
    "telescope", "canoe", "violin", "greenhouse", "tractor", "chessboard", "hammock", "parrot",
    "lighthouse", "snowman", "trombone", "beehive", "kite", "windmill", "saddle", "aquarium",
    "tortoise", "accordion", "wheelbarrow", "sundial", "igloo", "loom", "unicycle", "bonsai",
)  # fmt: skip
# A good mood and a bad one in turn, since a reader's score for a false statement follows the mood.
_FORMS = (
    "The writer praises a {}.",
    "The writer complains about a {}.",
    "The text says that the price of a {} has gone up.",
    "The text says that a {} was badly damaged.",
    "The writer is delighted with a {}.",
    "The writer is worried about a {}.",
)
_TEXTS_SEARCHED = 2000


def placebos(count: int, texts: Sequence[str]) -> list[Feature]:
    """A topic that comes up in the `texts` is passed over."""
    used = set(map(stem, set(words_of(" ".join(texts[:_TEXTS_SEARCHED])))))
    topics = [topic for topic in _TOPICS if stem(topic) not in used] or list(_TOPICS)
    # Each pass through the topics starts one form later, so that its statements are new.
    worded = (
        _FORMS[(place + turn) % len(_FORMS)].format(topic)
        for turn in range(len(_FORMS))
        for place, topic in enumerate(topics)
    )
    statements = [x.replace(" a a", " an a").replace(" a i", " an i") for x in worded]
    return [
        Feature(name=f"placebo_{number}", description=statement)
        for number, statement in enumerate(islice(cycle(statements), count), start=1)
    ]
