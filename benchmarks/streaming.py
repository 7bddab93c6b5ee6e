"""How the time and peak memory of `featopt transform` grow with a file.

    python benchmarks/streaming.py RUN texts.csv [--rows 100000 1000000]

RUN should be distilled or have only code features. The file's texts are repeated, each with its
row's number, so that no two are the same.
"""

import argparse
import csv
import os
import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path


def write_rows(source, path, count):
    with source.open(encoding="utf-8", newline="") as file:
        texts = [row["text"] for row in csv.DictReader(file)]
    with path.open("w", encoding="utf-8", newline="") as file:
        rows = ([f"{text} {row}"] for row, text in zip(range(count), cycle(texts)))
        csv.writer(file).writerow(["text"])
        csv.writer(file).writerows(rows)


def measure(run, source, count):
    with tempfile.TemporaryDirectory() as folder:
        write_rows(source, rows := Path(folder, "rows.csv"), count)
        command = [sys.executable, "-m", "featopt", "transform", run, rows, "--text", "text"]
        started = time.perf_counter()
        child = os.posix_spawn(sys.executable, [*command, "--out", f"{folder}/out.csv"], os.environ)
        _, status, usage = os.wait4(child, 0)
        if status:
            sys.exit("The command failed.")
        return time.perf_counter() - started, usage.ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("run", type=Path)
    parser.add_argument("texts", type=Path)
    parser.add_argument("--rows", type=int, nargs=2, default=[100_000, 1_000_000])
    given = parser.parse_args()

    small, large = found = [measure(given.run, given.texts, count) for count in given.rows]
    for count, (seconds, megabytes) in zip(given.rows, found, strict=True):
        print(f"{count:,} rows: {seconds:.1f} s, {megabytes:.0f} MB")
    print(f"{large[0] / small[0]:.1f} times as long, {large[1] / small[1]:.2f} times the memory")


if __name__ == "__main__":
    main()
