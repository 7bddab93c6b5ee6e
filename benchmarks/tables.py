"""How the time to read and check a table grows with its rows. It needs no model.

python benchmarks/tables.py [--rows 100000]
"""

import argparse
import tempfile
import time
from pathlib import Path

import pandas as pd

from featopt.data.intake import training_data
from featopt.tables.table import read_table
from featopt.tables.writing import write_table
from featopt.targets.parsing import parse_labels


def seconds_for(n_rows: int, suffix: str) -> float:
    """Of this process on the CPU, so that a busy machine does not change the ratio."""
    texts = [f"Order {row} came late, and the box was open." for row in range(n_rows)]
    table = pd.DataFrame({"id": range(n_rows), "text": texts, "label": ["a", "b"] * (n_rows // 2)})
    with tempfile.TemporaryDirectory() as folder:
        write_table(lambda: iter([table]), path := Path(folder, f"rows{suffix}"))
        started = time.process_time()
        _, (cells, labels) = read_table(path, ["text", "label"])
        training_data(cells, parse_labels(labels), None, None, [])
        return time.process_time() - started


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    rows = parser.parse_args().rows
    for suffix in (".csv", ".jsonl.gz", ".parquet"):
        small, large = seconds_for(rows, suffix), seconds_for(10 * rows, suffix)
        print(f"{suffix}: {small:.1f} s and {large:.1f} s, a ratio of {large / small:.1f}")
