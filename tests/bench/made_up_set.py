"""A small set with known causes, and the command to run on it."""

import json
import random
import shlex
import sys
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
from scripted import TASK, says

from featopt.cli import main

DIRECTIONS = {"refund": 1, "broken": 1, "parcel": 0}
# A key word would find these causes, whatever became of the statements.
SHORT = "--set mail --data data --setting rounds=1 --setting text_statistics=0"


def without_plots(monkeypatch):
    """Each takes longer than the cell before it."""
    blank = SimpleNamespace(png=bytes)
    monkeypatch.setattr("featopt.bench.causes.leaderboard._plot", lambda _: blank)


def write_set(name, seed=0, count=200):
    """In data/NAME. Each text has one of five words, of which two make it urgent."""
    chance, folder = random.Random(seed), Path("data", name)
    words = chance.choices([*DIRECTIONS, "hello", "thanks"], k=count + 60)
    filler = (" ".join(f"w{chance.randrange(400)}x" for _ in range(4)) for _ in words)
    rows = pd.DataFrame({"text": [f"{x} {y}." for x, y in zip(filler, words, strict=True)]})
    rows["label"] = ["urgent" if DIRECTIONS.get(word) else "calm" for word in words]
    rows = rows.assign(**{name: [int(x == name) for x in words] for name in DIRECTIONS})
    folder.mkdir(parents=True)
    rows[:count].to_csv(folder / "train.csv", index=False)
    rows[count:].to_csv(folder / "test.csv", index=False)
    stated = {x: {"statement": says(x).description, "direction": y} for x, y in DIRECTIONS.items()}
    (folder / "causes.json").write_text(json.dumps({"task": TASK, "attributes": stated}))
    return rows


def bench(line):
    """Returns the exit status."""
    before, sys.argv = sys.argv, ["featopt", "bench", *shlex.split(line)]
    try:
        main()
    except SystemExit as ending:
        return ending.code
    finally:
        sys.argv = before


def board(out):
    entries = json.loads(Path(out, "leaderboard.json").read_bytes())["leaderboard"]
    return {f"{each['model']} {each['role']}": each for each in entries}
