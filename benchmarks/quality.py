"""How good the default method's features are, on real data.

    python benchmarks/quality.py DATA twitter_financial politeness [--tier test]

DATA has a folder per set in tasks.json, with train.csv and test.csv (columns text and label).
Both tiers discover on the same rows. Replies and values are cached, so a second run replays
them, and a change to the search pays only for what is new.
"""

import argparse
import json
from pathlib import Path

import pandas as pd
from matrix_rate import MatrixWork

import featopt

TASKS = json.loads(Path(__file__).with_name("tasks.json").read_bytes())
TRAINING_ROWS = 750
SCORED_ROWS = {"validation": 240, "test": 600}
TOP_TEXTS = 20
BASELINES = {
    "tfidf": "TF-IDF",
    "embeddings": "Embeddings",
    "length": "Length",
    "ask_label": "Ask the label",
}
GROUP = "product"  # where a set has this column, no group is on both sides of a split


def sample(rows, count):
    """Classes as even as the data allows, in the file's own order, which is random."""
    if pd.api.types.is_numeric_dtype(rows.label):
        return rows.head(count)
    place_in_class = rows.groupby("label").cumcount()
    return rows.loc[place_in_class.sort_values(kind="stable").index[:count]].sort_index()


def split_off_spare(folder):
    rows = pd.read_csv(folder / "train.csv", keep_default_na=False)
    # A quarter is set aside first, so that a rare class is not all used up in training.
    is_spare = rows.index < len(rows) // 4
    if GROUP in rows:
        is_spare = pd.factorize(rows[GROUP])[0] % 4 == 0
    return rows[is_spare], rows[~is_spare]


def rows_of(folder, tier, count):
    spare, rest = split_off_spare(folder)
    scored = spare if tier == "validation" else pd.read_csv(folder / "test.csv", na_filter=False)
    return sample(rest, TRAINING_ROWS), sample(scored, count or SCORED_ROWS[tier])


def discover(name, train, scored, **options):
    holdout = None if scored is None else (scored.text, scored.label, scored.get(GROUP))
    options |= {"groups": train.get(GROUP), "holdout": holdout}
    return featopt.optimize(train.text, train.label, **TASKS[name], **options)


def top_texts(result, texts):
    """For a fresh reader to check that each feature means what it says."""
    values = result.transform(texts, raw=True)
    return {
        feature.description: texts[values[feature.name].nlargest(TOP_TEXTS).index].tolist()
        for feature in result.features
        if feature.type == "bool" and not feature.code
    }


def table_row(name, result):
    holdout = result.holdout
    low, high = holdout.interval
    others = {name: each.score for name, each in holdout.baselines.items()}
    cells = [
        name,
        holdout.rows,
        f"{holdout.score:.2f} ({low:.2f} to {high:.2f})",
        *(f"{others[x]:.2f}" if x in others else "" for x in BASELINES),
        f"{result.cost.search_reads:,}",
    ]
    return f"| {' | '.join(map(str, cells))} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="+", choices=TASKS)
    parser.add_argument("--tier", choices=SCORED_ROWS, default="validation")
    parser.add_argument("--rows", type=int, help="score on fewer rows than the tier's own")
    parser.add_argument("--reader")
    parser.add_argument("--settings", type=json.loads, default={}, help="of Pooled, as JSON")
    parser.add_argument("--out", type=Path, default=Path("runs"), help="holds rows of the data")
    given = parser.parse_args()

    table = [f"| Data | Rows | featopt | {' | '.join(BASELINES.values())} | Search reads |"]
    table.append("|---" * (4 + len(BASELINES)) + "|")
    options = {"reader": given.reader, "method": featopt.Pooled(**given.settings)}
    work = MatrixWork()
    for name in given.sets:
        work.clear()
        train, scored = rows_of(given.data / name, given.tier, given.rows)
        folder = given.out / f"{name}-{given.tier}"
        with discover(name, train, scored, run_dir=folder, **options) as result:
            print(f"{name}\n{result}")
            shares = [x / result.cost.seconds for x in (work.seconds, work.loading_seconds)]
            print("Of the time, {:.1%} is in models and {:.1%} loads them.\n".format(*shares))
            (folder / "top.json").write_text(json.dumps(top_texts(result, scored.text), indent=1))
            table.append(table_row(name, result))
    print("\n".join(table))


if __name__ == "__main__":
    main()
