"""How fast each way of reading is, side by side, on ten model-written yes-or-no features.

    python benchmarks/speed.py DATA short json joint default --model http://127.0.0.1:8000/v1
    python benchmarks/speed.py DATA long entailment --rows 24

A server needs prefix caching on, and vLLM's --enable-prompt-tokens-details. Each way runs in a
process of its own, with an empty value cache, and finds nothing of another's in the server's.
"""

import argparse
import json
import multiprocessing
import os
import resource
import tempfile
import time
import uuid
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pandas as pd
from matrix_rate import MatrixWork, matrix_rate
from tiers import sample

import featopt
from featopt.data.intake import training_data
from featopt.data.splits import folds
from featopt.engines.connect import DEFAULT_MODEL
from featopt.engines.helper_models import open_helper
from featopt.engines.server import ServerEngine
from featopt.evaluation.linear import out_of_fold
from featopt.evaluation.metrics import choose_metric
from featopt.features.encoding import apply_cuts
from featopt.readers.calibration import Calibration
from featopt.readers.choose import DEFAULT_ENTAILMENT_MODEL, open_reader
from featopt.readers.value_source import ValueSource
from featopt.runtime.cost import Cost

SETS = json.loads(Path(__file__).with_name("speed_features.json").read_bytes())
WAYS = {
    "json": "json",  # the paper's extractor
    "uncached": "probabilities",  # a server only: no request reuses another's tokens
    "default": "probabilities",
    "joint": "joint",
    "entailment": "entailment",
}
FEWEST_SCORED_ROWS = 60


class CountingServer(ServerEngine):
    def __init__(self, address, is_cached):
        super().__init__(address)
        self.takes_batches = False  # the reply to a batch does not say what was cached
        self.computed, self._salt = [], uuid.uuid4().hex if is_cached else None

    def complete(self, request):
        response = super().complete(request)
        self.computed.append(response.usage.total_tokens - (response.usage.cache_read_tokens or 0))
        return response

    def _body(self, request):
        return super()._body(request) | {"cache_salt": self._salt or uuid.uuid4().hex}


def score_of(values, rows):
    data = training_data(rows.text, rows.label, None, None, [])
    inputs = values.to_numpy()[data.rows]
    outputs = out_of_fold(inputs, data, folds(data))
    return choose_metric(None, data.target).score(data.targets, outputs)


def measure(way, model, rows, warm_up, features):
    server = None
    if WAYS[way] == "entailment":
        model = DEFAULT_ENTAILMENT_MODEL
    if model.startswith("http"):
        model = server = CountingServer(model, is_cached=way != "uncached")
    work = None if server else MatrixWork()
    source = ValueSource(open_reader(model, WAYS[way], []), Cost())
    source.table([warm_up], features)
    (server.computed if server else work).clear()

    started = time.perf_counter()
    values = source.table(list(rows.text), features)
    seconds = time.perf_counter() - started

    found = {
        "Texts a second": len(rows) / seconds,
        "Tokens computed a text": (sum(server.computed) if server else work.tokens) / len(rows),
        "Peak MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
        "Missing": values.isna().mean(axis=None),
    }
    if work:
        found["In the model"] = work.seconds / seconds
        rate = matrix_rate(source.reader.record.identity["dtype"])
        found |= {"Matrix GFLOPS": rate / 1e9, "Share of that": work.operations / seconds / rate}
    if len(rows) >= FEWEST_SCORED_ROWS:  # last, since a cut may need more reads
        cuts = Calibration(source, open_helper("judge", None, []), []).cuts(
            features, list(rows.text), values
        )
        found["Score"] = score_of(apply_cuts(features, values, cuts), rows)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("length", choices=SETS)
    parser.add_argument("ways", nargs="+", choices=WAYS, help="speeds are relative to the first")
    parser.add_argument("--model", default=DEFAULT_MODEL, help="a chat model, or a server's URL")
    parser.add_argument("--rows", type=int, default=120)
    given = parser.parse_args()

    chosen = SETS[given.length]
    features = [featopt.Feature(name=x, description=y) for x, y in chosen["features"].items()]
    rows = pd.read_csv(given.data / chosen["data"] / "train.csv").drop_duplicates("text")
    rows = rows[rows.text.str.split().str.len() >= chosen["least_words"]]
    arguments = (given.model, sample(rows[:-1], given.rows), rows.text.iloc[-1], features)
    found = {}
    for way in given.ways:
        fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        with tempfile.TemporaryDirectory() as os.environ["FEATOPT_CACHE_DIR"], fresh:
            found[way] = fresh.submit(measure, way, *arguments).result()
        print(way, {name: round(float(x), 3) for name, x in found[way].items()}, flush=True)
    table = pd.DataFrame(found).T
    table.insert(0, "Speed", table["Texts a second"] / table["Texts a second"].iloc[0])
    print(table.round(3).to_string())


if __name__ == "__main__":
    main()
