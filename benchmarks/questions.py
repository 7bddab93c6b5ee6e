"""Controls, pairs, tags and another language, on data whose causes are known.

    python benchmarks/questions.py CASE DATA [--lm MODEL] [--effort quick] [--out FOLDER]

It prints the result, and how many causes its features match on texts that it has not seen.

    controls   restaurants, with the two marks of one aspect as controls
    pairs      pairs of restaurant reviews, labelled by which has more stars
    tags       emotions, with its five causes as tags whose names say nothing
    english    the model-written support messages
    german     the same messages in German, with the task in English
    deutsch    the same again, with the task in German
"""

import argparse
import json
import runpy
from pathlib import Path

import numpy as np
import pandas as pd

import featopt
from featopt.bench.grid import read_grid
from featopt.bench.truth import Attribute, Truth, recovery

HERE = Path(__file__).parent
GRID = read_grid(HERE / "grids/truth.toml")
DEMO_TASK = "Will this message to a shop's support team be escalated to a manager?"


def known_causes(given, name):
    """The rows of the truth grid, so that its list can be compared and its cache serves."""
    entry, task = GRID.data[name].as_files(given.data), GRID.task(name, given.data)
    train = pd.read_csv(entry.train).iloc[task.train.rows]
    test = pd.read_csv(entry.test).iloc[task.test.rows]
    options = {"task": entry.task, "kind": entry.kind, "label_descriptions": task.meanings}
    return train, test, task.truth.attributes, options | {"holdout": None}


def controls(given):
    train, test, attributes, options = known_causes(given, "restaurants")
    options["controls"] = train[[f"{given.aspect}_good", f"{given.aspect}_bad"]]
    return train.text, train.label, options, test, attributes


def pairs(given):
    def paired(rows):
        """Each review once, with the next that has other stars."""
        waiting, found = [], []
        for row in rows.itertuples():
            if other := next((x for x in waiting if x.label != row.label), None):
                waiting.remove(other)
                found.append(((other.text, row.text), int(row.label > other.label)))
            else:
                waiting.append(row)
        return tuple(map(list, zip(*found, strict=True)))

    train, test, attributes, stated = known_causes(given, "restaurants")
    meanings = stated["label_descriptions"]
    options = {
        "task": "Which of two restaurant reviews gives more stars?",
        "kind": "preference",
        "label_descriptions": {"rejected": meanings["low"], "preferred": meanings["high"]},
        "holdout": paired(test),
    }
    return *paired(train), options, test, attributes


def tags(given):
    train, test, attributes, _ = known_causes(given, "emotions")
    causes = [name for name, each in attributes.items() if each.direction]
    print("Tags:", dict(enumerate(causes)))
    options = {"task": "Which tags does this forum comment get?", "holdout": None}
    return train.text, train[causes].fillna(0).to_numpy(), options, test, attributes


def english(given, translations=None, task=DEMO_TASK):
    maker = runpy.run_path(str(HERE.parent / "examples/make_support_messages.py"))
    lists = {**maker["CAUSES"], "no_cause": maker["NO_CAUSE"], "greetings": maker["GREETINGS"]}
    for name, sentences in lists.items() if translations else ():
        assert len(sentences) == len(translations[name])  # so that the same messages are drawn
        sentences[:] = translations[name]
    made = maker["make_messages"](400) + maker["make_messages"](600)[400:]  # the demo's come first
    rows = pd.DataFrame(made, columns=["text", "label", "causes", "origin"])
    rows = rows.join(rows.causes.str.get_dummies(" "))
    attributes = {name: Attribute(statement=name, direction=1) for name in maker["CAUSES"]}
    return rows.text[:400], rows.label[:400], {"task": task}, rows[400:], attributes


def german(given, **task):
    return english(given, json.loads((HERE / "german_sentences.json").read_bytes()), **task)


def deutsch(given):
    return german(given, task="Wird diese Nachricht an den Kundendienst eines Ladens eskaliert?")


CASES = {each.__name__: each for each in (controls, pairs, tags, english, german, deutsch)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("case", choices=CASES)
    parser.add_argument("data", type=Path)
    parser.add_argument("--aspect", default="food", help="the control")
    parser.add_argument("--lm")
    parser.add_argument("--reader")
    parser.add_argument("--effort", default="quick")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, help="a run folder, which the same command resumes")
    given = parser.parse_args()
    texts, labels, options, test, attributes = CASES[given.case](given)
    options |= {name: getattr(given, name) for name in ("lm", "reader", "effort", "seed")}
    with featopt.optimize(texts, labels, run_dir=given.out, **options) as result:
        print(result)
        values = result.transform(test.text)
    truth = Truth(attributes, test[list(attributes)].astype(float))
    found = recovery(truth, result.features, values)
    for name in (name for name, each in attributes.items() if each.direction):
        feature, correlation = found.causes.get(name, ("-", np.nan))
        print(f"{name:20} {feature:40} {correlation:.2f}")
    print(
        f"Causes: {len(found.causes)} of {found.n_causes}. Decoys: {len(found.decoys)}. "
        f"Unmatched features: {len(found.unmatched)}."
    )
    if own := result.holdout:
        tfidf = own.baselines["tfidf"]
        print(f"{own.metric}: {own.score:.3f}, and TF-IDF {tfidf.score:.3f}, on {own.rows} rows.")


if __name__ == "__main__":
    main()
