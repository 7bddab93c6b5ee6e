"""Tells a definition that restates the label from one that causes it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import compress, product
from statistics import fmean

import numpy as np

from featopt.data.task import FEW_LABELS
from featopt.engines.base import Entailment
from featopt.engines.helper_models import Embedder
from featopt.errors import BadReplyError
from featopt.evaluation.residual import Outcomes
from featopt.features.feature import Feature
from featopt.features.words import stems
from featopt.modules.interpretability import Rating
from featopt.modules.pooled.label_paraphraser import LabelParaphraser
from featopt.modules.role import Role
from featopt.runtime import progress
from featopt.store.answers import Answer, Answers, Key
from featopt.store.cache import digest

Judge = Callable[[list[str], list[str]], np.ndarray]  # log-odds that each premise entails its pair
Rate = Callable[[Sequence[Feature]], dict[str, Rating]]

# Log-odds of the default judge, set on benchmarks/leaks/tuning.json. They lie far below zero
# because it is sure of "neutral" for a real cause, and merely unsure for a loose paraphrase.
_LEAK = -2.0
_LEAK_ON_REVIEW = -4.5
_IMPLIES_LABEL = -4.0
_FOLLOWS_FROM_EVERY_LABEL = -3.0
_SURELY_FOLLOWS = 0.0
CLOSE_AGREEMENT = 0.85
_SHARE_OF_THEME = 0.3  # of a second class's texts
# Rated beside the candidates. A small model calls everything a leak, and this gives it away.
_CONTROL = Feature(name="names_a_weekday", description="The text names a day of the week.")
_OTHER_TASK = [f"Does this song have a chorus? {answer}" for answer in ("Yes.", "No.")]


class LeakGate:
    """A cause can imply the label, but the label does not imply any one cause: not all spam has a
    link. So a definition leaks if it follows from the task and a label alone, or if it follows
    from one of the labels' `restatements` and says about as much.

    An entailment model judges that. A second sign lowers the bar but never rejects alone: that
    the label follows from the definition in turn, the InterpretabilityScorer's verdict, or the
    feature's values. Without a judge the scorer decides.
    """

    def __init__(
        self,
        task: str,
        label_wordings: list[list[str]],
        judge: Judge | None,
        rate: Rate | None,
        restatements: Sequence[str] = (),
        embed: Embedder | None = None,
    ) -> None:
        self._judge, self._rate, self._restatements = judge, rate, list(restatements)
        self._labels = [words for wording in label_wordings for words in wording]
        self._has_many_labels = len(label_wordings) > FEW_LABELS
        self._embed = embed if self._has_many_labels and all(label_wordings) else None
        self._label_vectors = self._embed(self._labels) if self._embed else None
        self._task_words = stems(task)
        self._all_in_words = all(label_wordings)
        self._answers = [f"The text is {words.rstrip('.')}." for words in self._labels]
        self._premises = [f"{task} {answer}" for answer in self._answers or ("Yes.", "No.")]
        self._follows: dict[str, float] = {}
        self._paraphrased: dict[str, str | None] = {}
        self._ratings: dict[str, Rating] = {}
        self._flagged: set[str] = set()  # by the scorer
        self._implying: set[str] = set()  # the label follows from these in turn
        self.scorer_was_ignored = False

    def examine(self, features: Sequence[Feature]) -> None:
        """Put new features before the models, together. Call this before `fault`."""
        if not features:
            return
        progress.show_activity("checking for leaks")
        if self._judge:
            self._ask_judge(self._judge, features)
            for feature in features:
                is_settled = self.label_named(feature) or self._follows[feature.name] >= _LEAK
                paraphrased = None if is_settled else self._paraphrase_of(self._judge, feature)
                self._paraphrased[feature.name] = paraphrased
        if self._rate:
            try:
                self._ask_scorer(self._rate, features)
            except BadReplyError:
                if self._judge is None:
                    raise

    def fault(self, feature: Feature, agreement: float = 0) -> str | None:
        """`agreement` is the correlation of its values with asking the reader for the label."""
        if label := self.label_named(feature):
            return f"it restates the label {label!r}"
        if agreement >= CLOSE_AGREEMENT and (label := self._label_within(feature)):
            return f"it restates the label {label!r}, and has much the same values"
        flagged = feature.name in self._flagged
        if self._judge is None:
            return "the scorer judged that it restates the label" if flagged else None
        has_sign = flagged or feature.name in self._implying or agreement >= CLOSE_AGREEMENT
        if self._follows[feature.name] >= (_LEAK_ON_REVIEW if has_sign else _LEAK):
            return "it restates the label or the task: it follows from them alone"
        if restatement := self._paraphrased[feature.name]:
            return f"it restates the label, which means {restatement!r}"
        return None

    def only_implies_label(self, feature: Feature) -> bool:
        """Whether that is all that counts against it, as it does against a strong cause too."""
        name = feature.name
        is_suspect = name in self._implying and name not in self._flagged
        return is_suspect and self._follows[name] < _LEAK and not self._paraphrased[name]

    def interpretability(self, features: Sequence[Feature]) -> float:
        """The mean rating of admitted features. An unrated one counts in full."""
        ratings = (self._ratings.get(feature.name) for feature in features)
        return fmean(1.0 if rating is None else rating.quality for rating in ratings)

    def _label_within(self, feature: Feature) -> str | None:
        """That alone is no fault: "a wrong billing address" is one cause of the label billing."""
        said = stems(" ".join(_wordings(feature)))
        return next((x for x in self._labels if stems(x) and stems(x) <= said), None)

    def _ask_judge(self, judge: Judge, features: Sequence[Feature]) -> None:
        said = [(feature, words) for feature in features for words in _wordings(feature)]
        asked = [self._near(words) for _, words in said]
        odds = judge(
            [self._premises[at] for near in asked for at in near],
            [words for (_, words), near in zip(said, asked, strict=True) for _ in near],
        ).reshape(len(said), -1)
        self._follows |= {feature.name: -np.inf for feature in features}
        for (feature, words), near, by_label in zip(said, asked, odds, strict=True):
            if self._takes_no_side(feature, by_label) or self._fits_any(judge, words, by_label):
                continue
            is_doubtful = _LEAK_ON_REVIEW <= (follows := by_label.max()) < _LEAK
            if self._has_many_labels and self._all_in_words:
                # Such labels are topics, and imply each of their parts. Only the whole one leaks.
                if self._implies(judge, words, near[by_label >= _LEAK]) < _SURELY_FOLLOWS:
                    continue
            elif is_doubtful and self._implies(judge, words, near) >= _IMPLIES_LABEL:
                self._implying.add(feature.name)
            self._follows[feature.name] = max(self._follows[feature.name], follows)

    def _implies(self, judge: Judge, words: str, labels: np.ndarray) -> float:
        """The log-odds that one of these labels follows from the definition."""
        answers = [self._answers[at] for at in labels] if self._answers else []
        return judge([words] * len(answers), answers).max() if answers else -np.inf

    def _near(self, words: str) -> np.ndarray:
        """The premises to judge. Of many labels, a definition can restate only a like one."""
        if self._embed is None:
            return np.arange(len(self._premises))
        likeness = self._label_vectors @ self._embed([words])[0]
        return np.argsort(-likeness, kind="stable")[:FEW_LABELS]

    def _paraphrase_of(self, judge: Judge, feature: Feature) -> str | None:
        """One way is not enough here: a restatement can say more than its label does."""
        if not self._restatements:
            return None
        meanings = self._restatements + self._answers
        for words in _wordings(feature):
            odds = judge(meanings, [words] * len(meanings))
            for restatement in compress(meanings, odds >= _SURELY_FOLLOWS):
                if judge([words], [restatement])[0] >= _LEAK_ON_REVIEW:
                    return restatement
        return None

    def _ask_scorer(self, rate: Rate, features: Sequence[Feature]) -> None:
        ratings = rate([*(x for x in features if x.name != _CONTROL.name), _CONTROL])
        if ratings.pop(_CONTROL.name).leaks_label:
            self.scorer_was_ignored = True
        else:
            self._flagged |= {name for name, rating in ratings.items() if rating.leaks_label}
        self._ratings |= ratings

    def _takes_no_side(self, feature: Feature, by_label: np.ndarray) -> bool:
        """A statement that every label implies, such as "mentions an email", restates none."""
        is_statement = feature.type == "bool" and self._all_in_words
        return is_statement and by_label.min() >= _FOLLOWS_FROM_EVERY_LABEL

    def _fits_any(self, judge: Judge, words: str, odds: np.ndarray) -> bool:
        """A premise is a question and its answer. The judge takes that for the text itself, which
        then "asks a question", or after a bare yes "agrees", whatever the task."""
        if odds.max() < _LEAK_ON_REVIEW:
            return False
        bar = _SURELY_FOLLOWS if self._all_in_words else _FOLLOWS_FROM_EVERY_LABEL
        return judge(_OTHER_TASK, [words] * len(_OTHER_TASK)).max() >= bar

    def label_named(self, feature: Feature) -> str | None:
        """A label that is among the categories, or is all that the definition adds to the task."""
        for said, label in product(map(stems, _wordings(feature)), self._labels):
            if (words := stems(label)) and words <= said <= words | self._task_words:
                return label
        categories = list(map(stems, feature.values))
        named = [label for label in self._labels if stems(label) in categories]
        return named[0] if len(named) > 1 else None


def is_theme(values: np.ndarray, labels: Outcomes) -> bool:
    """Whether it is common in several of many classes. "Is about exchange rates" then restates
    none, though one of them may have that name."""
    if labels.columns.shape[1] <= FEW_LABELS:
        return False
    is_in_class = labels.columns > 0
    shares = np.nan_to_num(values[:, 0]) @ is_in_class / is_in_class.sum(axis=0).clip(1)
    return bool(np.sort(shares)[-2] > _SHARE_OF_THEME)


def cached_judge(model: Entailment) -> Judge:
    """On a CPU the verdicts take minutes, which a resumed run must not spend again."""
    stored = Answers(model.identity)

    def judge(premises: list[str], statements: list[str]) -> np.ndarray:
        question = (premises, statements)
        key = Key(*(digest("entails", x, question) for x in (model.identity, model.name)))
        if (answer := stored.find([key]).get(key)) is None:
            stored.keep({key: (answer := Answer(model.entails(*question).tolist()))})
        return np.array(answer.content)

    return judge


def restate_labels(role: Role, task: str, label_wordings: list[list[str]]) -> list[str]:
    """The labels in plainer words. Many labels would cost too much to judge, and get none."""
    restatements: list[str] = []
    if len(label_wordings) <= FEW_LABELS:
        for wording in filter(None, label_wordings):
            with role.active(), suppress(BadReplyError):
                restatements += LabelParaphraser()(question=task, answer=wording[0]).restatements
    return restatements


def _wordings(feature: Feature) -> list[str]:
    """What a person reads, and what a chat model is asked. Either can leak."""
    return list(dict.fromkeys([feature.description, feature.question]))
