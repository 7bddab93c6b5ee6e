"""Made-up tables whose truth is known, and how near a run's figures come to it.

The reader is perfect. Rows are checked, split, chosen from, fitted and measured by the product's
own steps, and the truth is that of a far larger table from the same source.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from scripted import TASK, Script

import featopt
from featopt.evaluation.association import ranks
from featopt.evaluation.residual import outcomes
from featopt.fitted.rows import Rows
from featopt.pipeline.config import Config
from featopt.pipeline.final_model import Fitter
from featopt.pipeline.job import prepare
from featopt.search.pooled.selection import Selector

CANDIDATES = [featopt.Feature(name=f"f{at}", description=f"Has {at}.") for at in range(24)]
COMMONNESS = np.resize([0.27, 0.16, 0.08, 0.38], len(CANDIDATES))
CAUSES = np.r_[1.6, -1.4, 1.8, [0.45] * 9, np.zeros(12)]  # most that are chosen are weak
WORDS = np.array(
    ["".join(x) for x in np.random.default_rng(0).choice(list("abcdefghikl"), (5000, 6))]
)
STOCK = ["all ok", "no", "nothing", "fine thanks", "good", "no comment"]
TRUTH_ROWS = 200_000

LABELS = ("two", "rare", "many", "tags", "score")
SHAPES = ("stock", "copies", "heavy", "few", "returning", "time", "weights", "control", "segments")
KINDS = [
    *LABELS,
    "very_rare",
    *(f"two+{shape}" for shape in SHAPES if shape != "returning"),
    "two+returning+time+copies+stock",
    "rare+heavy+weights+time",
    "rare+stock+copies",
    "many+copies+time+weights",
    "many+heavy+stock",
    "tags+heavy+stock+weights",
    "tags+time+copies",
    "score+few+weights",
    "score+returning+time+stock+control",
]


@dataclass
class Table:
    values: np.ndarray
    labels: np.ndarray
    text_ids: np.ndarray  # negative for a stock answer
    columns: dict


def table_of(kind, random):
    has = set(kind.split("+"))
    count = 100_000 if "very_rare" in has else 6000 if "rare" in has else 2400
    columns, time = {}, random.random(count)
    odds, push = np.log(COMMONNESS / (1 - COMMONNESS)) * np.ones((count, 1)), np.zeros(count)
    if has & {"heavy", "few", "returning"}:
        if "heavy" in has:
            groups = np.where(
                random.random(count) < 0.5, random.integers(20, size=count), 20 + np.arange(count)
            )
        else:
            groups = random.integers(random.integers(12, 41) if "few" in has else 300, size=count)
        columns["groups"] = groups
        odds += random.normal(0, 0.6, (groups.max() + 1, len(CAUSES)))[groups]
        odds[:, :2] += ("heavy" in has) * np.where(groups < 20, -0.8, 0.8)[:, None]
        push += random.normal(0, 0.6, groups.max() + 1)[groups]
    if "time" in has:
        columns["time"] = time
        odds[:, 1] += 1.5 * (time - 0.5)
        push += 0.8 * (time - 0.5)
    if "control" in has:
        columns["controls"] = pd.Series(control := random.normal(size=count), name="price")
        odds[:, ::2] += 0.7 * control[:, None]
        push += control
    if "segments" in has:
        columns["segments"] = random.choice(["north", "south", "west"], count, p=[0.6, 0.3, 0.1])
    values, text_ids = (random.random(odds.shape) < expit(odds)) / 1, np.arange(count)
    if "stock" in has:
        is_stock = random.random(count) < 0.55
        text_ids[is_stock] = -1 - random.choice(
            6, is_stock.sum(), p=np.array([8, 4, 3, 2, 2, 1]) / 20
        )
        values[is_stock] = np.eye(6, len(CAUSES), 1)[-1 - text_ids[is_stock]]
        push -= is_stock
    labels = labels_of(has, values, push, random)
    if "copies" in has:  # a third of the texts make up all the rows, each with one label
        own = np.flatnonzero(text_ids >= 0)
        popularity = random.exponential(size=len(own) // 3)
        first = random.choice(own[: len(popularity)], len(own), p=popularity / popularity.sum())
        values[own], labels[own], text_ids[own] = values[first], labels[first], first
    if "weights" in has:
        columns["sample_weight"] = random.lognormal(0.5 * values[:, 0], 0.6)
    return Table(values, labels, text_ids, columns)


def labels_of(has, values, push, random):
    sums, count = (values - COMMONNESS) @ CAUSES + push, len(values)
    if "score" in has:
        return sums + random.normal(0, 1.5, count)
    if has & {"many", "tags"}:
        width = 25 if "many" in has else 60
        logits = 2.5 * values[:, np.arange(width) % 8] + 0.3 * sums[:, None]
        if "tags" in has:
            return (random.random(logits.shape) < expit(logits - np.linspace(3, 6.5, 60))) * 1
        logits[:, 0] = 5.3
        return (softmax(logits, axis=1).cumsum(axis=1) < random.random((count, 1))).sum(axis=1)
    shift = 6.2 if "very_rare" in has else 4.8 if "rare" in has else 0.3
    return (random.random(count) < expit(sums - shift)) * 1


def texts_of(table, random):
    """A copy has another ticket number."""
    words = random.choice(WORDS, (len(table.text_ids), 10))
    return [
        STOCK[-1 - own] if own < 0 else f"Ticket {row}: {' '.join(words[own])}."
        for row, own in enumerate(table.text_ids)
    ]


@cache
def population_of(kind):
    random, tables = np.random.default_rng(12345), []
    while sum(len(each.values) for each in tables) < TRUTH_ROWS * (5 if "very" in kind else 1):
        tables.append(table_of(kind, random))
    columns = {x: np.concatenate([y.columns[x] for y in tables]) for x in tables[0].columns}
    values, labels = (np.concatenate([getattr(y, x) for y in tables]) for x in ("values", "labels"))
    return Table(values.astype(np.float32), labels, None, columns)


def run_on(kind, seed):
    """The places of the chosen features, their record's fields, and the job."""
    random = np.random.default_rng([seed, *kind.encode()])
    table = table_of(kind, random)
    config = Config(
        task=TASK,
        lm=Script().lm(),
        effort="quick",
        language="en",
        kind="classification" if "many" in kind else None,
        scoring="accuracy" if kind == "many" else None,
        seed=seed,
        **table.columns,
    )
    job = prepare(texts_of(table, random), table.labels, config)
    rows = Rows(*(getattr(job.splits, x) for x in ("propose", "select", "fit", "holdout")))
    seen = rows.propose.joined(rows.searched.where(~np.isin(rows.searched.rows, rows.propose.rows)))
    blocks = {x: table.values[seen.rows][:, [at]] for at, x in enumerate(CANDIDATES)}
    chosen = Selector(outcomes(seen), blocks).choose([], CANDIDATES, 10)
    places = [CANDIDATES.index(each) for each in chosen]

    def read(data):
        return pd.DataFrame(table.values[data.rows][:, places], columns=[x.name for x in chosen])

    rows = Rows(rows.propose, rows.select, rows.fit, rows.holdout, read(rows.holdout))
    fitter = Fitter.of(job.settings, job.metric, seed, job.spec.class_shares)
    return places, fitter(chosen, read(rows.fit), {}, rows, 1, were_chosen=True)[0], job


