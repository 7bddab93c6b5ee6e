"""Speed and fidelity of each CPU dtype against float32: python number_formats.py [MODEL]"""

import os
import sys
import time
from pathlib import Path

import pandas as pd
import torch
from transformers import AutoModelForCausalLM

from featopt.engines.connect import DEFAULT_MODEL
from featopt.engines.embedded.branches import PackedBranches
from featopt.engines.embedded.checkpoint import Checkpoint

PROMPT_TOKENS = 200
STEPS = 8


@torch.inference_mode()
def measure(name, dtype, text):
    os.environ["FEATOPT_DTYPE"] = dtype
    checkpoint = Checkpoint(name)
    model = checkpoint.load(AutoModelForCausalLM)
    tokens = checkpoint.tokenizer.encode(text)[:PROMPT_TOKENS]
    logprobs = model(torch.tensor([tokens], device=model.device)).logits[0].float().log_softmax(-1)
    branches = PackedBranches(model)
    started = time.perf_counter()
    branches.restart(tokens)
    prompt_done = time.perf_counter()
    for token in tokens[:STEPS]:
        branches.extend({0: [token]})
    return logprobs.cpu(), prompt_done - started, time.perf_counter() - prompt_done


def main(name=DEFAULT_MODEL):
    messages = pd.read_csv(Path(__file__).parent.parent / "examples/support_messages.csv")
    text = "\n".join(messages.text[:30])
    runs = {dtype: measure(name, dtype, text) for dtype in ("float32", "bfloat16", "int8")}
    exact, exact_prompt, exact_steps = runs["float32"]
    print("| dtype | Prompt speed | Decoding speed | KL divergence | Same likeliest token |")
    print("|---|---|---|---|---|")
    for dtype, (logprobs, prompt, steps) in runs.items():
        divergence = (exact.exp() * (exact - logprobs)).sum(-1).mean()
        agreement = (exact.argmax(-1) == logprobs.argmax(-1)).float().mean()
        speeds = f"{exact_prompt / prompt:.1f} | {exact_steps / steps:.1f}"
        print(f"| {dtype} | {speeds} | {divergence:.3f} | {agreement:.0%} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
