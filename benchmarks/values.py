"""How well the default reader's values agree with people's, given each cause's true statement.

    python benchmarks/values.py agreement DATA --train-rows 400 --test-rows 200
    python benchmarks/values.py long DATA --set stress --set banking
    python benchmarks/values.py speed DATA --set complaints --test-rows 150

Features are learned on the first training rows, and applied to the first test rows. With --tune,
the next training rows take their place.
"""

import argparse
import json
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import featopt
from featopt.bench.sets.catalogue import sets_with_causes
from featopt.bench.stand_in_lm import StandInLM

ANSWERS, LONG_WORDS, LONG_TEXTS, FILLER = 40, 2000, 5, "articles"


def load(given, name):
    attributes = json.loads((given.data / name / "causes.json").read_bytes())["attributes"]
    causes = {f"is_{at}": x for at, x in enumerate(attributes) if attributes[x]["direction"]}
    features = [
        featopt.Feature(name=x, description=attributes[y]["statement"]) for x, y in causes.items()
    ]
    train, test = (
        pd.read_csv(given.data / name / f"{part}.csv").rename(
            columns={y: x for x, y in causes.items()}
        )
        for part in ("train", "test")
    )
    return features, train[: given.train_rows], train[given.train_rows :] if given.tune else test


def measured(texts, features, **options):
    return featopt.measure(texts, features, language="en", verbose=False, **options)


def against(marks, values):
    known = marks.notna()
    marks, values = marks[known], values[known]
    r = marks.corr(values) if values.nunique() > 1 else 0
    return r, abs(values.mean() / marks.mean() - 1)


def agreement(given, name):
    features, train, test = load(given, name)
    test, learned = test[: given.test_rows], measured(train.text, features)
    sheet = learned.review(teach=ANSWERS)
    marks = [train[x][row] for x, row in zip(sheet.feature, sheet.row, strict=True)]
    sheet["answer"] = [{1: "yes", 0: "no"}.get(mark, "unsure") for mark in marks]
    # People left some attributes open in some texts, which may leave too few checks.
    counts = sheet[(sheet.use == "check") & (sheet.answer != "unsure")].feature.value_counts()
    taught = learned.review(sheet[sheet.feature.isin(counts.index[counts >= 10])])
    alone = measured(train.text, features, embedder="none").codebook()
    ways = {
        "reader alone": measured(test.text, alone, embedder="none"),
        "read_all": measured(test.text, learned.codebook(), read_all=True),
        "default": measured(test.text, learned.codebook()),
        "taught": measured(test.text, taught.codebook()),
    }
    unread = ways["default"].audit.get("unread", {})
    for cause in (each.name for each in features):
        row = {"set": name, "read": 1 - unread.get(cause, 0) / len(test)}
        for way, found in ways.items():
            row[way], row[f"error {way}"] = against(test[cause], found.values[cause])
        yield row | dict(learned.reliability.loc[cause])


def summarise_agreement(table):
    ways = ["reader alone", "read_all", "default", "taught"]
    print(table.groupby("set", sort=False)[[*ways, "read"]].mean().round(2).to_string())
    print(f"{len(table)} statements; {table.read.mean():.0%} of values had a full read")
    for way in ways:
        gains = (table[way] - table["reader alone"]).groupby(table.set).mean()
        margin = stats.t.ppf(0.975, len(gains) - 1) * gains.sem()
        print(
            f"{way}: r {table[way].mean():.3f}, gain by set {gains.mean():+.3f} ± {margin:.3f}, "
            f"found {(table[way] >= 0.5).sum()}, "
            f"error of a share {table[f'error {way}'].median():.0%}"
        )
    is_marked, r = table.mark != "", table.default
    print(f"Reliability ranks them at {table.reliability.corr(r, 'spearman'):.2f}")
    for title, own in (("r < 0.4", r < 0.4), ("r > 0.7", r > 0.7), ("all", r <= 1)):
        print(f"Marked, of {title}: {is_marked[own].sum()} of {own.sum()}")


def fitted(features, train, **options):
    options |= {"lm": StandInLM().lm, "reader": "entailment", "holdout": None, "verbose": False}
    options |= {"features": features, "n_features": len(features)}
    return featopt.optimize(train.text, train.label, task="Which is it?", **options)


def long(given, name):
    """A short text with the cause ends 2,000 words of another set, or of its own that lack it."""
    features, train, test = load(given, name)
    random, book = np.random.default_rng(0), fitted(features, train).codebook()
    other = pd.read_csv(given.data / FILLER / "train.csv").text
    for at, cause in enumerate(each.name for each in features):
        short, fillers = test.text[test[cause] == 1][:LONG_TEXTS].tolist(), []
        for _ in short:
            lacking = pd.Series(
                random.permutation(test.text[test[cause] == 0] if given.like else other)
            )
            fillers.append(" ".join(lacking[lacking.str.split().str.len().cumsum() < LONG_WORDS]))
        kinds = {"short": short, "long": map("\n\n".join, zip(fillers, short, strict=True))}
        kinds["filler alone"] = fillers
        yield {"set": name} | {
            kind: measured(list(texts), book[at : at + 1]).values[cause].mean()
            for kind, texts in kinds.items()
        }


def speed(given, name):
    features, train, test = load(given, name)
    results = {"reader alone": fitted(features, train, embedder="none")}
    results["default"], row = fitted(features, train), {"set": name}
    for way, result in results.items():
        with tempfile.TemporaryDirectory() as os.environ["FEATOPT_CACHE_DIR"]:
            result.transform(test.text[-3:], read_all=True)  # loads the models
            started = time.perf_counter()
            result.transform(test.text[: given.test_rows])
            row[f"seconds, {way}"] = time.perf_counter() - started
        del os.environ["FEATOPT_CACHE_DIR"]
    yield row


def main():
    cases = {each.__name__: each for each in (agreement, long, speed)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("case", choices=cases)
    parser.add_argument("data", type=Path)
    parser.add_argument("--set", action="append", help="default: all with known causes")
    parser.add_argument("--train-rows", type=int, default=400)
    parser.add_argument("--test-rows", type=int, default=200)
    parser.add_argument("--tune", action="store_true")
    parser.add_argument("--like", action="store_true", help="fill long texts from the same set")
    given = parser.parse_args()
    table = pd.DataFrame(
        x for y in given.set or sets_with_causes() for x in cases[given.case](given, y)
    )
    if given.case == "agreement":
        summarise_agreement(table)
    else:
        means = table.groupby("set", sort=False).mean()
        print(
            pd.concat([means, table.mean(numeric_only=True).to_frame("all").T]).round(2).to_string()
        )


if __name__ == "__main__":
    main()
