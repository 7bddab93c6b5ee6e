"""What the sampler, each source and each module add to the pooled search.

    python benchmarks/sampler.py SET DATA RECORDING [--lm MODEL]

One search runs with every source and module on, on the training rows of a set with known causes.
Its trials are kept in the file RECORDING, and then replayed in other orders, with no model. A
source gives its trials in the order in which it made them. One that reworks the list must wait for
the trials that built it. Causes are counted against people's labels for the same rows, by the
stand-ins' values.
"""

import argparse
import pickle
import random
import runpy
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np
import optuna
import pandas as pd

import featopt
from featopt.bench.truth import Truth, recovery
from featopt.runtime.budget import current_meter
from featopt.search.pooled.rounds import READS_PER_PROPOSAL, PooledSearch
from featopt.search.pooled.selection import Selector
from featopt.search.pooled.study import Study

known_causes = runpy.run_path(str(Path(__file__).with_name("questions.py")))["known_causes"]

ALL_ON = {"trials": 6, "reflect": True, "rate_features": True}
ALL_ON |= {"signs_per_label": 8, "uniform_sets": 1}
NEED_A_LIST = ("renamings", "revisions")
SEEDS, MOST_FEATURES = 20, 10


@dataclass
class Recording:
    trials: list  # each with its reads, cached or not
    selector: Selector
    ratings: dict  # the scorer's part in each feature's merit
    truth: Truth


class Recorded(BaseException):
    """Ends the run, since the final model is not needed."""


class Recorder(PooledSearch):
    def run(self):
        self.reads = []
        return super().run()

    def _trial(self, *choice):
        cost = current_meter().cost
        before = cost.reads
        trial = super()._trial(*choice)
        self.reads.append(cost.reads - before)
        return trial

    def _final(self):
        raise Recorded(self)


class Recordable(featopt.Pooled, frozen=True):
    def search(self, problem):
        return Recorder(self, problem).run()


def record(given, settings, **models):
    train, _, attributes, options = known_causes(given, given.set)
    method = Recordable(**settings)
    try:
        featopt.optimize(
            train.text, train.label, method=method, effort="quick", **models, **options
        )
    except Recorded as ended:
        (search,) = ended.args
    pool, weight = search.pool, search.settings.score_weight
    print("Instructions:", *search.instructions, sep="\n  ")
    print("Listed:", *(x.description for x in pool.chosen), sep="\n  ")
    print("The scorer's verdicts on leaks were set aside:", search.gate.scorer_was_ignored)
    sound = set(pool.members) - set(pool.unconfirmed)
    trials = [
        (x.model_copy(update={"features": [y for y in x.features if y in sound]}), reads)
        for x, reads in zip(search.trials, search.reads, strict=True)
    ]
    ratings = {x: weight + (1 - weight) * search.gate.interpretability([x]) for x in sound}
    marks = train[list(attributes)].iloc[pool.rows.data.rows].astype(float)
    return Recording(trials, pool.selector, ratings, Truth(attributes, marks))


def outcome(recording, played):
    """The reads of these trials, and their list's causes, other features and R squared."""
    selector, trials = recording.selector, [recording.trials[at] for at in played]
    offered = dict.fromkeys(feature for trial, _ in trials for feature in trial.features)
    reads = sum(own for _, own in trials)
    if not (chosen := selector.choose([], list(offered), MOST_FEATURES)):
        return reads, 0, 0, 0
    values = pd.DataFrame(
        np.hstack([selector.blocks[x] for x in chosen]),
        columns=[column for x in chosen for column in x.columns],
    )
    causes = len(recovery(recording.truth, chosen, values).causes)
    return reads, causes, len(chosen) - causes, selector.residual(chosen).explained


class AtRandom:
    def __init__(self, sources, seed):
        self._chance = random.Random(seed)

    def ask(self, open_sources, n_instructions):
        return self._chance.choice(open_sources), 0

    def tell(self, objective):
        pass


