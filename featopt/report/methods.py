"""The paragraph that a paper needs: the models, the rows, the splits and the checks."""

from collections.abc import Iterator
from importlib import metadata

from featopt.evaluation.holdout import PLACEBO, Holdout
from featopt.evaluation.reliability import UNRELIABLE
from featopt.fitted.record import RunRecord
from featopt.report.text import describe_rows
from featopt.report.verdict import comparison, headline, review_in_words, warnings_about


def methods_of(record: RunRecord) -> str:
    return " ".join(filter(None, _sentences(record)))


def _sentences(record: RunRecord) -> Iterator[str]:
    found, tool = record.discovery, f"featopt {metadata.version('featopt')}"
    if found.trials:
        given = len(record.brief.required) if record.brief else 0
        yield (
            f"Features were discovered with {tool} (method {record.method}, effort "
            f'{record.effort}, seed {record.seed}), for the question "{record.task}". Candidates '
            f"were proposed by {record.models['proposer']} in {len(found.trials)} trials."
        )
        if record.focus is not None:
            yield f'Only reasons for "{record.target.poles[record.focus]}" were sought.'
        yield f"We supplied {given} of the {len(found.features)} features." * bool(given)
    else:
        yield f"We supplied the features, and measured them with {tool} (seed {record.seed})."
    is_blended = any(each.blend for each in record.surrogates.values())
    n_code = sum(bool(each.code) for each in found.features)
    if n_code < len(found.features):
        yield f"Each text was read, without its label, by {record.reader.model}."
        checked = " and ".join(record.reader.checked_by)
        yield f"Its likely matches were read again by {checked}." * bool(checked)
    if n_helped := sum(bool(each.gates) for each in record.surrogates.values()):
        yield (
            f"For {n_helped} of the features, a ridge regression on {record.helpers['embedder']} "
            "embeddings was fitted to the reader's scores. It decided the texts that it was sure "
            f"of{', and was averaged with the reader on the others' * is_blended}."
        )
    if marked := [x.description for x in found.features if record.mark_of(x.name) == UNRELIABLE]:
        yield f"A check with no labels marked these as unreliable: {' '.join(marked)}"
    yield f"Code computed {n_code} of the features." * bool(n_code)
    yield describe_rows(record).replace("Of your", "Of the")
    if record.controls:
        yield f"The controls were: {', '.join(each.name for each in record.controls)}."
    if record.holdout and found.features:
        yield from _of_holdout(record, record.holdout)
    for name, review in record.reviews.items():
        yield f"A stratified sample was reviewed for {name}, with {review_in_words(review)}."
    if any(each.shifts for each in record.reviews.values()):
        yield "The answers corrected those features' rates and effects, by Predict-Then-Debias."
    yield from (each.replace(" you ", " we ") for each in warnings_about(record))


def _of_holdout(record: RunRecord, holdout: Holdout) -> Iterator[str]:
    if "all" in record.rows:
        yield (
            "Effects are weighted least-squares slopes on the held-out rows, where each feature "
            "had a two-sided score test, with Holm's correction. The 95% intervals are from a "
            "Bayesian bootstrap, widened by a jackknife where rows come in groups or copies."
        )
    yield f"In a linear model, {headline(record)[0].lower()}{headline(record)[1:]}"
    yield from comparison(holdout)
    if PLACEBO in holdout.baselines and not holdout.reader_leaks:
        yield "The off-topic statements went through the same reader, and did not beat chance."
