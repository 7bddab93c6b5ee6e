"""The answer in words: how well the features do, and how far to trust that."""

from featopt.evaluation.holdout import MAJORITY, MEAN, PLACEBO, Holdout
from featopt.evaluation.resampling import Figure
from featopt.evaluation.review import Review
from featopt.features.feature import Feature
from featopt.fitted.record import RunRecord
from featopt.readers.distilled import DistilledRecord
from featopt.report.analysis import findings, in_words
from featopt.runtime.percent import percent

_WEAK_AGREEMENT, _FEW_CHECKED = 0.7, 100
_METRICS = {"macro_f1": "macro F1", "spearman": "Spearman correlation"}
NO_FEATURE = "No feature was found that goes with the label more than chance would allow."
MODEL_NAMES = {
    "features": "these features",
    "with_encoder": "with the encoder",
    "chance": "chance",
    MAJORITY: "the commonest label",
    MEAN: "the mean score",
    PLACEBO: "off-topic statements",
    "controls": "the controls alone",
    "length": "text length",
    "tfidf": "TF-IDF",
    "embeddings": "sentence embeddings",
    "ask_label": "asking for the label",
}


def metric_name(holdout: Holdout) -> str:
    return _METRICS.get(holdout.metric, holdout.metric)


def label_in_words(record: RunRecord, side: int) -> str:
    """The user's description of a class, if they gave one, or of a high score."""
    return record.target.output_in_words(side, record.brief.label_wordings if record.brief else [])


def review_in_words(review: Review) -> str:
    def share(found: Figure | None) -> str:
        return in_words(found) if found else "unknown"

    moved = ". Some of them also corrected its values, which flatters precision and recall"
    agreed = ""
    if both := review.agreement:
        kappa = "" if both.kappa is None else f" (Cohen's kappa {both.kappa:.2f})"
        agreed = f". Two reviewers agree on {percent(both.share)} of {both.texts} texts{kappa}"
    return (
        f"{review.answers} answers: prevalence {share(review.prevalence)}, precision "
        f"{share(review.precision)}, recall {share(review.recall)}{agreed}"
        f"{moved * review.was_moved}"
    )


def headline(record: RunRecord) -> str:
    count, holdout = len(record.discovery.features), record.holdout
    if not count:
        return NO_FEATURE
    subject = "One feature" if count == 1 else f"{count} features"
    if holdout is None:
        return f"{subject}, with no holdout score: how well that predicts new texts is unknown."
    low, high = holdout.interval
    subject += " and the controls" * bool(record.controls)
    verb = "reaches" if count == 1 and not record.controls else "reach"
    metric = f"a{'n' * (holdout.metric[0] in 'aeio')} {metric_name(holdout)}"
    return (
        f"{subject} {verb} {metric} of {holdout.score:.2f} "
        f"(95% interval {low:.2f} to {high:.2f}) on {holdout.rows:,} held-out rows."
    )


def comparison(holdout: Holdout) -> list[str]:
    sides: dict[str, list[str]] = {
        "That is clearly above": [],
        "It cannot be told apart from": [],
        "It is clearly below": [],
    }
    above, level, below = sides.values()
    for name, each in holdout.baselines.items():
        low, high = each.lead_interval
        # It is above chance only if it also beats one answer for every text.
        is_above = holdout.beats_chance if name == "chance" else low > 0
        side = above if is_above else below if high < 0 else level
        side.append(f"{MODEL_NAMES.get(name, name)} ({each.score:z.2f})")
    return [f"{opening} {_joined(names)}." for opening, names in sides.items() if names]


def warnings_about(record: RunRecord) -> list[str]:
    found = []
    if (holdout := record.holdout) and record.discovery.features and not holdout.beats_chance:
        p_value = max(holdout.p_value, 0.06)  # never rounded to a level that would pass
        found.append(f"These features do not beat chance on the holdout (p = {p_value:.2f}).")
        if MAJORITY in holdout.baselines:
            found[-1] += " Chance includes always answering the commonest label."
    if holdout and holdout.reader_leaks:
        found.append(
            "The reader leaks: off-topic statements, which are true of no text, score "
            f"{holdout.baselines[PLACEBO].score:.2f} through it and beat chance. Every feature's "
            "figures are suspect. Use a larger reader, or check the features with `review`."
        )
    found += findings(record)
    if record.cuts is None:
        mood = (
            "the reader's raw scores, which carry a text's mood, so a feature may predict without "
            "being true. It predicts as it always did"
        )
        found.append(
            "This result's values are of the older kind: "
            f"{mood if record.reader.is_soft else 'no placebo baseline tested its reader'}. Run "
            "it again before you quote its figures."
        )
    elif record.discovery.features and "all" not in record.rows:
        found.append(
            "This result's shares and rates are of an older kind: its rows were not drawn by known "
            "chances, so they may be far off. Run it again before you quote them."
        )
    if record.distilled:
        found.append(_about_encoder(record.distilled, record.discovery.features))
    if holdout and not holdout.is_untouched:
        edits = _joined(record.edits) or "ran the search again"
        found.append(
            f"This score is no longer untouched: the holdout has been scored {holdout.looks} "
            f"times, and you {edits} after seeing it. Confirm it on new rows."
        )
    return found


def _about_encoder(learned: DistilledRecord, features: list[Feature]) -> str:
    own = {x.name: learned.agreement[x.name] for x in features if x.name in learned.agreement}
    alike = [f"{name} {each.correlation:.2f}" for name, each in own.items()]
    # A feature with one value throughout has no correlation, however well it is followed.
    weak = [x for x, y in own.items() if y.correlation < _WEAK_AGREEMENT and y.same_value != 1]
    sentences = [
        f"A distilled encoder gives these values. On {learned.checked_texts:,} texts that it did "
        f"not train on, they correlate with the reader's: {_joined(alike) or 'none is left'}."
    ]
    if learned.checked_texts < _FEW_CHECKED:
        sentences.append("So few texts make those figures rough: distil on some thousands.")
    if weak:
        sentences.append(
            f"It follows the reader only loosely on {_joined(weak)}: more texts or a larger "
            "encoder would help."
        )
    if learned.reader_score is not None:
        sentences.append(f"The reader's own holdout score was {learned.reader_score:.2f}.")
    return " ".join(sentences)


def _joined(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
