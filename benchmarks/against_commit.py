"""Reads a second here and at another commit, side by side, with a cold cache and a journal.

    python benchmarks/against_commit.py COMMIT DATA instant       # a server that answers at once
    python benchmarks/against_commit.py COMMIT DATA 800           # one that can do 800 a second
    python benchmarks/against_commit.py COMMIT DATA 800 --search standard  # a whole `optimize`
    python benchmarks/against_commit.py COMMIT DATA MODEL --rows 200

The statements are those of a data set with known causes, and F1 is against its people's labels at
even odds. The two take turns, and each keeps its best time.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import httpx
import pandas as pd
from sklearn.metrics import f1_score

HERE = Path(__file__).resolve().parent


def read(model, folder, n_rows, is_simulated):
    """Runs under either commit, so it uses only what both have."""
    import featopt
    from featopt.readers import choose, value_source
    from featopt.store.journal import Journal

    attributes = json.loads((folder / "causes.json").read_bytes())["attributes"]
    features = [featopt.Feature(name=x, description=y["statement"]) for x, y in attributes.items()]
    rows = pd.read_csv(folder / "train.csv").drop_duplicates("text")[:n_rows]
    with tempfile.TemporaryDirectory() as run, Journal(Path(run)).recording():
        os.environ["FEATOPT_CACHE_DIR"] = run
        reader = choose.open_reader(model, "probabilities", [])
        source = value_source.ValueSource(reader, value_source.Cost())
        source.table(["A first text loads the model."], features)
        if is_simulated:
            httpx.get(f"{model}/busy")
        started = time.perf_counter()
        values = source.table(list(rows.text), features)
        found = {"Reads a second": values.size / (time.perf_counter() - started)}
    if is_simulated:
        return found | {"Server busy": httpx.get(f"{model}/busy").json()}
    pairs = ((rows[x].dropna(), values[x][rows[x].notna().to_numpy()] > 0.5) for x in attributes)
    return found | {"F1": sum(f1_score(*pair) for pair in pairs) / len(attributes)}


def search(server, folder, n_rows, effort):
    """With no judge, which beside a server would run on its GPU."""
    import featopt

    task = json.loads((folder / "causes.json").read_bytes())["task"]
    rows = pd.read_csv(folder / "train.csv")[:n_rows]
    with tempfile.TemporaryDirectory() as run:
        os.environ["FEATOPT_CACHE_DIR"] = run
        httpx.get(f"{server}/busy")
        options = {"lm": server, "effort": effort, "judge": "none", "run_dir": Path(run, "run")}
        cost = featopt.optimize(rows.text, rows.label, task=task, **options).cost
    found = {"Reads a second": cost.reads / cost.seconds, "Reads": cost.reads}
    return found | {"Server busy": httpx.get(f"{server}/busy").json()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("commit")
    parser.add_argument("data", type=Path)
    parser.add_argument("model", help="a model's name, `instant`, or a server's reads a second")
    parser.add_argument("--set", default="restaurants")
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--turns", type=int, default=2)
    parser.add_argument("--search", metavar="EFFORT", help="needs a simulated server")
    parser.add_argument("--read-with", help=argparse.SUPPRESS)
    given = parser.parse_args()
    is_simulated = given.model == "instant" or given.model.isdigit()
    if given.read_with:
        job = (given.read_with, given.data / given.set, given.rows)
        print(json.dumps(search(*job, given.search) if given.search else read(*job, is_simulated)))
        return

    with ExitStack() as stack:
        other, model = stack.enter_context(tempfile.TemporaryDirectory()), given.model
        archive = subprocess.check_output(["git", "archive", given.commit], cwd=HERE.parent)
        subprocess.run(["tar", "-x", "-C", other], input=archive, check=True)
        if is_simulated:
            command = [sys.executable, HERE / "simulated_vllm.py", model.replace("instant", "0")]
            server = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            stack.callback(server.kill)
            model = server.stdout.readline().decode().strip()
        found = []
        for name, root in [(given.commit, other), ("here", HERE.parent)] * given.turns:
            command = [sys.executable, __file__, *sys.argv[1:], "--read-with", model]
            printed = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(root)})
            found.append({"Commit": name} | json.loads(printed))
    table = pd.DataFrame(found).groupby("Commit", sort=False).max()
    table.insert(0, "Speed", table["Reads a second"] / table["Reads a second"].iloc[0])
    print(table.round(3).to_string())


if __name__ == "__main__":
    main()
