"""The causes that each LM lets the search find, and the time that it takes.

    python benchmarks/lms.py SET DATA MODEL [MODEL ...]

Each model does the first round of a quick search on the training rows of a set with known causes,
with the default reader and no cache. Causes are counted as in sampler.py.
"""

import argparse
import os
import runpy
import time
from pathlib import Path

import pandas as pd

sampler = runpy.run_path(str(Path(__file__).with_name("sampler.py")))

COLUMNS = ["Seconds", "Reads", "Causes", "Other features", "R squared"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("set", choices=["restaurants", "emotions", "articles"])
    parser.add_argument("data", type=Path)
    parser.add_argument("models", nargs="+")
    given, rows = parser.parse_args(), {}
    os.environ["FEATOPT_CACHE_DIR"] = "none"
    for lm in given.models:
        start = time.monotonic()
        recording = sampler["record"](given, {"rounds": 1}, lm=lm, reader="entailment")
        seconds = time.monotonic() - start
        rows[lm] = (seconds, *sampler["outcome"](recording, range(len(recording.trials))))
        print(pd.DataFrame.from_dict(rows, orient="index", columns=COLUMNS).round(2).to_string())


if __name__ == "__main__":
    main()