def figures_of(kind, seed):
    """Each figure that a run shows: its sort, its value, its interval and the truth."""
    places, fitted, job = run_on(kind, seed)
    whole, target, model = population_of(kind), job.data.target, fitted["model"]
    analysis, holdout, values = fitted["analysis"], fitted["holdout"], whole.values[:, places]
    weights = whole.columns.get("sample_weight", np.ones(len(values)))
    controls = whole.columns["controls"][:, None] if "control" in kind else None
    if target.is_multilabel:
        y = whole.labels[:, target.classes]
    else:
        is_known = np.isin(whole.labels, target.classes) | target.is_ordered
        weights = weights * is_known
        y = (
            np.searchsorted(target.classes, whole.labels * is_known)
            if target.classes
            else whole.labels
        )
    scored = whole.columns.get("time", np.ones(len(y))) >= 0.75
    outputs = model.decided(model.outputs(values, controls))[scored]
    yield (
        "score",
        holdout.score,
        holdout.interval,
        job.metric.score(y[scored], outputs, weights[scored]),
    )

    design = np.column_stack([values, np.ones(len(y)), *([] if controls is None else [controls])])
    solved = np.linalg.pinv((design.T * weights) @ design) @ (design.T * weights)
    for at, name in enumerate(CANDIDATES[place].name for place in places):
        output, has_it = analysis.outputs[name], values[:, at] > 0
        label = y[:, output] if y.ndim > 1 else y == output if target.classes else y
        known = [
            ("share", analysis.shares[name], np.average(has_it, weights=weights)),
            ("rate with", analysis.rates[name][0], np.average(label, weights=weights * has_it)),
            ("rate without", analysis.rates[name][1], np.average(label, weights=weights * ~has_it)),
            ("effect", analysis.adjusted.get(name), solved[at] @ label),
        ]
        for part in analysis.by["segments"].slices if "segments" in kind else ():
            known += [("segment's share", part.prevalence.get(name), known[0][2])]
            known += [("segment's effect", part.effect.get(name), known[3][2])]
        yield from ((sort, x.value, x.interval, truth) for sort, x, truth in known if x)
        if controls is None:
            ranked = ranks(label[:, None], weights)[:, 0] if target.is_ordered else label
            spread, found = np.cov(has_it, ranked, aweights=weights), holdout.associations[name]
            truth = spread[0, 1] / np.sqrt(spread[0, 0] * spread[1, 1])
            yield "r", found.correlation, found.interval, truth


def summary_of(kinds, runs):
    """By sort of figure: how often its interval held the truth, and its bias over their width."""
    found = defaultdict(list)
    for kind in kinds:
        for seed in range(runs):
            for sort, value, (low, high), truth in figures_of(kind, seed):
                found[sort].append((low <= truth <= high, value - truth, high - low))
    means = {sort: (*np.mean(own, axis=0), len(own)) for sort, own in found.items()}
    table = pd.DataFrame.from_dict(means, "index", columns=["covered", "bias", "width", "figures"])
    return table.assign(bias=table.bias / table.width)
