"""What the choices made for CUDA gain, with the default models: python benchmarks/cuda.py DATA

Each row is timed once, after a warm-up on other texts, and relative to the first of its group.
"""

import json
import sys
import time
from pathlib import Path
from unittest import mock

import pandas as pd
import torch
from transformers import AutoModelForCausalLM

from featopt.engines.connect import DEFAULT_MODEL
from featopt.engines.embedded.branches import PackedBranches
from featopt.engines.embedded.checkpoint import Checkpoint
from featopt.engines.embedded.encoders import EntailmentModel
from featopt.engines.embedded.generation import Generation, generate
from featopt.engines.helper_models import DEFAULT_JUDGE

SETS = json.loads(Path(__file__).with_name("speed_features.json").read_bytes())
PROMPT_TOKENS, REPLY_TOKENS = 150, 48


def timed(work, *arguments):
    """`work` returns how much it did."""
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    started = time.perf_counter()
    rate = work(*arguments) / (time.perf_counter() - started)
    return {"A second": rate, "Peak GiB": torch.cuda.max_memory_reserved() / 2**30}


def with_and_without_cudnn(work, *arguments):
    with mock.patch("torch.backends.cuda.enable_cudnn_sdp"):
        allowed = timed(work, *arguments)
    return {"cuDNN's attention": allowed, "featopt": timed(work, *arguments)}


def show(title, rows):
    table = pd.DataFrame(rows).T
    table.insert(0, "Speed", table["A second"] / table["A second"].iloc[0])
    print(f"\n{title}\n{table.round(2).to_string()}")


def reading(texts):
    def read(length, calls):
        statements = list(SETS[length]["features"].values())
        pairs = ([(text[:1000], x) for text in call for x in statements] for call in calls)
        return sum(len(model.entails(*map(list, zip(*x, strict=True)))) for x in pairs)

    model = EntailmentModel(Checkpoint(DEFAULT_JUDGE))
    read("short", [texts["short"][-50:]])
    calls = [texts["short"][10 * at : 10 * at + 1 + at % 9] for at in range(30)]
    show("Reads, 10 to 90 at a time", with_and_without_cudnn(read, "short", calls))
    for length, n_texts in (("short", 1600), ("long", 200)):
        rows = {}
        for model._batches.tokens in (16_384, 4096, 65_536, 262_144):
            rows[model._batches.tokens] = timed(read, length, [texts[length][:n_texts]])
        show(f"Reads of {length} texts, by the tokens in a batch", rows)


@torch.inference_mode()
def writing(texts):
    def write(prompts):
        replies = [
            Generation(tokens, REPLY_TOKENS, 1, 0.95, torch.Generator("cuda"), frozenset())
            for tokens in (checkpoint.tokenizer.encode(x)[:PROMPT_TOKENS] for x in prompts)
        ]
        generate(branches, replies)
        return sum(len(each.tokens) for each in replies)

    checkpoint = Checkpoint(DEFAULT_MODEL)
    branches = PackedBranches(checkpoint.load(AutoModelForCausalLM))
    write(texts[-2:])
    for size in (1, 8):
        show(f"Tokens written, {size} at a time", with_and_without_cudnn(write, texts[:size]))


def main(data):
    files = {length: Path(data, each["data"], "train.csv") for length, each in SETS.items()}
    texts = {length: list(pd.read_csv(file).text.unique()) for length, file in files.items()}
    reading(texts)
    writing(texts["long"])


if __name__ == "__main__":
    main(*sys.argv[1:])