class ByTPE:
    def __init__(self, sources, seed):
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=len(sources))
        self._study = optuna.create_study(direction="maximize", sampler=sampler)
        self._sources, self._other = sources, AtRandom(sources, seed)

    def ask(self, open_sources, n_instructions):
        trial = self._study.ask()
        if (source := trial.suggest_categorical("source", self._sources)) not in open_sources:
            self._study.tell(trial, state=optuna.trial.TrialState.FAIL)
            source = self._other.ask(open_sources, 1)[0]
            self._study.enqueue_trial({"source": source})
            (trial := self._study.ask()).suggest_categorical("source", self._sources)
        self._trial = trial
        return source, 0

    def tell(self, objective):
        self._study.tell(self._trial, objective)


def is_ready(recording, at, played):
    """A renaming holds the causes that others found, and would take the credit for them."""
    trials = [trial for trial, _ in recording.trials]
    builders = {x for x in range(at) if trials[x].objective}
    return trials[at].source not in NEED_A_LIST or builders <= set(played)


def replay(recording, sampler, n_first, seed):
    """The causes and the reads so far, after each trial. Patterns have the first `n_first`."""
    left = {}
    for at, (trial, _) in enumerate(recording.trials):
        left.setdefault(trial.source, []).append(at)
    study, played, explained = sampler(list(left), seed), [], 0
    while sources := [x for x in left if left[x] and is_ready(recording, left[x][0], played)]:
        random.Random(seed).shuffle(sources)  # lest the order of the untried ones decide
        if len(played) < n_first and "patterns" in sources:
            sources = ["patterns"]
        played.append(left[study.ask(sources, 1)[0]].pop(0))
        reads, causes, _, now = outcome(recording, played)
        study.tell(
            max(now - explained, 0) / (1 + recording.trials[played[-1]][1] / READS_PER_PROPOSAL)
        )
        explained = now
        yield causes, reads


def samplers(recording):
    orders = {
        "At random": (AtRandom, 0),
        "By TPE": (ByTPE, 0),
        "By the latest gain": (Study, 0),
        "The same, with patterns first": (Study, Recordable.efforts["quick"]["mined_sets"]),
    }
    found = []
    for (name, order), seed in product(orders.items(), range(SEEDS)):
        steps = list(replay(recording, *order, seed))
        enough = next(spent for causes, spent in steps if causes >= steps[-1][0])
        found.append((name, steps[-1][0], enough, steps[-1][1]))
    table = pd.DataFrame(found, columns=["Order", "Causes", "Reads to reach them", "Reads in all"])
    return table.groupby("Order", sort=False).mean()


def ablations(recording):
    def without(is_left_out, own=recording):
        kept = [at for at, trial in enumerate(trials) if not is_left_out(trial)]
        played = [at for at in kept if is_ready(own, at, kept)]
        return len(played), *outcome(own, played)

    trials, selector = [trial for trial, _ in recording.trials], recording.selector
    unrated = {x: merit / recording.ratings.get(x, 1) for x, merit in selector.merits.items()}
    rows = {"Nothing": without(lambda _: False)}
    for source in dict.fromkeys(trial.source for trial in trials):
        rows[source] = without(lambda trial, source=source: trial.source == source)
    rows["Revised instructions"] = without(lambda trial: trial.instruction)
    rows["The scorer"] = without(
        lambda _: False, replace(recording, selector=replace(selector, merits=unrated))
    )
    columns = ["Trials", "Reads", "Causes", "Other features", "R squared"]
    return pd.DataFrame.from_dict(rows, orient="index", columns=columns).rename_axis("Left out")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("set", choices=["restaurants", "emotions", "articles"])
    parser.add_argument("data", type=Path)
    parser.add_argument("recording", type=Path, help="read if it exists, and else written")
    parser.add_argument("--lm")
    given = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    if not given.recording.exists():
        given.recording.write_bytes(pickle.dumps(vars(record(given, ALL_ON, lm=given.lm))))
    recording = Recording(**pickle.loads(given.recording.read_bytes()))
    for table in (ablations(recording), samplers(recording)):
        print(table.round(2).to_string(), end="\n\n")


if __name__ == "__main__":
    main()
