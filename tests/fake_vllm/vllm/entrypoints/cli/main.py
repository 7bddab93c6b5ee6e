"""Stands in for `vllm serve`: a stub server, with a worker that ignores SIGTERM."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from scripted import answer
from stub_server import StubServer

verb, model, *flags = sys.argv[1:]
signal.signal(signal.SIGTERM, signal.SIG_IGN)
worker = subprocess.Popen(["sleep", "300"])
signal.signal(signal.SIGTERM, signal.SIG_DFL)
with Path(os.environ["VLLM_FAKE_STARTS"]).open("a") as starts:
    start = {"pids": [os.getpid(), worker.pid], "verb": verb, "flags": flags}
    print(json.dumps(start | {"gpus": os.environ.get("CUDA_VISIBLE_DEVICES")}), file=starts)
if model == "too-big":
    sys.exit("RuntimeError: out of memory")
if model == "long-context" and "--max-model-len" not in flags:
    sys.exit("ValueError: maximum model length is larger than the available KV cache memory")
if model == "slow":
    time.sleep(300)
server = StubServer(int(flags[flags.index("--port") + 1]))
server.models = {"data": [{"id": model}, {"id": "an-adapter"}]}
server.has_logprobs = True
if model == "thinker":
    server.script.answerer = lambda _: answer({"<think>": 1})
if model == "slow-tokenizer" and "guidance" in str(flags):
    server.chat = lambda _: (
        400,
        {"error": "The 'guidance' backend only supports fast tokenizers."},
    )
if model == "stuck":
    server.chat = lambda _: time.sleep(300)
server.serve_forever()
